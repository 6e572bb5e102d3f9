"""A call's outcome on its way into the conversation: capped, and worded for the model."""

from ..core.plain import Json, as_text, plain, to_json
from ..core.text import excerpt
from ..state.calls import Call, Hold
from ..state.records import EffectStatus, Observation, failed, succeeded
from ..state.run import Run
from ..state.store import Effect
from ..tools import sounds_undecided, write_reports_failure

MAX_RESULT_CHARACTERS = 20_000


def capped(result: object) -> Json:
    """The result as JSON, or a marked excerpt of it. Nothing larger is stored or shown to the model."""
    value: Json = plain(result)
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    return value if len(text) <= MAX_RESULT_CHARACTERS else excerpt(text, MAX_RESULT_CHARACTERS)


def status_of(observation: Observation) -> tuple[EffectStatus, str | None]:
    """What the ledger records of a write, and its error. A tool may have returned its failure."""
    if not observation["success"]:
        return "unknown" if observation.get("status") == "unknown" else "failed", observation["error"]
    if not write_reports_failure(observation["name"], observation["result"]):
        return "done", None
    failure = as_text(observation["result"])
    return "unknown" if sounds_undecided(failure) else "failed", failure


def outcome_of(effect: Effect) -> Observation:
    if effect.status == "done":
        return succeeded(effect.tool, effect.result)
    return failed(effect.tool, effect.error or "", None if effect.status == "failed" else "unknown")


def refusal(call: Call, hold: Hold) -> Observation:
    """The outcome of a call whose hold was not released."""
    if hold.audience == "customer":
        return failed(call.tool, "The customer was asked, and did not say yes; it did not run.", "declined")
    if hold.status == "expired":
        return failed(call.tool, "The approval expired before anyone decided; it did not run.", "expired")
    if hold.status == "withdrawn" and hold.audience == "staff":
        return failed(call.tool, "The user withdrew the request; it did not run.", "withdrawn")
    return failed(call.tool, f"The approver rejected it; it did not run.{_reason(call)}", "rejected")


def worded(observation: Observation) -> str:
    """The content of a tool message."""
    status = observation.get("status")
    if status == "repeated" and observation["success"]:
        return f"Call succeeded earlier, so it was not run again: {as_text(observation['result'])}"
    if observation["success"]:
        return f"Call succeeded: {as_text(observation['result'])}"
    if status == "unknown":
        return f"Outcome unknown; it may have happened, so it must not be repeated. {observation['error']}"
    return f"Call failed: {observation['error']}"


def edit_remark(call: Call) -> str:
    """The model must know that other arguments ran than those it gave."""
    record = call.approval
    if record is None or record["edited_input"] is None:
        return ""
    change = f"{to_json(record['tool_input'])} to {to_json(record['edited_input'])}"
    return f"\nThe approver edited the arguments from {change}.{_reason(call)}"


def _reason(call: Call) -> str:
    reason = call.approval and call.approval["reason"]
    return f" Reason: {reason}" if reason else ""


def forget_reads(run: Run) -> None:
    """After a write, nothing that was cached for this user can be trusted. This blocks."""
    for each in run.lineage():
        each.config.caches.invalidate(run.user_id)
