"""A `BaseAgent`'s store: threads as live objects, and a ledger in memory that opens at the first write."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self, TypeVar, TypeVarTuple

from ..core import waiting
from ..core.errors import ThreadBusyError
from ..core.plain import new_id
from ..state.store import Lease, Opening, Session
from ..state.thread import Thread
from .approvals import ApprovalTable
from .attachments import AttachmentTable
from .directory import ThreadCursor, ThreadRecord, record_of
from .effects import EffectTable
from .event_log import EventLog
from .ledger import Ledger
from .recent import Recent
from .recorder import SessionRecorder

T = TypeVar("T")
Args = TypeVarTuple("Args")

PRUNING_SECONDS = 3600
MAX_THREADS = 10_000
MAX_UNNAMED_THREADS = 200
MAX_THREAD_MESSAGES = 2_000
#: A turn takes about two.
MAX_EVENT_ROWS = 50_000


def busy(thread_id: str, seconds: float) -> ThreadBusyError:
    return ThreadBusyError(f"Thread {thread_id!r} is still busy with another run after {seconds:g} s.")


class _Kept(NamedTuple):
    thread: Thread
    updated_at: float


class MemoryStore:
    can_pause = False

    def __init__(self) -> None:
        self._locks = waiting.KeyedLock()
        self._in_use: dict[str, _Kept] = {}
        self._named: Recent[_Kept] = Recent(MAX_THREADS)
        # These are kept apart, so that a flood of one-off runs cannot push real conversations out.
        self._unnamed: Recent[_Kept] = Recent(MAX_UNNAMED_THREADS)
        self._ledger: Ledger | None = None
        self._mutex = threading.Lock()
        self._next_pruning = time.monotonic() + PRUNING_SECONDS
        self.events = EventLog(lambda: self.ledger, is_on=False, max_rows=MAX_EVENT_ROWS)

    @property
    def ledger(self) -> Ledger:
        with self._mutex:
            if self._ledger is None:
                self._ledger = Ledger()
            return self._ledger

    @property
    def approvals(self) -> ApprovalTable:
        return self.ledger.approvals

    @property
    def effects(self) -> EffectTable:
        return self.ledger.effects

    @property
    def attachments(self) -> AttachmentTable:
        return self.ledger.attachments

    async def open(self, opening: Opening) -> "MemorySession":
        thread_id = opening.thread_id or new_id()
        if not await self._locks.acquire(thread_id, opening.patience, opening.abort):
            raise busy(thread_id, opening.patience)
        thread = self.read(thread_id) or Thread(thread_id, opening.user_id)
        self._in_use[thread_id] = _Kept(thread, time.time())
        if opening.thread_id is not None:
            self._named.take(thread_id)
            self._unnamed.take(thread_id)
        return MemorySession(self, thread, self.events, is_named=opening.thread_id is not None)

    def release(self, session: "MemorySession") -> None:
        thread = session.thread
        if len(thread.messages) > MAX_THREAD_MESSAGES:
            thread.messages = thread.messages[-MAX_THREAD_MESSAGES * 3 // 4 :]
        if thread.messages or thread.turns:
            kept = self._named if session.is_named else self._unnamed
            kept.put(thread.id, _Kept(thread, time.time()))
        if self._in_use.pop(thread.id, None):  # A detached thread was never in use.
            self._locks.release(thread.id)

    async def lease(self, opening: Opening) -> "MemorySession":
        return await self.open(opening)

    def prune_now_and_then(self) -> None:
        """Nobody calls `prune` on a ledger in memory, so it forgets old writes by itself."""
        if time.monotonic() > self._next_pruning:
            self._next_pruning = time.monotonic() + PRUNING_SECONDS
            self.ledger.effects.prune(0)

    def read(self, thread_id: str) -> Thread | None:
        kept = self._find(thread_id)
        return kept.thread if kept else None

    def _find(self, thread_id: str) -> _Kept | None:
        return self._in_use.get(thread_id) or self._named.peek(thread_id) or self._unnamed.peek(thread_id)

    def threads(self, user_id: str, limit: int, after: ThreadCursor | None) -> list[ThreadRecord]:
        def place(record: ThreadCursor) -> tuple[float, str]:
            return record["updated_at"], record["thread_id"]

        kept = filter(None, map(self._find, self.thread_ids()))
        records = [record_of(*each) for each in kept if each.thread.user_id == user_id]
        if after is not None:
            records = [record for record in records if place(record) < place(after)]
        return sorted(records, key=place, reverse=True)[:limit]

    def thread_ids(self) -> Iterator[str]:
        return iter({*self._in_use.copy(), *self._named.keys(), *self._unnamed.keys()})

    def erase(self, session: Session) -> None:
        """An empty thread is not kept when it is released."""
        session.thread = Thread(session.thread.id, None)
        self.events.forget(session.thread.id)

    def scrub(self) -> None:
        """There are no files."""

    def detached(
        self, thread_id: str | None, user_id: str | None, *, recorded: bool = False
    ) -> "MemorySession":
        return detached_session(thread_id, user_id, self.events if recorded else None)

    def close(self) -> None:
        """Nothing is held open."""


def detached_session(thread_id: str | None, user_id: str | None, events: EventLog | None) -> "MemorySession":
    store = MemoryStore()
    thread = Thread(thread_id or new_id(), user_id)
    return MemorySession(store, thread, events or store.events, is_named=thread_id is not None)


class MemorySession:
    idle_since = 0.0

    def __init__(self, store: MemoryStore, thread: Thread, events: EventLog, *, is_named: bool) -> None:
        self.store = store
        self.thread = thread
        self.is_named = is_named
        self.recorder = SessionRecorder(events, thread)
        if thread.messages:
            self.recorder.refresh()
        self._lease: Lease | None = None

    def lease(self) -> Lease:
        """The thread's lock keeps other runs out, so only a run that claims a write needs a lease."""
        if self._lease is None:
            self._lease = self.store.ledger.leases.acquire(self.thread.id)
            assert self._lease is not None
            self.store.ledger.leases.keep(self._lease)
        return self._lease

    async def io(self, function: Callable[[*Args], T], *args: *Args) -> T:
        return function(*args)

    async def save(self) -> None:
        """The thread is the live object itself."""
        if self.recorder.listeners:
            self.recorder.save(lambda: None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *error: object) -> None:
        try:
            self.recorder.close(clean=True)
            if self._lease is not None:
                self.store.ledger.leases.release(self._lease, forget=True)
                self.store.prune_now_and_then()
        finally:
            self.store.release(self)
            self.recorder.show_endings()
