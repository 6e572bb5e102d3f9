"""Continuing the runs that died, on this worker or any other. It is `recover()`, side by side and patient."""

import os
import time
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from ..core import waiting
from ..core.errors import Aborted, SnowlandError, describe
from ..core.workers import Signal
from ..graph import GraphAgent
from ..state.run import log
from .errors import Refusal
from .work import Work

AT_ONCE = 32
LONGEST_WAIT = 3600.0


class _Backoff(NamedTuple):
    failures: int = 0
    next_try: float = 0.0


class Recovery:
    def __init__(self, agent: GraphAgent, work: Work, every: float) -> None:
        self._agent = agent
        self._work = work
        self._every = every
        self._watcher: Signal = Future()
        self._watching_in: int | None = None  # A forked worker must start again.
        self._under_way: set[str] = set()
        # A run that fails each time would otherwise cost a model call at every sweep.
        self._backoffs: dict[str, _Backoff] = {}

    def start(self) -> None:
        # A watcher ends with its event loop, and a test client has one for each request.
        is_watched = self._watching_in == os.getpid() and not self._watcher.done()
        if not is_watched and not self._work.closing.done():
            self._watching_in = os.getpid()
            self._under_way = set()
            self._watcher = waiting.fork(self._watch(self._work.closing))

    async def _watch(self, stop: Signal) -> None:
        has_complained = False
        while not stop.done():
            try:
                await self._sweep(stop)
                # Counting as it goes keeps the overview quick, and ahead of `delete_thread`.
                await waiting.call(self._agent.events.count, abort=stop)
                has_complained = False
            except Aborted:
                return
            except Exception as error:
                if not has_complained:
                    log.warning("Could not look for runs that died: %s", describe(error))
                has_complained = True
            await waiting.wait_for(stop, self._every)

    async def _sweep(self, stop: Signal) -> None:
        # This comes first: an attempt that is under way during the look-up hides its thread, and may fail.
        resting = self._backoffs.keys() - self._under_way
        abandoned = await waiting.call(self._agent.abandoned_threads, abort=stop)
        for thread_id in resting.difference(abandoned):
            self._backoffs.pop(thread_id, None)
        for thread_id in abandoned:
            is_due = time.monotonic() >= self._backoffs.get(thread_id, _Backoff()).next_try
            if is_due and thread_id not in self._under_way and len(self._under_way) < AT_ONCE:
                try:
                    self._work.launch(partial(self._continue, thread_id))
                except Refusal:  # It is full or shutting down. A later sweep, or another worker, has room.
                    return
                self._under_way.add(thread_id)

    async def _continue(self, thread_id: str) -> None:
        try:
            await self._agent.arecover_thread(thread_id)
            self._backoffs.pop(thread_id, None)
        except Exception as error:
            failures = self._backoffs.get(thread_id, _Backoff()).failures + 1
            wait = min(4.0 ** min(failures, 6), LONGEST_WAIT)
            self._backoffs[thread_id] = _Backoff(failures, time.monotonic() + wait)
            cause = str(error) if isinstance(error, SnowlandError) else describe(error)
            log.warning("Could not continue thread %r: %s", thread_id, cause)
        finally:
            self._under_way.discard(thread_id)
