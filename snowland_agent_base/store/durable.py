"""A `GraphAgent`'s store: threads in a checkpointer, each held under a lease across processes."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from typing import Self, TypeVar, TypeVarTuple, cast

from ..core import waiting
from ..core.errors import LedgerError
from ..core.lane import Lane
from ..core.plain import new_id
from ..core.workers import spawn
from ..state.records import ApprovalRecord
from ..state.store import Lease, Opening, Session
from ..state.thread import Thread
from . import checkpoints, erasing
from .approvals import ApprovalTable
from .attachments import AttachmentTable
from .checkpointer import Checkpointer
from .checkpoints import StoredThread
from .directory import Listing, ThreadCursor, ThreadRecord
from .effects import EffectTable
from .event_log import EventLog
from .ledger import Ledger
from .memory import MemorySession, busy, detached_session
from .recent import Recent
from .recorder import SessionRecorder
from .stretch import requests_of

T = TypeVar("T")
Args = TypeVarTuple("Args")

CACHED_THREADS = 500


class DurableStore:
    can_pause = True

    def __init__(self, checkpointer: Checkpointer) -> None:
        self.checkpointer = checkpointer
        #: Runs of this process queue here, in order, before they compete for the lease.
        self.locks = waiting.KeyedLock()
        self.lane = Lane()
        self.cached: Recent[StoredThread] = Recent(CACHED_THREADS)
        self.events = EventLog(lambda: checkpointer.ledger, is_on=True)

    @property
    def ledger(self) -> Ledger:
        return self.checkpointer.ledger

    @property
    def approvals(self) -> ApprovalTable:
        return self.ledger.approvals

    @property
    def effects(self) -> EffectTable:
        return self.ledger.effects

    @property
    def attachments(self) -> AttachmentTable:
        return self.ledger.attachments

    async def open(self, opening: Opening) -> "DurableSession":
        return await self._hold(opening, DurableSession.acquire_and_load)

    async def lease(self, opening: Opening) -> "DurableSession":
        """Hold a thread without loading it, so that even an unreadable one can be deleted."""
        return await self._hold(opening, DurableSession.acquire)

    async def _hold(self, opening: Opening, attempt: Callable[["DurableSession"], bool]) -> "DurableSession":
        session = DurableSession(self, opening)
        deadline = time.monotonic() + opening.patience
        if not await self.locks.acquire(session.thread.id, opening.patience, opening.abort):
            raise busy(session.thread.id, opening.patience)
        try:
            pause = 0.005
            while not await session.io(attempt, session):
                if time.monotonic() > deadline:
                    raise busy(session.thread.id, opening.patience)
                await waiting.sleep(pause * random.uniform(0.5, 1.5), opening.abort)
                pause = min(pause * 1.5, 0.05)
        except BaseException:
            await session.close(clean=False)
            raise
        return session

    def save(self, stored: StoredThread, lease: Lease) -> None:
        leases = self.ledger.leases
        leases.check(lease)
        checkpoints.save(self.checkpointer, stored, lease.epoch)
        leases.check(lease)  # A write that came too late is ignored, so it must not be acknowledged.

    def load(self, thread_id: str) -> StoredThread:
        return checkpoints.load(self.checkpointer, thread_id, None)

    def read(self, thread_id: str) -> Thread | None:
        stored = self.load(thread_id)
        return stored.thread if stored.head else None

    def listing(self, stored: StoredThread) -> Listing | None:
        if stored.head is None:
            return None
        return self.ledger.directory.listing(
            stored.thread, datetime.fromisoformat(stored.saved_at).timestamp()
        )

    def threads(self, user_id: str, limit: int, after: ThreadCursor | None) -> list[ThreadRecord]:
        directory = self.ledger.directory
        directory.fill_in(lambda thread_id: self.listing(self.load(thread_id)))
        return directory.page(user_id, limit, after)

    def thread_ids(self) -> Iterator[str]:
        return self.ledger.directory.thread_ids()

    def erase(self, session: Session) -> None:
        assert isinstance(session, DurableSession)
        session.erase()

    def scrub(self) -> None:
        erasing.scrub(self.ledger.database)
        erasing.scrub_saver(self.checkpointer.open(), self.ledger.database)

    def detached(
        self, thread_id: str | None, user_id: str | None, *, recorded: bool = False
    ) -> MemorySession:
        return detached_session(thread_id, user_id, self.events if recorded else None)

    def close(self) -> None:
        self.checkpointer.close()


class DurableSession:
    def __init__(self, store: DurableStore, opening: Opening) -> None:
        self.store = store
        self.thread = Thread(opening.thread_id or new_id(), opening.user_id)
        self.is_named = opening.thread_id is not None
        self.idle_since = 0.0
        self.recorder = SessionRecorder(store.events, self.thread)
        self._stored: StoredThread | None = None  # None until it has been loaded.
        self._lease: Lease | None = None
        self._interrupted_call: Future[object] | None = None

    def acquire(self) -> bool:
        self.store.checkpointer.open()  # This comes first, since it can take longer than a lease lasts.
        leases = self.store.ledger.leases
        self._lease = leases.acquire(self.thread.id)
        if self._lease is not None:
            leases.keep(self._lease)
        return self._lease is not None

    def lease(self) -> Lease:
        assert self._lease is not None
        return self._lease

    def acquire_and_load(self) -> bool:
        """The two are one call, since each trip to a worker thread costs more than a query does."""
        is_held = self.acquire()
        if is_held:
            self._load()
        return is_held

    def _load(self) -> None:
        thread = self.thread
        known = self.store.cached.take(thread.id)
        stored = checkpoints.load(self.store.checkpointer, thread.id, thread.user_id, known)
        recorder = SessionRecorder(self.store.events, stored.thread, self._lease)
        if stored.head is not None:
            recorder.load()
        self.recorder = recorder
        self._stored = stored
        self.thread = stored.thread
        if stored.saved_at:
            self.idle_since = datetime.fromisoformat(stored.saved_at).timestamp()

    async def io(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """If the run is cancelled meanwhile, the call goes on, and the thread is freed only after it."""
        if waiting.blocking() or self.store.checkpointer.in_memory:
            return function(*args)
        lane = self.store.lane if self.store.checkpointer.is_one_sqlite_file else None
        job = lane.submit(function, *args) if lane else spawn(function, *args)
        try:
            await (lane.wait_for(job) if lane else waiting.wait_for(job))
        except BaseException:
            self._interrupted_call = cast(Future[object], job)
            raise
        return job.result()

    async def save(self) -> None:
        assert self._stored is not None
        await self.io(self.recorder.save, partial(self.store.save, self._stored, self.lease()))

    def delete(self) -> None:
        """Blocking. The approvals go first, so that none is ever listed without its thread."""
        self.store.ledger.forget(self.thread.id)
        self.erase()

    def erase(self) -> None:
        """Blocking. Delete the checkpoints alone."""
        thread_id = self.thread.id
        self.store.checkpointer.delete(thread_id)
        self.store.cached.take(thread_id)
        self.store.events.forget(thread_id)
        self._stored = StoredThread(Thread(thread_id, None))
        self.recorder = SessionRecorder(self.store.events, self._stored.thread)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *error: object) -> None:
        await self.close(clean=kind is None)

    async def close(self, *, clean: bool) -> None:
        try:
            if self._interrupted_call is not None:
                # It is not awaited here: a task that has been cancelled once may be cancelled at every wait.
                self._interrupted_call.add_done_callback(lambda _: spawn(self._release, False))
            elif self._lease is not None:
                await self.io(self._release, clean)
        finally:
            self.store.locks.release(self.thread.id)
            self.recorder.show_endings()

    def _release(self, clean: bool) -> None:
        if self._lease is None:
            return
        leases = self.store.ledger.leases
        stored = self._stored
        is_logged = self.recorder.close(clean=clean)
        if stored is None:
            leases.release(self._lease, unfinished=True)
        elif stored.head is None:
            leases.release(self._lease, forget=True)
        elif clean:
            listing = self.store.listing(stored)
            unfinished = not is_logged or not self._only_waits(stored)
            self.store.cached.put(self.thread.id, stored)
            leases.release(self._lease, unfinished=unfinished, listing=listing)
        else:
            # After an error, even a paused turn may hold a decision or a request that only one store has.
            unfinished = not is_logged or bool(stored.positions)
            leases.release(self._lease, unfinished=unfinished, listing=self.store.listing(stored))

    def _only_waits(self, stored: StoredThread) -> bool:
        """Whether recovery would find nothing to do.

        This session may have been a mere visit, after a worker that died between the thread and the ledger.
        """
        turns = stored.thread.turns
        if any(at != "paused" for at in stored.positions) or any(turn.can_go_on for turn in turns):
            return False
        requests = [request for turn in turns for request in requests_of(turn).values()]
        try:
            return all(_agree(request, self.store.approvals.get(request["id"])) for request in requests)
        except LedgerError:
            return False


def _agree(request: ApprovalRecord, published: ApprovalRecord | None) -> bool:
    """Whether the ledger has a turn's request, and no vote that the turn lacks."""
    if published is None or published["status"] in ("approved", "rejected"):
        return False
    has_same_votes = len(published["votes"]) == len(request.get("votes", []))
    return has_same_votes and published["version"] == request.get("version", published["version"])
