"""One run per thread, against other threads and real processes."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from snowland_agent_base import Ledger, ThreadBusyError
from tests.support.conditions import until

from .shop import clerk, said

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, SIGSTOP and /proc")


@pytest.fixture
def start(url_shop):
    children = []

    def start(part):
        command = [sys.executable, "-m", "tests.durability.child", part, url_shop.checkpointer]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        children.append(subprocess.Popen(command, cwd=ROOT, text=True, **pipes))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


def freeze(child, url):
    """Stop it between two statements: stopped inside one, it would hold SQLite's lock on the whole file."""
    assert child.stdout.readline() == "here\n"
    while True:
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        if not url.startswith("sqlite"):
            return
        try:
            with closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=0)) as probe:
                probe.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.OperationalError:
            child.send_signal(signal.SIGCONT)
            time.sleep(0.01)


def thaw(child):
    child.send_signal(signal.SIGCONT)
    print(file=child.stdin, flush=True)
    return child.stdout.readline()


def test_a_stalled_holder_cannot_write_after_losing_its_thread(url_shop, start):
    shop, child = url_shop, start("stall")
    agent = shop.agent(gated=False, tools=[shop.tool(reconcile=lambda effect: False, grace=0)])

    freeze(child, shop.checkpointer)
    taken = shop.say(agent, "forget it", "model")
    assert thaw(child) == "fenced 0\n"
    assert shop.agent().get_state("model").values["messages"] == taken["messages"]
    assert said(taken, "user") == ["A1 5", "forget it"]

    # Stalled inside the call, it pays when it wakes; so the bank's "not here" must not be believed.
    freeze(child, shop.checkpointer)
    taken = shop.say(agent, "A1 5", "tool")
    assert "unknown" in taken["answer"] and shop.refunds == []
    assert thaw(child) == "fenced 1\n"
    assert shop.agent().get_state("tool").values["messages"] == taken["messages"]
    assert "already done" in shop.say(agent, "A1 5", "tool")["answer"] and shop.refunds == []


def test_a_living_holder_keeps_its_thread_and_a_killed_one_frees_it_at_once(url_shop, start):
    shop, child = url_shop, start("hang")
    assert child.stdout.readline() == "here\n"
    agent = shop.agent(gated=False, tools=[shop.tool(reconcile=lambda effect: False, grace=0)])
    agent.thread_wait_seconds = 0.05
    with pytest.raises(ThreadBusyError, match="busy"):
        shop.say(agent, "hello")
    assert agent.unknown_effects() == [] and agent.recover() == [] and agent.prune(0) == []

    child.kill()
    child.wait()
    assert len(agent.unknown_effects()) == 1
    assert "did not happen" in shop.say(agent, None)["answer"]  # Of a dead process, it is believed.


def test_processes_that_start_together_create_one_schema_and_lose_no_message(url_shop, start):
    assert start("start_together").stdout.read() == "6 True\n12 True\n"
    assert len(said(url_shop.agent().get_state("t").values, "user")) == 14


def test_a_run_that_outlasts_its_lease_renews_it(url_shop):
    shop, release = url_shop, threading.Event()
    shop.before.append(release.wait)
    with closing(Ledger(shop.checkpointer, lease_seconds=2)) as ledger, ThreadPoolExecutor() as pool:
        slow = pool.submit(shop.say, shop.agent(gated=False, ledger=ledger), "A1 5")
        until(lambda: shop.contexts)
        rival = shop.agent()
        rival.thread_wait_seconds = 2.5
        try:
            with pytest.raises(ThreadBusyError):
                shop.say(rival, "hello")
        finally:
            release.set()
        assert slow.result()["success"]


def test_messages_that_arrive_together_are_answered_in_turn(shop):
    agents, texts = [shop.agent(clerk), shop.agent(clerk)], [f"message {n}" for n in range(8)]

    async def together():
        return await asyncio.gather(*(agents[n % 2].ainvoke(text, "t") for n, text in enumerate(texts)))

    if shop.run_async:
        shop.run_async(together())
    else:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(shop.say, agents * 4, texts))
    contents = [message["content"] for message in shop.agent().get_state("t").values["messages"]]
    assert sorted(contents[::2]) == texts and contents[1::2] == [f"Noted: {text}" for text in contents[::2]]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def test_the_short_form_of_the_trust_benchmark(database):
    command = [sys.executable, "benchmarks/trust.py", "--short", "--json", "--subject", "snowland"]
    done = subprocess.run([*command, "--database", database], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = {row["trial"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert ("restart" in rows) == (database == "postgres") and not any(row["faults"] for row in rows.values())
    assert rows["kills"]["kills"] == 20 and rows["kills"]["unknown"] >= 4 and rows["races"]["races"] == 12
