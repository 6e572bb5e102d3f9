"""Memories in embedded Chroma: in a folder, or in this process alone.

Chroma takes as long for one row as for seven in a batch. So a turn only posts its memory as a letter in the
sidecar, where it is safe from a crash and is found by searches, and letters are delivered to Chroma in
batches. Only the process that owns a folder opens Chroma. Others post letters and read snapshots.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ..core.errors import LedgerError, SnowlandError, describe
from ..retrieval import question_key
from ..retrieval.embedder import Embedder
from .chroma import Progress, Row, Rows
from .clients import embedded_client
from .entries import Entry, MemoryStoreError, scope_of
from .folder import Claim, Folder
from .index import UserIndex
from .sidecar import Letter, Sidecar
from .store import REINDEX, Store, fit_collection

if TYPE_CHECKING:
    from ..retrieval.ranking import Scores

    Vectors = dict[str, Scores | None]  # By text.

T = TypeVar("T")
GATHER_SECONDS = 2.0
SHRED_SECONDS = 20.0  # Single deletions that are this close together share one rewrite of the files.
BATCH_LETTERS = 128
SNAPSHOT_BYTES = 4 * 2**20  # A larger index is not saved again for the sake of one more memory.

_in_memory_lock = threading.Lock()  # Chroma's shared in-memory system must not be started twice at once.
_abandoned: list[Rows] = []  # In-memory collections, which Chroma keeps until they are dropped.


class EmbeddedStore(Store):
    """The embedding model is never called under the lock, since that may be a call over the network."""

    def __init__(self, folder: Folder | None, name: str) -> None:
        super().__init__()
        self.folder = folder
        self._name = name
        self._sidecar = Sidecar(folder.sidecar_path if folder else None)
        self._lock = folder.lock if folder else threading.RLock()
        self._rows: Rows | None = None
        self._claim: Claim | None = None
        self._pid = 0

    def post(self, user_id: str | None, entries: Sequence[Entry], embedder: Embedder) -> None:
        """Keep entries safely at once, and embed and deliver them later."""
        with self._explained():
            self._sidecar.post(user_id, entries)
        self.writer.soon("deliver", partial(self._deliver, embedder, {}), GATHER_SECONDS)

    def add(self, user_id: str | None, entries: Sequence[Entry], embedder: Embedder) -> None:
        with self._opened() as rows:
            if rows is None:
                return self._sidecar.post(user_id, entries)
        self._prepare(embedder)
        texts = [entry.text for entry in entries]
        vectors = _by_text(texts, embedder.documents(texts))
        if self.folder:
            with self._explained():
                self._sidecar.post(user_id, entries)
            return self._deliver(embedder, vectors)
        self.post(user_id, entries, embedder)
        return self._view(scope_of(user_id), embedder, lambda index: None, vectors)

    def may_have(self, scope: str) -> bool:
        with self._opened() as rows:
            return bool(self._sidecar.letters(scope) or self._index(rows, scope).entries)

    def view(self, scope: str, embedder: Embedder, look: Callable[[UserIndex], T]) -> T:
        return self._view(scope, embedder, look, {})

    def _view(self, scope: str, embedder: Embedder, look: Callable[[UserIndex], T], vectors: Vectors) -> T:
        while True:
            with self._opened() as rows:
                # The letters are read first, so one that the owner delivers meanwhile is not missed.
                waiting = _entries(self._sidecar.letters(scope))
                index = self._index(rows, scope)
                texts = [entry.text for entry in index.unseen(waiting)]
                if not texts:
                    return look(index)
                if embedder.embedding is None and index.fingerprint:
                    return look(index.by_words_with(waiting))
                if all(text in vectors for text in texts) and (rows is None or rows.fingerprint is not None):
                    self._take_in(scope, index, waiting, vectors, embedder)
                    return look(index)
            self._prepare(embedder)
            vectors |= _by_text(texts, embedder.whatever_it_can(texts))

    def entries(self, scope: str) -> list[Entry]:
        with self._opened() as rows:
            waiting = _entries(self._sidecar.letters(scope))
            index = self._index(rows, scope)
            return (index.by_words_with(waiting) if index.unseen(waiting) else index).entries[:]

    def delete(self, scope: str, ids: Collection[str] | None) -> int:
        with self._owned() as rows:
            named = [entry for entry in self.entries(scope) if ids is None or entry.id in ids]
            if ids is not None and not named:
                return 0
            self._cache.pop(scope, None)
            index = self._index(rows, scope)
            letters = self._sidecar.letters(scope)
            # An older twin, which a letter was going to replace, would otherwise come back.
            keys = {question_key(entry.text) for entry in named}
            doomed = {
                each.id for each in index.entries + _entries(letters) if question_key(each.text) in keys
            }
            self._cache.pop(scope, None)
            self._sidecar.save({scope: b""}, durable=True)
            self._sidecar.withdraw(letters, doomed)
            rows.delete([scope], sorted(rows.ids(scope) if ids is None else doomed))
            if ids is None:
                self._sidecar.forget(scope)
                self._shred(scope)
            else:
                index.change([], None, doomed)
                self._sidecar.save({scope: index.dump()})
                self.writer.soon("shred", partial(self._shred, scope), SHRED_SECONDS)
            return len(named)

    def users(self) -> dict[str | None, int]:
        with self._owned() as rows:
            counts = rows.users()
            for user_id in {letter.user_id for letter in self._sidecar.oldest_letters(-1)}:
                counts[user_id] = len(self.entries(scope_of(user_id)))
            return counts

    def clear(self) -> None:
        with self._replacing() as rows:
            self._sidecar.remove_all_letters()
            rows.drop()
        self._shred("")

    def reindex(self, embedder: Embedder, progress: Progress) -> int:
        with self._replacing() as rows:
            count = rows.reindex(embedder, progress)
        self._deliver(embedder, {})
        return count

    def close(self) -> None:
        """Give up the folder."""
        if self.folder and self._pid in (0, os.getpid()):
            with self._lock:
                self._rows = None
                self._claim = None
                self._cache.clear()
                self._sidecar.close()

    def _deliver(self, embedder: Embedder, vectors: Vectors) -> None:
        """Move the letters into Chroma, if this process owns it. After an error they are still there."""
        while True:
            with self._opened() as rows:
                letters = self._sidecar.oldest_letters(BATCH_LETTERS)
                if rows is None or not letters:
                    return
                by_scope: dict[str, list[Letter]] = defaultdict(list)
                for letter in letters:
                    by_scope[letter.scope].append(letter)
                indexes = {scope: self._index(rows, scope) for scope in by_scope}
                unseen = {scope: indexes[scope].unseen(_entries(by_scope[scope])) for scope in by_scope}
            self._prepare(embedder)
            texts = list({entry.text for entries in unseen.values() for entry in entries} - vectors.keys())
            vectors |= _by_text(texts, embedder.whatever_it_can(texts))
            with self._owned() as rows:
                if rows.fingerprint is not None:  # It is None if the memory was cleared meanwhile.
                    self._deliver_batch(rows, list(by_scope), embedder, vectors)
            if len(letters) < BATCH_LETTERS:
                return

    def _deliver_batch(self, rows: Rows, scopes: list[str], embedder: Embedder, vectors: Vectors) -> None:
        """Letters that came while the model worked are left for the delivery that their posting started."""
        delivered: list[Letter] = []
        added: list[Row] = []
        indexes: dict[str, UserIndex] = {}
        for scope in scopes:
            index = self._index(rows, scope)
            letters = [
                letter
                for letter in self._sidecar.letters(scope)
                if all(entry.text in vectors for entry in index.unseen(letter.entries))
            ]
            self._take_in(scope, index, _entries(letters), vectors, embedder)
            for letter in letters:
                added += [Row(scope, letter.user_id, *held) for held in index.holding(letter.entries)]
            delivered += letters
            indexes[scope] = index
        rows.write(list({row.entry.id: row for row in added}.values()))
        rows.delete(scopes, [key for index in indexes.values() for key in index.superseded])
        self._sidecar.save({scope: self._snapshot(index, len(added)) for scope, index in indexes.items()})
        self._sidecar.remove(delivered)
        for index in indexes.values():
            index.superseded.clear()
        if self.folder:
            self.folder.keep_private()

    def _snapshot(self, index: UserIndex, added: int) -> bytes:
        is_worthwhile = index.size <= SNAPSHOT_BYTES or added * 10 >= len(index.entries)
        return index.dump() if self.folder and is_worthwhile else b""

    def _take_in(
        self,
        scope: str,
        index: UserIndex,
        waiting: Sequence[Entry],
        vectors: Mapping[str, Scores | None],
        embedder: Embedder,
    ) -> None:
        if index.fingerprint is None:
            index.fingerprint = embedder.fingerprint()
        embedder.check(index.fingerprint, REINDEX)
        index.take_in(waiting, vectors)
        if scope in self._cache:
            self._cache[scope] = index  # It is weighed again.

    def _prepare(self, embedder: Embedder) -> None:
        """Make sure that the collection exists, and is for this embedding model."""
        with self._opened() as rows:
            fingerprint = rows.fingerprint if rows else None
        if fingerprint is not None and embedder.matches(fingerprint):
            return
        embedder.fingerprint()
        if rows is not None:
            with self._owned() as rows:
                before = rows.stamp
                fit_collection(rows, embedder)
                if rows.stamp != before:
                    self._start_afresh(rows)
                embedder.check(rows.fingerprint or "", REINDEX)

    def _index(self, rows: Rows | None, scope: str) -> UserIndex:
        if (index := self._cache.get(scope)) is not None:
            return index
        snapshot = self._sidecar.snapshot(scope)
        index = UserIndex.restore(snapshot) if snapshot else None
        if rows is None:
            assert self.folder
            if index is None and (snapshot is not None or self._sidecar.stamp is None):
                raise self.folder.in_use()
            return index or UserIndex(None)
        if index is None:
            index = UserIndex(rows.fingerprint)
            if snapshot is not None:
                index.change(*rows.read(sorted(rows.ids(scope))))
                self._sidecar.save({scope: self._snapshot(index, len(index.entries))})
        self._cache[scope] = index
        return index

    def _shred(self, scope: str) -> None:
        """Remove the traces of deleted memories from the folder's files."""
        if self.folder is None:
            return
        with self._owned() as rows:
            self.folder.discard_damaged_letters(scope)
            rows.drop_write_log()
            self.folder.compact()
            self.folder.keep_private()
            self._sidecar.scrub()

    def _start_afresh(self, rows: Rows) -> None:
        self._cache.clear()
        self._sidecar.start_afresh(rows.stamp, map(scope_of, rows.users()))

    @contextmanager
    def _replacing(self) -> Iterator[Rows]:
        with self._owned() as rows:
            rows.find()
            self._sidecar.label(None)
            try:
                yield rows
            except BaseException:
                # Its state is unknown, so it is looked up again at the next use.
                self._rows = None
                self._cache.clear()
                raise
            self._start_afresh(rows)

    @contextmanager
    def _owned(self) -> Iterator[Rows]:
        with self._opened() as rows:
            if rows is None:
                assert self.folder
                raise self.folder.in_use()
            yield rows

    @contextmanager
    def _opened(self) -> Iterator[Rows | None]:
        """Gives None while another process owns the folder. That is asked each time, since it may end."""
        if self._rows is not None and self._pid != os.getpid():
            raise MemoryStoreError(
                "This memory was opened before the process forked, which embedded Chroma does not survive. "
                "Build the agent in each worker, with `chroma run` and VectorMemory(url=...)."
            )
        with self._lock, self._explained():
            if self._rows is None:
                self._pid = os.getpid()
                self._rows = self._open_folder(self.folder) if self.folder else self._open_in_memory()
            yield self._rows

    def _open_folder(self, folder: Folder) -> Rows | None:
        claim = folder.claim()
        if claim is None:
            return None
        rows = Rows(claim.client, self._name)
        if self._sidecar.stamp != rows.stamp or folder.has_old_snapshots():
            self._start_afresh(rows)
        folder.upgrade(self._sidecar.post)
        self._claim = claim
        return rows

    def _open_in_memory(self) -> Rows:
        with _in_memory_lock:
            rows = Rows(embedded_client(None), self._name)
            while _abandoned:
                with suppress(Exception):
                    _abandoned.pop().drop()
        weakref.finalize(self, _abandoned.append, rows)
        return rows

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, SnowlandError) and type(error) is not LedgerError:
                raise
            place = f"The memory in {self.folder.path}" if self.folder else "The memory"
            raise MemoryStoreError(f"{place} failed: {describe(error)}") from error


def _entries(letters: Sequence[Letter]) -> list[Entry]:
    return [entry for letter in letters for entry in letter.entries]


def _by_text(texts: Sequence[str], rows: Scores | None) -> Vectors:
    return dict.fromkeys(texts) if rows is None else dict(zip(texts, rows, strict=True))
