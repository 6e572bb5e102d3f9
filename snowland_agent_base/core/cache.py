"""A bounded cache whose entries belong to a user and expire."""

import threading
import time
from collections.abc import Hashable
from typing import Any

from cachetools import TLRUCache


class Cache:
    """Values are shared, not copied: store text, or copy what you hand out."""

    def __init__(self, max_entries: int = 10_000) -> None:
        self._entries: TLRUCache[Hashable, tuple[Any, float, float]] = TLRUCache(
            max_entries, lambda _key, entry, now: now + entry[2]
        )
        self._wrote_at: dict[str | None, float] = {}
        self._cleared_at = 0.0
        self._lock = threading.Lock()
        self._hits = self._misses = 0

    def get(self, user_id: str | None, key: Hashable) -> Any | None:
        with self._lock:
            entry = self._entries.get((user_id, key))
            if entry is None or entry[1] < self._wrote_at.get(user_id, self._cleared_at):
                self._misses += 1
                return None
            self._hits += 1
            return entry[0]

    def put(self, user_id: str | None, key: Hashable, value: Any, ttl: float, read_at: float) -> None:
        """`read_at` is `time.perf_counter()` from before the value was read, so that a write which came
        in between makes it stale."""
        with self._lock:
            self._entries[user_id, key] = (value, read_at, ttl)

    def invalidate(self, user_id: str | None) -> None:
        with self._lock:
            self._wrote_at[user_id] = time.perf_counter()
            crowded = len(self._wrote_at) > self._entries.maxsize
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
