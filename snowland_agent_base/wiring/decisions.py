"""Approvals in the words of LangChain's human-in-the-loop middleware, which its chat clients speak."""

from collections.abc import Mapping, Sequence

from ..core.errors import InputError
from ..core.plain import JsonObject
from ..state.records import ApprovalRecord, Decision

_KINDS = ("approve", "edit", "reject")


def review_request(approvals: Sequence[ApprovalRecord]) -> JsonObject:
    """The keys of LangChain's `HITLRequest`."""
    return {
        "action_requests": [
            {"name": each["tool"], "args": each["tool_input"], "description": each["question"]}
            for each in approvals
        ],
        "review_configs": [
            {"action_name": each["tool"], "allowed_decisions": list(_KINDS)} for each in approvals
        ],
    }


def is_langchains(given: object) -> bool:
    return isinstance(given, Mapping) and ("decisions" in given or "type" in given)


def decisions_for(approvals: Sequence[ApprovalRecord], given: object) -> list[tuple[str, Decision]]:
    """Each approval's id with its decision, from `{"decisions": [...]}` or from one such decision."""
    listed = given.get("decisions", [given]) if isinstance(given, Mapping) else None
    if not isinstance(listed, list | tuple) or len(listed) != len(approvals):
        raise InputError(
            f"`decisions` must be a list of {len(approvals)}, one for each call that waits, in order; "
            f"got {given!r:.200}."
        )
    return [(each["id"], _decision(each, one)) for each, one in zip(approvals, listed, strict=True)]


def _decision(approval: ApprovalRecord, given: object) -> Decision:
    match given:
        case {"type": "approve", **rest} if not rest:
            return {"approved": True}
        case {"type": "reject", "message": str(reason)}:
            return {"approved": False, "reason": reason}
        case {"type": "reject"}:
            return {"approved": False}
        case {"type": "edit", "edited_action": {"name": name, "args": dict(arguments)}}:
            if name != approval["tool"]:
                raise InputError(f"An edit cannot replace the tool {approval['tool']!r}; reject the call.")
            return {"approved": True, "tool_input": arguments}
    raise InputError(
        'A decision is {"type": "approve"}, {"type": "reject", "message": "..."} or '
        f'{{"type": "edit", "edited_action": {{"name": ..., "args": {{...}}}}}}; got {given!r:.200}.'
    )
