"""Which events become entries, and whose doing each one is."""

import time
from typing import Any, NamedTuple

from ..core.plain import as_text, new_id, plain, to_json
from ..core.text import excerpt, storable
from ..state.records import Event

ACTORS = ("user", "agent", "approver", "system")
MAX_VALUE_CHARACTERS = 100_000
FORGET = "forget"

_REQUEST = ("id", "tool", "tool_input", "expires_at")
_DECISION = (*_REQUEST, "status", "approver", "reason", "edited_input", "decided_at")
# An event's type -> its actor, its kind, and the fields that are kept.
_KEPT = {
    "message": ("user", "message", ("text",)),
    "steer": ("user", "message", ("text",)),
    "answer": ("agent", "answer", ("text", "route", "withheld")),
    "action": ("agent", "call", ("id", "tool", "tool_input")),
    "observation": (
        "system",
        "outcome",
        ("id", "tool", "tool_input", "success", "status", "result", "error"),
    ),
    "approval": ("agent", "request", _REQUEST),
    "decision": ("approver", "decision", _DECISION),
    "settled": ("system", "settled", ("id", "tool", "tool_input", "happened", "by", "result", "error")),
    "error": ("system", "error", ("layer", "error")),
}
# A resumed or recovered turn emits these again.
_ONCE = ("call", "request", "decision", "expiry")

KINDS = frozenset({kind for _, kind, _ in _KEPT.values()} | {"expiry", "gap", FORGET})


class Entry(NamedTuple):
    key: str  # Unique, so that a write can be repeated.
    time: float
    actor: str
    kind: str
    user_id: str | None
    thread_id: str | None
    run_id: str | None
    agent: str | None
    data: str  # JSON


def note(actor: str, kind: str, data: Any, user_id: str | None = None, thread_id: str | None = None) -> Entry:
    """An entry that belongs to no run."""
    return Entry(new_id(), time.time(), actor, kind, user_id, thread_id, None, None, to_json(data))


def entry_of(event: Event) -> Entry | None:
    if event["type"] == "end" and _has_forgotten(event["result"]):
        return note("user", FORGET, {}, event["user_id"])
    if event["type"] not in _KEPT:
        return None
    actor, kind, names = _KEPT[event["type"]]
    fields: dict[str, Any] = {**event, **event.get("observation", {}), **event.get("approval", {})}
    if kind == "decision" and fields["status"] == "expired":
        actor, kind, names = "system", "expiry", _REQUEST
    elif kind == "settled" and fields["by"] == "person":
        actor = "approver"
    data = to_json({name: _bounded(fields[name]) for name in names if name in fields})
    key = f"{kind}:{fields['id']}" if kind in _ONCE else new_id()
    agent = None if fields["agent"] is None else storable(str(fields["agent"]))
    return Entry(
        key, time.time(), actor, kind, event["user_id"], event["thread_id"], event["run_id"], agent, data
    )


def _has_forgotten(result: dict[str, Any] | None) -> bool:
    """What the user had the memory's `forget` tool erase must not come back through the summary."""
    steps = result["steps"] if result else ()
    return any(step["action"]["tool"] == FORGET and step["observation"]["success"] for step in steps)


def _bounded(value: Any) -> Any:
    text = as_text(value := plain(value))
    return value if len(text) <= MAX_VALUE_CHARACTERS else excerpt(text, MAX_VALUE_CHARACTERS)
