"""One collection as this process sees it: Chroma holds the memories, and users' indexes are cached here."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from cachetools import LRUCache

from ..core.writer import Writer
from ..retrieval.embedder import Embedder
from .chroma import Progress, Rows
from .entries import Entry
from .index import UserIndex

T = TypeVar("T")
CACHE_BYTES = 256 * 2**20
REINDEX = "run `snowland memory reindex module:agent` or memory.reindex()"
NOT_STORED = "A memory was not stored"


class Store(ABC):
    """`VectorMemory` objects that name one collection share a store, each with its own embedding model."""

    def __init__(self) -> None:
        self.writer = Writer(NOT_STORED)
        #: The objects that have used it and have not been closed.
        self.holders: weakref.WeakSet[object] = weakref.WeakSet()
        self._cache: LRUCache[str, UserIndex] = LRUCache(CACHE_BYTES, _weight)

    @abstractmethod
    def add(self, user_id: str | None, entries: Sequence[Entry], embedder: Embedder) -> None:
        """Store entries, each in place of any older one with the same text."""

    @abstractmethod
    def view(self, scope: str, embedder: Embedder, look: Callable[[UserIndex], T]) -> T:
        """Look at a user's index, up to date, while nothing changes it."""

    def may_have(self, scope: str) -> bool:
        """False if the user is known to have no memories."""
        return True

    @abstractmethod
    def entries(self, scope: str) -> list[Entry]:
        """A user's memories, oldest first. This needs no embedding model."""

    @abstractmethod
    def delete(self, scope: str, ids: Collection[str] | None) -> int:
        """Erase some of a user's entries, or all."""

    @abstractmethod
    def users(self) -> dict[str | None, int]: ...

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def reindex(self, embedder: Embedder, progress: Progress) -> int: ...

    @abstractmethod
    def close(self) -> None:
        """The next use opens it again."""


def _weight(index: UserIndex) -> int:
    return min(index.size, CACHE_BYTES)


def fit_collection(rows: Rows, embedder: Embedder) -> None:
    """Create the collection for this embedding model, unless it holds memories already."""
    rows.find()
    if rows.fingerprint is not None and not embedder.matches(rows.fingerprint) and rows.is_empty():
        rows.drop()
    if rows.fingerprint is None:
        rows.create(embedder.fingerprint())
