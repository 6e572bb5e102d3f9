"""Telling listeners that an unknown outcome has become known, which often happens outside any run."""

from collections.abc import Sequence
from typing import Any

from ..core.run import Run
from ..core.state import Thread, new_turn


def announce(agents: Sequence[Any], effect: dict[str, Any] | None, by: str) -> None:
    """`by` is `person`, `reconcile` or `late_result`. `agents` are the tool's own, then those it serves."""
    if effect is None or effect["status"] not in ("done", "failed"):
        return
    run = Run(agents[0], new_turn("", {}), Thread(effect["thread_id"], effect["user_id"]))
    for listener in (each for agent in agents for each in agent._listeners):
        if listener not in run._listeners:
            run._listeners = (*run._listeners, listener)
    fields = {key: effect[key] for key in ("id", "tool", "tool_input", "result", "error")}
    run.emit("settled", run_id=None, happened=effect["status"] == "done", by=by, **fields)
