"""Memories on a Chroma server, which any number of workers share."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from ..core.errors import SnowlandError
from ..retrieval.embedder import Embedder
from .chroma import Progress, Row, Rows
from .clients import Server, is_missing
from .entries import Entry, scope_of
from .index import UserIndex
from .store import REINDEX, Store, fit_collection

T = TypeVar("T")


class ServedStore(Store):
    def __init__(self, server: Server, name: str) -> None:
        super().__init__()
        self._server = server
        self._name = name
        self._rows: Rows | None = None
        self._pid = 0
        self._opening = threading.RLock()
        self._user_locks = [threading.RLock() for _ in range(32)]
        self._cache_lock = threading.Lock()

    def add(self, user_id: str | None, entries: Sequence[Entry], embedder: Embedder) -> None:
        scope = scope_of(user_id)
        fingerprint = self._attempt(lambda rows: rows.fingerprint)
        if fingerprint is None or not embedder.matches(fingerprint):
            embedder.fingerprint()  # It is fetched before the locks are taken.
            self._replace_all(lambda rows: fit_collection(rows, embedder))
        embedder.check(self._attempt(lambda rows: rows.fingerprint) or "", REINDEX)
        vectors = embedder.documents([entry.text for entry in entries])

        def write(rows: Rows) -> None:
            if rows.fingerprint is None:  # Another worker has cleared it meanwhile.
                with self._holding(self._opening):
                    rows.create(embedder.fingerprint())
            embedder.check(rows.fingerprint or "", REINDEX)
            index = self._index(rows, scope)
            fresh, replaced = index.sift(entries)
            rows.write(
                [Row(scope, user_id, entries[at], None if vectors is None else vectors[at]) for at in fresh]
            )
            rows.delete([scope], replaced)
            if fresh:
                index.change(
                    [entries[at] for at in fresh], None if vectors is None else vectors[fresh], replaced
                )

        self._for_user(scope, write)

    def view(self, scope: str, embedder: Embedder, look: Callable[[UserIndex], T]) -> T:
        return self._for_user(scope, lambda rows: look(self._index(rows, scope)))

    def entries(self, scope: str) -> list[Entry]:
        return self._for_user(scope, lambda rows: self._index(rows, scope).entries[:])

    def delete(self, scope: str, ids: Collection[str] | None) -> int:
        def delete(rows: Rows) -> int:
            present = rows.ids(scope)
            doomed = sorted(present if ids is None else present.intersection(ids))
            with self._cache_lock:
                self._cache.pop(scope, None)
            rows.delete([scope], doomed)
            return len(doomed)

        return self._for_user(scope, delete)

    def users(self) -> dict[str | None, int]:
        return self._attempt(Rows.users)

    def clear(self) -> None:
        self._replace_all(Rows.drop)

    def reindex(self, embedder: Embedder, progress: Progress) -> int:
        return self._replace_all(lambda rows: rows.reindex(embedder, progress))

    def close(self) -> None:
        """Nothing is held that another process could need."""

    def _index(self, rows: Rows, scope: str) -> UserIndex:
        with self._cache_lock:
            index = self._cache.get(scope)
        if index is None or index.fingerprint != rows.fingerprint:
            index = UserIndex(rows.fingerprint)
        # The revision is read before the ids, so a write that is missed here changes it afterwards.
        revision = None if rows.fingerprint is None else rows.revision(scope)
        if revision is None or revision != index.revision:
            stored = rows.ids(scope)
            held = {entry.id for entry in index.entries}
            index.change(*rows.read(sorted(stored - held)), held - stored)
            index.revision = revision
        with self._cache_lock:
            self._cache[scope] = index
        return index

    def _for_user(self, scope: str, work: Callable[[Rows], T]) -> T:
        with self._holding(self._user_locks[hash(scope) % len(self._user_locks)]):
            return self._attempt(work)

    def _replace_all(self, work: Callable[[Rows], T]) -> T:
        with ExitStack() as stack:
            for lock in (*self._user_locks, self._opening):
                stack.enter_context(self._holding(lock))
            stack.callback(self._cache.clear)
            self._attempt(Rows.find)
            return self._attempt(work)

    @contextmanager
    def _holding(self, lock: threading.RLock) -> Iterator[None]:
        # Without a timeout here, callers would queue behind each other's timeouts.
        if not lock.acquire(timeout=self._server.timeout):
            raise self._server.failure(TimeoutError("an earlier request has had no reply"))
        try:
            yield
        finally:
            lock.release()

    def _attempt(self, work: Callable[[Rows], T]) -> T:
        try:
            rows = self._open()
            if rows.fingerprint is None:
                rows.find()
            try:
                return work(rows)
            except Exception as error:
                if not is_missing(error):
                    raise
            rows.find()
            return work(rows)
        except SnowlandError:
            raise
        except Exception as error:
            if isinstance(error, TimeoutError):
                self._rows = None
            raise self._server.failure(error) from error

    def _open(self) -> Rows:
        rows = self._rows
        if rows is not None and self._pid == os.getpid():
            return rows
        with self._holding(self._opening):
            if self._rows is None or self._pid != os.getpid():
                self._rows = Rows(self._server.connect(), self._name, served=True)
                self._pid = os.getpid()
            return self._rows
