"""Following a run wherever it goes on: from its log while this worker has it, otherwise from storage."""

import time
from concurrent.futures import Future
from typing import TYPE_CHECKING

from ..core import waiting
from ..core.errors import LedgerError
from ..core.plain import new_id
from ..state.thread import Thread
from . import stored
from .events import Ending, RunLog
from .ids import address_of
from .protocol import Refusal, Request, not_found
from .visibility import Json

if TYPE_CHECKING:
    from .service import Service

FIRST_POLL, SLOWEST_POLL = 0.1, 1.0
HEARTBEAT = b": heartbeat\n\n"


async def find_log(request: Request, seen: int = 0) -> RunLog:
    """The caller's own run, up to date, for a reader who has had the events up to `seen`."""
    service, user_id = request.service, request.principal.user_id
    (thread_id, turn_id), view = address_of(request.id), service.view(request.principal)
    runs = service.runs
    log = runs.logs.get(thread_id, turn_id)
    if log is not None and log.user_id != user_id:
        raise not_found("run")
    # A log that holds more than this reader may see, or that lags behind what it saw, is of no use to it.
    if log is None or log.view.details > view.details or seen > log.last:
        thread = await runs.thread(thread_id)
        if (
            thread is None
            or thread.user_id != user_id
            or stored.find_turn(service.agent, thread, turn_id) is None
        ):
            raise not_found("run")
        log = RunLog(thread_id, turn_id, user_id, view)
        log.adopt(seen)
        with runs.lock:
            if runs.logs.get(thread_id, turn_id) is None:
                runs.logs.register(log)
        await _compare(service, log, thread, log.last)
    else:
        await catch_up(service, log)
    if log.local and log.status == "waiting":  # A recovered run does not repeat the dead worker's decision.
        records = await waiting.call(lambda: [stored.read_approval(service.agent, it) for it in log.awaited])
        with log.lock:
            _tell_decisions(log, records if log.local and log.status == "waiting" else [])
    return log


async def catch_up(service: "Service", log: RunLog) -> None:
    """Add to a log what has happened on other workers."""
    if log.local or log.status == "done" or (log.status == "failed" and not service.durable):
        return
    log.checked_at, last = time.monotonic(), log.last
    if log.status == "waiting" and await waiting.call(stored.all_pending, service.agent, log.awaited):
        return
    await _compare(service, log, await service.runs.thread(log.thread_id), last)


async def _compare(service: "Service", log: RunLog, thread: Thread | None, last: int) -> None:
    agent = service.agent
    turn = stored.find_turn(agent, thread, log.turn_id) if thread and thread.user_id == log.user_id else None
    requests = await waiting.call(stored.requests_of, agent, turn) if turn else []
    records = await waiting.call(lambda: [stored.read_approval(agent, each) for each in log.awaited])
    if any(record and record["status"] == "expired" for record in requests):
        service.recovery.take_on(log.thread_id)  # Nobody decides an expiry, so nobody else would go on.
    with log.lock:
        if log.local or log.last != last or log.status == "done":  # What was read may be out of date.
            return
        if thread is None or turn is None:
            if log.status != "failed":
                log.fail(not_found("run"), new_id())
        elif turn.next == "done" or stored.is_waiting(requests):
            _tell_decisions(log, records)
            _tell_outcome(log, stored.result_of(agent, thread, turn, requests))
        elif service.durable or service.runs.answering(log.thread_id):
            _tell_decisions(log, records)
        else:  # It raised, and a BaseAgent continues nothing.
            log.fail(Refusal(500, "internal", "The run failed."), new_id())
    service.runs.logs.keep(log)


def _tell_decisions(log: RunLog, records: list[Json | None]) -> None:
    for record in records:
        if record and record["status"] != "pending":
            log.decide(record)


def _tell_outcome(log: RunLog, result: Json) -> None:
    for record in result["approvals"]:
        if record["id"] not in log.awaited:
            log.add({"type": "approval", "approval": log.view.approval(record)})
    if result["answer"] is not None:
        log.add({"type": "answer", "text": result["answer"], "route": result["route"]})
    log.end(result, None)


class Follower:
    """One reader of a log. It stops at `ending`; with None it reads on while approvals wait."""

    def __init__(self, service: "Service", log: RunLog, position: int, ending: Future[Ending] | None) -> None:
        self._service, self._log, self._position = service, log, position
        self._ending, self._poll = ending, FIRST_POLL

    @property
    def _reached(self) -> Ending | None:
        return self._ending.result() if self._ending and self._ending.done() else None

    async def next(self) -> bytes | None:
        """The next bytes to send: events or a heartbeat. None when the stream is over."""
        log, quiet_until = self._log, time.monotonic() + self._service.settings.heartbeat_seconds
        while True:
            with log.lock:
                changed, local = log.changed, log.local
                ending = self._reached
                is_over = log.is_over if self._ending is None else ending is not None
                events, self._position = log.after(self._position, ending.number if ending else log.last)
            if events:
                return events
            if is_over:
                return None
            if self._service.runs.draining and not local:
                return None  # The client reconnects, and another worker follows the run.
            if (left := quiet_until - time.monotonic()) <= 0:
                return HEARTBEAT
            if not await waiting.wait_for(changed, left if local else min(left, self._poll)):
                await self._look_elsewhere()

    async def _look_elsewhere(self) -> None:
        if time.monotonic() - self._log.checked_at >= self._poll:  # Its readers share the looking.
            self._poll = min(self._poll * 1.5, SLOWEST_POLL)
            try:
                await catch_up(self._service, self._log)
            except LedgerError:  # The database may be restarting; the stream outlasts that.
                self._poll = SLOWEST_POLL

    async def result(self) -> Json:
        """Skip the events, and give what the run ended or paused with."""
        while await self.next() is not None:
            pass
        if (ending := self._reached) is None:
            raise Refusal(503, "shutting_down", "This worker is shutting down; send the request again.")
        if ending.refusal is not None:
            raise ending.refusal
        result: Json = ending.result
        return result

    def close(self) -> None:
        self._service.streams.discard(self)
