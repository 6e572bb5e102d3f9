"""Starting and following turns for a caller. Every protocol is a translation of what is here."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from ..core import waiting
from ..core.attachments import Source
from ..core.errors import ApprovalError, InputError, SnowlandError
from ..core.plain import JsonObject, new_id
from ..state.records import Event, Result
from ..wiring.runs import RunRecord
from ..writes.confirmations import thread_of
from .errors import Refusal, invalid, not_found, shutting_down
from .ids import address_of, derived_id, keyed_run_id, path_id, public_run_id
from .numbering import Numbering
from .service import Caller
from .streams import Numbered, next_events

#: How long a stream's headers wait for its first event, so that an early refusal gets its own status.
OPENING_SECONDS = 1.0


class RunEvents:
    """A run's events after the id `seen`, as the caller may see them.

    It ends with the run's last `end`; or, given `until`, with the first `end` from that sequence on.
    """

    def __init__(
        self, caller: Caller, thread_id: str, run_id: str, *, seen: int = 0, until: int | None = None
    ) -> None:
        service = caller.service
        self.thread_id = thread_id
        #: The id by which clients know the run.
        self.run_id = public_run_id(thread_id, run_id)
        #: Why the run failed, once it has.
        self.refusal: Refusal | None = None
        self._caller = caller
        self._until = until
        self._follower = service.runs.follow(thread_id, run_id)
        address = {"run_id": self.run_id, "thread_id": thread_id}
        self._numbering = Numbering(address, caller.view, service.settings.hold_tokens, seen)
        self._outcome: Future[Result | None] | None = None
        self._unread: list[Numbered] = []
        self._last: JsonObject = {}
        self._has_begun = False
        self._is_over = False

    def report(self, outcome: Future[Result | None]) -> None:
        """This request started the run, so it is told the cause of a failure, which is logged in any case."""
        self._outcome = outcome
        outcome.add_done_callback(self._note_failure)

    def _note_failure(self, outcome: Future[Result | None]) -> None:
        error = outcome.exception()
        if error is not None and self.refusal is None:
            # An `InputError` that ends a run is about its message or its attachments.
            self.refusal = invalid(error) if isinstance(error, InputError) else self._caller.refusal(error)
        self._outcome = None  # A future keeps its callbacks, so the two would keep each other alive.

    async def open(self) -> bool:
        """Wait a moment for events, and raise a refusal that came before any. False if it is over."""
        patience = min(OPENING_SECONDS, self._caller.service.settings.heartbeat_seconds)
        events = await self._next(patience if self._until is not None else 0)
        if self.refusal is not None and self.refusal.status < 500 and not self._has_begun:
            raise self.refusal
        if events == [] and self._until is None:  # The caller has seen these, and they may be all there is.
            events = await self._next(0)
        self._unread = events or []
        return events is not None

    async def read(self) -> list[Numbered] | None:
        """The next events: none after a silence, and None when the stream is over."""
        silent_until = time.monotonic() + self._caller.service.settings.heartbeat_seconds
        events: list[Numbered] | None = self._unread
        self._unread = []
        while events == [] and (left := silent_until - time.monotonic()) > 0:
            events = await self._next(left)
        if events:
            self._last = events[-1].event
        return events

    async def _next(self, timeout: float) -> list[Numbered] | None:
        if self._is_over:
            return None
        events = await next_events(self._caller.service, self._follower, timeout)
        if events is None:
            self._is_over = True
            return await self._failure()
        numbered: list[Numbered] = []
        for event in events:
            if event["user_id"] != self._caller.user_id:
                raise not_found("run")
            self._has_begun = True
            self._is_over = self._is_the_last(event)
            failure = await self._failure() if self._is_over and event["result"] is None else None
            shown = failure or self._numbering.add(event)
            if self._until is not None and not self._is_over:
                # A client stops at the first `end`, so it is not shown a pause that has since been left.
                shown = [each for each in shown if each.event["type"] != "end"]
            numbered += shown
            if self._is_over:
                break
        return numbered

    def _is_the_last(self, event: Event) -> bool:
        is_an_end = event["type"] == "end" and "status" in event
        return is_an_end and self._until is not None and event["sequence"] >= self._until

    async def _failure(self) -> list[Numbered] | None:
        outcome = self._outcome
        if outcome is not None and await waiting.wait_for(outcome, OPENING_SECONDS):
            self._note_failure(outcome)
        if self.refusal is None:
            return None
        return self._numbering.fail(self.refusal, self._caller.request_id)

    async def result(self) -> JsonObject:
        """Skip the events, and give what the run ended or paused with."""
        while await self.read() is not None:
            pass
        return self.ending()

    def ending(self) -> JsonObject:
        """What the run ended or paused with, once its events have been read."""
        last = self._last
        if self.refusal is not None:
            raise self.refusal
        if last.get("type") == "end" and last["result"] is not None:
            result: JsonObject = last["result"]
            return result
        if self._caller.service.work.closing.done():
            raise shutting_down()
        raise SnowlandError(f"Run {self.run_id} failed on another worker, or its thread was deleted.")


@dataclass(frozen=True, slots=True)
class _Plan:
    thread_id: str
    run_id: str
    #: The sequence from which an `end` is the one that this request waits for.
    until: int = 0
    has_ended: bool = False


async def start_turn(
    caller: Caller,
    text: str,
    *,
    thread_id: str | None = None,
    key: str | None = None,
    attachments: Sequence[Source] | None = None,
    history: Sequence[object] | None = None,
) -> RunEvents:
    """Answer a message, up to its first `end`. One that has been sent before gives the first run's events.

    With an idempotency `key`, that holds for ever. Without one, it holds while the first is unanswered.
    """
    service = caller.service
    is_plain = not attachments and history is None
    if key is None and (thread_id is None or not is_plain):
        plan = _Plan(thread_id or new_id(), new_id())
    else:
        plan = await waiting.call(_plan, caller, text, thread_id, key)
    if plan.has_ended:
        return RunEvents(caller, plan.thread_id, plan.run_id, until=plan.until)
    started = service.runs.started(plan.thread_id, plan.run_id)
    if started is None:
        service.work.admit(caller.user_id)
        try:
            started = service.runs.start(
                text,
                thread_id=plan.thread_id,
                run_id=plan.run_id,
                user_id=caller.user_id,
                context=caller.principal.context,
                attachments=attachments,
                history=history,
            )
        except InputError as error:
            raise invalid(error) from None
        service.work.track(started.outcome, caller.user_id)
    events = RunEvents(caller, plan.thread_id, plan.run_id, until=plan.until)
    events.report(started.outcome)
    return events


def _plan(caller: Caller, text: str, thread_id: str | None, key: str | None) -> _Plan:
    """The ids are derived from the request, so that every worker takes it for the same run."""
    runs = caller.service.runs
    if thread_id is not None:
        # The run checks the owner too, but only once it has the thread, and the wait would show it in use.
        standing = runs.standing(thread_id)
        if standing.user_ids and caller.user_id not in standing.user_ids:
            raise not_found("thread")
        if key is None:
            return _Plan(
                thread_id, derived_id(caller.user_id, thread_id, None, text, str(standing.last_ending))
            )
    run_id = keyed_run_id(caller.user_id, thread_id, key, text)
    thread_id = thread_id or derived_id(run_id)
    head = runs.head(thread_id, run_id)
    if head is None:
        return _Plan(thread_id, run_id)
    # A run that paused may have been decided since, by a worker that died before the log heard of it.
    record = runs.get(thread_id, run_id) if head.status == "waiting" else None
    is_still_waiting = record is not None and record["status"] == "waiting"
    if head.status == "done" or is_still_waiting:
        return _Plan(thread_id, run_id, head.sequence, has_ended=True)
    return _Plan(thread_id, run_id, head.sequence + 1)


async def confirm_turn(caller: Caller, confirmation_id: str, accepted: bool) -> JsonObject:
    """Answer a question of the agent's with a yes or a no, and give the result."""
    agent = caller.agent
    thread_id = path_id(thread_of(confirmation_id) or "", "confirmation")
    standing = await waiting.call(caller.service.runs.standing, thread_id)
    if caller.user_id not in standing.user_ids:
        raise not_found("confirmation")
    try:
        result = await caller.service.work.complete(
            lambda: agent.aconfirm(
                accepted, thread_id, confirmation_id=confirmation_id, user_id=caller.user_id
            ),
            caller.user_id,
        )
    except ApprovalError:
        raise Refusal(409, "not_open", "This question has been answered, or has lapsed.") from None
    return caller.view.result(result)


async def own_run(caller: Caller, public_id: str) -> RunRecord:
    record = await waiting.call(caller.service.runs.get, *address_of(public_id))
    if record is None or record["user_id"] != caller.user_id:
        raise not_found("run")
    return record
