"""One session's way into the event log.

The checkpointer and the ledger share no transaction. So a run's events are first stored inside its thread's
checkpoint, as the thread's `outbox`, and are copied to the log afterwards. Whoever opens the thread next
copies what a crash left behind. The events that follow the last save (`approval`, `answer`, `end`) are put
into the outbox beforehand, under the name that the real ones will have: the log gets one or the other.
"""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import pydantic_core

from ..core.errors import LedgerError
from ..core.plain import JsonObject, new_id, plain, to_json
from ..core.workers import Signal, fire
from ..state.events import RunStatus, Steering
from ..state.records import Event, Result
from ..state.run import log as logger
from ..state.store import Lease
from ..state.thread import Thread
from ..state.turn import Turn
from . import format_1
from .event_log import EventLog, LiveRun, run_key
from .events import Batch, Commands
from .stretch import Stretch, requests_of

MAX_EVENTS_IN_A_BATCH = 1000
#: An application's own events are stored up to this many characters for each run.
MAX_CUSTOM_CHARACTERS = 1_000_000

_SHARED_KEYS = ("run_id", "thread_id", "user_id")
_NOT_STORED = ("token", "retract")
_ALWAYS_STORED = {
    *("start", "message", "steer", "perception", "skill", "memory", "model", "thought", "action"),
    *("observation", "approval", "confirmation", "decision", "unknown", "answer", "error", "end"),
    *("node_start", "node_end", "write", "vote", "handoff", "for_staff"),
}
# A reader may have seen real events that a crash then lost, so their stand-ins are numbered above them.
_STAND_IN_GAP = 1000


class SessionRecorder:
    def __init__(self, log: EventLog, thread: Thread, lease: Lease | None = None) -> None:
        self._is_on = log.is_on
        self._log = log
        self._thread = thread
        self._lease = lease
        self._stretch: Stretch | None = None
        #: A run that turns a question down closes the run that asked it, in the middle of its own first step.
        self._suspended: list[Stretch] = []
        #: Closed batches that are not in the log yet. Those that wait for a save may never count.
        self._saved: list[Batch] = []
        self._unsaved: list[Batch] = []
        self._ended: list[tuple[LiveRun, RunStatus]] = []
        self._has_left_overs = False
        self._is_in_doubt = False
        self._is_behind = False
        self._served: set[str] = set()
        #: Requests whose decision is in the log, though the run that told of it died before it saved.
        self._decided: set[tuple[str, int]] = set()
        self._commands = Commands(set(), [])
        self._taken: set[str] = set()
        self._lock = threading.Lock()  # Parallel calls and the log's own thread come here too.
        self._copying = threading.Lock()

    @property
    def listeners(self) -> tuple[Callable[[Event], object], ...]:
        return (self.record,) if self._is_on else ()

    def load(self) -> None:
        """Blocking. Take over what earlier sessions left: their outbox, and commands for their runs."""
        outbox = self._thread.outbox
        table = self._log.table
        self._saved = [each for each in outbox.get("batches", []) if not table.has(self._thread.id, each)]
        self._has_left_overs = bool(self._saved)
        self._taken = set(outbox.get("taken", []))
        self._refresh()
        self._delete_taken(sorted(self._taken))
        for turn in filter(requests_of, self._thread.turns):
            stored = table.of_run(self._thread.id, turn.id, 0)
            self._decided |= set(filter(None, map(_decision_in, stored)))

    def begin(self, turn: Turn, abort: Signal | None) -> None:
        if not self._is_on:
            return
        if self._stretch is not None and not requests_of(turn):
            # That run ended with its question. What follows for its calls is stored as belonging to no run.
            self._suspended.append(self._stretch)
            self._stretch = None
            return
        after = 0 if turn.next == "perceive" else self._fresh_number()
        live = None
        if self._log.is_followed:
            live = LiveRun(run_key(self._thread.id, turn.id), self._thread.user_id, after)
            self._log.begin_live(live)
        self._has_left_overs = False
        with self._lock:
            if self._stretch is not None:
                self._suspended.append(self._stretch)
            self._stretch = Stretch(turn, after, abort, live)
        self._log.sessions.setdefault(self._thread.id, self)
        self._log.keep_ticking()
        self._pass_on_abort()

    def _fresh_number(self) -> int:
        """A run that died may have shown numbers that were never stored. The clock is ahead of them all."""
        return self._lease.epoch if self._lease else time.time_ns() // 1000

    def record(self, event: Event) -> None:
        if not self._is_on:
            return
        with self._lock:
            stretch = self._stretch
            if stretch is not None and event["run_id"] == stretch.run_id:
                self._record_in_run(stretch, event)
            elif event["type"] not in (*_NOT_STORED, "start", "end") and not self._is_left_over(event):
                stored = plain(event) | {"at": time.time()}
                self._unsaved.append(
                    Batch(run_id="", part=new_id(), agent=event["agent"], status=None, events=[stored])
                )

    def _is_left_over(self, event: Event) -> bool:
        """A request that is published after a crash already has its event in the outbox."""
        for batch in self._saved if event["type"] == "approval" else ():
            for stored in batch["events"]:
                if stored["type"] == "approval" and stored["approval"]["id"] == event["approval"]["id"]:
                    stored["approval"] = plain(event["approval"])
                    return True
        return False

    def _record_in_run(self, stretch: Stretch, event: Event) -> None:
        kind = event["type"]
        if self._decided and _decision_in(event) in self._decided:
            return
        numbered = event.copy()
        numbered["sequence"] = stretch.sequence + 1
        if kind == "start":
            stretch.agent = event["agent"]
            numbered["was_paused"] = stretch.was_paused
        if kind in _NOT_STORED:
            stretch.has_tentative_tokens |= "tentative" in event
        else:
            stored = self._stored_form(numbered)
            if stretch.has_tentative_tokens:  # A reader of the log can then tell what a live one was shown.
                stored["after_tentative_tokens"] = True
                stretch.has_tentative_tokens = False
            if kind not in _ALWAYS_STORED:
                stretch.custom_characters += len(to_json(stored))
                if stretch.custom_characters > MAX_CUSTOM_CHARACTERS:
                    return
            if len(stretch.events) >= MAX_EVENTS_IN_A_BATCH and stretch.stand_in is None:
                self._unsaved += stretch.close_batch("running")
            stretch.events.append(stored)
        stretch.sequence += 1
        if (live := stretch.live) is not None:
            live.events.append(numbered)
            if stretch.is_stored and kind != "end":
                self._show(live)

    def _show(self, live: LiveRun) -> None:
        live.shown = len(live.events)
        self._log.ring(("live", live.key))

    def expect(self, result: Result) -> None:
        with self._lock:
            stretch = self._stretch
            if stretch is None:
                return
            closing = enumerate(stretch.closing_events(result), stretch.sequence + _STAND_IN_GAP)
            events = [self._stored_form({**event, "sequence": number}) for number, event in closing]
            stretch.stand_in = stretch.batch(stretch.events + events, events[-1]["status"])

    def finish(self, status: RunStatus) -> None:
        with self._lock:
            stretch = self._stretch
            self._stretch = self._suspended.pop() if self._suspended else None
            if stretch is None:
                return
            self._served.add(stretch.run_id)
            stand_in = stretch.stand_in
            if status != "failed" or (stretch.is_stored and stand_in is None):
                self._saved += self._unsaved + stretch.close_batch(status)
            elif stand_in is not None and stand_in["status"] == "done" and stretch.has_stored_its_ending:
                self._saved.append(stand_in)
            elif stand_in is not None:  # Only the next session can tell whether that ending counts.
                self._is_in_doubt = True
            self._unsaved = []
            if stretch.live is not None:
                stretch.live.is_stored = bool(self._saved) and not self._is_in_doubt
                self._ended.append((stretch.live, status))

    def save(self, store: Callable[[], object]) -> None:
        """Blocking. Call `store` with the outbox in the thread, and then tell the log what cannot wait."""
        with self._copying:
            with self._lock:
                stretch = self._stretch
                saving = list(self._unsaved)
                taken = sorted(self._taken)
                # The run's batch stays open, so that a quick turn is one row. The log gets this much or more.
                so_far = [] if stretch is None else stretch.batch_so_far()
                self._thread.outbox = {"batches": self._saved + saving + so_far, "taken": taken}
            store()
            with self._lock:
                self._saved += saving
                del self._unsaved[: len(saving)]
            self._delete_taken(taken)
            if stretch is not None:
                self._note_stored(stretch)

    def _note_stored(self, stretch: Stretch) -> None:
        is_new = not stretch.is_stored
        stretch.is_stored = True
        if stretch.stand_in is not None:
            stretch.has_stored_its_ending = True
        elif is_new and stretch.live is not None:  # Its readers may now ask any worker about it.
            with self._lock:
                self._saved += stretch.close_batch("running")
            self._copy()
            self._show(stretch.live)

    def _delete_taken(self, taken: list[str]) -> None:
        for steering_id in taken:
            self._log.commands.delete_steering(steering_id)
        if taken:
            self._refresh()
            self._taken.difference_update(taken)

    def tick(self, has_commands: bool) -> None:
        """Blocking. Let other workers see what a slow run has done so far, and hear what they ask of it."""
        stretch = self._stretch
        was_behind = self._is_behind
        self._is_behind = bool(self._saved or (stretch and stretch.events))
        # Events get one tick's grace, since a quick run is about to copy them all at once.
        if not (has_commands or (was_behind and self._is_behind)) or not self._copying.acquire(
            blocking=False
        ):
            return
        try:
            with self._lock:
                stretch = self._stretch
                if stretch is not None and stretch.is_stored and stretch.stand_in is None:
                    self._saved += self._unsaved + stretch.close_batch("running")
                    self._unsaved = []
            if stretch is not None:
                self._copy()
            if has_commands:
                self._refresh()
        finally:
            self._copying.release()

    def _copy(self) -> None:
        with self._lock:
            batches = list(self._saved)
        if not batches:
            return
        thread = self._thread
        self._log.table.insert(thread.id, thread.user_id, batches, lease=self._lease)
        with self._lock:
            del self._saved[: len(batches)]
        for batch in batches:
            if batch["status"] == "done" and self.is_aborted(batch["run_id"]):
                self._log.commands.delete_abort(thread.id, batch["run_id"])
        self._log.appended(thread.id, thread.user_id)

    def close(self, *, clean: bool) -> bool:
        """Blocking. Copy the rest, and say whether the log now has it all."""
        if self._log.sessions.get(self._thread.id) is self:
            del self._log.sessions[self._thread.id]
        if self._has_left_overs and not clean:  # They may tell of a request that is not published yet.
            return False
        try:
            with self._copying:
                self._saved += self._unsaved if clean else []
                self._copy()
        except LedgerError as error:
            logger.warning("The events of thread %r are not in the log yet: %s", self._thread.id, error)
            return False
        self._thread.outbox = {}
        return not self._is_in_doubt

    def show_endings(self) -> None:
        """Call this once the thread is free, so that a reader who answers an `end` at once finds it so."""
        for live, status in self._ended:
            live.shown = len(live.events)
            live.status = status
            self._log.end_live(live)
            self._show(live)

    def has_run(self, run_id: str) -> bool:
        statuses = [batch["status"] for batch in self._saved if batch["run_id"] == run_id]
        head = self._log.table.head(self._thread.id, run_id)
        if head is not None and head.user_id == self._thread.user_id:
            statuses.append(head.status)
        return "done" in statuses or run_id in format_1.ended_runs(self._thread)

    def refresh(self) -> None:
        if self._is_on:
            with self._copying:
                self._refresh()

    def _refresh(self) -> None:
        self._commands = self._log.commands.of_thread(self._thread.id)
        self._pass_on_abort()

    def _pass_on_abort(self) -> None:
        stretch = self._stretch
        if stretch is not None and stretch.abort is not None and self.is_aborted(stretch.run_id):
            fire(stretch.abort)

    def is_aborted(self, run_id: str) -> bool:
        return run_id in self._commands.aborted_run_ids

    def steering(self) -> list[Steering]:
        return [each for each in self._commands.steering if each.id not in self._taken]

    def take(self, steering: Steering) -> None:
        self._taken.add(steering.id)

    def late_steering(self) -> list[Steering]:
        """A run that the log does not know is still waiting for the thread, and will take its own."""
        table = self._log.table
        return [
            each
            for each in self.steering()
            if each.run_id in self._served or table.head(self._thread.id, each.run_id)
        ]

    def _stored_form(self, event: Mapping[str, object]) -> JsonObject:
        own = {key: value for key, value in event.items() if key not in _SHARED_KEYS}
        if "depth" not in own:
            own.pop("agent", None)
        result = own.get("result")
        if own["type"] == "end" and isinstance(result, dict):
            # With the whole conversation in each `end`, a thread would grow with the square of its length.
            own["message_count"] = len(self._thread.messages)
            own["result"] = result | {"messages": []}
        own["at"] = round(time.time(), 3)
        return _json_copy(own)


def _json_copy(event: dict[str, object]) -> JsonObject:
    """The package's own events are JSON already, and pydantic copies those many times faster than `plain`."""
    copy: JsonObject | None = None
    if event["type"] in _ALWAYS_STORED:
        with suppress(ValueError):  # Such as for a lone surrogate.
            copy = pydantic_core.from_json(pydantic_core.to_json(event))
    return plain(event) if copy is None else copy


def _decision_in(event: Event) -> tuple[str, int] | None:
    """A request that is opened again, after an edit that its tool refused, has a new version."""
    record = event.get("approval") if event["type"] == "decision" else None
    return None if record is None else (record["id"], record.get("version", 0))
