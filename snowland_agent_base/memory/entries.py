"""One memory, and the checks on what may become one."""

import hashlib
import json
import re
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ..core.errors import FormatVersionError, InputError, InputTypeError, SnowlandError
from ..core.plain import JsonObject, new_id, plain, to_json
from ..core.redacting import masked
from ..core.text import excerpt, storable

FORMAT = 1
MAX_TEXT = 100_000
MAX_METADATA = 16_000
MAX_QUERY = 4_000
MAX_SIDE = 2_000  # Of each side of a stored exchange.

#: One for each text, or one for all.
Metadatas = Sequence[Mapping[str, object] | None] | Mapping[str, object] | None

_EXCHANGE = re.compile(r"User: (.*)\nAssistant: (.*)")


class MemoryStoreError(SnowlandError):
    """The store is held by another process, out of reach or damaged."""


class Entry(NamedTuple):
    """Never changed once stored, so that an id stands for its content. Entries sort oldest first."""

    time: float
    id: str
    text: str
    metadata: str  # JSON: Chroma refuses nested and empty values, and our own keys must stay ours.

    def to_dict(self) -> JsonObject:
        date = datetime.fromtimestamp(self.time, UTC).isoformat(timespec="seconds")
        return {"id": self.id, "text": self.text, "date": date, "metadata": json.loads(self.metadata)}


def check_format(found: int, what: str) -> None:
    if found > FORMAT:
        raise FormatVersionError(
            f"{what} has format {found}, and this release reads format {FORMAT}. Upgrade snowland-agent-base."
        )


def scope_of(user_id: object) -> str:
    """The key of a user's memories, safe as a file name. None, "" and "None" are three scopes."""
    if isinstance(user_id, bool) or not isinstance(user_id, str | int | None):
        raise InputTypeError(f"user_id must be text or None, not {type(user_id).__name__}.")
    return hashlib.sha256(json.dumps(user_id if user_id is None else str(user_id)).encode()).hexdigest()[:32]


def exchange_text(message: str, answer: str) -> str:
    # One line a side, so that neither can pose as the other.
    return f"User: {_one_line(message)}\nAssistant: {_one_line(answer)}"


def _one_line(side: str) -> str:
    return " ".join(excerpt(side, MAX_SIDE).split())


def sides(text: str) -> tuple[str, str]:
    """What the user said and what was answered. A memory that is no exchange is all the former."""
    exchange = _EXCHANGE.fullmatch(text)
    return (exchange[1], exchange[2]) if exchange else (text, "")


def checked_query(query: object, top_k: object) -> str:
    if not isinstance(query, str):
        raise InputTypeError(f"The query must be text, not {type(query).__name__}.")
    if not isinstance(top_k, int) or top_k < 0:
        raise InputError(f"top_k must be a whole number, 0 or more; got {top_k!r}.")
    return storable(query[:MAX_QUERY]).strip()


def metadata_json(metadata: object) -> str:
    if not isinstance(metadata, Mapping | None):
        raise InputTypeError(f"Metadata must be a dict, not {type(metadata).__name__}.")
    text = to_json(plain(metadata or {}))
    if len(text) > MAX_METADATA:
        raise InputError(f"Metadata of {len(text):,} characters is over the limit of {MAX_METADATA:,}.")
    return text


def new_entries(texts: object, metadatas: Metadatas) -> list[Entry]:
    """Entries for what a caller passed to `add`. Blank texts are skipped."""
    if not isinstance(texts, Iterable) or isinstance(texts, Mapping) or hasattr(texts, "page_content"):
        raise InputTypeError(f"texts must be text or a list of texts, not {type(texts).__name__}.")
    texts = [texts] if isinstance(texts, str) else list(texts)
    if metadatas is None or isinstance(metadatas, Mapping):
        metadatas = [metadatas] * len(texts)
    if len(metadatas) != len(texts):
        raise InputError(f"There are {len(texts)} texts but {len(metadatas)} metadatas.")
    entries = []
    for text, metadata in zip(texts, metadatas, strict=True):
        if not isinstance(text, str):
            raise InputTypeError(f"A memory must be text, not {type(text).__name__}.")
        if len(text) > MAX_TEXT:
            raise InputError(f"A memory of {len(text):,} characters is over the limit of {MAX_TEXT:,}.")
        if text.strip():
            stored = metadata_json(metadata)
            now = _microsecond()
            date = _given_date(metadata or {}) or now / 1e6
            entries.append(Entry(date, f"{now:014x}{new_id()[:10]}", storable(masked(text)), stored))
    return entries


def _given_date(metadata: Mapping[str, object]) -> float | None:
    try:
        date = datetime.fromisoformat(str(metadata["date"]))
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None


_clock_lock = threading.Lock()
_last_microsecond = 0


def _microsecond() -> int:
    """The time, never the same twice, so that memories keep the order in which they were added."""
    global _last_microsecond
    with _clock_lock:
        _last_microsecond = max(int(time.time() * 1e6), _last_microsecond + 1)
        return _last_microsecond
