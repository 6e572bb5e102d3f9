"""Writes that finish after the answer: in order for each key, bounded, and waited for at exit."""

import atexit
import concurrent.futures.thread  # noqa: F401  Exit hooks run last first, and a write may need its pools.
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field

from cachetools import LRUCache

from . import waiting
from .errors import describe
from .workers import Signal, fire, spawn

MAX_PENDING = 128
PATIENCE = 30.0  # Seconds for which anyone waits on one write.

log = logging.getLogger("snowland")


@dataclass(slots=True, eq=False)
class _Job:
    writer: "Writer"
    key: str
    write: Callable[[], object]
    delay: float = 0.0
    #: Fired when its delay is over, or somebody waits for it.
    due: Signal = field(default_factory=Future)
    done: Signal = field(default_factory=Future)


_is_writing: ContextVar[bool] = ContextVar("snowland_background_write", default=False)
_unfinished: dict[_Job, None] = {}  # A set that keeps the oldest first.
_unstarted: set[_Job] = set()  # No thread can be started during exit, so whoever waits does these.


class Writer:
    """`failure` begins the line that is logged when a write raises."""

    def __init__(self, failure: str) -> None:
        self._failure = failure
        self._lock = threading.Lock()
        self._failures: LRUCache[str, str] = LRUCache(1000)

    def pending(self, key: str) -> list[Signal]:
        """The unfinished writes of one key, oldest first. A write that asks is told of none."""
        return [] if _is_writing.get() else [job.done for job in self._jobs(key)]

    def submit(self, key: str, write: Callable[[], object]) -> Signal | None:
        """Start a write, or return None if too many are unfinished."""
        with self._lock:
            if len(self._jobs(None)) >= MAX_PENDING:
                return None
            return self._start(_Job(self, key, write))

    def soon(self, key: str, write: Callable[[], object], delay: float) -> None:
        """Write after `delay` seconds, unless a write of this key has yet to begin: one serves for all."""
        with self._lock:
            if all(job.due.done() for job in self._jobs(key)):
                self._start(_Job(self, key, write, delay))

    def take_failure(self, key: str) -> str | None:
        """Why a write of this key failed, once."""
        with self._lock:
            return self._failures.pop(key, None)

    def flush(self, key: str | None = None) -> bool:
        """Wait for the writes so far, of one key or of all. False if one hangs."""
        return _is_writing.get() or _wait(self._jobs(key))

    def perform(self, job: _Job) -> None:
        token = _is_writing.set(True)
        try:
            job.write()
        except Exception as error:
            log.warning("%s: %s", self._failure, describe(error))
            with self._lock:
                self._failures[job.key] = describe(error)
        finally:
            _is_writing.reset(token)
            _unfinished.pop(job, None)
            _unstarted.discard(job)
            fire(job.done)

    def _jobs(self, key: str | None) -> list[_Job]:
        return [job for job in _unfinished.copy() if job.writer is self and key in (None, job.key)]

    def _start(self, job: _Job) -> Signal:
        earlier = self._jobs(job.key)
        _unfinished[job] = None
        try:
            spawn(self._perform_after, job, earlier)
        except RuntimeError:
            _unstarted.add(job)
        return job.done

    def _perform_after(self, job: _Job, earlier: list[_Job]) -> None:
        if job.delay:
            waiting.finish(waiting.wait_for(job.due, job.delay))
        _wait(earlier)
        fire(job.due)
        self.perform(job)


def _wait(jobs: list[_Job]) -> bool:
    for job in jobs:
        fire(job.due)
        if job in _unstarted:
            job.writer.perform(job)
    return all(waiting.finish(waiting.wait_for(job.done, PATIENCE)) for job in jobs)


def _flush_at_exit() -> None:
    # A write may leave another behind it, but one that keeps failing must not keep the process alive.
    for _ in range(2):
        if not _wait(list(_unfinished.copy())):
            log.warning("%d writes were given up at exit: their store did not respond.", len(_unfinished))
            _unfinished.clear()


# The first hook runs while threads can still be started, and also in the children of `multiprocessing`.
# The second catches the turns that non-daemon threads finish after it.
getattr(threading, "_register_atexit", atexit.register)(_flush_at_exit)
atexit.register(_flush_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
