"""A run's public id names its thread too, so that any worker can find it with no table of runs."""

import base64
import hashlib
import re

from ..core.inputs import checked_id
from ..core.plain import canonical_json
from .errors import not_found

_OUR_OWN = re.compile(r"[0-9a-f]{24}")
_RUN_ID = re.compile(r"([0-9a-f]{24}|~[\w-]{2,1400})\.([\w-]{2,1400})", re.ASCII)


def public_run_id(thread_id: str, turn_id: str) -> str:
    """An id that a program chose through `agent.runs.start` may hold any character, so it is encoded too."""
    turn = turn_id if _OUR_OWN.fullmatch(turn_id) else f"~{_encoded(turn_id)}"
    return f"{turn}.{_encoded(thread_id)}"


def _encoded(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _decoded(text: str) -> str:
    return path_id(base64.urlsafe_b64decode(text + "==").decode(), "run")


def address_of(run_id: str) -> tuple[str, str]:
    """The thread's id and the turn's."""
    parts = _RUN_ID.fullmatch(run_id)
    if parts is None:
        raise not_found("run")
    try:
        turn_id = _decoded(parts[1][1:]) if parts[1].startswith("~") else parts[1]
        return _decoded(parts[2]), turn_id
    except ValueError:
        raise not_found("run") from None


def path_id(text: str, what: str) -> str:
    """An id that could not have been stored names nothing."""
    try:
        return str(checked_id(text, what))
    except ValueError:
        raise not_found(what) from None


def derived_id(*parts: str | None) -> str:
    """The same on every worker, for a request that is sent again."""
    return hashlib.sha256(canonical_json(parts).encode(errors="replace")).hexdigest()[:24]


def keyed_run_id(user_id: str, thread_id: str | None, key: str | None, text: str) -> str:
    """The run of a message that came with an idempotency key."""
    return derived_id(user_id, thread_id, key, text)
