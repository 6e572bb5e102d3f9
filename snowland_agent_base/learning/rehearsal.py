"""Dry runs of a message, on a thread of its own that is then dropped. No tool and no model is called."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from ..agent import BaseAgent
from ..core import waiting
from ..core.errors import InputError, describe
from ..core.inputs import checked_context, checked_id, checked_text
from ..core.plain import JsonObject
from ..core.redacting import concealing
from ..decision.briefing import Briefing
from ..decision.knowledge import SEARCH_TOOL
from ..loop.steps import perceive
from ..messages import Message
from ..state.choices import AgentAction
from ..state.records import Route, StepRecord, failed, succeeded
from ..state.run import Run, active_run
from ..state.turn import Turn
from ..tools import Tool
from ..tools.json_schema import ArgumentError
from .apprentice import Apprentice, Watch, apprentice_of
from .lessons import short_digest
from .logs import Exchange, LoggedCall
from .sightings import MAX_CALLS_AT_ONCE, MAX_DECISIONS
from .templates import likeness

T = TypeVar("T")
Verdict = Literal["agrees", "differs", "unknown"]
_ALIKE_ANSWERS = 0.5


def rehearse(
    agent: BaseAgent,
    work: Callable[[Run], Awaitable[T]],
    text: str,
    user_id: str | None = None,
    context: object = None,
    history: Sequence[Message] = (),
) -> T:
    """Do `work` on a run of this message that no listener hears, and that teaches the apprentice nothing."""
    agent.wiring.check()
    turn = Turn(checked_text(text), checked_context(context))
    run = Run(agent.wiring, agent.wiring.store.detached(None, checked_id(user_id, "user_id")), turn)
    run.thread.messages = list(history)
    run.listeners = ()
    run.local(Watch).is_rehearsal = True

    async def awaited() -> T:
        return await work(run)

    redactors = agent.wiring.redactors
    token = active_run.set(run)
    try:
        with concealing(redactors, [each["content"] for each in history]) if redactors else nullcontext():
            return waiting.finish(awaited())
    finally:
        active_run.reset(token)


def settled_action(run: Run) -> AgentAction:
    """What input middleware decided, when `perceive` did not lead to `decide`."""
    if run.turn.calls:
        return AgentAction("", run.turn.calls[0].tool, run.turn.calls[0].arguments)
    return AgentAction(final_answer=run.turn.answer)


class Replayed(NamedTuple):
    """What the shortcuts would have done with a logged message. With no `action`, the model would decide."""

    exchange: Exchange
    route: Route = "model"
    rule: str | None = None
    action: AgentAction | None = None
    verdict: Verdict = "unknown"


def replay(agent: BaseAgent, exchanges: Sequence[Exchange]) -> Iterator[Replayed]:
    """Put each logged message to the agent's rules, after the conversation that really came before it."""
    if apprentice := apprentice_of(agent.wiring.rules):
        apprentice.study()
    has_calls = any(exchange.rounds for exchange in exchanges)
    for exchange in exchanges:
        try:
            winner = rehearse(
                agent, partial(_winner, agent), exchange.text, exchange.user_id, history=exchange.earlier
            )
        except InputError:  # The agent would have refused it, for its length or its user's id.
            winner = None
        if winner is None:
            yield Replayed(exchange)
        else:
            route, rule, action = winner
            yield Replayed(exchange, route, rule, action, _verdict(agent, action, exchange, has_calls))


async def _winner(agent: BaseAgent, run: Run) -> tuple[Route, str, AgentAction] | None:
    if await perceive(run) != "decide":
        return "rule", "input middleware", settled_action(run)
    briefing = Briefing(run, agent.wiring)
    await briefing.prepare()
    for rule in agent.wiring.rules:
        if rule.route == "triage":  # It would call a model.
            continue
        try:
            action = (await rule.propose(run, briefing)).action
        except Exception as error:
            run.degrade("decision", f"{rule.name}: {describe(error)}")
            continue
        if action is not None:
            return rule.route, rule.name, action
    return None


def _verdict(agent: BaseAgent, action: AgentAction, exchange: Exchange, has_calls: bool) -> Verdict:
    if action.tool:
        if not has_calls or not (exchange.rounds or exchange.answer):
            return "unknown"
        tool = agent.wiring.tools.everything().get(action.tool)
        logged = [call for calls in exchange.rounds[:1] for call in calls if call.tool == action.tool]
        if logged and action.tool == SEARCH_TOOL:  # No two queries are worded alike.
            return "unknown"
        wanted = _validated(tool, action.tool_input)
        return "agrees" if any(_validated(tool, call.arguments) == wanted for call in logged) else "differs"
    if any(call.tool != SEARCH_TOOL for calls in exchange.rounds for call in calls):
        return "differs"
    if exchange.answer is None:
        return "unknown"
    return "agrees" if likeness(str(action.final_answer), exchange.answer) >= _ALIKE_ANSWERS else "differs"


def _validated(tool: Tool | None, arguments: JsonObject) -> JsonObject:
    try:
        return tool.validate(arguments).json if tool else arguments
    except ArgumentError:
        return arguments


def seed(agent: BaseAgent, apprentice: Apprentice, exchange: Exchange) -> bool:
    """Show the apprentice a logged turn. It passes input middleware first, as a live one does.

    False if the turn has nothing to teach. Showing one twice does no harm.
    """
    if not exchange.rounds and exchange.answer is None:
        return False
    work = partial(_seed, agent, apprentice, exchange)
    try:
        return rehearse(agent, work, exchange.text, exchange.user_id, history=exchange.earlier)
    except InputError:
        return False


async def _seed(agent: BaseAgent, apprentice: Apprentice, exchange: Exchange, run: Run) -> bool:
    if await perceive(run) != "decide":
        return False
    briefing = Briefing(run, agent.wiring)
    await briefing.prepare()
    seen = await apprentice.sight(run, briefing)
    seen.id = short_digest(f"{len(exchange.earlier)} {exchange.text}") + exchange.conversation
    seen.thread_id = exchange.conversation
    seen.answer = exchange.answer
    tools = agent.wiring.tools.everything()
    steps: list[StepRecord] = []
    for number, calls in enumerate(exchange.rounds):
        has_room = number < MAX_DECISIONS and len(calls) <= MAX_CALLS_AT_ONCE
        if not has_room or not all(apprentice.may_plan(tools.get(call.tool)) for call in calls):
            seen.answer = None
            break
        seen.rounds.append([(tools[call.tool], AgentAction("", call.tool, call.arguments)) for call in calls])
        steps += [_step(tools[call.tool], call) for call in calls]
    seen.steps = steps
    apprentice.note(seen)
    return True


def _step(tool: Tool, call: LoggedCall) -> StepRecord:
    observation = succeeded(call.tool, call.result)
    try:
        tool.validate(call.arguments)
    except ArgumentError:  # The tool may have changed since the log was written.
        observation = failed(call.tool, "", "invalid")
    else:
        if call.has_failed or call.result is None:
            observation = failed(call.tool, "")
        elif call.tool == SEARCH_TOOL:
            with suppress(ValueError, RecursionError):
                observation["result"] = json.loads(call.result)
    return {
        "step": 0,
        "action": AgentAction("", call.tool, call.arguments).to_dict(),
        "observation": observation,
    }
