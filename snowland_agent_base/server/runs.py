"""This worker's runs: admitting them, keeping them going without their sockets, and logging their events."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

from ..agent import BaseAgent
from ..core import waiting
from ..core.plain import new_id
from ..graph import GraphAgent
from ..loop.entries import RepeatedRunError, Request
from ..state.run import log as logger
from ..state.thread import Thread
from ..state.turn import Turn
from ..wiring.stream import Stream
from .events import Logs, RunLog
from .options import Settings
from .protocol import Refusal, refusal_for
from .visibility import Json

T = TypeVar("T")

_answering: ContextVar[RunLog | None] = ContextVar("snowland_answering", default=None)


class Runs:
    def __init__(self, agent: BaseAgent, settings: Settings) -> None:
        self.agent, self.settings, self.logs = agent, settings, Logs()
        self.draining_since: float | None = None
        self.lock = threading.RLock()
        self._jobs: set[Future[Any]] = set()
        self._by_user: Counter[str] = Counter()
        self._answering: dict[str, list[RunLog]] = {}  # The messages being answered, by thread.
        agent.events.cursor()  # From now on a BaseAgent keeps its events.
        agent.on(lambda event: self._hear(dict(event)))

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def draining(self) -> bool:
        return self.draining_since is not None

    def refuse_more(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self.draining_since = self.draining_since or time.monotonic()

    def launch(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Start work that outlives its request, and that a shutdown waits for."""
        with self.lock:
            self._admit("")
            return self._fork(work(), "")

    def _fork(self, work: Coroutine[Any, Any, T], user_id: str) -> Future[T]:
        job = waiting.fork(work)
        self._jobs.add(job)
        self._by_user[user_id] += 1
        job.add_done_callback(lambda _: self._dismiss(job, user_id))
        return job

    def _admit(self, user_id: str) -> None:
        most, most_each = self.settings.max_runs, self.settings.max_runs_per_user
        if self.draining:
            raise Refusal(503, "shutting_down", "This worker is shutting down; send the request again.")
        if len(self._jobs) >= most:
            raise Refusal(429, "too_many_runs", f"Too many runs at once: this worker takes {most}.")
        if user_id and most_each and self._by_user[user_id] >= most_each:
            raise Refusal(429, "too_many_runs", f"Too many runs at once: one user may have {most_each}.")

    def _dismiss(self, job: Future[Any], user_id: str) -> None:
        with self.lock:
            self._jobs.discard(job)
            self._by_user[user_id] -= 1
            if not self._by_user[user_id]:
                del self._by_user[user_id]

    def start(self, log: RunLog, text: str, request_id: str) -> bool:
        """Answer a message. False if this worker has had the same request before."""
        request = Request(Turn(text, {}, log.turn_id), log.thread_id, log.user_id, runs_once=True)
        with self.lock:
            known = self.logs.get(log.thread_id, log.turn_id)
            if known is not None and known.status != "failed":
                return False
            log.local = True
            log.stream = Stream(lambda it: self.agent.wiring.entries.answer(request, it), is_async=False)
            self._admit(log.user_id)
            self.logs.register(log)
            self._answering.setdefault(log.thread_id, []).append(log)
            self._fork(self._answer(log, request_id), log.user_id)
        return True

    async def _answer(self, log: RunLog, request_id: str) -> None:
        """`end` is sent from here, once the thread is free again and late steering has been answered."""
        stream, started = log.stream, time.perf_counter()
        assert stream is not None
        _answering.set(log)
        result, refusal = None, None
        try:
            result = dict(await stream.run_to_end())
        except RepeatedRunError:
            pass
        except BaseException as error:
            refusal = refusal_for(error, request_id, self.settings.debug)
        with log.lock:
            self._leave(log)
            if refusal is not None:
                log.fail(refusal, request_id)
            elif result:
                log.end(result, time.perf_counter() - started)
            else:  # The thread had this request already, so its outcome is in storage.
                log.adopt()
            postponed, log.postponed = log.postponed, None
            for event in postponed or ():
                self._tell(log, event)
        if refusal is None and not result and not postponed:
            await self._continue_for(log, request_id)
        self.logs.keep(log)

    async def _continue_for(self, log: RunLog, request_id: str) -> None:
        """If the first run died, go on with it now: sweeps may be off, or an hour away."""
        if isinstance(self.agent, GraphAgent):
            try:
                await self.agent.wiring.entries.recover(log.thread_id)
            except Exception as error:
                refusal = refusal_for(error, request_id, self.settings.debug)
                if not log.is_over:
                    log.fail(refusal, request_id)

    def _leave(self, log: RunLog) -> None:
        with self.lock:
            log.stream = None
            self._answering[log.thread_id].remove(log)
            if not self._answering[log.thread_id]:
                del self._answering[log.thread_id]

    def answering(self, thread_id: str) -> list[RunLog]:
        with self.lock:
            return list(self._answering.get(thread_id, ()))

    async def thread(self, thread_id: str) -> Thread | None:
        """The thread as it stands, even while a run has it."""
        return await waiting.call(self.agent.wiring.store.read, thread_id)

    def _hear(self, event: Json) -> None:
        kind, mine = event["type"], _answering.get()
        log = self.logs.get(event["thread_id"], event["run_id"])
        if log is None:
            if kind != "start" or event["resumed"] or mine not in self.answering(event["thread_id"]):
                return
            assert mine is not None
            log = mine  # Steering that came too late for its turn is answered in the same stream.
            self.logs.register(log, event["run_id"])
            log.add({"type": "retract"})
        with log.lock:
            # The thread is free a moment before `_answer` ends the log, and another run may take it then.
            if kind == "start" and log.stream is not None:
                log.postponed = None if mine is log else log.postponed or []
            if log.postponed is None:
                self._tell(log, event)
            else:
                log.postponed.append(event)

    def _tell(self, log: RunLog, event: Json) -> None:
        kind = event["type"]
        if kind != "start" and not log.local and log.status != "running":
            return  # Storage told the outcome first, or a tool has outlived its run.
        if kind == "end":
            if log.stream is None:
                self._end_elsewhere(log, event)
        elif kind == "error" and event.get("layer") is None:
            pass  # The whole run failed: `end` follows, and the client is told without the cause.
        elif kind == "decision":
            log.decide(event["approval"])
        else:
            self._forward(log, event)

    def _forward(self, log: RunLog, event: Json) -> None:
        if event["type"] == "start":
            log.local = True
            if log.status == "waiting":  # Perhaps it is only looked at again; a decision will say so.
                return
            if log.status == "failed":  # Its answer will be written anew.
                log.add({"type": "retract"})
        log.go_on()
        hold = self.settings.hold_tokens
        log.relay(event, "tentative" in event and not log.view.details if hold is None else hold)

    def _end_elsewhere(self, log: RunLog, event: Json) -> None:
        """The end of a run that a decision, a recovery or a later message took on."""
        if event["result"] is not None:
            log.end(event["result"], event["seconds"])
        else:
            request_id = new_id()
            logger.error("Request %s: run %s failed while it was continued.", request_id, log.turn_id)
            log.fail(Refusal(500, "internal", "The run failed while it was continued."), request_id)
        self.logs.keep(log)

    async def drain(self) -> None:
        """Take no more runs, and wait for those under way."""
        self.refuse_more()
        deadline = (self.draining_since or 0) + self.settings.drain_seconds
        with self.lock:
            jobs = list(self._jobs)
        for job in jobs:
            await waiting.wait_for(job, max(deadline - time.monotonic(), 0))
        if left := sum(not job.done() for job in jobs):
            logger.warning("Shutting down with %d runs unfinished.", left)
