"""The event log under real kills, at moments that no seam marks."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from itertools import count

import pytest

from snowland_agent_base import GraphAgent, Tool
from snowland_agent_base.testing import FakeChatModel, tool_call

KILLS = int(os.environ.get("KILLS", 3))


def shop(url):
    def model(messages):
        last = messages[-1]
        return tool_call("pay", order=last.content) if last.type == "human" else "Finished."

    tools = [Tool("pay", lambda order: "paid", effect="write")]
    options = {"tools": tools, "approval_tools": ["pay"], "use_perception": False}
    return GraphAgent(FakeChatModel(model), checkpointer=url, **options)


def work(url, name):
    agent = shop(url)
    for number in count():
        thread_id = f"{name}-{number}"
        agent.run(thread_id, thread_id=thread_id, user_id=thread_id)
        agent.resume(True, thread_id, approver="max")
        if number == 0:
            print("ready", flush=True)


@pytest.mark.real
def test_no_event_of_a_stored_turn_is_lost_or_repeated(database_url):
    moments = random.Random(7)
    for name in range(KILLS):
        with subprocess.Popen(
            [sys.executable, __file__, database_url, str(name)], stdout=subprocess.PIPE
        ) as child:
            assert child.stdout.readline()
            time.sleep(moments.uniform(0, 0.1))
            child.kill()
    with shop(database_url) as heir:
        heir.recover()
        for record in heir.pending_approvals():
            heir.resume(True, record["thread_id"], approver="max")
        threads = [thread_id for thread_id in heir.thread_ids() if heir.read_thread(thread_id)]
        assert len(threads) >= KILLS
        for thread_id in threads:
            counts = Counter(event["type"] for event in heir.events.after(thread_id=thread_id).events)
            assert [counts[kind] for kind in ("message", "approval", "decision", "answer", "end")] == [
                1,
                1,
                1,
                1,
                2,
            ]


if __name__ == "__main__":
    work(*sys.argv[1:])
