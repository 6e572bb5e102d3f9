"""What this worker has under way: admitting it within the limits, and waiting for it at a shutdown."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import TypeVar

from ..core import waiting
from ..core.workers import Signal, fire
from ..state.run import log
from .errors import Refusal, shutting_down
from .options import Settings

T = TypeVar("T")


class Quota:
    """So many at once on this worker, and so many for each user."""

    def __init__(self, what: str, most: int, most_for_a_user: int | None) -> None:
        self._what = what
        self._most = most
        self._most_for_a_user = most_for_a_user
        self._count = 0
        self._by_user: Counter[str | None] = Counter()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def check(self, user_id: str | None) -> None:
        most = self._most_for_a_user
        if self._count >= self._most:
            raise self._refusal(f"this worker takes {self._most}")
        if user_id is not None and most is not None and self._by_user[user_id] >= most:
            raise self._refusal(f"one user may have {most}")

    def _refusal(self, limit: str) -> Refusal:
        return Refusal(429, f"too_many_{self._what}", f"Too many {self._what} at once: {limit}.")

    def take(self, user_id: str | None) -> None:
        with self._lock:
            self._count += 1
            self._by_user[user_id] += 1

    def give_back(self, user_id: str | None) -> None:
        with self._lock:
            self._count -= 1
            self._by_user[user_id] -= 1
            if not self._by_user[user_id]:
                del self._by_user[user_id]


class Work:
    def __init__(self, settings: Settings) -> None:
        self.runs = Quota("runs", settings.max_runs, settings.max_runs_per_user)
        self.streams = Quota("streams", settings.max_streams, settings.max_streams_per_user)
        #: Fires when the worker begins to shut down.
        self.closing: Signal = Future()
        self._drain_seconds = settings.drain_seconds
        self._deadline = 0.0
        self._unfinished: set[Signal] = set()

    def admit(self, user_id: str | None) -> None:
        if self.closing.done():
            raise shutting_down()
        self.runs.check(user_id)

    def track(self, job: Future[T], user_id: str | None) -> None:
        ended: Signal = Future()
        self._unfinished.add(ended)
        self.runs.take(user_id)

        def dismiss(job: Future[T]) -> None:
            self.runs.give_back(user_id)
            self._unfinished.discard(ended)
            fire(ended)

        job.add_done_callback(dismiss)

    def launch(self, work: Callable[[], Coroutine[object, None, T]], user_id: str | None = None) -> Future[T]:
        """Start work that outlives its request, and that a shutdown waits for."""
        self.admit(user_id)
        job = waiting.fork(work())
        self.track(job, user_id)
        return job

    async def complete(self, work: Callable[[], Coroutine[object, None, T]], user_id: str | None = None) -> T:
        """As `launch`, and wait for it. It goes on if the client leaves."""
        job = self.launch(work, user_id)
        await waiting.wait_for(job)
        return job.result()

    def refuse_more(self) -> None:
        if not self.closing.done():
            self._deadline = time.monotonic() + self._drain_seconds
            fire(self.closing)

    async def drain(self) -> None:
        """Take no more runs, and wait for those under way."""
        self.refuse_more()
        for ended in self._unfinished.copy():
            await waiting.wait_for(ended, max(self._deadline - time.monotonic(), 0))
        if self._unfinished:
            log.warning("Shutting down with %d runs unfinished.", len(self._unfinished))

    def reopen(self) -> None:
        """The application may be served again, as tests do."""
        self.closing = Future()
