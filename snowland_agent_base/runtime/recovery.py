"""Bringing a thread up to date before a run: decisions, expiries, late results, and turns whose run died."""

from ..core.plain import plain
from ..core.run import Run
from ..core.state import Call, Turn, is_ready, waiting_calls
from . import approvals
from .effects import outcome_of
from .results import worded
from .session import Session
from .turns import is_owed


async def catch_up(session: Session) -> list[Turn]:
    """Return the open turns that can go on without anyone's decision."""
    thread = session.thread
    if thread.notes.get("unknown"):
        await _report_settled(session)
    for turn in thread.turns:
        if session.can_pause:
            records = {record["id"]: record for record in await approvals.refresh(session, turn)}
            for call in waiting_calls(turn):
                if (record := records.get(call["id"])) and record["status"] != "pending":
                    approvals.apply(call, record)
                    session.decided.setdefault(turn["id"], []).append(record)
    return [turn for turn in thread.turns if turn["next"] != "paused" or any(map(is_ready, turn["calls"]))]


async def awaits_a_call(session: Session) -> bool:
    """Whether a paused turn has a call that may yet run."""
    records = [record for turn in session.thread.turns for record in await approvals.refresh(session, turn)]
    return any(record["status"] in ("pending", "approved") for record in records)


async def _report_settled(session: Session) -> None:
    thread, still_unknown = session.thread, []
    for effect_id in thread.notes["unknown"]:
        effect = await session.io(session.ledger._effects.get, effect_id)
        if effect and effect["status"] in ("done", "failed"):
            content = f"The outcome of this earlier call is now known. {worded(outcome_of(effect))}"
            arguments = plain(effect["tool_input"])
            thread.messages.append(
                {"role": "tool", "content": content, "name": effect["tool"], "tool_input": arguments}
            )
        elif effect:
            still_unknown.append(effect_id)
    thread.notes["unknown"] = still_unknown


async def close_quietly(run: Run) -> None:
    """End a turn whose caller has gone, because the conversation moves on.

    Approved calls still run, and claimed ones get their outcome. Nothing else does, and no answer is given:
    the new message may be the caller's retry, and must find these writes unreported rather than repeat them.
    """
    session = run._session
    await _keep_only_owed(session, run._turn)
    session.quiet = True
    try:
        await run.agent._complete(run)
    finally:
        session.quiet = False


def _child_wrote(call: Call) -> bool:
    """Dropping such a call would drop the sub-agent's writes from the history."""
    return "child" in call and bool(
        call["child"]["effects"] or any(map(_child_wrote, call["child"]["calls"]))
    )


async def _keep_only_owed(session: Session, turn: Turn) -> None:
    for call in turn["calls"]:
        if "child" in call:
            if is_ready(call):
                await _keep_only_owed(session, call["child"])
        elif "effect" in call and not await session.io(
            session.ledger._effects.get, call.get("key", call["id"])
        ):
            del call["effect"]  # It was never claimed.
    turn["calls"] = [call for call in turn["calls"] if is_owed(call) or _child_wrote(call)]
    turn["next"], turn["answer"] = "act", None
    if not waiting_calls(turn):  # Otherwise it only pauses again, and is answered after the decision.
        turn["success"] = False
