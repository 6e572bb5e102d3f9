"""Ending a request that nobody decided: its customer takes it back, or it expires."""

from dataclasses import dataclass, field

from ..core.errors import ApprovalError, ToolError
from ..core.plain import to_json
from ..loop import recovery, turns
from ..state.config import Config
from ..state.records import ApprovalRecord
from ..state.run import Run, current_run
from ..state.store import Session, Vote
from ..state.thread import Thread
from ..state.turn import Turn
from ..store.approvals import ApprovalTable
from ..tools import tool
from ..writes import approvals, votes
from . import notices, phrases
from .threads import ledger_of


@dataclass(slots=True)
class Withdrawn:
    """What the model has withdrawn in this run, and whose turns have yet to be closed."""

    records: list[ApprovalRecord] = field(default_factory=list)


def open_requests(run: Run) -> list[ApprovalRecord]:
    """What the thread's earlier turns wait for from staff."""
    calls = [call for turn in run.thread.turns if turn is not run.turn for call in turn.held_calls()]
    return [record for call in calls if (record := call.approval) and record["status"] == "pending"]


def mark_withdrawn(table: ApprovalTable, approval_id: str) -> ApprovalRecord:
    """From here on it cannot run. If its turn is not closed next, the clock does that."""
    record = table.get(approval_id)
    if record is None or record["status"] != "pending":
        raise ApprovalError.not_open(approval_id, record)
    return table.vote(record, votes.closed(record, Vote("withdrawn")))


@tool(effect="read", retries=1)
def withdraw_request(request_id: str = "") -> str:
    """Withdraw a call that is pending approval, only if the user has clearly said they no longer want it.

    Args:
        request_id: Leave it out, unless you are told to name one.
    """
    run = current_run()
    requests = open_requests(run) if run else []
    chosen = requests if len(requests) == 1 else [each for each in requests if each["id"] == request_id]
    if run is None or not chosen:
        listed = "; ".join(f"{each['id']}: {each['tool']} {to_json(each['tool_input'])}" for each in requests)
        raise ToolError(f"Nothing was withdrawn. Name one of these as request_id: {listed}")
    try:
        record = mark_withdrawn(_table(run.session), chosen[0]["id"])
    except ApprovalError as error:
        raise ToolError(str(error)) from None
    run.local(Withdrawn).records.append(record)
    return f"Withdrawn; it will not run: {record['tool']} {to_json(record['tool_input'])}"


async def close_withdrawn(run: Run) -> None:
    """Close the turns of what was withdrawn in this run. They need no answer, since this turn gives it."""
    records = run.local(Withdrawn).records
    while records:
        await _end_request(run.config, run.session, records.pop(), tells_the_customer=False)


async def withdraw_in_words(run: Run) -> str | None:
    """The answer, if the message does nothing but take back one request beyond doubt."""
    requests = open_requests(run)
    meant = [record for record in requests if _is_meant(run, record, is_the_only_one=len(requests) == 1)]
    if len(meant) != 1:
        return None
    try:
        record = await run.session.io(mark_withdrawn, _table(run.session), meant[0]["id"])
    except ApprovalError:  # It expired a moment ago.
        return None
    await _end_request(run.config, run.session, record, tells_the_customer=False)
    return notices.outcome_notice(run, "withdrawn", record["id"], record["tool"])


def _is_meant(run: Run, record: ApprovalRecord, *, is_the_only_one: bool) -> bool:
    reading = phrases.withdrawal_of(run.input, record["tool"], map(str, record["tool_input"].values()))
    if reading != "vague":
        return reading == "plain"
    turn = _turn_of(run.thread, record["id"])
    said = (message["content"] for message in reversed(run.thread.messages) if message["role"] != "tool")
    latest = next(said, None)
    return is_the_only_one and turn is not None and latest == turn.input


async def withdraw(config: Config, session: Session, approval_id: str) -> ApprovalRecord:
    record = await session.io(mark_withdrawn, _table(session), approval_id)
    await end_request(config, session, record)
    return record


async def end_request(config: Config, session: Session, record: ApprovalRecord) -> None:
    """Answer the turn of a request that has expired or been withdrawn, with no model."""
    await _end_request(config, session, record, tells_the_customer=True)


async def _end_request(
    config: Config, session: Session, record: ApprovalRecord, *, tells_the_customer: bool
) -> None:
    turn = _turn_of(session.thread, record["id"])
    if turn is not None:
        decisions = await approvals.take_decisions(session, turn, config.approval_ttl)
        if tells_the_customer:
            run = Run(config, session, turn, "close")
            ended = [each for each in decisions if each["status"] != "approved"]
            told = [notices.outcome_notice(run, each["status"], each["id"], each["tool"]) for each in ended]
            turn.reopen()
            turn.move_to(turn.stop("\n".join(told)))
            await turns.complete(run, decisions)
        else:
            await recovery.close(config, session, recovery.Unfinished(turn, decisions))
    await session.io(_table(session).mark_visited, record)


def _turn_of(thread: Thread, approval_id: str) -> Turn | None:
    return next((turn for turn in thread.turns for call in turn.held_calls() if call.id == approval_id), None)


def _table(session: Session) -> ApprovalTable:
    return ledger_of(session.store).approvals
