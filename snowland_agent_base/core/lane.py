"""Blocking calls that would only queue at one lock, such as SQLite's, made in turn by one worker.

With a thread for each call, every release of that lock wakes another thread, which then fights the event
loop for the interpreter. Under load that costs more than the calls do.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar
from weakref import WeakSet

from . import waiting
from .workers import new_job, spawn

T = TypeVar("T")

#: A call that takes longer than this no longer holds up those behind it.
STUCK_SECONDS = 0.5


class Lane:
    def __init__(self) -> None:
        self.reset()
        _lanes.add(self)

    def reset(self) -> None:
        self._queue: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        #: Until then, a worker can be trusted to come back for the next call.
        self._served_until = 0.0

    def submit(self, function: Callable[..., T], *args: object) -> Future[T]:
        """Queue a call, which cannot be cancelled. Wait for it with `wait_for`."""
        job, work = new_job(function, *args)
        self._queue.append(work)
        self._keep_moving()
        return job

    async def wait_for(self, job: Future[T]) -> None:
        while not await waiting.wait_for(job, STUCK_SECONDS):
            self._keep_moving()

    def _keep_moving(self) -> None:
        with self._lock:
            if not self._queue or time.monotonic() < self._served_until:
                return
            self._served_until = time.monotonic() + STUCK_SECONDS
        spawn(self._serve)

    def _serve(self) -> None:
        while call := self._next_call():
            call()

    def _next_call(self) -> Callable[[], None] | None:
        with self._lock:
            if not self._queue:
                self._served_until = 0.0
                return None
            self._served_until = time.monotonic() + STUCK_SECONDS
            return self._queue.popleft()


_lanes: WeakSet[Lane] = WeakSet()


def _forget_calls() -> None:
    """A forked child must not repeat the calls that its parent has queued."""
    for lane in _lanes:
        lane.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_calls)
