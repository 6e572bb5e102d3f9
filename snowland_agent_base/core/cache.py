"""A bounded cache whose entries belong to a user and expire."""

import hashlib
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, Protocol

from cachetools import TLRUCache

from .errors import ConfigurationError
from .plain import canonical_json

MAX_ENTRIES = 10_000
_SLOTS = 65_536


class Entry(NamedTuple):
    value: object
    read_at: float
    ttl: float


class SharedMarks(Protocol):
    """Counters that all workers see. Both methods block."""

    def read(self, slot: int) -> int: ...

    def change(self, slot: int) -> None: ...


def digest(value: object) -> bytes:
    """A short key for a JSON value, so that a large context does not stay in memory with each entry."""
    return hashlib.blake2b(canonical_json(value).encode(errors="surrogatepass"), digest_size=16).digest()


def _expiry(_key: Hashable, entry: Entry, now: float) -> float:
    return now + entry.ttl


class Cache:
    """Values are shared, not copied: store text, or copy what you hand out."""

    def __init__(self, max_entries: int = MAX_ENTRIES) -> None:
        self._entries: TLRUCache[tuple[Hashable, Hashable], Entry] = TLRUCache(max_entries, _expiry)
        self._wrote_at: dict[Hashable, float] = {}
        self._cleared_at = 0.0
        self._lock = threading.Lock()
        self._hits = 0
        self._misses = 0

    def get(self, user_id: str | None, key: Hashable) -> object:
        return self.first([(user_id, key)])

    def first(self, places: Iterable[tuple[Hashable, Hashable]]) -> object:
        """The value at the first owner and key that has one, or None. It counts as one hit or one miss."""
        with self._lock:
            for owner, key in places:
                try:
                    entry = self._entries[owner, key]
                except KeyError:
                    continue
                if self._is_fresh(owner, entry):
                    self._hits += 1
                    return entry.value
            self._misses += 1
            return None

    def _is_fresh(self, owner: Hashable, entry: Entry) -> bool:
        return entry.read_at >= self._wrote_at.get(owner, self._cleared_at)

    def resize(self, max_entries: int) -> None:
        with self._lock:
            if max_entries != self._entries.maxsize:
                self._entries = TLRUCache(max_entries, _expiry)

    def put(self, user_id: Hashable, key: Hashable, value: object, ttl: float, read_at: float) -> None:
        """`read_at` is `time.perf_counter()` from before the value was read, so that a write which came
        in between makes it stale."""
        with self._lock:
            if self._is_fresh(user_id, entry := Entry(value, read_at, ttl)):
                self._entries[user_id, key] = entry

    def invalidate(self, user_id: str | None) -> None:
        with self._lock:
            self._wrote_at[user_id] = time.perf_counter()
            crowded = len(self._wrote_at) > max(self._entries.maxsize, MAX_ENTRIES)
        if crowded:
            self.clear()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._wrote_at.clear()
            self._cleared_at = time.perf_counter()

    def stats(self) -> dict[str, int]:
        with self._lock:
            return {
                "entries": len(self._entries),
                "max_entries": int(self._entries.maxsize),
                "hits": self._hits,
                "misses": self._misses,
            }


def _slot(user_id: str | None) -> int:
    return zlib.crc32((user_id or "").encode()) % _SLOTS


class Caches:
    """An agent's caches, each made on first use.

    A user has a mark that changes whenever one of their runs may have written something, on any worker. It
    is part of the key of what is cached for them. Users share a fixed number of marks, so that those hold
    nothing of anyone's and never grow, at the price of a rare needless miss.
    """

    NAMES = ("answers", "tools", "scenarios")

    def __init__(self, shared_marks: Callable[[], SharedMarks | None]) -> None:
        self._caches: dict[str, Cache] = {}
        self._shared_marks = shared_marks
        self._marks: Counter[int] = Counter()

    def __getitem__(self, name: str) -> Cache:
        return self._caches.get(name) or self._caches.setdefault(name, Cache())

    def mark(self, user_id: str | None) -> tuple[int, int]:
        """This may block."""
        shared = self._shared_marks()
        return self._marks[_slot(user_id)], shared.read(_slot(user_id)) if shared else 0

    def invalidate(self, user_id: str | None) -> None:
        """This may block."""
        self._marks[_slot(user_id)] += 1
        for cache in list(self._caches.values()):
            cache.invalidate(user_id)
        if shared := self._shared_marks():
            shared.change(_slot(user_id))

    def clear(self, name: str | None) -> None:
        if name is not None and name not in self.NAMES:
            raise ConfigurationError(f"There is no cache {name!r}; the caches are {', '.join(self.NAMES)}.")
        for known, cache in list(self._caches.items()):
            if name in (None, known):
                cache.clear()

    def stats(self) -> dict[str, dict[str, int]]:
        return {name: self[name].stats() for name in self.NAMES}
