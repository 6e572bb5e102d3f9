"""Which events become entries, and whose doing each one is."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from ..core.cache import digest
from ..core.plain import JsonObject, as_text, new_id, plain, to_json
from ..core.redacting import Redactor, masked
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
EVENT_TYPES = tuple(_KEPT)
# A call has one entry of each of these kinds, though a resumed or recovered turn emits them again.
_ONCE = ("call", "request", "decision", "expiry")
#: The entries of an erased user keep these fields of these kinds, and nothing else.
AUDITED_KINDS = (*_ONCE, "outcome", "settled")
AUDITED_FIELDS = ("id", "tool", "success", "status", "approver", "decided_at", "happened", "by")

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


def note(
    actor: str, kind: str, data: object, user_id: str | None = None, thread_id: str | None = None
) -> Entry:
    """An entry that belongs to no run."""
    return Entry(new_id(), time.time(), actor, kind, user_id, thread_id, None, None, to_json(data))


def entry_of(event: Event, redactors: Sequence[Redactor]) -> Entry | None:
    if event["type"] == "end" and _has_forgotten(event["result"]):
        return note("user", FORGET, {}, event["user_id"])
    if event["type"] not in _KEPT:
        return None
    actor, kind, names = _KEPT[event["type"]]
    fields: JsonObject = {**event, **event.get("observation", {}), **event.get("approval", {})}
    if kind == "decision" and fields["status"] == "expired":
        actor = "system"
        kind = "expiry"
        names = _REQUEST
    elif kind == "settled" and fields["by"] == "person":
        actor = "approver"
    data = {name: plain(fields[name]) for name in names if name in fields}
    data |= {
        name: _bounded(masked(value, redactors)) for name, value in data.items() if name not in AUDITED_FIELDS
    }
    return Entry(
        key=_key(kind, event, data),
        time=event.get("at") or time.time(),
        actor=actor,
        kind=kind,
        user_id=event["user_id"],
        thread_id=event["thread_id"],
        run_id=event["run_id"],
        agent=None if fields["agent"] is None else storable(str(fields["agent"])),
        data=to_json(data),
    )


def _key(kind: str, event: Event, data: JsonObject) -> str:
    """The same for an event as it is heard and as it is read from the log."""
    if kind in _ONCE:
        return f"{kind}:{data['id']}"
    if kind in AUDITED_KINDS:
        return f"{kind}:{data['id']}:{data.get('success', data.get('happened'))}:{data.get('status')}"
    # A turn has one message and one answer, but may be steered, or fail, many times.
    detail = None if event["type"] in ("message", "answer") else data
    return f"{kind}:{digest([event['user_id'], event['thread_id'], event['run_id'], detail]).hex()}"


def _has_forgotten(result: JsonObject | None) -> bool:
    """What the user had the memory's `forget` tool erase must not come back through the summary."""
    steps = result["steps"] if result else ()
    return any(step["action"]["tool"] == FORGET and step["observation"]["success"] for step in steps)


def _bounded(value: object) -> object:
    text = as_text(value)
    return value if len(text) <= MAX_VALUE_CHARACTERS else excerpt(text, MAX_VALUE_CHARACTERS)
