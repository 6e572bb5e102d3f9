"""A run's public id names its thread too, so that any worker can find it with no table of runs."""

import base64
import hashlib
import re

from ..core.inputs import checked_id
from ..core.plain import canonical_json
from .protocol import not_found

_RUN_ID = re.compile(r"([0-9a-f]{24})\.([\w-]{2,1400})", re.ASCII)


def public_run_id(thread_id: str, turn_id: str) -> str:
    return f"{turn_id}.{base64.urlsafe_b64encode(thread_id.encode()).decode().rstrip('=')}"


def address_of(run_id: str) -> tuple[str, str]:
    """The thread's id and the turn's."""
    parts = _RUN_ID.fullmatch(run_id)
    if parts is None:
        raise not_found("run")
    try:
        return path_id(base64.urlsafe_b64decode(parts[2] + "==").decode(), "run"), parts[1]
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
