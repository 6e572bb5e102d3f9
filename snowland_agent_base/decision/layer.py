"""The cascade: rules, FAQ, answer cache, scenarios, triage, the main model, the fallback."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from langchain_core.exceptions import ContextOverflowError, IncompleteStreamError, ModelError

from ..core.errors import ConfigurationError, ScriptError, describe
from ..core.middleware import ModelRequest
from ..core.plain import as_list
from ..core.replies import give_up
from ..core.run import Run
from .action import AgentAction
from .model import ModelCaller, ModelCallError
from .prompt import aside
from .repeats import is_repeat, keeps_failing
from .reply import _CUT_SHORT, UnreadableReplyError, finish_reason, read_reply
from .rules import CASCADE, Shortcut

DEFAULT_PERSONA = "You are a helpful assistant. Answer in the user's language."
_ANSWER_NOW = "Call no more tools: answer the user now, from the results above."
_MAX_SHRINK = 8


class Briefing(Protocol):
    """What the agent knows that bears on a decision."""

    @property
    def context(self) -> dict[str, Any]:
        """The `ctx` of rules."""

    @property
    def tools(self) -> Mapping[str, Any]:
        """The tools on offer now, by name."""

    async def system(self, persona: str) -> str:
        """The whole system prompt: the persona, skills, the subclass's context, memories and notices."""


class Decider(Protocol):
    """What an agent needs of a decision layer."""

    def decide(self, run: Run, briefing: Briefing) -> Any:
        """An `AgentAction`, or a list of calls. May be async."""


class DecisionLayer:
    """`max_prompt_tokens` defaults to 24,000, or to three quarters of a smaller model's window."""

    def __init__(
        self,
        llm: Any,
        system_prompt: str | None = None,
        rules: Shortcut | Iterable[Shortcut] | None = None,
        fallback_answer: str | None = None,
        max_parse_retries: int = 1,
        *,
        max_prompt_tokens: int | None = None,
    ) -> None:
        if llm is not None and not hasattr(llm, "invoke"):
            raise ConfigurationError(f"`llm` must be a chat model, such as build_llm(...); got {llm!r}.")
        self.llm, self.system_prompt = llm, system_prompt
        self.fallback_answer, self.max_parse_retries = fallback_answer, max_parse_retries
        self._caller = ModelCaller(max_prompt_tokens)
        self.rules: list[Shortcut] = []
        for rule in as_list(rules):
            self.add_rule(rule)

    def add_rule(self, rule: Shortcut | Sequence[Shortcut]) -> None:
        """Add a rule of any kind, or a list of them such as `Scenario.load` gives."""
        added = list(rule) if isinstance(rule, list | tuple) else [rule]
        rules = [each for each in added if isinstance(each, Shortcut)]
        if len(rules) < len(added):
            raise ConfigurationError(f"Expected a Rule, Scenario, Triage or AnswerCache; got {rule!r}.")
        self.rules = sorted([*self.rules, *rules], key=lambda known: CASCADE.index(known._route))

    async def decide(self, run: Run, briefing: Briefing) -> list[AgentAction]:
        turn = run._turn
        action = None
        if turn["route"] is None:
            action = await self._first_rule(run, briefing) if self.rules else None
            turn["route"] = turn["route"] if action else "model"
        elif turn["plan"] is not None:
            action = await self._follow_rule(run, briefing, turn["plan"])
        if action is not None:
            return [action]
        turn["plan"] = None
        if turn["rounds"] >= run.agent.max_steps:
            give_up(run, "step_limit")
            return []
        turn["rounds"] += 1
        return await self._ask_model(run, briefing)

    async def _first_rule(self, run: Run, briefing: Briefing) -> AgentAction | None:
        turn, context = run._turn, briefing.context
        for rule in self.rules:
            turn["route"], turn["plan"] = rule._route, {"rule": rule.name}
            try:
                action = await rule._plan(run, context)
                if action is not None:
                    return checked(action)
            except ScriptError:
                raise
            except Exception as error:
                run._degrade("decision", f"{rule.name}: {describe(error)}")
        return None

    async def _follow_rule(self, run: Run, briefing: Briefing, plan: dict[str, Any]) -> AgentAction | None:
        route = run._turn["route"]
        named = [rule for rule in self.rules if rule.name == plan["rule"]]
        rule = next((rule for rule in named if rule._route == route), named[0] if named else None)
        try:
            return await rule._follow(run, briefing.context) if rule else None
        except Exception as error:
            run._degrade("decision", f"{plan['rule']}: {describe(error)}")
            return None

    async def _ask_model(self, run: Run, briefing: Briefing) -> list[AgentAction]:
        if self.llm is None:
            return self._fall_back(run, "No rule applies, and the agent has no model.")
        system = await briefing.system(self.system_prompt or DEFAULT_PERSONA)
        messages = [message for message in run.messages if "withheld" not in message]
        request = ModelRequest(self.llm, system, messages, tuple(briefing.tools.values()))
        must_answer = keeps_failing(run._turn)
        retries, shrink = self.max_parse_retries, 1
        while True:
            sent = request.replace(tools=(), system=f"{system}\n\n{_ANSWER_NOW}") if must_answer else request
            try:
                reply, binding = await self._caller.decide(run, sent, shrink)
                actions = read_reply(reply, binding.names, binding.native)
                if actions[0].is_final:
                    # For the answer cache, which must not keep an answer that was cut short.
                    run._scratch["said"] = (
                        "" if finish_reason(reply) in _CUT_SHORT else actions[0].final_answer
                    )
                    return actions
                if must_answer:
                    raise UnreadableReplyError(f"It kept calling {actions[0].tool}. {_ANSWER_NOW}")
                if fresh := [a for a in actions if not (run._turn["tried"] and is_repeat(run._turn, a))]:
                    return fresh
                must_answer = True
                continue
            except UnreadableReplyError as error:
                problem = f"The model's reply was unusable. {error}"
                repair = f"Your last reply could not be used. {error} Reply again, correctly."
                request = request.replace(messages=[*messages, aside(repair, run._turn["rounds"])])
            except ModelCallError as error:
                problem = str(error)
                if isinstance(error.cause, ContextOverflowError) and shrink < _MAX_SHRINK:
                    shrink *= 2
                    continue
                if _moderated(error.cause):
                    return self._withhold(run, problem)
                if not _worth_retrying(error.cause):
                    retries = 0
            if retries <= 0:
                return self._fall_back(run, problem)
            retries -= 1

    def _withhold(self, run: Run, problem: str) -> list[AgentAction]:
        """Sent again, the refused text would fail every later turn of the thread."""
        for message in run._turn["messages"]:
            message["withheld"] = True
        return self._fall_back(run, problem, "refused")

    def _fall_back(self, run: Run, problem: str, reason: str = "fallback") -> list[AgentAction]:
        run._degrade("decision", problem)
        run._turn["route"] = "fallback"
        return [AgentAction(final_answer=give_up(run, reason, self.fallback_answer))]


def checked(action: Any) -> AgentAction:
    if not isinstance(action, AgentAction) or not (action.tool or action.final_answer is not None):
        raise ConfigurationError(f"Expected an AgentAction with a tool or a final answer; got {action!r}.")
    return action


def _moderated(error: Exception) -> bool:
    text = f"{getattr(error, 'code', '')} {error}".replace("_", "").lower()
    return "datainspectionfailed" in text


def _worth_retrying(error: Exception) -> bool:
    """Clients that raise LangChain's model errors have done their own retrying."""
    if isinstance(error, ModelError):
        return isinstance(error, IncompleteStreamError) and not getattr(error, "_was_retried", False)
    status = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", None
    )
    return status is None and "status_code: 4" not in str(error)
