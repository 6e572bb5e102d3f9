"""Writes that finish after the answer: in order for each user, bounded, and waited for at exit."""

import atexit
import concurrent.futures.thread  # noqa: F401  Exit hooks run last first, and a write may need its pools.
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar

from cachetools import LRUCache

from ..core import waiting
from ..core.errors import describe
from ..core.workers import Signal, fire, spawn
from ..state.run import log

MAX_PENDING = 128
PATIENCE = 30.0  # Seconds for which anyone waits on one write.

_is_writing: ContextVar[bool] = ContextVar("snowland_memory_write", default=False)
_unfinished: dict[Signal, tuple["Writer", str]] = {}  # Oldest first, each with its writer and scope.


class Writer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failures: LRUCache[str, str] = LRUCache(1000)

    def pending(self, scope: str | None = None) -> list[Signal]:
        """The unfinished writes of one user, or of all; oldest first. None for a write that is asking."""
        if not _unfinished or _is_writing.get():
            return []
        jobs = _unfinished.copy().items()
        return [job for job, (writer, owner) in jobs if writer is self and scope in (None, owner)]

    def submit(self, scope: str, write: Callable[[], object]) -> Signal | None:
        """Start a write, or return None if too many are unfinished."""
        job: Signal = Future()
        with self._lock:
            if len(self.pending()) >= MAX_PENDING:
                return None
            earlier = self.pending(scope)
            _unfinished[job] = (self, scope)
        try:
            spawn(self._perform, job, scope, write, earlier)
        except RuntimeError:  # No thread can be started, as during exit.
            del _unfinished[job]
            raise
        return job

    def _perform(self, job: Signal, scope: str, write: Callable[[], object], earlier: list[Signal]) -> None:
        _is_writing.set(True)
        try:
            _wait(earlier)
            write()
        except Exception as error:
            log.warning("A memory was not stored: %s", describe(error))
            with self._lock:
                self._failures[scope] = describe(error)
        finally:
            _unfinished.pop(job, None)
            fire(job)

    def take_failure(self, scope: str) -> str | None:
        """Why a write of this user failed, once."""
        with self._lock:
            return self._failures.pop(scope, None)

    def flush(self, scope: str | None = None) -> bool:
        """Wait for the writes so far. False if one hangs."""
        return _wait(self.pending(scope))


def _wait(jobs: list[Signal]) -> bool:
    return all(waiting.finish(waiting.wait_for(job, PATIENCE)) for job in jobs)


def _flush_at_exit() -> None:
    if not _wait(list(_unfinished.copy())):
        log.warning("%d memories were not stored: the store did not respond.", len(_unfinished))
        _unfinished.clear()


# The first hook runs while threads can still be started, and also in the children of `multiprocessing`.
# The second catches the turns that non-daemon threads finish after it.
getattr(threading, "_register_atexit", atexit.register)(_flush_at_exit)
atexit.register(_flush_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
