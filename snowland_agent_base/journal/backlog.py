"""Entries on their way to the database: queued at once, and written in order in the background."""

import os
import threading
from collections import deque
from collections.abc import Callable
from itertools import islice
from weakref import WeakSet

from ..core.writer import Writer
from ..state.run import log
from .entries import Entry, note
from .store import BATCH, Store

MAX_WAITING_CHARACTERS = 50_000_000
GATHER_SECONDS = 0.05  # Entries this close together share one commit.
RETRY_SECONDS = 2.0
_OVERHEAD = 300  # What an entry weighs beside its data.


class Backlog:
    """`after_writing` is called in the background whenever the queue has been emptied."""

    def __init__(self, store: Store, after_writing: Callable[[], object]) -> None:
        self._store = store
        self._after_writing = after_writing
        self.reset()
        _backlogs.add(self)

    def reset(self) -> None:
        """Also for a forked child, whose parent writes what was waiting."""
        self._writer = Writer("The journal cannot write, and will keep trying")
        self._waiting: deque[Entry] = deque()
        self._weight = 0
        self._dropped = 0
        self._is_failing = False
        self._state = threading.Lock()  # It is never held during I/O, so an event loop may take it.
        self._writing = threading.Lock()

    def put(self, entry: Entry) -> None:
        with self._state:
            if self._weight < MAX_WAITING_CHARACTERS:
                self._add(entry)
            else:
                self._dropped += 1
                if self._dropped == 1:
                    log.error("The journal's database is too far behind; entries are being dropped.")
        if not self._is_failing:  # While it fails, a retry is always on its way.
            self._writer.soon("", self._work, GATHER_SECONDS)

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
                    batch = list(islice(self._waiting, BATCH))
                self._store.append(batch)
                with self._state:
                    for _ in batch:
                        self._weight -= len(self._waiting.popleft().data) + _OVERHEAD
                    if self._dropped:
                        self._add(note("system", "gap", {"dropped": self._dropped}))
                        self._dropped = 0
                        left += len(self._waiting)
                left = min(left - len(batch), len(self._waiting))

    def _work(self) -> None:
        was_failing = self._is_failing
        self._is_failing = False
        if not self._waiting:
            return
        try:
            self.flush()
        except Exception:
            self._is_failing = True
            self._writer.soon("", self._work, RETRY_SECONDS)
            if not was_failing:  # The writer logs it, once for each outage.
                raise
        else:
            self._after_writing()


_backlogs: WeakSet[Backlog] = WeakSet()


def _reset_all() -> None:
    for backlog in _backlogs:
        backlog.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
