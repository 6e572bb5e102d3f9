"""Bringing a thread up to date before a run: decisions, expiries, late results, and turns whose run died."""

from typing import NamedTuple

from ..core.plain import plain
from ..messages import tool_message
from ..state.calls import Call, Claimed, Delegated
from ..state.config import Config
from ..state.records import ApprovalRecord
from ..state.run import Run
from ..state.store import Effect, Session
from ..state.turn import Turn
from ..writes import approvals, receipts
from ..writes.calls import late_outcome
from ..writes.outcomes import worded
from . import turns


class Unfinished(NamedTuple):
    """An open turn that can go on, and the decisions that have come since it was stored."""

    turn: Turn
    decisions: list[ApprovalRecord]


async def catch_up(config: Config, session: Session) -> list[Unfinished]:
    """Copy the ledger's news into the thread, and return the open turns that need wait for nobody."""
    await tell_of_settled_writes(config, session)
    if any(receipt.status in receipts.OPEN for receipt in session.thread.receipts):
        await session.io(receipts.refresh, session.store, session.thread.receipts)
    unfinished = []
    for turn in session.thread.turns:
        for record, is_new in await approvals.publish(session, turn, config.approval_ttl):
            if is_new:  # Its run died between storing the turn and making the request.
                Run(config, session, turn).emit("approval", approval=plain(record))
        decisions = await approvals.take_decisions(session, turn, config.approval_ttl)
        if turn.can_go_on:
            unfinished.append(Unfinished(turn, decisions))
    return unfinished


async def tell_of_settled_writes(config: Config, session: Session) -> list[Effect]:
    """Tell the model of the outcomes that were unknown and no longer are, and return those writes."""
    thread = session.thread
    still_unknown = []
    known = []
    for effect_id in thread.unknown_effect_ids:
        effect = await session.io(session.store.effects.get, effect_id)
        if effect is None:
            continue
        if effect.status in ("started", "unknown"):
            still_unknown.append(effect_id)
            continue
        known.append(effect)
        outcome = await late_outcome(Run(config, session, Turn("", {}), "close"), effect)
        content = f"The outcome of this earlier call is now known. {worded(outcome)}"
        message = tool_message(content, effect.tool)
        message["tool_input"] = plain(effect.arguments)
        message["tool_call_id"] = f"{effect_id}_late"
        thread.messages.append(message)
    thread.unknown_effect_ids = still_unknown
    return known


async def close(config: Config, session: Session, unfinished: Unfinished) -> None:
    """End a turn whose caller has gone, because the conversation moves on.

    Approved calls still run, and claimed ones get their outcome. Nothing else does, and no answer is given:
    the new message may be the caller's retry, and must find these writes untold.
    """
    await _abandon(session, unfinished.turn)
    await turns.complete(Run(config, session, unfinished.turn, "close"), unfinished.decisions)


async def _abandon(session: Session, turn: Turn) -> None:
    for call in turn.calls:
        state = call.state
        if isinstance(state, Delegated) and call.is_ready:
            await _abandon(session, state.turn)
        elif isinstance(state, Claimed) and not await session.io(session.store.effects.get, state.effect_id):
            call.unclaim()
    turn.abandon(keep=lambda call: call.needs_an_outcome or _sub_agent_wrote(call))


def _sub_agent_wrote(call: Call) -> bool:
    """Dropping such a call would drop the sub-agent's writes from the history."""
    if not isinstance(call.state, Delegated):
        return False
    turn = call.state.turn
    return any(not attempt.repeatable for attempt in turn.attempts) or any(map(_sub_agent_wrote, turn.calls))
