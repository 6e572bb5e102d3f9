"""A hold for staff: the request, the votes, and bringing a stored call up to date with both."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

from ..core import waiting
from ..core.errors import ApprovalError, InputError
from ..core.inputs import checked_id
from ..core.plain import plain, to_json
from ..core.text import excerpt
from ..state.calls import Approval, Call, Claimed, Delegated, Held
from ..state.config import Approver, Config
from ..state.records import ApprovalRecord, Observation
from ..state.run import Run, active_run, log
from ..state.store import Approvals, Session, Vote
from ..state.thread import Thread
from ..state.turn import Turn
from . import effects, receipts, repeats, votes
from .delegation import SubAgent
from .policy import required_approval

#: How often an approver function is asked about one call, so that one which keeps editing comes to an end.
MAX_ASKINGS = 25
_QUESTIONS = {"en": "Approve {tool} with {arguments}?", "zh": "是否批准执行 {tool}，参数为 {arguments}？"}


async def ask(run: Run, call: Call) -> None:
    """Put a held call to the nearest approver function. What that leaves open waits, or is denied."""
    session = run.session
    record = _new_record(run, call)
    approver = _approver_function(run)
    if approver is None and session.store.can_pause:
        call.update_approval(record)  # The ledger gets it in `publish`, once the paused turn is stored.
        return
    run.emit("approval", approval=plain(record))
    why_denied = "It needs approval, and no approver is set."
    if approver is not None:
        record = await _put_to(approver, run, call, record)
        why_denied = "It needs more approvers, or other ones, than the approver function stands for."
    if record["status"] == "pending" and not session.store.can_pause:
        record = votes.closed(record, Vote("rejected", reason=why_denied))
    call.update_approval(record)
    if record["status"] != "pending":
        if session.store.can_pause:
            await session.io(session.store.approvals.request, record, None, None)
        run.emit("decision", approval=plain(record))


def _approver_function(run: Run) -> Approver | None:
    return next((each.agent.approver for each in run.lineage() if each.agent.approver), None)


def _new_record(run: Run, call: Call) -> ApprovalRecord:
    demand = call.required_approval or Approval()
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
        "outcome": "awaiting_approval",
        "role": demand.role,
        "count": demand.count,
        "also": list(demand.also),
        "votes": [],
        "version": 1,
        "created_at": time.time(),
        "expires_at": None,
        "escalate_at": None,
        "escalate_to": demand.escalate_to,
        "escalated": False,
        "decided_at": None,
        "approver": None,
        "reason": None,
        "edited_input": None,
        "refusal": None,
    }


async def _put_to(approver: Approver, run: Run, call: Call, record: ApprovalRecord) -> ApprovalRecord:
    """The function is one person with the role first asked for, unless it names `approver` and `roles`."""
    own_roles = [record["role"]] if record["role"] else []
    for _ in range(MAX_ASKINGS):
        decision = await waiting.call_either(approver, plain(record), abort=run.abort)
        given = dict(decision) if isinstance(decision, Mapping) else {}
        try:
            name = checked_id(given.pop("approver", None), "approver")
            roles = votes.checked_roles(given.pop("roles", own_roles))
            vote = replace(votes.parse_decision(given or decision), approver=name, roles=roles)
            record = await _after_vote(run, call, record, vote)
        except InputError as error:
            log.warning("The approver's decision counts as a rejection: %s", error)
            return votes.closed(
                record, Vote("rejected", reason=plain(f"The decision was not valid. {error}"))
            )
        except ApprovalError as error:
            log.warning("The approver function cannot decide this request: %s", error)
            break
        if record["status"] != "pending":
            break
    return record


async def _after_vote(run: Run, call: Call, record: ApprovalRecord, vote: Vote) -> ApprovalRecord:
    """An approval must be one that can run: its tool is here, and its arguments, edited or not, fit."""
    votes.check_voter(record, vote)
    if vote.status != "approved":
        return votes.counted(record, vote)
    tool = run.config.tools.everything().get(call.tool)
    if tool is None:
        raise ApprovalError(f"This agent has no tool {call.tool!r}; decide with the agent that asked.")
    current = votes.arguments_of(record)
    if vote.edited_input is None:
        tool.validate(current)
        return votes.counted(record, vote)
    final = tool.validate(tool.edited(current, vote.edited_input)).json
    if final != current:
        record = votes.edited(record, final, await required_approval(run, call.tool, final) or Approval())
    return votes.counted(record, vote)


async def publish(session: Session, turn: Turn, ttl: float | None) -> list[tuple[ApprovalRecord, bool]]:
    """Make sure that the ledger has a stored turn's requests. Gives each record, and whether it is new."""
    ledger = session.store.approvals
    published = []
    for call in turn.held_calls():
        request = call.approval
        if request is None or request["status"] != "pending":
            continue
        known = await session.io(ledger.get, call.id)
        if known is not None and known["version"] >= request.get("version", 0):
            published.append((known, False))
            continue
        demand = call.required_approval or Approval()
        expires_in = None if demand.expires_in == math.inf else demand.expires_in or ttl
        escalate_after = demand.escalate_after if request.get("escalate_to") == demand.escalate_to else None
        published.append((await session.io(ledger.request, request, expires_in, escalate_after), True))
    return published


async def take_decisions(session: Session, turn: Turn, ttl: float | None) -> list[ApprovalRecord]:
    """Give a turn's held calls the votes and edits that have come since, and return the closed requests."""
    calls = {call.id: call for call in turn.held_calls()}
    records = [record for record, _ in await publish(session, turn, ttl)]
    for record in records:
        calls[record["id"]].update_approval(record)
    return [record for record in records if record["status"] != "pending"]


def open_request(ledger: Approvals, thread_id: str, approval_id: str | None) -> ApprovalRecord:
    """The request that a decision is for: the one named, or else the thread's only one."""
    if approval_id is not None:
        record = ledger.get(approval_id)
        if record is None or record["thread_id"] != thread_id:
            raise ApprovalError.not_open(approval_id, None)
        if record["status"] != "pending":
            raise ApprovalError.not_open(approval_id, record)
        return record
    pending = ledger.pending(thread_id)
    if len(pending) > 1:
        raise ApprovalError(f"{len(pending)} approvals are pending; name one with approval_id.", "ambiguous")
    if pending:
        return pending[0]
    for latest in ledger.decided(thread_id, 1):
        raise ApprovalError.not_open(latest["id"], latest)
    raise ApprovalError(f"No approval is pending on thread {thread_id!r}.")


async def cast_vote(config: Config, session: Session, seen: ApprovalRecord, vote: Vote) -> Turn:
    """Record a vote on the request as it was `seen`, and return the turn that waits for it."""
    ledger = session.store.approvals
    record = await session.io(open_request, ledger, seen["thread_id"], seen["id"])
    if vote.version is None:
        vote = replace(vote, version=seen["version"])
    for turn in session.thread.turns:
        top = Run(config, session, turn)
        if found := _locate(top, record["id"]):
            token = active_run.set(found[0])  # A policy may look at `current_run()`.
            try:
                after = await _after_vote(*found, record, vote)
            finally:
                active_run.reset(token)
            after = await session.io(ledger.vote, record, after)
            if after["status"] == "pending":
                await _reserve_edit(*found, after)
                top.emit("vote", approval=after, by=vote.approver)
            return turn
    raise ApprovalError.not_open(record["id"], None)


async def _reserve_edit(run: Run, call: Call, record: ApprovalRecord) -> None:
    """Let the same write as the edited one find this request, and its approvers see earlier ones."""
    session = run.session
    call.update_approval(record)
    tool = run.config.tools.everything()[call.tool]
    keys = [key for key in repeats.write_keys(run, call, tool) if key not in call.write_keys]
    call.write_keys += keys
    write = replace(effects.write_of(run, call, call.id), keys=keys)
    while keys:
        earlier = await session.io(session.store.effects.earlier, session.lease(), write)
        if await session.io(session.store.effects.reserve, session.lease(), call.id, earlier.version):
            return


def _locate(run: Run, call_id: str) -> tuple[Run, Call] | None:
    """The held call with this id, and a run of the agent whose tool it is."""
    for call in run.turn.calls:
        if isinstance(call.state, Held) and call.id == call_id:
            return run, call
        if isinstance(call.state, Delegated):
            tool = run.config.tools.everything().get(call.tool)
            owner = tool.config if isinstance(tool, SubAgent) else run.config
            child = run.child(owner, call.state.turn, Thread(run.thread_id, run.user_id))
            if found := _locate(child, call_id):
                return found
    return None


async def close_or_reopen(run: Run, call: Call, outcome: Observation) -> bool:
    """Note what came of an approved call. False if the tool refused an edit, which goes back to staff."""
    record = call.approval
    session = run.session
    if record is None or record["status"] != "approved":
        return True
    name = receipts.status_of(call, outcome)
    record["outcome"] = name
    if not session.store.can_pause:
        return True
    effect_id = call.state.effect_id if isinstance(call.state, Claimed) else None
    if name == "failed" and record["edited_input"] is not None and _can_wait_again(run, call):
        effect = await session.io(session.store.effects.get, effect_id or call.id)
        if effect is None or effect.status == "failed":
            call.ask_again(record["tool_input"])
            request = _new_record(run, call)
            request["version"] = record.get("version", 0) + 1
            request["refusal"] = {"tool_input": record["edited_input"], "error": plain(outcome["error"])}
            call.update_approval(request)
            receipts.note_waiting_again(run, call)
            return False
    if effect_id != call.id:
        await session.io(session.store.approvals.note_outcome, call.id, name, effect_id)
    return True


def _can_wait_again(run: Run, call: Call) -> bool:
    is_stopping = any(not each.turn.success for each in run.lineage())
    return not is_stopping and _approver_function(run) is None and not isinstance(call.state, Delegated)
