"""`agent.runs`: runs that are known by their ids, and so can be reached from any worker."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from pydantic import BaseModel

from ..core import waiting
from ..core.attachments import Source
from ..core.errors import ThreadAccessError
from ..core.inputs import Id, checked_context, checked_id, checked_text, required_id
from ..core.plain import new_id
from ..core.workers import Signal, fire, spawn
from ..desk.threads import ledger_of
from ..loop import consent, turns
from ..loop.channel import Channel
from ..loop.entries import RepeatedRunError, Request
from ..messages import Message
from ..state.events import RunStatus
from ..state.records import Confirmation, Event, Result
from ..state.run import Run, log
from ..state.thread import Human, Thread
from ..state.turn import Turn
from ..store import format_1
from ..store.event_log import run_key
from ..store.events import RunHead
from ..store.exchanges import ExchangeTable
from .events import checked_cursor
from .following import RunFollower

if TYPE_CHECKING:
    from .config import Wiring

LISTED_RUNS = 50


class RunRecord(TypedDict):
    """A run as it stands. It has a `result` while it waits, and when it is done."""

    run_id: str
    thread_id: str
    user_id: str | None
    status: RunStatus
    #: The number of its latest event.
    sequence: int
    result: Result | None


class RunSummary(TypedDict):
    run_id: str
    status: RunStatus


class ThreadState(TypedDict):
    """A conversation as it stands, with the messages of turns that are still running."""

    thread_id: str
    user_id: str | None
    status: Literal["running", "waiting", "idle"]
    handler: Literal["bot", "human"]
    messages: list[Message]
    confirmation: Confirmation | None
    #: The latest ones, the oldest first.
    runs: list[RunSummary]


class Standing(NamedTuple):
    #: Who has run on the thread lately.
    user_ids: set[str | None]
    #: A number that changes whenever one of its runs ends or pauses.
    last_ending: int


@dataclass(frozen=True, slots=True)
class StartedRun:
    """`outcome` gives the result, or None if the thread has had this run before."""

    run_id: str
    thread_id: str
    user_id: str | None
    outcome: Future[Result | None]
    abort: Signal


class _Unread(Channel):
    """Its readers follow the log, so it keeps nothing for them."""

    def listen(self, event: Event) -> None:
        pass

    def after_step(self, run: Run) -> None:
        pass


class Runs:
    """Start, follow, steer and abort runs by their ids, on any worker that has the agent's database.

        run = agent.runs.start("Where is A1001?", thread_id="t1", run_id="message-7", user_id="ann")
        for event in agent.runs.follow(run.thread_id, run.run_id):
            print(event["sequence"], event["type"])

    `start` and `follow` return at once. The other methods wait for the database.
    """

    def __init__(self, wiring: "Wiring", check_message: Callable[..., Request]) -> None:
        self._check_message = check_message
        self._wiring = wiring
        self._log = wiring.store.events
        self._log.is_on = True
        self._log.is_followed = True
        self._started: dict[str, dict[str, StartedRun]] = {}  # Those under way here, by thread and id.
        self._lock = threading.RLock()

    @property
    def exchanges(self) -> ExchangeTable:
        """Which run answered which request, for a protocol whose clients keep no ids."""
        return ledger_of(self._wiring.store).exchanges

    def start(
        self,
        text: str,
        *,
        thread_id: Id | None = None,
        run_id: Id | None = None,
        user_id: Id | None = None,
        context: Mapping[str, object] | None = None,
        history: Sequence[object] | None = None,
        attachments: Sequence[Source] | None = None,
        output_type: type[BaseModel] | None = None,
    ) -> StartedRun:
        """Answer a message in the background. A thread runs each `run_id` once, however often it is sent.

        Sending it again continues the first run if that died.
        """
        thread_id = checked_id(thread_id, "thread_id") or new_id()
        run_id = checked_id(run_id, "run_id") or new_id()
        request = self._check_message(
            text,
            thread_id,
            user_id=user_id,
            context=context,
            history=history,
            attachments=attachments,
            output_type=output_type,
        )
        request.turn.identify(run_id)
        request = replace(request, runs_once=True)
        with self._lock:
            if started := self.started(thread_id, run_id):
                if started.user_id != request.user_id:
                    raise ThreadAccessError(f"Thread {thread_id!r} belongs to another user.")
                return started
            channel = _Unread(lambda: None)
            outcome = waiting.fork(self._answer(request, thread_id, channel))
            started = StartedRun(run_id, thread_id, request.user_id, outcome, channel.abort)
            self._started.setdefault(thread_id, {})[run_id] = started
            outcome.add_done_callback(partial(self._dismiss, thread_id, run_id))
        return started

    async def _answer(self, request: Request, thread_id: str, channel: Channel) -> Result | None:
        entries = self._wiring.entries
        try:
            return await entries.answer(request, channel)
        except RepeatedRunError as repeat:
            if repeat.is_open:
                await entries.recover(thread_id)
            return None

    def _dismiss(self, thread_id: str, run_id: str, outcome: Future[Result | None]) -> None:
        with self._lock:
            of_thread = self._started.get(thread_id, {})
            if run_id in of_thread and of_thread[run_id].outcome is outcome:
                del of_thread[run_id]
            if not of_thread:
                self._started.pop(thread_id, None)
        self._log.ring(("live", run_key(thread_id, run_id)))

    def started(self, thread_id: str, run_id: str) -> StartedRun | None:
        """The run, if `start` was called for it in this process and it has not ended or paused."""
        started = self._started.get(thread_id, {}).get(run_id)
        return None if started is None or started.outcome.done() else started

    def follow(self, thread_id: Id, run_id: Id, after: int = 0) -> RunFollower:
        """A run's events whose `sequence` is above `after`, through its pauses to its last `end`.

        The worker that has the run also gives its tokens.
        """
        thread = required_id(thread_id, "thread_id")
        return RunFollower(self, self._wiring, thread, required_id(run_id, "run_id"), checked_cursor(after))

    def get(self, thread_id: Id, run_id: Id) -> RunRecord | None:
        """None if the thread has no such run, or if its message is not stored yet and is elsewhere."""
        thread = required_id(thread_id, "thread_id")
        run = required_id(run_id, "run_id")
        record = RunRecord(
            run_id=run, thread_id=thread, user_id=None, status="running", sequence=0, result=None
        )
        live = self._log.live(thread, run)
        if live is not None and live.status == "running":
            record["user_id"] = live.user_id
            record["sequence"] = live.after + live.shown
            return record
        started = self.started(thread, run)
        if head := self._log.table.head(thread, run):
            record["user_id"] = head.user_id
            record["status"] = head.status
            record["sequence"] = head.sequence
            if head.status in ("waiting", "done"):
                endings = self._log.table.of_run(thread, run, head.sequence - 1)
                record["result"] = self.with_messages(endings[-1])["result"] if endings else None
            if head.status == "waiting" and self._was_decided_since(record["result"]):
                record["status"] = "running"
                record["result"] = None
            return record
        if started is not None:
            record["user_id"] = started.user_id
            return record
        return self._from_thread(record)

    def _was_decided_since(self, paused: Result | None) -> bool:
        """A decision is in the ledger before the log hears that its run goes on, and its worker may die."""
        ledger = self._wiring.store.approvals
        records = [ledger.get(each["id"]) for each in paused["approvals"]] if paused else []
        return any(record and record["status"] in ("approved", "rejected") for record in records)

    def _from_thread(self, record: RunRecord) -> RunRecord | None:
        """A run that the log does not know: it died before any copy, or is older than the log."""
        store = self._wiring.store
        thread = store.read(record["thread_id"])
        turn = _find_turn(thread, record["run_id"]) if thread else None
        if thread is None or turn is None:
            return None
        record["user_id"] = thread.user_id
        record["status"] = self._status_of(turn)
        if record["status"] in ("waiting", "done"):
            session = store.detached(thread.id, thread.user_id)
            session.thread = thread
            result = turns.result_of(Run(self._wiring, session, turn))
            if turn.calls:
                pending = store.approvals.pending(thread.id)
                result["approvals"] = [each for each in pending if each["run_id"] == turn.id]
            record["result"] = result
        return record

    def _status_of(self, turn: Turn) -> RunStatus:
        if turn.next in ("paused", "done"):
            return "waiting" if turn.waits_for_others else "done"
        return "running" if self._wiring.store.can_pause else "failed"

    def with_messages(self, event: Event) -> Event:
        """A stored `end` leaves the conversation out of its result. This puts it back."""
        if event["type"] == "end" and "message_count" in event:
            thread = self._wiring.store.read(event["thread_id"])
            messages = thread.transcript()[: event["message_count"]] if thread else []
            event["result"]["messages"] = messages
        return event

    def of_thread(self, thread_id: Id) -> ThreadState | None:
        """See `agent.read_thread`."""
        name = required_id(thread_id, "thread_id")
        with self._lock:
            starting = list(self._started.get(name, {}).values())
        heads = self._log.table.latest_heads(name)
        thread = self._wiring.store.read(name)
        if thread is None and not starting:
            return None
        thread = thread or Thread(name, starting[0].user_id)
        statuses: dict[str, RunStatus] = dict.fromkeys(format_1.ended_runs(thread), "done")
        # The thread itself says which turns are open, since the log may be a moment behind it.
        for head in heads:
            if head.user_id == thread.user_id:
                statuses[head.run_id] = "failed" if head.status == "failed" else "done"
        for turn in list(thread.turns):
            statuses[turn.id] = self._status_of(turn)
        for run_id in statuses:
            live = self._log.live(name, run_id)
            if live is not None and live.status == "running":
                statuses[run_id] = "running"
        for started in starting:
            if started.user_id == thread.user_id and not started.outcome.done():
                statuses.setdefault(started.run_id, "running")
        runs = [RunSummary(run_id=run_id, status=status) for run_id, status in statuses.items()]
        return ThreadState(
            thread_id=name,
            user_id=thread.user_id,
            status=_thread_status(runs),
            handler="human" if isinstance(thread.handler, Human) else "bot",
            messages=thread.transcript(),
            confirmation=consent.open_confirmation(thread),
            runs=[run for run in runs[:-LISTED_RUNS] if run["status"] != "done"] + runs[-LISTED_RUNS:],
        )

    def standing(self, thread_id: Id) -> Standing:
        """What the log alone says of a thread, which is much quicker than reading it."""
        thread = required_id(thread_id, "thread_id")
        table = self._log.table
        return Standing({head.user_id for head in table.latest_heads(thread, 4)}, table.last_ending(thread))

    def head(self, thread_id: Id, run_id: Id) -> RunHead | None:
        """What the log alone says of a run. It may be a moment behind `get`."""
        return self._log.table.head(required_id(thread_id, "thread_id"), required_id(run_id, "run_id"))

    def abort(self, thread_id: Id, run_id: Id) -> bool:
        """Stop a run. After True it starts no further write, even if another worker has to finish it.

        False if it is not running. A write that is under way is not cut off.
        """
        record = self._running(thread_id, run_id)
        if record is None:
            return False
        self._log.commands.abort(record["thread_id"], record["user_id"], record["run_id"])
        self._deliver(record)
        if started := self.started(record["thread_id"], record["run_id"]):
            fire(started.abort)  # It may still be waiting for its thread.
        return True

    def steer(
        self, thread_id: Id, run_id: Id, text: str, *, context: Mapping[str, object] | None = None
    ) -> bool:
        """Add a message that the model reads before it starts another write. False if the run is not running.

        One that arrives as the run ends is answered as a turn of its own, with `context`.
        """
        said = checked_text(text)
        own_context = checked_context(context)
        record = self._running(thread_id, run_id)
        if record is None:
            return False
        thread = record["thread_id"]
        started = self.started(thread, record["run_id"])
        self._log.commands.steer(thread, record["user_id"], record["run_id"], said, own_context)
        self._deliver(record)
        if started is not None:
            started.outcome.add_done_callback(lambda _: spawn(self._answer_late_steering, thread))
        return True

    def _answer_late_steering(self, thread_id: str) -> None:
        try:
            if self._log.commands.of_thread(thread_id).steering:
                waiting.finish(self._wiring.entries.recover(thread_id))
        except Exception as error:
            log.warning("Could not continue thread %r: %s", thread_id, error)

    def _running(self, thread_id: Id, run_id: Id) -> RunRecord | None:
        """A run that failed counts where it will be tried again.

        So does an unknown one on a busy thread, since it may be queueing for that thread on another worker.
        """
        record = self.get(thread_id, run_id)
        thread = self.of_thread(thread_id) if record is None and self._wiring.store.can_pause else None
        if thread is not None and thread["status"] == "running":
            return RunRecord(
                run_id=required_id(run_id, "run_id"),
                thread_id=thread["thread_id"],
                user_id=thread["user_id"],
                status="running",
                sequence=0,
                result=None,
            )
        going = ("running", "failed") if self._wiring.store.can_pause else ("running",)
        return record if record is not None and record["status"] in going else None

    def _deliver(self, record: RunRecord) -> None:
        if session := self._log.sessions.get(record["thread_id"]):
            session.refresh()


def _find_turn(thread: Thread, run_id: str) -> Turn | None:
    still_open = next((turn for turn in list(thread.turns) if turn.id == run_id), None)
    return still_open or format_1.ended_runs(thread).get(run_id)


def _thread_status(runs: list[RunSummary]) -> Literal["running", "waiting", "idle"]:
    statuses = {run["status"] for run in runs}
    if "running" in statuses:
        return "running"
    return "waiting" if "waiting" in statuses else "idle"
