"""The cascade: rules, FAQ, answer cache, scenarios, triage, the main model, the fallback."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from langchain_core.exceptions import IncompleteStreamError, ModelError

from ..core import waiting
from ..core.errors import ConfigurationError, ScriptError, describe
from ..core.plain import as_list
from ..llm.errors import is_moderated, is_overflow
from ..messages import Message, aside, assistant_message
from ..perception.consent import read_consent
from ..state.choices import AgentAction, Choice, RulePlan, checked_action
from ..state.middleware import ModelRequest
from ..state.replies import LimitReached, Reason, built_in_reply
from ..state.run import Run
from ..tools import reports_failure
from . import attachments, output
from .briefing import Briefed, Briefing
from .deadline import TURN_SECONDS, Deadlines
from .model import ModelCaller, ModelCallError
from .prompt import conversation
from .repeats import is_repeat, keeps_failing
from .reply import UnreadableReplyError, read_reply
from .rules import CASCADE, ModelAnswer, Shortcut

__all__ = ["AgentAction", "ChatModel", "Chooser", "Decider", "DecisionLayer", "choice_of"]

DEFAULT_PERSONA = "You are a helpful assistant. Answer in the user's language."
_ANSWER_NOW = "Call no more tools: answer the user now, from the results above."
_MAX_SHRINK = 8


class ChatModel(Protocol):
    """Any LangChain chat model, such as `build_llm()` gives."""

    def invoke(self, *args: Any, **kwargs: Any) -> object: ...


class Decider(Protocol):
    """What an agent needs of a decision layer."""

    def decide(self, run: Run, briefing: Briefing, /) -> object:
        """An `AgentAction`, or a list of calls. May be async."""


@dataclass(slots=True)
class _InnerChoice:
    """What one of our own layers chose, when a user's layer asked it."""

    choice: Choice | None = None


class Chooser(ABC):
    """A decision layer of this package. It keeps its own limits, and waits only through the run."""

    takes_steering = True

    @abstractmethod
    async def choose(self, run: Run, briefing: Briefing) -> Choice: ...

    async def decide(self, run: Run, briefing: Briefing) -> list[AgentAction]:
        """The next calls, or the answer. Override this to change what the layer decides."""
        choice = run.local(_InnerChoice).choice = await self.choose(run, briefing)
        return list(choice.actions)


async def choice_of(decider: Decider, run: Run, briefing: Briefing) -> Choice:
    """Ask any decision layer. A user's own counts as a model, and falls back if it fails."""
    if getattr(decider.decide, "__func__", None) is Chooser.decide and isinstance(decider, Chooser):
        return await decider.choose(run, briefing)
    if run.turn.round >= run.agent.max_steps:
        raise LimitReached
    inner = run.local(_InnerChoice)
    inner.choice = None
    try:
        decided = await waiting.call_either(decider.decide, run, briefing, abort=run.abort)
        actions = [checked_action(each) for each in (decided if isinstance(decided, list) else [decided])]
    except Exception as error:
        return _fallback(run, describe(error), "fallback", None)
    choice = inner.choice or Choice(route=run.turn.route or "model")
    return replace(choice, actions=actions, uses_a_round=True)


class DecisionLayer(Chooser):
    """Tries its rules once for each message, and otherwise asks the model.

    `fallback_answer` replaces the built-in apology when the model fails. An unreadable reply is asked for
    again `max_parse_retries` times. `max_prompt_tokens` defaults to 24,000, or to three quarters of a
    smaller model's window.

    One call to the model may take `model_timeout` seconds: by default five times the model's own `timeout`,
    or 300 if it has none. `turn_timeout` seconds after its first call, a turn ends with the fallback answer.
    """

    def __init__(
        self,
        llm: ChatModel | None,
        system_prompt: str | None = None,
        rules: Shortcut | Iterable[Shortcut] | None = None,
        fallback_answer: str | None = None,
        max_parse_retries: int = 1,
        *,
        max_prompt_tokens: int | None = None,
        model_timeout: float | None = None,
        turn_timeout: float = TURN_SECONDS,
    ) -> None:
        if llm is not None and not hasattr(llm, "invoke"):
            raise ConfigurationError(f"`llm` must be a chat model, such as build_llm(...); got {llm!r}.")
        self.llm = llm
        self.system_prompt = system_prompt
        self.fallback_answer = fallback_answer
        self.max_parse_retries = max_parse_retries
        self._caller = ModelCaller(max_prompt_tokens, Deadlines(model_timeout, turn_timeout))
        self.rules: list[Shortcut] = []
        for rule in as_list(rules):
            self.add_rule(rule)

    def add_rule(self, rule: Shortcut | Sequence[Shortcut]) -> None:
        """Add a rule of any kind, or a list of them such as `Scenario.load` gives."""
        added = list(rule) if isinstance(rule, list | tuple) else [rule]
        rules = [each for each in added if isinstance(each, Shortcut)]
        if len(rules) < len(added):
            raise ConfigurationError(f"Expected a Rule, Scenario, Triage or AnswerCache; got {rule!r}.")
        self.rules = sorted([*self.rules, *rules], key=lambda known: CASCADE.index(known.route))

    async def choose(self, run: Run, briefing: Briefing) -> Choice:
        turn = run.turn
        choice = None
        if run.local(Briefed).correction is not None:
            return await self._ask_model(run, briefing, None)
        if turn.route is None and self.rules:
            choice = await self._first_rule(run, briefing)
        elif isinstance(turn.plan, RulePlan):
            choice = await self._follow_rule(run, briefing, turn.plan)
        draft = None
        if choice is not None:
            draft = self._untyped_answer(run, choice)
            if draft is None:
                return choice
        if turn.round >= run.agent.max_steps:
            raise LimitReached
        return await self._ask_model(run, briefing, draft)

    def _untyped_answer(self, run: Run, choice: Choice) -> str | None:
        """A rule's answer in words where the caller wants an object. The model restates it."""
        if run.turn.output_type is None or self.llm is None or not choice.actions[0].is_final:
            return None
        answer = str(choice.actions[0].final_answer)
        return None if output.fits(run, answer) else answer

    async def _first_rule(self, run: Run, briefing: Briefing) -> Choice | None:
        skipped = attachments.blind_routes(run)
        if run.turn.output_type is not None:  # These keep or give answers in words.
            skipped = (*skipped, "cache", "triage")
        for rule in self.rules:
            if rule.route in skipped:
                continue
            try:
                action, _, plan = await rule.propose(run, briefing)
            except ScriptError:
                raise
            except Exception as error:
                run.degrade("decision", f"{rule.name}: {describe(error)}")
                continue
            if action is not None:
                return Choice([action], rule.route, plan or RulePlan(rule.name))
        return None

    async def _follow_rule(self, run: Run, briefing: Briefing, plan: RulePlan) -> Choice | None:
        named = [rule for rule in self.rules if rule.name == plan.rule]
        if not named:
            return None
        latest = run.steps[-1]["observation"] if run.steps else None
        has_failed = any(each.status == "failed" for each in run.root.thread.receipts_of(run.id)[-1:])
        if latest is not None and (reports_failure(latest["result"]) or (has_failed and latest["success"])):
            return None  # The rule's answer would hide that.
        # Triage starts a scenario under its own route, so the route only breaks a tie.
        rule = next((rule for rule in named if rule.route == run.turn.route), named[0])
        try:
            action, _, following = await rule.follow(run, briefing, plan)
        except Exception as error:
            run.degrade("decision", f"{plan.rule}: {describe(error)}")
            return None
        if action and action.is_final and self.llm is not None and read_consent(run.input) == "yes_and_asks":
            return None  # The customer's yes came with a question, which a rule's answer would ignore.
        return None if action is None else Choice([action], plan=following or plan)

    async def _ask_model(self, run: Run, briefing: Briefing, draft: str | None) -> Choice:
        if self.llm is None:
            return _fallback(
                run, "No rule applies, and the agent has no model.", "fallback", self.fallback_answer
            )
        turn = run.turn
        system = await briefing.system(self.system_prompt or DEFAULT_PERSONA)
        messages = conversation(run)
        if correction := run.local(Briefed).correction:
            messages.append(aside(correction, turn.round + 1))
        if draft is not None:
            messages += _answer_and_remark(run, draft, "Give that same answer as the JSON object.")
        request = ModelRequest(self.llm, system, messages, tuple(briefing.tools.values()))
        must_answer = draft is not None or keeps_failing(turn)
        repairs = output.MAX_REPAIRS
        retries = self.max_parse_retries
        shrink = 1
        while True:
            sent = request.replace(tools=(), system=f"{system}\n\n{_ANSWER_NOW}") if must_answer else request
            try:
                actions = await self._model_actions(run, sent, shrink)
                if must_answer and not actions[0].is_final:
                    raise UnreadableReplyError(f"It kept calling {actions[0].tool}. {_ANSWER_NOW}")
                if fresh := [action for action in actions if not is_repeat(turn, action)]:
                    for rule in self.rules:
                        rule.overhear(run, briefing, fresh)
                    return Choice(fresh, turn.route or "model", uses_a_round=True)
                must_answer = True
                continue
            except output.InvalidOutputError as error:
                if repairs == 0:
                    return _fallback(
                        run, f"The answer did not fit. {error}", "fallback", self.fallback_answer
                    )
                repairs -= 1
                remark = f"That does not fit the JSON Schema. {error} Reply with the corrected object."
                request = request.replace(messages=messages + _answer_and_remark(run, error.answer, remark))
                continue
            except UnreadableReplyError as error:
                problem = f"The model's reply was unusable. {error}"
                repair = f"Your last reply could not be used. {error} Reply again, correctly."
                request = request.replace(messages=[*messages, aside(repair, turn.round + 1)])
            except ModelCallError as error:
                problem = str(error)
                if is_overflow(error.cause) and shrink < _MAX_SHRINK:
                    shrink *= 2
                    continue
                if is_moderated(error.cause):
                    return _fallback(run, problem, "refused", self.fallback_answer)
                if not _worth_retrying(error.cause):
                    retries = 0
            if retries <= 0:
                return _fallback(run, problem, "fallback", self.fallback_answer)
            retries -= 1

    async def _model_actions(self, run: Run, request: ModelRequest, shrink: int) -> list[AgentAction]:
        shown = await attachments.with_attachments(run, request)
        try:
            reply, binding = await self._caller.decide(run, shown, shrink)
        except ModelCallError as error:
            if is_moderated(error.cause) or not attachments.may_refuse_images(shown, error.cause):
                raise
            reply, binding = await self._caller.decide(run, attachments.without_images(request), shrink)
            attachments.note_refusal(run, error)
        actions = output.bare_object(run, reply) or read_reply(reply, binding.names, binding.native)
        if actions[0].is_final:
            actions[0].final_answer = output.checked_answer(run, str(actions[0].final_answer))
            run.local(ModelAnswer).text = str(actions[0].final_answer)
        return actions


def _answer_and_remark(run: Run, answer: str, remark: str) -> list[Message]:
    return [assistant_message(answer), aside(remark, run.turn.round + 1)]


def _fallback(run: Run, problem: str, reason: Reason, own_answer: str | None) -> Choice:
    run.degrade("decision", problem)
    action = AgentAction(final_answer=own_answer or built_in_reply(run, reason))
    # Sent again, a text that moderation refused would fail every later turn of the thread.
    return Choice([action], "fallback", uses_a_round=True, success=False, withhold=reason == "refused")


def _worth_retrying(error: Exception) -> bool:
    """Clients that raise LangChain's model errors have done their own retrying."""
    if isinstance(error, ModelError):
        return isinstance(error, IncompleteStreamError) and not getattr(error, "was_retried", False)
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    return status is None and "status_code: 4" not in str(error)
