"""An agent or a flow as a node: a sub-agent that keeps its own conversation and hears the user's steering."""

from typing import Any

from ..core.plain import plain
from ..core.run import Run
from ..core.state import Thread, Turn
from ..decision.tokens import retract_tokens
from ..runtime.results import capped
from ..runtime.toolbox import SubAgent
from . import payload

MAX_NODE_MESSAGES = 60


class Member(SubAgent):
    def __init__(self, name: str, agent: Any, *, is_flow: bool, is_last: bool) -> None:
        super().__init__(name, agent, None)
        self.is_flow, self._is_last = is_flow, is_last

    async def _serve(self, run: Run, turn: Turn) -> None:
        kept = run._thread.notes.setdefault("nodes", {}).setdefault(self.name, {"messages": [], "notes": {}})
        thread = Thread(run.thread_id, run.user_id)
        thread.messages, thread.notes = kept["messages"], kept["notes"]
        if self.is_flow and "report" not in turn:
            payload.load(turn, plain(run._turn["report"]["payload"]))
        child = Run(self.agent, turn, thread, run)
        if run._stream is not None:
            child._stream = _Steering(run._stream)
            if not self._gives_the_answer(run):
                child._scratch["muted"] = True
        await self.agent._serve(child)
        if turn["next"] == "done":
            self._hand_back(run, turn)
            kept["messages"] = _with_turn(kept["messages"], turn) if not self.is_flow else []
        if turn["next"] != "done" or not turn["success"]:
            retract_tokens(child)
        elif "sent" in child._scratch:
            run._scratch["sent"] = child._scratch["sent"]

    def _gives_the_answer(self, run: Run) -> bool:
        """Only then may its tokens go out: no later node and no middleware will change them."""
        chains = run.agent._chains
        return self._is_last and not (
            "muted" in run._scratch or chains["answer"].methods or chains["tool"].methods
        )

    def _hand_back(self, run: Run, turn: Turn) -> None:
        """What the call's observation has no room for."""
        returned = dict(turn["report"]) if self.is_flow else {}
        if turn["answer"] != capped(turn["answer"]):
            returned["answer"] = turn["answer"]
        if run._turn["plan"] is not None:  # Otherwise `input` middleware made this call, not the chart.
            run._turn["plan"]["returned"] = returned


def _with_turn(messages: list[Any], turn: Turn) -> list[Any]:
    added = [{key: value for key, value in m.items() if key[0] != "_"} for m in turn["messages"]]
    recent = [*messages, *added][-MAX_NODE_MESSAGES:]
    first = next((index for index, message in enumerate(recent) if message["role"] == "user"), 0)
    return recent[first:]


class _Steering:
    """A stream as a node sees it. The stream's `values` stay those of the flow."""

    def __init__(self, stream: Any) -> None:
        self._steering, self._keep_pace = stream._steering, stream._keep_pace

    def _add_value(self, run: Run) -> None:
        pass
