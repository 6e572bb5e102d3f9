"""From a held call to a decided one: the request, the decision, and what the model is told."""

from collections.abc import Mapping
from time import time
from typing import Any

from ..core import waiting
from ..core.errors import ApprovalError, InputError
from ..core.plain import plain, to_json
from ..core.run import Run, log
from ..core.state import Call, Observation, Turn, failed, waiting_calls
from ..core.text import excerpt
from .toolbox import SubAgent

MAX_REASON_CHARACTERS = 10_000
_FORM = 'A decision is True, False or {"approved": bool, "tool_input": {...}, "reason": "..."}'
_QUESTIONS = {"en": "Approve {tool} with {arguments}?", "zh": "是否批准执行 {tool}，参数为 {arguments}？"}


def parse_decision(decision: Any, approver: str | None = None) -> dict[str, Any]:
    """Only an unmistakable decision counts: "no" and {"approved": "false"} are both truthy."""
    given = {"approved": decision} if isinstance(decision, bool) else decision
    if not isinstance(given, Mapping) or not isinstance(given.get("approved"), bool):
        raise InputError(f"{_FORM}; got {decision!r:.200}.")
    if unknown := set(given) - {"approved", "tool_input", "reason"}:
        raise InputError(f"{_FORM}; it has no key {unknown.pop()!r}.")
    edited, reason = given.get("tool_input"), given.get("reason")
    if not isinstance(edited, Mapping | None):
        raise InputError(f"{_FORM}; `tool_input` must be a dict.")
    if not isinstance(reason, str | None) or len(reason or "") > MAX_REASON_CHARACTERS:
        raise InputError(f"{_FORM}; `reason` must be text of at most {MAX_REASON_CHARACTERS:,} characters.")
    return {
        "status": "approved" if given["approved"] else "rejected",
        "approver": approver,
        "reason": plain(reason),
        "edited_input": plain(edited) if given["approved"] else None,
    }


def validate_decision(agent: Any, call: Call, decision: dict[str, Any]) -> dict[str, Any]:
    """An approval must be one that can run: its tool is here, and its arguments, edited or not, fit."""
    if decision["status"] != "approved":
        return decision
    tool = agent._toolbox.everything().get(call["tool"])
    if tool is None:
        raise ApprovalError(f"This agent has no tool {call['tool']!r}; decide with the agent that asked.")
    edited = decision["edited_input"]
    if edited is not None and hasattr(tool, "_edited"):  # A tool may allow only some edits.
        edited = tool._edited(call["tool_input"], edited)
    final = tool.validate(call["tool_input"] if edited is None else edited).json
    return {**decision, "edited_input": None if edited is None or final == call["tool_input"] else final}


def locate(agent: Any, turn: Turn, approval_id: str) -> tuple[Any, Call] | None:
    """The waiting call with this id, and the agent whose tool it is."""
    for call in turn["calls"]:
        if "child" in call:
            tool = agent._toolbox.everything().get(call["tool"])
            found = locate(tool.agent if isinstance(tool, SubAgent) else agent, call["child"], approval_id)
            if found:
                return found
        elif call["id"] == approval_id:
            return agent, call
    return None


def apply(call: Call, record: dict[str, Any]) -> None:
    """Bring a call up to date with its approval's record."""
    call["request"], call["approval"] = plain(record), record["status"]
    if record.get("edited_input") is not None:
        call["tool_input"] = plain(record["edited_input"])


async def request(run: Run, call: Call) -> None:
    """Ask the nearest approver at once; with none, leave the call pending or, if it cannot wait, deny it."""
    session, arguments = run._session, excerpt(to_json(call["tool_input"]), 1000)
    record = {
        "id": call["id"],
        "thread_id": run.thread_id,
        "run_id": run.id,
        "user_id": run.user_id,
        "agent": run.agent.name,
        "tool": call["tool"],
        "tool_input": call["tool_input"],
        "question": _QUESTIONS[run._root.language].format(tool=call["tool"], arguments=arguments),
        "status": "pending",
        "created_at": time(),
        "expires_at": None,
    }
    approver = next((each.agent.approver for each in run._lineage() if each.agent.approver), None)
    if approver is None and session.can_pause:
        apply(call, record)
        run._root._scratch.setdefault("requested", []).append(call["id"])
        return
    run.emit("approval", approval=plain(record))
    decision = await _ask(run, call, approver, plain(record))
    record |= decision | {"decided_at": time()}
    if session.can_pause:
        await session.io(session.ledger._approvals.request, record, None)
    apply(call, record)
    run.emit("decision", approval=plain(call["request"]))


async def _ask(run: Run, call: Call, approver: Any, record: dict[str, Any]) -> dict[str, Any]:
    if approver is None:
        return parse_decision({"approved": False, "reason": "It needs approval, and no approver is set."})
    verdict = await waiting.call_either(approver, record, abort=run._abort)
    try:
        return validate_decision(run.agent, call, parse_decision(verdict))
    except InputError as error:
        log.warning("The approver's decision counts as a rejection: %s", error)
        return parse_decision({"approved": False, "reason": f"The decision was not valid. {error}"})


async def refresh(session: Any, turn: Turn) -> list[dict[str, Any]]:
    """Make sure that the ledger has the turn's pending requests, and return their records."""
    approvals = session.ledger._approvals
    return [
        await session.io(approvals.get, call["id"])
        or await session.io(approvals.request, call["request"], session.approval_ttl)
        for call in waiting_calls(turn)
        if call["approval"] == "pending"
    ]


def refusal(call: Call) -> Observation | None:
    """The outcome of a call that was rejected or left to expire."""
    if call.get("approval") == "expired":
        return failed(call["tool"], "The approval expired before anyone decided; it did not run.", "expired")
    if call.get("approval") == "rejected":
        reason = call["request"]["reason"]
        text = "The approver rejected it; it did not run." + (f" Reason: {reason}" if reason else "")
        return failed(call["tool"], text, "rejected")
    return None


def remark(call: Call) -> str:
    """What the model must know of an approval beside the call's result."""
    record = call.get("request") or {}
    if record.get("edited_input") is None:
        return ""
    change = f"{to_json(record['tool_input'])} to {to_json(record['edited_input'])}"
    reason = f" Reason: {record['reason']}" if record["reason"] else ""
    return f"\nThe approver edited the arguments from {change}.{reason}"
