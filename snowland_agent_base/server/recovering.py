"""Continuing the runs that died, on this worker or any other. It is `recover()`, side by side and patient."""

import os
import time
from concurrent.futures import Future

from ..core import waiting
from ..core.errors import Aborted, SnowlandError, describe
from ..core.workers import Signal, fire
from ..graph import GraphAgent
from ..state.run import log
from . import stored
from .protocol import Refusal
from .runs import Runs

AT_ONCE = 32
LONGEST_WAIT = 3600.0


class Recovery:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._stop: Signal = Future()
        self._watcher: Signal = Future()
        self._watching: int | None = None  # The process that does; a forked worker must start again.
        self._under_way: set[str] = set()
        # A run that fails each time would otherwise cost a model call at every sweep.
        self._failed: dict[str, tuple[int, float]] = {}

    def start(self) -> None:
        agent, every = self._runs.agent, self._runs.settings.recover_seconds
        with self._runs.lock:
            # A watcher ends with its event loop, and a test client has one for each request.
            watched = self._watching == os.getpid() and not self._watcher.done()
            if not watched and every and isinstance(agent, GraphAgent) and not self._runs.draining:
                self._watching, self._stop, self._under_way = os.getpid(), Future(), set()
                self._watcher = waiting.fork(self._watch(agent, every, self._stop))

    def stop(self) -> None:
        self._watching = None
        fire(self._stop)

    async def _watch(self, agent: GraphAgent, every: float, stop: Signal) -> None:
        complained = False
        while not stop.done():
            try:
                await self._sweep(agent, stop)
                complained = False
            except Aborted:
                return
            except Exception as error:
                if not complained:
                    log.warning("Could not look for runs that died: %s", describe(error))
                complained = True
            await waiting.wait_for(stop, every)

    async def _sweep(self, agent: GraphAgent, stop: Signal) -> None:
        # Taken first: an attempt that is under way during the look-up hides its thread, and may then fail.
        with self._runs.lock:
            resting = self._failed.copy().keys() - self._under_way
        abandoned = await waiting.call(stored.abandoned_threads, agent, abort=stop)
        for thread_id in resting.difference(abandoned):
            self._failed.pop(thread_id, None)
        for thread_id in abandoned:
            self.take_on(thread_id)

    def take_on(self, thread_id: str) -> None:
        """Continue a thread's run, unless that is under way or has failed a moment ago."""
        with self._runs.lock:
            due = time.monotonic() >= self._failed.get(thread_id, (0, 0.0))[1]
            if due and thread_id not in self._under_way and len(self._under_way) < AT_ONCE:
                try:
                    self._runs.launch(lambda: self._continue(thread_id))
                except Refusal:  # Full or shutting down: a later sweep, or another worker, has room.
                    return
                self._under_way.add(thread_id)

    async def _continue(self, thread_id: str) -> None:
        agent = self._runs.agent
        assert isinstance(agent, GraphAgent)
        try:
            await agent.wiring.entries.recover(thread_id)
            self._failed.pop(thread_id, None)
        except Exception as error:
            failures = self._failed.get(thread_id, (0, 0.0))[0] + 1
            self._failed[thread_id] = failures, time.monotonic() + min(4.0 ** min(failures, 6), LONGEST_WAIT)
            cause = str(error) if isinstance(error, SnowlandError) else describe(error)
            log.warning("Could not continue thread %r: %s", thread_id, cause)
        finally:
            with self._runs.lock:
                self._under_way.discard(thread_id)
