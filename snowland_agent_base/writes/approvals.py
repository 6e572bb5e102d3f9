"""A hold for staff: the request, the vote, and bringing a stored call up to date with both."""

import time
from collections.abc import Mapping
from dataclasses import replace

from ..core import waiting
from ..core.errors import ApprovalError, InputError
from ..core.plain import plain, to_json
from ..core.text import excerpt
from ..state.calls import Call, Delegated, Held
from ..state.config import Approver, Config
from ..state.records import ApprovalRecord
from ..state.run import Run, log
from ..state.store import Approvals, Session, Vote
from ..state.turn import Turn
from .delegation import SubAgent

MAX_REASON_CHARACTERS = 10_000
_FORM = 'A decision is True, False or {"approved": bool, "tool_input": {...}, "reason": "..."}'
_QUESTIONS = {"en": "Approve {tool} with {arguments}?", "zh": "是否批准执行 {tool}，参数为 {arguments}？"}


async def ask(run: Run, call: Call) -> None:
    """Put a held call to the nearest approver function. With none it waits, or if it cannot, is denied."""
    session = run.session
    record = _new_record(run, call)
    approver = next((each.agent.approver for each in run.lineage() if each.agent.approver), None)
    if approver is None and session.store.can_pause:
        call.update_approval(record)  # The ledger gets it in `publish`, once the paused turn is stored.
        return
    run.emit("approval", approval=plain(record))
    vote = await _vote_of(run, call, approver, plain(record))
    record["status"] = vote.status
    record["reason"] = vote.reason
    record["edited_input"] = vote.edited_input
    record["decided_at"] = time.time()
    if session.store.can_pause:
        await session.io(session.store.approvals.request, record, None)
    call.update_approval(record)
    run.emit("decision", approval=plain(record))


def _new_record(run: Run, call: Call) -> ApprovalRecord:
    arguments = excerpt(to_json(call.arguments), 1000)
    return {
        "id": call.id,
        "thread_id": run.thread_id,
        "run_id": run.id,
        "user_id": run.user_id,
        "agent": run.agent.name,
        "tool": call.tool,
        "tool_input": call.arguments,
        "question": _QUESTIONS[run.root.language].format(tool=call.tool, arguments=arguments),
        "status": "pending",
        "created_at": time.time(),
        "expires_at": None,
        "decided_at": None,
        "approver": None,
        "reason": None,
        "edited_input": None,
    }


async def _vote_of(run: Run, call: Call, approver: Approver | None, record: ApprovalRecord) -> Vote:
    if approver is None:
        return Vote("rejected", reason="It needs approval, and no approver is set.")
    decision = await waiting.call_either(approver, record, abort=run.abort)
    try:
        return _runnable(run.config, call, parse_decision(decision))
    except InputError as error:
        log.warning("The approver's decision counts as a rejection: %s", error)
        return Vote("rejected", reason=plain(f"The decision was not valid. {error}"))


async def publish(session: Session, turn: Turn, ttl: float | None) -> list[tuple[ApprovalRecord, bool]]:
    """Make sure that the ledger has a stored turn's requests. Gives each record, and whether it is new."""
    ledger = session.store.approvals
    published = []
    for call in turn.held_calls():
        if call.approval is None or call.approval["status"] != "pending":
            continue
        known = await session.io(ledger.get, call.id)
        record = known or await session.io(ledger.request, call.approval, ttl)
        published.append((record, known is None))
    return published


async def take_decisions(session: Session, turn: Turn, ttl: float | None) -> list[ApprovalRecord]:
    """Give a turn's held calls what has been decided since it was stored, and return those records."""
    calls = {call.id: call for call in turn.held_calls()}
    decided = [record for record, _ in await publish(session, turn, ttl) if record["status"] != "pending"]
    for record in decided:
        calls[record["id"]].update_approval(record)
    return decided


def parse_decision(decision: object, approver: str | None = None) -> Vote:
    """Only an unmistakable decision counts: "no" and {"approved": "false"} are both truthy."""
    given = {"approved": decision} if isinstance(decision, bool) else decision
    if not isinstance(given, Mapping) or not isinstance(given.get("approved"), bool):
        raise InputError(f"{_FORM}; got {decision!r:.200}.")
    if unknown := set(given) - {"approved", "tool_input", "reason"}:
        raise InputError(f"{_FORM}; it has no key {unknown.pop()!r}.")
    edited = given.get("tool_input")
    if not isinstance(edited, Mapping | None):
        raise InputError(f"{_FORM}; `tool_input` must be a dict.")
    reason = given.get("reason")
    if not isinstance(reason, str | None) or len(reason or "") > MAX_REASON_CHARACTERS:
        raise InputError(f"{_FORM}; `reason` must be text of at most {MAX_REASON_CHARACTERS:,} characters.")
    if given["approved"]:
        return Vote("approved", approver, plain(reason), plain(edited))
    return Vote("rejected", approver, plain(reason))


def open_request(ledger: Approvals, thread_id: str, approval_id: str | None) -> str:
    """The id of the request that a decision is for: the one named, or else the thread's only one."""
    if approval_id is not None:
        record = ledger.get(approval_id)
        if record is None or record["thread_id"] != thread_id:
            raise ApprovalError.not_open(approval_id, None)
        if record["status"] != "pending":
            raise ApprovalError.not_open(approval_id, record)
        return approval_id
    pending = ledger.pending(thread_id)
    if len(pending) > 1:
        raise ApprovalError(f"{len(pending)} approvals are pending; name one with approval_id.", "ambiguous")
    if pending:
        return pending[0]["id"]
    for latest in ledger.decided(thread_id, 1):
        raise ApprovalError.not_open(latest["id"], latest)
    raise ApprovalError(f"No approval is pending on thread {thread_id!r}.")


async def cast_vote(config: Config, session: Session, approval_id: str, vote: Vote) -> Turn:
    """Record a vote in the ledger, and return the turn that waits for it."""
    ledger = session.store.approvals
    for turn in session.thread.turns:
        if found := _locate(config, turn, approval_id):
            await session.io(ledger.vote, approval_id, _runnable(*found, vote))
            return turn
    record = await session.io(ledger.get, approval_id)
    raise ApprovalError.not_open(approval_id, record if record and record["status"] != "pending" else None)


def _locate(config: Config, turn: Turn, call_id: str) -> tuple[Config, Call] | None:
    """The held call with this id, and the agent whose tool it is."""
    for call in turn.calls:
        if isinstance(call.state, Held) and call.id == call_id:
            return config, call
        if isinstance(call.state, Delegated):
            tool = config.tools.everything().get(call.tool)
            owner = tool.config if isinstance(tool, SubAgent) else config
            if found := _locate(owner, call.state.turn, call_id):
                return found
    return None


def _runnable(config: Config, call: Call, vote: Vote) -> Vote:
    """An approval must be one that can run: its tool is here, and its arguments, edited or not, fit."""
    if vote.status != "approved":
        return vote
    tool = config.tools.everything().get(call.tool)
    if tool is None:
        raise ApprovalError(f"This agent has no tool {call.tool!r}; decide with the agent that asked.")
    if vote.edited_input is None:
        tool.validate(call.arguments)
        return vote
    final = tool.validate(tool.edited(call.arguments, vote.edited_input)).json
    return replace(vote, edited_input=None if final == call.arguments else final)
