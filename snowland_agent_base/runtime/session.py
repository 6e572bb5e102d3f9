"""A session is one run's exclusive hold on a thread. These keep their threads in process."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ..core import waiting
from ..core.errors import ThreadAccessError, ThreadBusyError
from ..core.plain import new_id
from ..core.state import Thread
from ..core.workers import Signal
from ..messages import Message

if TYPE_CHECKING:
    from ..ledger import Ledger
    from ..ledger.leases import Lease

T = TypeVar("T")

MAX_THREADS = 10_000
MAX_UNNAMED_THREADS = 200
MAX_THREAD_MESSAGES = 2_000


class Recent(Generic[T]):
    """The latest values, by key. A value is taken out while in use, so it cannot be evicted meanwhile."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._values: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, key: str) -> T | None:
        with self._lock:
            return self._values.pop(key, None)

    def peek(self, key: str) -> T | None:
        return self._values.get(key)

    def put(self, key: str, value: T) -> None:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._limit:
                self._values.popitem(last=False)


class Threads:
    """Where an agent keeps its conversations."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.locks = waiting.KeyedLock()
        self.named: Recent[Thread] = Recent(MAX_THREADS)
        # Kept apart, so that a flood of one-off runs cannot push real conversations out.
        self.unnamed: Recent[Thread] = Recent(MAX_UNNAMED_THREADS)
        self._ledger: Ledger | None = None
        self._mutex = threading.RLock()

    @property
    def ledger(self) -> "Ledger":
        with self._mutex:
            if self._ledger is None:
                from ..ledger import Ledger

                self._ledger = Ledger()
            return self._ledger

    def session(self, thread_id: str | None, user_id: str | None) -> "Session":
        return Session(self, thread_id, user_id)

    def close(self) -> None:
        """Nothing is held open."""


class Session:
    can_pause = False
    only_looked = False  # No open turn was brought up to date, so one whose run died still needs recovery.
    approval_ttl: float | None = None
    # Set while a turn that nobody waits for is being closed: decided calls run, but no model and no answer.
    quiet = False
    unheard = False  # The answers may reach nobody, so the writes that they tell of stay unreported.
    thread: Thread

    def __init__(self, threads: Threads, thread_id: str | None, user_id: str | None) -> None:
        self.threads = threads
        self.named = thread_id is not None
        self.thread_id, self.user_id = thread_id or new_id(), user_id
        self.decided: dict[str, list[dict[str, Any]]] = {}  # Decisions that this session found, by turn.
        self._lease: Lease | None = None
        self._patience: float = threads.agent.thread_wait_seconds

    @cached_property
    def ledger(self) -> "Ledger":
        return self.threads.ledger

    async def open(self, *, as_owner: bool = False, wait: bool = True, abort: Signal | None = None) -> None:
        """Wait for the thread and load it. `as_owner` acts for whoever the thread belongs to."""
        self._deadline = time.monotonic() + self._patience * wait
        if not await self.threads.locks.acquire(self.thread_id, self._patience * wait, abort):
            raise self._busy()
        try:
            await self._load(abort)
            if not as_owner and self.thread.user_id != self.user_id:
                raise ThreadAccessError(f"Thread {self.thread_id!r} belongs to another user.")
        except BaseException:
            await self._close(clean=False)
            raise

    def _busy(self) -> ThreadBusyError:
        seconds = self._patience
        return ThreadBusyError(
            f"Thread {self.thread_id!r} is still busy with another run after {seconds:g} s."
        )

    async def _load(self, abort: Signal | None) -> None:
        threads, key = self.threads, self.thread_id
        known = (threads.named.take(key) or threads.unnamed.take(key)) if self.named else None
        self.thread = known or Thread(key, self.user_id)

    def replace_history(self, history: list[Message]) -> None:
        messages = self.thread.messages
        if history[: len(messages)] == messages:  # The usual case, and stored as an append.
            messages += history[len(messages) :]
        else:
            self.thread.messages = history
            self.thread.notes.pop("skills", None)
            self.thread.notes.pop("nodes", None)  # What the agents of a flow remember.

    async def save(self) -> None:
        """Make the thread as it stands now outlast this process, where that is possible."""

    async def io(self, function: Callable[..., T], *args: Any) -> T:
        """Call the ledger. Never aborted: what it did must be known."""
        return await waiting.call(function, *args) if self.ledger._database.shared else function(*args)

    def lease(self) -> "Lease":
        """The lease under which effects are claimed. In process, only a run that writes needs one."""
        if self._lease is None:
            self._lease = cast("Lease", self.ledger._leases.acquire(self.thread_id))
            self.ledger._leases.keep(self._lease)
        return self._lease

    async def __aenter__(self) -> None:
        """Entered once it is open."""

    async def __aexit__(self, kind: type[BaseException] | None, *error: object) -> None:
        await self._close(clean=kind is None)

    async def _close(self, *, clean: bool) -> None:
        try:
            await self._unload(clean)
        finally:
            self.threads.locks.release(self.thread_id)

    async def _unload(self, clean: bool) -> None:
        thread = self.thread
        if self._lease is not None:
            self.ledger._leases.release(self._lease, forget=True)
            self.ledger._forget_closed_effects(self.thread_id)
        if len(thread.messages) > MAX_THREAD_MESSAGES:
            thread.messages = thread.messages[-MAX_THREAD_MESSAGES * 3 // 4 :]
        if thread.messages or thread.turns:
            (self.threads.named if self.named else self.threads.unnamed).put(self.thread_id, thread)
