"""The seam to the stored event log, and to the aborts and steering that come back through it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from ..core.plain import JsonObject
from ..core.workers import Signal
from .records import Event, Result
from .turn import Turn

RunStatus = Literal["running", "waiting", "done", "failed"]


@dataclass(frozen=True, slots=True)
class Steering:
    """A stored message for a run. If it comes too late, it becomes a turn with this id and context."""

    id: str
    run_id: str
    text: str
    context: JsonObject


class EventPage(NamedTuple):
    """Stored events in order. Pass `cursor` back to read on: it may lie past events that were left out."""

    events: list[Event]
    cursor: int


class Events(Protocol):
    """All stored events of an agent's database. Both methods block."""

    def append(self, event: Event, key: str | None = None) -> None:
        """Store an event that happened outside any session. With a `key`, a thread gets it only once."""

    def events_after(
        self,
        cursor: int,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        types: Collection[str] | None = None,
    ) -> EventPage:
        """The next events. None is ever stored behind a cursor that has been given out."""


class Recorder(Protocol):
    """One session's events. They are stored with its thread, and copied to the log from there."""

    @property
    def listeners(self) -> tuple[Callable[[Event], object], ...]:
        """Itself as a listener, or nothing where nobody will read the log."""

    def record(self, event: Event) -> None: ...

    def begin(self, turn: Turn, abort: Signal | None) -> None:
        """A run starts on this turn. A stored abort will fire `abort`."""

    def expect(self, result: Result) -> None:
        """The next save ends or pauses the run. After a crash, its last events are made from this result."""

    def finish(self, status: RunStatus) -> None:
        """The run has sent its `end`."""

    def has_run(self, run_id: str) -> bool:
        """Whether a run with this id has ended on the thread. It blocks."""

    def refresh(self) -> None:
        """Read the stored aborts and steering now. It blocks. Otherwise they arrive within moments."""

    def is_aborted(self, run_id: str) -> bool: ...

    def steering(self) -> list[Steering]:
        """What no run of the thread has taken yet."""

    def late_steering(self) -> list[Steering]:
        """The part of it whose runs have ended or paused. It blocks."""

    def take(self, steering: Steering) -> None:
        """It counts as taken once the thread is saved."""
