"""Rules decide without the main model."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.run import Run
from .action import AgentAction

CASCADE = ("rule", "faq", "cache", "scenario", "triage")
Context = dict[str, Any]


class Shortcut:
    """What the cascade asks of every kind of rule. Kinds are tried in the order of `CASCADE`.

    Before `_plan` is called, the turn's route is this rule's, and `run._turn["plan"]` is a JSON dict that
    names it and is free for its notes.
    """

    _route: ClassVar[str]
    name: str

    def _check(self, agent: Any) -> None:
        """Raise `ConfigurationError` if this rule cannot work in `agent`. Called before its first run."""

    async def _plan(self, run: Run, context: Context) -> AgentAction | None:
        """The turn's first action, or None to pass."""
        raise NotImplementedError

    async def _follow(self, run: Run, context: Context) -> AgentAction | None:
        """The action after this rule's last call (`run.steps[-1]`), or None to hand over to the model."""
        step = run.steps[-1]
        answer = step["action"]["final_answer"]
        return AgentAction(final_answer=answer) if answer and step["observation"]["success"] else None

    async def _learn(self, run: Run, answer: str) -> None:
        """Hear how a turn was answered, whoever decided it."""


def pass_over(run: Run, why: str) -> AgentAction | None:
    """Pass, and leave the reason for `snowland explain`."""
    run._scratch["why"] = why
    return None


async def persona_of(run: Run) -> str | None:
    """The persona that the main model would be given for this message."""
    agent, scratch = run.agent, run._scratch
    if "persona" not in scratch and agent._overrides("_build_system_prompt"):
        scratch["persona"] = await waiting.call_either(agent._build_system_prompt, run.input, run.perception)
    persona: str | None = scratch.get("persona") or agent.decision.system_prompt
    return persona


def is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value > 0


def remember_question(run: Run, question: dict[str, Any]) -> None:
    """Note that this turn leaves a scenario's question open for the next message."""
    run._thread.notes["question"] = {**question, "at": len(run._thread.messages), "after": run.input[:200]}


def open_question(run: Run) -> dict[str, Any] | None:
    """The question that the last turn left open. Once anything else is said, a bare "A1001" may be the
    answer to that instead, so the question lapses."""
    question: dict[str, Any] | None = run._thread.notes.get("question")
    if question is None:
        return None
    since = run._thread.messages[question["at"] :]
    return question if len(since) == 2 and since[0]["content"][:200] == question["after"] else None


class Rule(Shortcut):
    """When `predicate(text, ctx)` is true, take `action`: an `AgentAction`, or a function of the same two
    arguments that returns one (or None, to pass after all). Both should be quick: they run inline."""

    _route = "rule"

    def __init__(
        self,
        name: str,
        predicate: Callable[[str, Context], Any],
        action: AgentAction | Callable[[str, Context], Any],
    ) -> None:
        if not callable(predicate) or not (isinstance(action, AgentAction) or callable(action)):
            raise ConfigurationError(f"Rule {name!r} needs a predicate, and an AgentAction or a function.")
        self.name, self.predicate, self.action = name, predicate, action

    def __repr__(self) -> str:
        return f"Rule({self.name!r})"

    async def _plan(self, run: Run, context: Context) -> AgentAction | None:
        if not await _evaluate(run, self.predicate, context):
            return pass_over(run, "its predicate is false")
        action, run._scratch["why"] = self.action, "its predicate is true"
        return action if isinstance(action, AgentAction) else await _evaluate(run, action, context)


async def _evaluate(run: Run, function: Callable[[str, Context], Any], context: Context) -> Any:
    value = function(run.input, context)
    return await run.wait(value) if value and inspect.isawaitable(value) else value
