"""Entries on their way to the database: queued at once, written in order by a worker, flushed at exit."""

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from weakref import WeakSet

from ..core.errors import LedgerError, describe
from ..core.workers import spawn
from ..state.run import log
from .entries import Entry, note
from .store import Store

MAX_WAITING_CHARACTERS = 50_000_000
GATHER_SECONDS = 0.05  # Entries this close together share one commit.
RETRY_SECONDS = 2.0
_BATCH = 100
_OVERHEAD = 300  # What an entry weighs beside its data.


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reset()
        _writers.add(self)

    def _reset(self) -> None:
        """Also in a forked child, whose parent writes what was waiting."""
        self._waiting: deque[Entry] = deque()
        self._weight = self._dropped = 0
        self._working = False
        self._state = threading.Lock()  # Never held during I/O, so an event loop may take it.
        self._writing = threading.Lock()

    def put(self, entry: Entry) -> None:
        with self._state:
            if self._weight >= MAX_WAITING_CHARACTERS:
                self._dropped += 1
                if self._dropped == 1:
                    log.error("The journal's database is too far behind; entries are being dropped.")
            else:
                self._add(entry)
            if self._working:
                return
            self._working = True
        try:
            spawn(self._work)
        except RuntimeError:  # No thread starts during exit; the last exit hook writes it.
            self._working = False

    def _add(self, entry: Entry) -> None:
        self._waiting.append(entry)
        self._weight += len(entry.data) + _OVERHEAD

    def holds(self, wanted: Callable[[Entry], bool]) -> bool:
        with self._state:
            waiting = self._waiting.copy()
        return any(map(wanted, waiting))

    def flush(self) -> None:
        """Write what is waiting now. After a `LedgerError`, it is still waiting."""
        with self._writing:
            left = len(self._waiting)
            while left > 0:
                with self._state:
                    batch = list(islice(self._waiting, _BATCH))
                self._store.append(batch)
                with self._state:
                    for _ in batch:
                        self._weight -= len(self._waiting.popleft().data) + _OVERHEAD
                    if self._dropped:
                        self._add(note("system", "gap", {"dropped": self._dropped}))
                        self._dropped, left = 0, left + len(self._waiting)
                left = min(left - len(batch), len(self._waiting))

    def _work(self) -> None:
        failing = False
        while True:
            time.sleep(RETRY_SECONDS if failing else GATHER_SECONDS)
            try:
                self.flush()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("The journal cannot write, and will keep trying: %s", describe(error))
                failing = True
            with self._state:
                if not self._waiting:
                    self._working = False
                    return


_writers: WeakSet[Writer] = WeakSet()  # One with entries waiting is kept alive by its worker.


def _reset_all() -> None:
    for writer in _writers:
        writer._reset()


def _flush_all() -> None:
    for writer in list(_writers):
        try:
            writer.flush()
        except LedgerError as error:
            log.error("%d journal entries are not stored: %s", len(writer._waiting) + writer._dropped, error)


# The first hook runs while a connection pool can still start threads, and also in the children of
# `multiprocessing`. The second catches the turns that non-daemon threads finish after it.
getattr(threading, "_register_atexit", atexit.register)(_flush_all)
atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
