"""One collection as this process sees it: Chroma holds the memories, and users' indexes are cached here."""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache

from ..core.errors import SnowlandError, describe
from ..core.plain import new_id
from ..retrieval.embedder import Embedder
from .chroma import Progress, Rows, embedded_client, is_missing, server_client
from .entries import Entry, MemoryStoreError
from .folder import Claim, Folder
from .index import UserIndex
from .writer import Writer

if TYPE_CHECKING:
    from ..retrieval.ranking import Scores

T = TypeVar("T")
CACHE_BYTES = 256 * 2**20
SNAPSHOT_BYTES = 4 * 2**20  # A larger index is not saved again for the sake of one more memory.
GUEST_PATIENCE = 1.0
REINDEX = "run `snowland memory reindex module:agent` or memory.reindex()"

_stores: weakref.WeakValueDictionary[tuple[object, ...], Store] = weakref.WeakValueDictionary()
_stores_lock = threading.Lock()
_abandoned: list[Rows] = []  # In-memory collections, which Chroma keeps until they are dropped.


def store_for(path: Path | None, url: str | None, name: str, timeout: float) -> Store:
    """Objects that name one collection share a store, and so see each other's writes."""
    if path is None and url is None:
        return Store(None, None, f"{name}-{new_id()}", timeout)
    with _stores_lock:
        key = (os.getpid(), path, url, name, timeout if url else None)
        return _stores.setdefault(key, Store(Folder(path, name) if path else None, url, name, timeout))


class Store:
    def __init__(self, folder: Folder | None, url: str | None, name: str, timeout: float) -> None:
        self.folder, self._url, self._name, self._timeout = folder, url, name, timeout
        self.writer = Writer()
        self.holders: weakref.WeakSet[object] = weakref.WeakSet()
        self._rows: Rows | None = None
        self._claim: Claim | None = None
        self._pid = 0
        self.collecting = threading.Lock()  # Held while the inbox is emptied.
        self._opening = threading.RLock()
        self._user_locks = [threading.RLock() for _ in range(32)]
        self._cache_lock = threading.Lock()
        # An in-memory store is in memory anyway, and has no snapshots from which to refill the cache.
        self._cache: LRUCache[str, UserIndex] = LRUCache(
            CACHE_BYTES if folder or url else math.inf, lambda index: min(index.size, CACHE_BYTES)
        )

    def is_guest(self) -> bool:
        """Whether another process owns the folder. Asked each time, since that process may end."""
        with self._explained():
            return self._open() is None

    def view(self, scope: str, look: Callable[[UserIndex], T]) -> T:
        """Look at a user's index, up to date, while nothing changes it."""
        return self._for_user(scope, lambda rows: look(self._index(rows, scope)))

    def guest_index(self, scope: str) -> UserIndex | None:
        """The owner's snapshot, or None if this process has become the owner while waiting for one."""
        assert self.folder
        deadline = time.monotonic() + GUEST_PATIENCE
        while self.is_guest():
            if (index := self.folder.snapshot(scope)) is not None:
                return index
            if time.monotonic() > deadline:
                raise self.folder.in_use()
            time.sleep(0.05)
        return None

    def prepare(self, embedder: Embedder) -> None:
        """Make sure that the collection exists, and is for this embedding model."""
        fingerprint = self._attempt(lambda rows: rows.fingerprint)
        if fingerprint is not None and embedder.matches(fingerprint):
            return
        ours = embedder.fingerprint()

        def create(rows: Rows) -> str | None:
            rows.find()
            if rows.fingerprint is not None and not embedder.matches(rows.fingerprint) and rows.is_empty():
                rows.drop()
            if rows.fingerprint is None:
                rows.create(ours)
                self._start_afresh(rows)
            return rows.fingerprint

        embedder.check(self._for_all(create) or "", REINDEX)

    def write(
        self, scope: str, user_id: str | None, entries: Sequence[Entry], vectors: Scores | None, by: Embedder
    ) -> None:
        """Store entries, each in place of any older one with the same text."""

        def write(rows: Rows) -> None:
            if rows.fingerprint is None:  # Cleared since `prepare`.
                with self._holding(self._opening):
                    rows.create(by.fingerprint())
                    self._start_afresh(rows)
            by.check(rows.fingerprint or "", REINDEX)
            index = self._index(rows, scope)
            fresh, replaced = index.sift(entries)
            added = [entries[at] for at in fresh]
            added_vectors = None if vectors is None or not fresh else vectors[fresh]
            with self._changing(scope, index, len(added)):
                rows.write(scope, user_id, added, added_vectors)
                if replaced:
                    rows.delete(scope, replaced)
                index.change(added, added_vectors, replaced)

        self._for_user(scope, write)

    def delete(self, scope: str, ids: Sequence[str] | None) -> int:
        """Erase some of a user's entries, or all."""

        def delete(rows: Rows) -> int:
            present = rows.ids(scope)
            doomed = sorted(present if ids is None else present.intersection(ids))
            index = UserIndex(rows.fingerprint) if ids is None else self._index(rows, scope)
            with self._changing(scope, index, len(present)):
                rows.delete(scope, doomed)
                index.change([], None, doomed)
            return len(doomed)

        return self._for_user(scope, delete)

    def users(self) -> dict[str | None, int]:
        return self._attempt(Rows.users)

    def clear(self) -> None:
        self._replace_all(Rows.drop)

    def reindex(self, embedder: Embedder, progress: Progress) -> int:
        return self._replace_all(lambda rows: rows.reindex(embedder, progress))

    def close(self) -> None:
        """Give up the folder. The next use opens it again."""
        if self.folder and self._pid == os.getpid():
            with self._all_locks():
                self._rows = self._claim = None
                self._start_afresh(None)

    def _replace_all(self, work: Callable[[Rows], T]) -> T:
        def replace(rows: Rows) -> T:
            rows.find()
            if self.folder:
                self.folder.discard_snapshots()
            try:
                return work(rows)
            finally:
                self._start_afresh(rows)

        return self._for_all(replace)

    def _start_afresh(self, rows: Rows | None) -> None:
        with self._cache_lock:
            self._cache.clear()
        if self.folder and rows:
            self.folder.keep_snapshots_of(rows.stamp)

    def _index(self, rows: Rows, scope: str) -> UserIndex:
        with self._cache_lock:
            index = self._cache.get(scope)
        if index is not None and index.fingerprint != rows.fingerprint:
            index = None
        if index is not None and not self._url:
            return index
        if self.folder:
            index = self.folder.snapshot(scope)
        if index is None or index.fingerprint != rows.fingerprint or self._url:
            if index is None or not self._url:
                index = UserIndex(rows.fingerprint)
            self._catch_up(rows, scope, index)
            if self.folder:
                self.folder.save(scope, index)
        with self._cache_lock:
            self._cache[scope] = index
        return index

    def _catch_up(self, rows: Rows, scope: str, index: UserIndex) -> None:
        # The revision is read before the ids, so a write that is missed here changes it afterwards.
        revision = rows.revision(scope) if self._url and rows.fingerprint is not None else None
        if revision is None or revision != index.revision:
            stored, held = rows.ids(scope), {entry.id for entry in index.entries}
            index.change(*rows.read(sorted(stored - held)), held - stored)
            index.revision = revision

    @contextmanager
    def _changing(self, scope: str, index: UserIndex, count: int) -> Iterator[None]:
        """If the change fails halfway, no copy of the index is left, and the next one comes from Chroma."""
        with self._cache_lock:
            self._cache.pop(scope, None)
        if self.folder:
            self.folder.discard(scope)
        yield
        index.revision = None
        with self._cache_lock:
            self._cache[scope] = index
        if self.folder and (index.size <= SNAPSHOT_BYTES or count * 10 >= len(index.entries)):
            self.folder.save(scope, index)

    def _for_user(self, scope: str, work: Callable[[Rows], T]) -> T:
        with self._holding(self._user_locks[hash(scope) % len(self._user_locks)]):
            return self._attempt(work)

    def _for_all(self, work: Callable[[Rows], T]) -> T:
        with self._all_locks():
            return self._attempt(work)

    @contextmanager
    def _all_locks(self) -> Iterator[None]:
        with ExitStack() as stack:
            for lock in (*self._user_locks, self._opening):
                stack.enter_context(self._holding(lock))
            yield

    @contextmanager
    def _holding(self, lock: Any) -> Iterator[None]:
        # Otherwise callers would queue behind each other's timeouts.
        if not lock.acquire(timeout=self._timeout if self._url else -1):
            raise MemoryStoreError(f"The Chroma server at {self._url} gave no reply in {self._timeout:g} s.")
        try:
            yield
        finally:
            lock.release()

    def _attempt(self, work: Callable[[Rows], T]) -> T:
        with self._explained():
            rows = self._open()
            if rows is None:
                assert self.folder
                raise self.folder.in_use()
            if self._url and rows.fingerprint is None:
                rows.find()
            try:
                return work(rows)
            except Exception as error:
                if not is_missing(error):
                    raise
            rows.find()
            self._start_afresh(rows)
            return work(rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SnowlandError:
            raise
        except Exception as error:
            if self._url:
                place = f"The Chroma server at {self._url} (timeout {self._timeout:g} s; is `chroma run` up?)"
            else:
                place = f"The memory in {self.folder.path}" if self.folder else "The memory"
            raise MemoryStoreError(f"{place} failed: {describe(error)}") from error

    def _open(self) -> Rows | None:
        if self._rows is not None and self._pid == os.getpid():
            return self._rows
        if self._rows is not None and not self._url:
            raise MemoryStoreError(
                "This memory was opened before the process forked, which embedded Chroma does not survive. "
                "Build the agent in each worker, with `chroma run` and VectorMemory(url=...)."
            )
        with self._holding(self._opening):
            if self._rows is None or self._pid != os.getpid():
                self._rows, self._pid = self._connect(), os.getpid()
            return self._rows

    def _connect(self) -> Rows | None:
        if self._url:
            return Rows(server_client(self._url, self._timeout), self._name, served=True)
        if self.folder is None:
            with _stores_lock:  # Chroma's shared in-memory system must not be started twice at once.
                rows = Rows(embedded_client(None), self._name)
                while _abandoned:
                    with suppress(Exception):
                        _abandoned.pop().drop()
            weakref.finalize(self, _abandoned.append, rows)
            return rows
        claim = self.folder.claim()
        if claim is None:
            return None
        rows = Rows(claim.client, self._name)
        self._start_afresh(rows)
        self._claim = claim
        return rows
