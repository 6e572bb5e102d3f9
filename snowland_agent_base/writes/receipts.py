"""Keeping a thread's receipts true to the ledger."""

from collections.abc import Iterable

from ..state.calls import Call, Claimed, Held
from ..state.receipts import Receipt
from ..state.records import Observation, WriteStatus
from ..state.run import Run
from ..state.store import Store
from ..tools import Invocation, write_reports_failure

MAX_EARLIER_RECEIPTS = 20
#: These can change with no run on their thread.
OPEN = ("awaiting_approval", "unknown")


def note_hold(run: Run, call: Call, invocation: Invocation) -> None:
    if isinstance(call.state, Held):
        is_for_staff = call.state.hold.audience == "staff"
        _note(run, call, invocation, "awaiting_approval" if is_for_staff else "awaiting_customer")


def note_waiting_again(run: Run, call: Call) -> None:
    """The tool refused an approver's edit, which leaves the customer's request as it was."""
    tool = run.config.tools.everything().get(call.tool)
    for receipt in run.root.thread.receipts:
        if tool is not None and receipt.id == call.id:
            receipt.effect_id = call.id
            receipt.arguments = tool.shown(call.arguments)
            receipt.status = "awaiting_approval"
            run.emit("write", write=receipt.to_record())


def note_outcome(run: Run, call: Call, invocation: Invocation | None, observation: Observation) -> None:
    """With no `invocation`, the tool is gone or the arguments do not fit it."""
    status = status_of(call, observation)
    if invocation is not None and observation.get("status") != "invalid":
        _note(run, call, invocation, status)
        return
    # The customer need not hear of a call that the model can correct, unless they have heard of it already.
    for receipt in run.root.thread.receipts:
        if receipt.id == call.id:
            receipt.status = status


def status_of(call: Call, observation: Observation) -> WriteStatus:
    match observation.get("status"):
        case None | "invalid":
            is_done = observation["success"] and not write_reports_failure(call.tool, observation["result"])
            return "done" if is_done else "failed"
        case "repeated":
            return "not_repeated"
        case "pending":
            return "awaiting_approval"
        case "unknown":
            return "unknown" if isinstance(call.state, Claimed) else "blocked"
        case "rejected" | "expired" | "withdrawn" | "declined" | "blocked" as refused:
            return refused
    return "failed"  # Middleware may give a status of its own.


def _note(run: Run, call: Call, invocation: Invocation, status: WriteStatus) -> None:
    if not invocation.writes:
        return
    thread = run.root.thread
    tool = invocation.tool
    effect_id = _effect_id(call, invocation)
    title = tool.title_in(run.root.language)
    receipt = Receipt(call.id, effect_id, run.id, call.tool, title, tool.shown(call.arguments), status)
    others = [each for each in thread.receipts if each.id != call.id]
    for other in others:
        if other.effect_id == call.id and other.status == "awaiting_approval":
            other.status = status
    earlier = [each for each in others if each.run_id != run.id]
    stale = earlier[:-MAX_EARLIER_RECEIPTS]
    kept = [each for each in others if each not in stale or each.status == "awaiting_approval"]
    thread.receipts = [*kept, receipt]
    run.emit("write", write=receipt.to_record())


def _effect_id(call: Call, invocation: Invocation) -> str:
    """Where the ledger has the call's outcome, or will have it."""
    if isinstance(call.state, Claimed):
        return call.state.effect_id
    if isinstance(call.state, Held):
        return call.id  # A retry's key leads to the earlier attempt, whose failure is not this call's.
    return invocation.key


def drop_unasked(run: Run) -> None:
    """A turn that stops drops the holds that nobody was asked about, so those wait for nobody."""
    held = {call.id for call in run.turn.held_calls()}
    for receipt in run.thread.receipts_of(run.id):
        is_waiting = receipt.status in ("awaiting_customer", "awaiting_approval")
        if is_waiting and receipt.effect_id == receipt.id and receipt.id not in held:
            receipt.status = "blocked"


def refresh(store: Store, receipts: Iterable[Receipt]) -> None:
    """Bring the open ones up to date with the ledger. This blocks."""
    for receipt in receipts:
        if receipt.status not in OPEN:
            continue
        effect = store.effects.get(receipt.effect_id)
        if effect is not None and effect.status != "started":
            receipt.status = effect.status
        elif effect is None and (approval := store.approvals.get(receipt.effect_id)):
            match approval["status"]:
                case "rejected" | "expired" | "withdrawn" as refused:
                    receipt.status = refused


def newly_told(run: Run) -> list[str]:
    """Note that an answer tells of this run's writes, and return those that the customer has now heard of.

    An answer that follows a decision or a recovery counts only once the customer is back on the thread.
    """
    told = []
    for receipt in run.thread.receipts:
        is_made = receipt.status in ("done", "not_repeated")
        if receipt.run_id == run.id and is_made and receipt.telling == "untold":
            receipt.telling = "written"
        if receipt.telling == "written" and run.mode == "answer":
            receipt.telling = "told"
            told.append(receipt.effect_id)
    return told
