"""Memories on a Chroma server, which any number of workers share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import TypeVar

from ..retrieval.embedder import Embedder
from .chroma import Progress, Row, Rows
from .clients import Link, Server
from .entries import Entry, scope_of
from .index import UserIndex
from .store import REINDEX, Store, fit_collection

T = TypeVar("T")


class ServedStore(Store):
    def __init__(self, server: Server, name: str) -> None:
        super().__init__()
        self._link = Link(server, lambda client: Rows(client, name, served=True))
        self._creating = threading.RLock()
        self._user_locks = [threading.RLock() for _ in range(32)]
        self._cache_lock = threading.Lock()

    def add(self, user_id: str | None, entries: Sequence[Entry], embedder: Embedder) -> None:
        scope = scope_of(user_id)
        fingerprint = self._link.attempt(lambda rows: rows.fingerprint)
        if fingerprint is None or not embedder.matches(fingerprint):
            embedder.fingerprint()  # It is fetched before the locks are taken.
            self._replace_all(lambda rows: fit_collection(rows, embedder))
        embedder.check(self._link.attempt(lambda rows: rows.fingerprint) or "", REINDEX)
        vectors = embedder.documents([entry.text for entry in entries])

        def write(rows: Rows) -> None:
            if rows.fingerprint is None:  # Another worker has cleared it meanwhile.
                with self._link.holding(self._creating):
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
        return self._link.attempt(Rows.users)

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
        with self._link.holding(self._user_locks[hash(scope) % len(self._user_locks)]):
            return self._link.attempt(work)

    def _replace_all(self, work: Callable[[Rows], T]) -> T:
        with ExitStack() as stack:
            for lock in (*self._user_locks, self._creating):
                stack.enter_context(self._link.holding(lock))
            stack.callback(self._cache.clear)
            self._link.attempt(Rows.find)
            return self._link.attempt(work)
