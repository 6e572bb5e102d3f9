"""Rules decide without the main model."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypedDict

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject
from ..state.choices import AgentAction, RulePlan, checked_action
from ..state.records import Route
from ..state.run import Run
from ..state.thread import Note
from . import coverage
from .briefing import Briefing, Setup

CASCADE: tuple[Route, ...] = ("rule", "faq", "cache", "scenario", "learned", "triage")
Context = dict[str, Any]


class Proposal(NamedTuple):
    """A rule's action, or None to pass. `why` is for `snowland explain`; `plan` comes back to `follow`."""

    action: AgentAction | None
    why: str
    plan: RulePlan | None = None


def pass_over(why: str) -> Proposal:
    return Proposal(None, why)


class Shortcut:
    """What the cascade asks of every kind of rule. Kinds are tried in the order of `CASCADE`."""

    route: ClassVar[Route]
    name: str

    def attach(self, setup: Setup) -> None:
        """Meet the agent to which this rule has just been added."""

    def check(self, setup: Setup) -> None:
        """Raise `ConfigurationError` if this rule cannot work in that agent. Called before its first run."""

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        """The turn's first action."""
        raise NotImplementedError

    async def follow(self, run: Run, briefing: Briefing, plan: RulePlan) -> Proposal:
        """The action after this rule's last call, `run.steps[-1]`. If it passes, the model goes on."""
        step = run.steps[-1]
        answer = step["action"]["final_answer"]
        if answer and step["observation"] and step["observation"]["success"]:
            return Proposal(AgentAction(final_answer=answer), "its call succeeded")
        return pass_over("the model words the outcome")

    def overhear(self, run: Run, briefing: Briefing, actions: Sequence[AgentAction]) -> None:
        """Hear what the main model has decided, before it is carried out."""

    async def learn(self, run: Run, briefing: Briefing, answer: str) -> None:
        """Hear how a turn was answered, whoever decided it."""


@dataclass(slots=True)
class ModelAnswer:
    """The whole answer that a model gave in this run, before middleware. Empty if it was cut short."""

    text: str = ""


async def persona_of(briefing: Briefing) -> str | None:
    """The persona that the main model would be given for this message."""
    return await briefing.persona() or briefing.setup.system_prompt


def is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value > 0


class SlotQuestion(TypedDict):
    """A scenario has asked for `slot`, and has `slots` so far."""

    scenario: str
    slot: str
    slots: JsonObject


class _AskedQuestion(SlotQuestion):
    """It was asked when the thread had `at` messages, in answer to the one that begins with `after`."""

    at: int
    after: str


_QUESTION = Note[_AskedQuestion]("question")


def remember_question(run: Run, question: SlotQuestion) -> None:
    """Note that this turn leaves a scenario's question open for the next message."""
    _QUESTION.write(run.thread, {**question, "at": len(run.thread.messages), "after": run.input[:200]})


def open_question(run: Run) -> SlotQuestion | None:
    """The question that the last turn left open.

    Once anything else is said, a bare "A1001" may be the answer to that instead, so the question lapses.
    """
    question = _QUESTION.read(run.thread)
    if question is None:
        return None
    since = run.thread.messages[question["at"] :]
    return question if len(since) == 2 and since[0]["content"][:200] == question["after"] else None


class Rule(Shortcut):
    """When `predicate(text, ctx)` is true, take `action` without asking the model.

    `action` is an `AgentAction`, or a function of the same two arguments that returns one, or None to pass
    after all. Both should be quick: they run inline.
    """

    route = "rule"

    def __init__(
        self,
        name: str,
        predicate: Callable[[str, Context], object],
        action: AgentAction | Callable[[str, Context], object],
    ) -> None:
        if not callable(predicate) or not (isinstance(action, AgentAction) or callable(action)):
            raise ConfigurationError(f"Rule {name!r} needs a predicate, and an AgentAction or a function.")
        self.name = name
        self.predicate = predicate
        self.action = action

    def __repr__(self) -> str:
        return f"Rule({self.name!r})"

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        context = briefing.context
        if not await _evaluate(run, self.predicate, context):
            return pass_over("its predicate is false")
        if isinstance(self.action, AgentAction):
            action = self.action
        elif (made := await _evaluate(run, self.action, context)) is not None:
            action = checked_action(made)
        else:
            return pass_over("its action passes")
        tool = briefing.setup.tools.everything().get(action.tool) if action.tool else None
        if tool and coverage.may_write(tool, briefing.setup.agent.approval_tools):
            # A predicate sees the word "refund" in "No refund, thanks" too.
            objection = coverage.why_not_asked_for(run.input, [self.name, tool.name])
            if objection:
                return pass_over(f"its predicate is true, but {objection}")
        return Proposal(action, "its predicate is true")


async def _evaluate(run: Run, function: Callable[[str, Context], object], context: Context) -> object:
    value = function(run.input, context)
    return await run.wait(value) if value and inspect.isawaitable(value) else value
