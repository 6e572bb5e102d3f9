"""`agent.events`: reading the stored event log."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator
from typing import TYPE_CHECKING, cast

from ..core import waiting
from ..core.errors import InputError
from ..core.inputs import Id, checked_id, required_id
from ..core.plain import JsonObject
from ..core.workers import Signal
from ..state.events import EventPage
from ..state.records import Event
from ..state.run import broadcast
from ..store.event_log import EVERYTHING, EventLog, Topic
from ..store.events import cursor_after
from ..store.tallies import Backlog

if TYPE_CHECKING:
    from .config import Wiring

MAX_CURSOR = 10**18
COUNTING_SECONDS = 2.0


class Follower(ABC):
    """Events as they come. Iterate it with `for` or `async for`, or take several at a time with `read`."""

    def __iter__(self) -> Iterator[Event]:
        while (events := self.read()) is not None:
            yield from events

    async def __aiter__(self) -> AsyncIterator[Event]:
        while (events := await self.aread()) is not None:
            for event in events:
                yield event

    @property
    def is_local(self) -> bool:
        """Whether this process is working on what it follows."""
        return False

    def read(self, timeout: float | None = None) -> list[Event] | None:
        """The next events: none if `timeout` seconds pass first, and None once there will be no more."""
        return waiting.finish(self.aread(timeout))

    async def aread(self, timeout: float | None = None, stop: Signal | None = None) -> list[Event] | None:
        """As `read`, on an event loop. It also gives up waiting when the future `stop` is done."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            signals, events = await self._look()
            if events is None or events:
                return events
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            await waiting.wait_for_any([*signals, stop] if stop else signals, left)
            if not any(signal.done() for signal in signals):
                return []

    @abstractmethod
    async def _look(self) -> tuple[list[Signal], list[Event] | None]:
        """What to wait for if there is nothing new, and what is new."""


class LogFollower(Follower):
    """It never ends. `cursor` is how far it has read."""

    def __init__(
        self,
        log: EventLog,
        cursor: int,
        thread_id: str | None,
        user_id: str | None,
        types: Collection[str] | None,
        also_types: Collection[str],
    ) -> None:
        self.cursor = cursor
        self._log = log
        self._thread_id = thread_id
        self._user_id = user_id
        self._types = types
        self._also_types = also_types
        self._news: Signal | None = None

    def _topic(self) -> Topic:
        if self._thread_id is not None:
            return "thread", self._thread_id
        return EVERYTHING if self._user_id is None or self._also_types else ("user", self._user_id)

    async def _look(self) -> tuple[list[Signal], list[Event] | None]:
        if self._news is not None and not self._news.done():
            return [self._news], []
        news = self._log.signal(self._topic())
        events = await waiting.call(self._next_events)
        self._news = None if events else news
        return [news], events

    def _next_events(self) -> list[Event]:
        while True:
            page = self._log.table.events_after(
                self.cursor, self._thread_id, self._user_id, self._types, self._also_types
            )
            is_at_the_end = page.cursor == self.cursor
            self.cursor = page.cursor
            if page.events or is_at_the_end:
                return page.events


class Events:
    """The stored events of every worker on the agent's database. Tokens are not stored.

        for event in agent.events.follow(user_id="ann"):
            print(event["cursor"], event["type"])

    A stored event also has `at` (epoch seconds) and `cursor`. A `BaseAgent` keeps its latest events in
    memory, from the first use of `agent.events` or `agent.runs` on.
    """

    def __init__(self, wiring: "Wiring") -> None:
        self._wiring = wiring
        self._log = wiring.store.events
        self._log.is_on = True

    def cursor(self) -> int:
        """Where the log ends now."""
        return cursor_after(self._log.table.last_position())

    def after(
        self,
        cursor: int = 0,
        *,
        thread_id: Id | None = None,
        user_id: Id | None = None,
        types: Collection[str] | None = None,
    ) -> EventPage:
        """A page of `(events, cursor)`. Read on from that cursor until it no longer moves."""
        return self._log.events_after(
            checked_cursor(cursor),
            thread_id=checked_id(thread_id, "thread_id"),
            user_id=checked_id(user_id, "user_id"),
            types=_checked_types(types),
        )

    def follow(
        self,
        after: int | None = None,
        *,
        thread_id: Id | None = None,
        user_id: Id | None = None,
        types: Collection[str] | None = None,
        also_types: Collection[str] = (),
    ) -> LogFollower:
        """The events after a cursor, or from now on, for as long as you read.

        With a `user_id`, other users' events are given too if they are of `also_types`.
        """
        return LogFollower(
            self._log,
            self.cursor() if after is None else checked_cursor(after),
            checked_id(thread_id, "thread_id"),
            checked_id(user_id, "user_id"),
            _checked_types(types),
            _checked_types(also_types) or (),
        )

    def overview(self) -> JsonObject:
        """All workers' turns, errors, model calls and times: in all, by route, by UTC day and by minute.

        After a long time uncounted it gives what it has reached, with `complete` False; then ask again.
        """
        return self._log.tallies.overview(COUNTING_SECONDS)

    def count(self) -> None:
        """Bring the overview's counts up to date. A counted turn stays so when its thread is deleted."""
        self._log.tallies.catch_up(COUNTING_SECONDS)

    def backlog(self) -> Backlog:
        """How many threads, requests and handoffs wait for a person now."""
        return self._log.tallies.backlog()

    def publish(
        self, type: str, thread_id: Id, *, user_id: Id | None = None, key: str | None = None, **fields: object
    ) -> None:
        """Store an event that belongs to no run, and tell the listeners. With a `key` it is stored once."""
        address = {
            "type": required_id(type, "type"),
            "run_id": None,
            "thread_id": required_id(thread_id, "thread_id"),
            "user_id": checked_id(user_id, "user_id"),
            "agent": self._wiring.agent.name,
        }
        event = cast(Event, fields | address)
        self._log.append(event, checked_id(key, "key"))
        broadcast(self._wiring.listeners, event)


def checked_cursor(cursor: object) -> int:
    if not isinstance(cursor, int) or not 0 <= cursor < MAX_CURSOR:
        raise InputError(f"A cursor is a number that an event or a page gave; got {cursor!r:.100}.")
    return cursor


def _checked_types(types: Collection[str] | None) -> Collection[str] | None:
    return (types,) if isinstance(types, str) else types
