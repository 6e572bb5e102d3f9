"""Where in a conversation each run ended or paused, so that a client can put its cards in their places."""

from collections.abc import Iterator
from itertools import accumulate

from ....agent import BaseAgent
from ....core.plain import JsonObject
from ....state.records import Event
from ....wiring.runs import ThreadState
from ...ids import public_run_id
from ...visibility import View


def endings(agent: BaseAgent, view: View, state: ThreadState) -> list[JsonObject]:
    """Blocking. `position` is how many of the messages that this view shows came before."""
    positions = [0, *accumulate(len(view.messages([message])) for message in state["messages"])]
    return [
        {
            "run_id": public_run_id(state["thread_id"], end["result"]["run_id"]),
            "position": positions[end["message_count"]],
            "has_answer": end["result"]["answer"] is not None,
            "route": end["result"]["route"],
            "model_calls": end["result"]["usage"]["model_calls"],
            "seconds": end["seconds"],
        }
        for end in _ends(agent, state)
        if end.get("message_count", len(positions)) < len(positions)
    ]


def _ends(agent: BaseAgent, state: ThreadState) -> Iterator[Event]:
    last = agent.events.cursor()
    cursor = 0
    while cursor < last:
        page = agent.events.after(cursor, thread_id=state["thread_id"], types=["end"])
        yield from (event for event in page.events if event["user_id"] == state["user_id"])
        if page.cursor == cursor:
            return
        cursor = page.cursor
