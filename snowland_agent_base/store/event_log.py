"""The event log as one process has it: the table, the runs that go on here, and waking those who wait."""

import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakValueDictionary

from ..core.plain import new_id, plain
from ..core.workers import Signal, fire, spawn
from ..state.events import EventPage, RunStatus
from ..state.records import Event
from ..state.run import active_run, log
from .database import Postgres
from .events import CHANNEL, Batch, CommandTable, EventTable
from .ledger import Ledger
from .notifications import Notifications
from .recent import Recent
from .tallies import TallyTable

#: How often open sessions copy their events and look for commands, and readers look for news.
TICK_SECONDS = 0.1
_IDLE_TICKS = 20
_FINISHED_RUNS_KEPT = 200
_MAX_KEPT_EVENTS = 500

#: What a reader waits for: `("thread", id)`, `("user", id)`, `("live", run key)` or `EVERYTHING`.
Topic = tuple[str, str]
EVERYTHING: Topic = ("all", "")


def run_key(thread_id: str, run_id: str) -> str:
    return f"{thread_id}\0{run_id}"


@dataclass(slots=True)
class LiveRun:
    """The events of a run in this process, tokens included."""

    key: str
    user_id: str | None
    #: Its events are numbered from here. What came before is in the table.
    after: int
    events: list[Event] = field(default_factory=list)
    #: How many of them readers may have. None goes out before every worker can find the run.
    shown: int = 0
    status: RunStatus = "running"
    #: False for a run that failed before its message was stored, and so may be started afresh.
    is_stored: bool = False


class OpenSession(Protocol):
    def tick(self, has_commands: bool) -> None: ...

    def refresh(self) -> None: ...


class EventLog:
    """`is_on` starts False where events are only worth keeping once somebody has asked for them."""

    def __init__(self, ledger: Callable[[], Ledger], *, is_on: bool, max_rows: int | None = None) -> None:
        self.is_on = is_on
        #: Whether runs keep their events in memory too, for readers in this process.
        self.is_followed = False
        self.sessions: dict[str, OpenSession] = {}  # By thread.
        self._ledger = ledger
        self._max_rows = max_rows
        self._appends = 0
        self._live: dict[str, LiveRun] = {}
        self._finished: Recent[LiveRun] = Recent(_FINISHED_RUNS_KEPT)
        # A signal is held only by those who wait for it, so readers that leave cost nothing.
        self._signals: WeakValueDictionary[Topic, Signal] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._ticking_in: int | None = None  # A forked child must start a thread of its own.
        self._seen: int | None = None

    @property
    def table(self) -> EventTable:
        return self._ledger().events

    @property
    def commands(self) -> CommandTable:
        return self._ledger().commands

    @property
    def tallies(self) -> TallyTable:
        ledger = self._ledger()
        ledger.install()
        return TallyTable(ledger.database.run, ledger.events)

    def append(self, event: Event, key: str | None = None) -> None:
        if not self.is_on:
            return
        stored = plain(event) | {"at": time.time()}
        batch = Batch(run_id="", part=key or new_id(), agent=event["agent"], status=None, events=[stored])
        self.table.insert(event["thread_id"], event["user_id"], [batch], durable=True)
        self.appended(event["thread_id"], event["user_id"])

    def events_after(
        self,
        cursor: int,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        types: Collection[str] | None = None,
    ) -> EventPage:
        self.is_on = True
        return self.table.events_after(cursor, thread_id, user_id, types)

    def appended(self, thread_id: str, user_id: str | None) -> None:
        self._ring_for(thread_id, user_id)
        self._appends += 1
        if self._max_rows and self._appends % 1000 == 0:
            self.table.keep_latest(self._max_rows)

    def live(self, thread_id: str, run_id: str) -> LiveRun | None:
        key = run_key(thread_id, run_id)
        return self._live.get(key) or self._finished.peek(key)

    def begin_live(self, live: LiveRun) -> None:
        self._live[live.key] = live

    def end_live(self, live: LiveRun) -> None:
        """It is kept for a while, so that a reader who lost its connection gets the very tokens it missed."""
        if len(live.events) <= _MAX_KEPT_EVENTS and live.is_stored:
            self._finished.put(live.key, live)
        else:
            self._finished.take(live.key)
        if self._live.get(live.key) is live:
            del self._live[live.key]

    def forget(self, thread_id: str) -> None:
        """Drop what this process holds of a deleted thread, and let its readers find that it has gone."""
        self._finished = Recent(_FINISHED_RUNS_KEPT)
        self.ring(("thread", thread_id))

    def signal(self, topic: Topic) -> Signal:
        """Fires when there may be news. Take it before reading, so that nothing falls in between."""
        with self._lock:
            signal = self._signals.get(topic)
            if signal is None:
                signal = self._signals[topic] = Future()
        self.keep_ticking()
        return signal

    def ring(self, topic: Topic) -> None:
        with self._lock:
            signal = self._signals.pop(topic, None)
        if signal is not None:
            fire(signal)

    def _ring_for(self, thread_id: str, user_id: str | None) -> None:
        if self._signals:
            for topic in (("thread", thread_id), ("user", user_id or ""), EVERYTHING):
                self.ring(topic)

    def keep_ticking(self) -> None:
        with self._lock:
            if self._ticking_in == os.getpid():
                return
            self._ticking_in = os.getpid()
            self._seen = None
        spawn(self._tick_while_needed)

    def _tick_while_needed(self) -> None:
        active_run.set(None)
        database = self._ledger().database
        notifications = Notifications(database, CHANNEL) if isinstance(database, Postgres) else None
        idle_ticks = 0
        has_failed = False
        while True:
            with self._lock:
                idle_ticks = 0 if self.sessions or self._signals else idle_ticks + 1
                if idle_ticks > _IDLE_TICKS:
                    self._ticking_in = None
                    break
            try:
                self._tick(notifications)
                has_failed = False
            except Exception as error:
                if not has_failed:
                    log.warning("Could not keep up with the event log: %s", error)
                has_failed = True
        if notifications:
            notifications.close()

    def _tick(self, notifications: Notifications | None) -> None:
        deadline = time.monotonic() + TICK_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            if notifications and self._signals:
                notifications.wait(left)
            else:
                time.sleep(left)
            self._wake_readers()  # Also without a notification, which a pooler would swallow.
        if self.sessions:
            commanded = self.commands.recent_threads()
            for thread_id, session in list(self.sessions.items()):
                session.tick(thread_id in commanded)

    def _wake_readers(self) -> None:
        """One query serves all readers of this process."""
        with self._lock:
            topics = [topic for topic in self._signals if topic[0] != "live"]
        if not topics:
            self._seen = None
            return
        if self._seen is None:
            self._seen = self.table.last_position()
            for topic in topics:
                self.ring(topic)
        for arrival in self.table.arrivals(self._seen):
            self._seen = arrival.position
            self._ring_for(arrival.thread_id, arrival.user_id)
