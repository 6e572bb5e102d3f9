"""The five steps, written once for both agents, sync and async.

    perceive -> decide -> act -> (approve -> act) -> decide ... -> respond

Each step works on the run's turn and names the next. A turn ends at `done`, or rests at `paused`.
"""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..core import waiting
from ..core.errors import Aborted, ConfigurationError
from ..core.plain import plain
from ..core.text import storable
from ..state.calls import Call, Held
from ..state.choices import AgentAction, Choice, checked_action
from ..state.records import Route
from ..state.replies import LimitReached, after_receipts, built_in_reply, with_receipts
from ..state.run import Run
from ..state.thread import Human
from ..state.tokens import finish_tokens, retract_tokens
from ..state.turn import Position, Step
from ..writes import approvals, confirmations, receipts
from ..writes.calls import carry_out
from . import consent, turns

T = TypeVar("T")


async def perceive(run: Run) -> Position:
    """Take the message in: input middleware, then language, intent and entities, then skills."""
    turn = run.turn
    heard: str | AgentAction = turn.input
    if turn.input_from == "user":
        heard = await _through_input_middleware(run, turn.input)
        turn.hear(heard if isinstance(heard, str) else turn.input)
        if run.parent is None:
            run.emit("message", text=turn.input)
    replied = None
    if run.parent is None:
        if run.thread.turns and isinstance(heard, str):
            replied = await consent.take_reply(run)
        run.thread.open_turn(turn)
    if isinstance(run.thread.handler, Human):
        turn.take(Choice(route="human"))
        run.emit("for_staff")
        return "respond"
    if isinstance(heard, AgentAction):
        return await _take(run, Choice([heard], route="rule"))
    turn.perceive(await run.config.perceive(run))
    await run.config.activate_skills(run)
    following = replied or "decide"
    turn.move_to(following)
    if run.parent is None:
        await run.session.save()  # From here on, a crash loses no message.
    return following


async def decide(run: Run) -> Position:
    """Choose the next calls or the answer: by a rule if one applies, else by the model."""
    turn = run.turn
    if run.mode == "close" or (turn.until == "one_decision" and turn.steps):
        return "respond"
    is_steerable = run.config.takes_steering and (run.watcher is not None or run.parent is None)
    while True:
        if is_steerable and (settled := await _take_steering(run)):
            return await _take(run, Choice([settled]))
        choice = await run.config.decide(run)
        if not is_steerable or not _has_steering(run) or not choice.success:
            return await _take(run, choice)
        # Steering came during the model's call, and outdates what the model decided.
        turn.take(Choice(uses_a_round=choice.uses_a_round))


async def approve(run: Run) -> Position:
    """Put each new hold to its audience. If no call can go ahead after that, pause."""
    for call in run.turn.calls:
        if (
            isinstance(call.state, Held)
            and call.state.hold.status == "new"
            and call.state.hold.audience == "staff"
        ):
            await approvals.ask(run, call)
    if run.turn.has_ready_call:
        return "act"
    if run.parent is None and (confirmation := confirmations.ask(run)):
        return run.turn.ask(after_receipts(run, confirmation["question"]))
    return await turns.conclude(run)


async def act(run: Run) -> Position:
    """Carry out the next call, or several at once if they only read."""
    turn = run.turn
    batch, only_reads = _next_batch(run)
    started = time.perf_counter()
    if run.listeners:
        for call in batch:
            arguments = plain(call.arguments)
            run.emit(
                "action", id=call.id, tool=call.tool, tool_input=arguments, resumed=call.arguments_are_final
            )
    if len(batch) == 1:
        outcomes = [await carry_out(run, batch[0])]
    else:
        outcomes = await waiting.gather([carry_out(run, call) for call in batch])
    for call, outcome in zip(batch, outcomes, strict=True):
        if outcome is not None and await approvals.close_or_reopen(run, call, outcome):
            turns.observe(run, call, outcome, is_read=only_reads, seconds=time.perf_counter() - started)
    if turn.has_ready_call:
        return "act"
    if turn.answer is not None:
        return "respond"
    return "approve" if turn.calls else "decide"


async def respond(run: Run) -> Position:
    """Give the answer: answer middleware, then store the turn, tell the listeners, and remember."""
    turn = run.turn
    if turn.answer is None:
        return await turns.conclude(run)
    receipts.drop_unasked(run)
    draft = turn.answer if turn.success else with_receipts(run, turn.answer)
    answer = await run.config.middleware.answer(run, draft, _unchanged)
    if not isinstance(answer, str):
        raise ConfigurationError(f"`answer` middleware returned {type(answer).__name__}, not text.")
    answer = storable(answer)
    message = turn.give_answer(answer, run.config.output_of(run, answer))
    confirmation = confirmations.confirmation_of(turn) if turn.calls and turn.success else None
    if confirmation:
        message["confirmation"] = confirmation["id"]
    following = await turns.conclude(run)
    run.abort = None  # The answer stands, so there is nothing left to stop.
    if run.parent is None and run.listeners:
        finish_tokens(run, answer)
        withheld = {"withheld": True} if "withheld" in message else {}
        run.emit("answer", text=answer, route=turn.route, **withheld)
        if confirmation:
            run.emit("confirmation", confirmation=confirmation)
    if turn.success and not confirmation:
        await run.config.learn(run, answer)
    return following


STEPS: dict[Step, Callable[[Run], Awaitable[Position]]] = {
    "perceive": perceive,
    "decide": decide,
    "approve": approve,
    "act": act,
    "respond": respond,
}


async def advance(run: Run) -> None:
    """Take the step that the turn names."""
    turn = run.turn
    step = turn.next
    assert step != "paused" and step != "done"
    try:
        if run.watcher:
            await run.watcher.before_step()
        if _must_stop(run) and step not in ("perceive", "respond"):
            raise Aborted
        turn.move_to(await STEPS[step](run))
    except Aborted:
        run.facts.was_aborted = True
        run.abort = None  # Calls that need an outcome must still get one.
        route: Route = "model" if run.usage["model_calls"] else "fallback"
        turn.move_to(turn.stop(built_in_reply(run, "aborted"), route))
    except LimitReached:
        turn.move_to(turn.stop(built_in_reply(run, "step_limit"), "model"))
    if run.watcher:
        run.watcher.after_step(run)


async def walk(run: Run) -> None:
    """The loop."""
    while run.turn.next in STEPS:
        await advance(run)


async def _take(run: Run, choice: Choice) -> Step:
    if choice.actions and not choice.actions[0].is_final:
        retract_tokens(run)  # Text that went out before a call was a thought.
    for action in choice.actions:
        if action.thought:
            run.emit("thought", text=action.thought)
    following = run.turn.take(choice)
    if choice.checkpoint:
        run.turn.move_to(following)
        await run.session.save()
    return following


def _next_batch(run: Run) -> tuple[list[Call], bool]:
    """The first call that is ready, with the reads that follow it if it only reads, and whether it does."""
    tools = run.config.tools.offered(run)
    batch: list[Call] = []
    for call in run.turn.calls:
        if not call.is_ready:
            continue
        if call.tool in tools and tools[call.tool].effect == "read":
            batch.append(call)
        elif batch:
            break
        else:
            return [call], False
    return batch, True


def _must_stop(run: Run) -> bool:
    """A stored abort also reaches a run that has no signal to fire."""
    is_new = run.parent is None and not run.facts.was_aborted
    return run.is_aborted or (is_new and run.session.recorder.is_aborted(run.id))


def _has_steering(run: Run) -> bool:
    return bool(run.watcher and run.watcher.has_steering) or bool(run.stored_steering())


def _next_steering(run: Run) -> str | None:
    for stored in run.stored_steering():
        run.session.recorder.take(stored)
        return stored.text
    return run.watcher.take_steering() if run.watcher else None


async def _take_steering(run: Run) -> AgentAction | None:
    """Add what the user has said meanwhile. Input middleware may settle the turn with an action instead."""
    while (text := _next_steering(run)) is not None:
        heard = await _through_input_middleware(run, text)
        if isinstance(heard, AgentAction):
            run.turn.steer(None)
            return heard
        run.turn.steer(heard)
        run.facts.was_steered = True
        run.emit("steer", text=heard)
    return None


async def _through_input_middleware(run: Run, text: str) -> str | AgentAction:
    heard = await run.config.middleware.input(run, text, _unchanged)
    if isinstance(heard, str):
        return storable(heard)
    if isinstance(heard, AgentAction):
        return checked_action(heard)
    raise ConfigurationError(f"`input` middleware returned {type(heard).__name__}, not text or an action.")


async def _unchanged(value: T) -> T:
    return value
