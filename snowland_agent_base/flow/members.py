"""An agent or a flow as a node: a sub-agent that keeps its own conversation and hears the user's steering."""

from dataclasses import dataclass
from typing import TypedDict

from ..agent import BaseAgent
from ..core.plain import JsonObject, plain
from ..messages import Message, public_message
from ..state.records import FlowReport
from ..state.run import Run, Watcher
from ..state.thread import Note, Thread
from ..state.tokens import SentTokens, retract_tokens
from ..state.turn import Turn
from ..writes.delegation import SubAgent
from . import payload

MAX_NODE_MESSAGES = 60


class _Conversation(TypedDict):
    messages: list[Message]
    notes: JsonObject


_CONVERSATIONS = Note[dict[str, _Conversation]]("nodes", derived=True)


@dataclass(slots=True)
class Returned:
    """What the latest member's observation had no room for: a flow's report, and an uncut answer."""

    report: FlowReport | None = None
    answer: str | None = None

    def take(self) -> tuple[FlowReport | None, str | None]:
        taken = (self.report, self.answer)
        self.report = self.answer = None
        return taken


class Member(SubAgent):
    def __init__(self, name: str, agent: BaseAgent, *, is_flow: bool, is_last: bool) -> None:
        super().__init__(name, agent.wiring, lambda text: agent.run(text)["answer"])
        self.agent = agent
        self.is_flow = is_flow
        self._is_last = is_last

    def new_turn(self, run: Run, text: str) -> Turn:
        if self.is_flow and run.turn.report is not None:
            report = payload.new_report(plain(run.turn.report["payload"]))
            turn = Turn(text, run.context, report=report, attachments=run.turn.attachments)
        else:
            turn = super().new_turn(run, text)
        if self._is_last:  # Its answer is the flow's.
            turn.expect(run.turn.output_type)
        return turn

    async def serve(self, run: Run, turn: Turn) -> None:
        conversations = _CONVERSATIONS.read(run.thread) or {}
        kept = conversations.setdefault(self.name, {"messages": [], "notes": {}})
        _CONVERSATIONS.write(run.thread, conversations)
        thread = Thread(run.thread_id, run.user_id, kept["messages"], notes=kept["notes"])
        child = run.child(self.config, turn, thread)
        if run.watcher is not None:
            child.watcher = _NodeWatcher(
                run.watcher, run.watcher.wants_tokens and self._gives_the_answer(run)
            )
        await self.config.serve(child)
        if turn.next == "done":
            self._hand_back(run, turn)
            kept["messages"] = [] if self.is_flow else _with_turn(kept["messages"], turn)
        if turn.next == "done" and turn.success:
            run.local(SentTokens).text += child.local(SentTokens).text
        else:
            retract_tokens(child)

    def _gives_the_answer(self, run: Run) -> bool:
        """Only then may its tokens go out: no later node and no middleware will change them."""
        return self._is_last and not run.config.middleware.answer and not run.config.middleware.tool

    def _hand_back(self, run: Run, turn: Turn) -> None:
        if run.turn.plan is not None:  # Otherwise `input` middleware made this call, not the chart.
            returned = run.local(Returned)
            returned.report = turn.report
            returned.answer = turn.answer


def _with_turn(messages: list[Message], turn: Turn) -> list[Message]:
    recent = [*messages, *map(public_message, turn.messages)][-MAX_NODE_MESSAGES:]
    first = next((index for index, message in enumerate(recent) if message["role"] == "user"), 0)
    return recent[first:]


@dataclass(frozen=True, slots=True)
class _NodeWatcher:
    """The flow's watcher as a node sees it. The stream's `values` stay those of the flow."""

    outer: Watcher
    wants_tokens: bool

    @property
    def has_steering(self) -> bool:
        return self.outer.has_steering

    def take_steering(self) -> str | None:
        return self.outer.take_steering()

    async def before_step(self) -> None:
        await self.outer.before_step()

    def after_step(self, run: Run) -> None:
        """A node's own steps are not shown."""
