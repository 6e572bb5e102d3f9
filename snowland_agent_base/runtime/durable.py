"""Sessions whose threads live in a checkpointer, and are held under a lease across processes."""

import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..core import waiting
from ..core.workers import Signal, spawn
from . import checkpoints
from .checkpoints import Log
from .session import Recent, Session, Threads
from .storage import Storage

if TYPE_CHECKING:
    from ..ledger import Ledger
    from ..ledger.leases import Lease

T = TypeVar("T")

CACHED_THREADS = 500


class DurableThreads(Threads):
    def __init__(self, agent: Any, storage: Storage) -> None:
        super().__init__(agent)
        self.storage = storage
        self.logs: Recent[Log] = Recent(CACHED_THREADS)

    @property
    def ledger(self) -> "Ledger":
        return self.storage.ledger

    def session(self, thread_id: str | None, user_id: str | None) -> "DurableSession":
        return DurableSession(self, thread_id, user_id)

    def close(self) -> None:
        self.storage.close()


class DurableSession(Session):
    can_pause = True
    threads: DurableThreads
    unread = False  # Held without being loaded, so that even an unreadable thread can be deleted.
    idle_since = 0.0  # When the thread was last stored, before this session.

    def __init__(self, threads: DurableThreads, thread_id: str | None, user_id: str | None) -> None:
        super().__init__(threads, thread_id, user_id)
        self.approval_ttl = threads.agent.approval_ttl
        self.log: Log | None = None
        self._deleted = False
        self._under_way: Future[Any] | None = None

    async def _load(self, abort: Signal | None) -> None:
        await self._hold(abort)
        if self.unread:
            return
        known = self.threads.logs.take(self.thread_id)
        self.log = await self.io(checkpoints.load, self.threads.storage, self.thread_id, self.user_id, known)
        self.thread = self.log.thread
        if self.log.saved_at:
            self.idle_since = datetime.fromisoformat(self.log.saved_at).timestamp()

    async def _hold(self, abort: Signal | None) -> None:
        pause = 0.005
        while not await self.io(self._acquire):
            if time.monotonic() > self._deadline:
                raise self._busy()
            await waiting.sleep(pause * random.uniform(0.5, 1.5), abort)
            pause = min(pause * 1.5, 0.05)

    def _acquire(self) -> bool:
        self.threads.storage.open()  # First, since that can take longer than a lease lasts.
        self._lease = self.ledger._leases.acquire(self.thread_id, self.unheard)
        if self._lease is not None:
            self.ledger._leases.keep(self._lease)
        return self._lease is not None

    def lease(self) -> "Lease":
        return cast("Lease", self._lease)

    async def io(self, function: Callable[..., T], *args: Any) -> T:
        """If the run is cancelled meanwhile, the call goes on, and the thread is freed only after it."""
        if waiting.blocking() or self.threads.storage.in_memory:
            return function(*args)
        job = spawn(function, *args)
        try:
            await waiting.wait_for(job)
        except BaseException:
            self._under_way = job
            raise
        return job.result()

    async def save(self) -> None:
        await self.io(self._save)

    def _save(self) -> None:
        log, leases = cast(Log, self.log), self.ledger._leases
        leases.check(self.lease())
        checkpoints.save(self.threads.storage, log, checkpoints.next_id(log, self.lease().epoch))
        leases.check(self.lease())  # A write that came too late is ignored, so it must not be acknowledged.

    def delete(self) -> None:
        """Blocking. The approvals go first, so that none is ever listed without its thread."""
        self.ledger._forget(self.thread_id)
        self.threads.storage.call("delete_thread", self.thread_id)
        self.threads.logs.take(self.thread_id)
        self._deleted = True

    async def _unload(self, clean: bool) -> None:
        if self._under_way is not None:
            # Not awaited here: a task that has been cancelled once may be cancelled at every wait.
            self._under_way.add_done_callback(lambda _: spawn(self._release, False))
        elif self._lease is not None:
            await self.io(self._release, clean)

    def _release(self, clean: bool) -> None:
        if self._lease is None:
            return
        log, settled = self.log, clean and not self.only_looked
        # After an error, a paused turn may hold a decision or a request that only one of the stores has.
        unfinished = log is None or any(not settled or t["next"] != "paused" for t in log.stored_turns())
        empty = self._deleted or (log is not None and log.head is None)
        if clean and log is not None and not empty:
            self.threads.logs.put(self.thread_id, log)
        self.ledger._leases.release(self._lease, unfinished=unfinished, forget=empty)
