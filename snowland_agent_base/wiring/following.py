"""Following one run: from memory while this process has it, and otherwise from the event log."""

from typing import TYPE_CHECKING

from ..core import waiting
from ..core.workers import Signal
from ..state.records import Event, Result
from ..store.event_log import LiveRun, run_key
from .events import Follower

if TYPE_CHECKING:
    from .config import Wiring
    from .runs import RunRecord, Runs

BEGINNING_SECONDS = 0.5
#: The number given to the ending of a run that is older than the log.
_OLD_ENDING = 2


class RunFollower(Follower):
    """`sequence` is how far it has read."""

    def __init__(self, runs: "Runs", wiring: "Wiring", thread_id: str, run_id: str, after: int) -> None:
        self.sequence = after
        self._runs = runs
        self._log = wiring.store.events
        self._thread_id = thread_id
        self._run_id = run_id
        self._live: LiveRun | None = None
        self._is_about_to_begin = runs.started(thread_id, run_id) is not None
        self._is_over = False

    @property
    def is_local(self) -> bool:
        live = self._log.live(self._thread_id, self._run_id)
        is_live = live is not None and live.status == "running"
        return is_live or self._runs.started(self._thread_id, self._run_id) is not None

    async def _look(self) -> tuple[list[Signal], list[Event] | None]:
        if self._is_over:
            return [], None
        signals = [self._log.signal(("live", run_key(self._thread_id, self._run_id)))]
        live = self._live or self._log.live(self._thread_id, self._run_id)
        if live is None and self._is_about_to_begin:  # A moment's wait usually saves a query.
            self._is_about_to_begin = False
            if self._runs.started(self._thread_id, self._run_id):
                await waiting.wait_for(signals[0], BEGINNING_SECONDS)
            return await self._look()
        if live is not None and live.after <= self.sequence:
            status = live.status  # It is read first, so that the `end` cannot slip past.
            events = live.events[self.sequence - live.after : live.shown]
            events = [event for event in events if event["sequence"] > self.sequence]
            self._live = live if status == "running" else None
            if events or status == "running":
                self._is_over = status == "done"
                return signals, self._taken(events)
        signals.append(self._log.signal(("thread", self._thread_id)))
        return signals, await waiting.call(self._stored_events, live)

    def _stored_events(self, live: LiveRun | None) -> list[Event] | None:
        is_starting = self._runs.started(self._thread_id, self._run_id) is not None
        events = self._log.table.of_run(self._thread_id, self._run_id, self.sequence)
        if live is not None and live.after > self.sequence:  # The rest is in memory, with its tokens.
            earlier = [event for event in events if event["sequence"] <= live.after]
            events = [*earlier, *live.events[:1]] if live.shown else earlier
        if events or is_starting:
            return self._taken([self._runs.with_messages(event) for event in events])
        record = self._runs.get(self._thread_id, self._run_id)
        if record is None:
            return None
        if record["sequence"] == 0 and record["result"] is not None and self.sequence < _OLD_ENDING:
            return self._taken(_ending_of(record, record["result"]))
        is_over = record["status"] in ("done", "failed") and record["sequence"] <= self.sequence
        return None if is_over else []

    def _taken(self, events: list[Event]) -> list[Event]:
        if events:
            self.sequence = events[-1]["sequence"]
        return events


def _ending_of(record: "RunRecord", result: Result) -> list[Event]:
    end = Event(
        type="end",
        run_id=record["run_id"],
        thread_id=record["thread_id"],
        user_id=record["user_id"],
        agent=None,
        sequence=_OLD_ENDING,
    )
    answer = end.copy()
    answer.update({"type": "answer", "sequence": 1, "text": result["answer"] or "", "route": result["route"]})
    end.update({"result": result, "status": record["status"], "seconds": 0.0})
    return [end] if result["answer"] is None else [answer, end]
