"""Sessions whose threads live in a checkpointer, and are held under a lease across processes."""

import random
import time
from typing import TYPE_CHECKING, Any, cast

from ..core import waiting
from ..core.workers import Job, spawn
from . import checkpoints
from .checkpoints import Log
from .session import Recent, Session, Threads
from .storage import Storage

if TYPE_CHECKING:
    from ..ledger import Ledger
    from ..ledger.leases import Lease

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

    def __init__(self, threads: DurableThreads, thread_id: str | None, user_id: str | None) -> None:
        super().__init__(threads, thread_id, user_id)
        self.approval_ttl = threads.agent.approval_ttl
        self.log: Log | None = None
        self._deleted = False

    async def _load(self, abort: Job[None] | None) -> None:
        await self._hold(abort)
        if self.unread:
            return
        known = self.threads.logs.take(self.thread_id)
        self.log = await waiting.call(
            checkpoints.load, self.threads.storage, self.thread_id, self.user_id, known
        )
        self.thread = self.log.thread

    async def _hold(self, abort: Job[None] | None = None) -> None:
        pause = 0.005
        while (lease := await waiting.call(self._acquire)) is None:
            if time.monotonic() > self._deadline:
                raise self._busy()
            await waiting.sleep(pause * random.uniform(0.5, 1.5), abort)
            pause = min(pause * 1.5, 0.05)
        self._lease = lease
        self.ledger._leases.keep(lease)

    def _acquire(self) -> "Lease | None":
        _ = self.threads.storage.saver  # Opened first, since that can take longer than a lease lasts.
        return self.ledger._leases.acquire(self.thread_id)

    def lease(self) -> "Lease":
        return cast("Lease", self._lease)

    async def save(self) -> None:
        if waiting.blocking():
            return self._save()
        job = spawn(self._save)
        try:
            await waiting.wait_for(job)
        finally:
            await waiting.wait_for(job)  # Even if cancelled: the thread must not be freed in mid-write.
        return job.result()

    def _save(self) -> None:
        log = cast(Log, self.log)
        self.ledger._leases.check(self.lease())
        checkpoints.save(self.threads.storage, log, checkpoints.next_id(log, self.lease().epoch))

    def delete(self) -> None:
        """Blocking. The approvals go first, so that none is ever listed without its thread."""
        self.ledger._forget(self.thread_id)
        self.threads.storage.call("delete_thread", self.thread_id)
        self.threads.logs.take(self.thread_id)
        self._deleted = True

    async def _unload(self, clean: bool) -> None:
        if self._lease is None:
            return
        log = self.log
        if clean and log is not None and log.head is not None and not self._deleted:
            self.threads.logs.put(self.thread_id, log)
        unfinished = log is None or (log.has_open_turns and not clean)
        empty = self._deleted or (log is not None and log.head is None)
        await waiting.call(
            lambda: self.ledger._leases.release(self.lease(), unfinished=unfinished, forget=empty)
        )
