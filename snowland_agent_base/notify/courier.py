"""One target's way from the event log to its receiver. Each has a thread, so a dead one holds up nobody."""

import random
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ..core import waiting
from ..core.errors import describe
from ..core.redacting import Redactor
from ..core.ticker import Ticker
from ..core.workers import spawn
from ..state.run import log
from ..store import Ledger
from ..store.deliveries import Attempt, Notification
from ..tools import Tool
from . import news
from .webhook import DeliveryError

#: The seconds between attempts, which add up to three days.
BACKOFF = (1, 2, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
ATTEMPT_SECONDS = 30.0
POLL_SECONDS = 0.2
_LONGEST_WAIT = 86_400
_TIDY_SECONDS = 2.0
_SECONDS_TO_CLOSE = 2.0


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    #: It may be async, and has delivered the notification unless it raises.
    send: Callable[[Notification], object]
    kinds: Collection[str]
    per_minute: int | None = None


class Courier:
    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        tools: Callable[[], Iterable[Tool]],
        redactors: Callable[[], Sequence[Redactor]],
    ) -> None:
        self.target = target
        self._ledger = ledger
        self._tools = tools
        self._redactors = redactors
        self._table = ledger.deliveries
        self._ticker = Ticker("notifier", self._tick)
        self._tidy_at = 0.0
        self._quiet_until = 0.0

    def start(self) -> None:
        self._ticker.start()

    def close(self) -> None:
        """Give what has just happened a moment to go out, since a script may be about to end."""
        self._ticker.stop()
        waiting.finish(waiting.wait_for(spawn(self._flush), _SECONDS_TO_CLOSE))

    def _flush(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        self._ticker.join(_SECONDS_TO_CLOSE)
        while time.monotonic() < deadline and (self._collect() | self._deliver_one()):
            pass

    def _tick(self) -> float:
        if time.monotonic() > self._tidy_at:
            self._table.tidy(self.target.name)
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
        has_read = self._collect()
        has_sent = False
        while not self._ticker.is_stopping and self._deliver_one():
            has_sent = True
        return 0.02 if has_read or has_sent else POLL_SECONDS

    def _collect(self) -> bool:
        """Queue the log's next news. The cursor moves afterwards, so a crash in between loses none."""
        name = self.target.name
        cursor = self._table.cursor_of(name)
        page = self._ledger.events.events_after(cursor, None, None, news.SOURCES)
        if page.cursor == cursor:
            return False
        found = news.news_in(page.events, self._ledger)
        wanted = [(event, each) for event, each in found if each.kind in self.target.kinds]
        tools = {tool.name: tool for tool in self._tools()} if wanted else {}
        redactors = self._redactors()
        self._table.queue(name, [each.notification(event, name, tools, redactors) for event, each in wanted])
        self._table.move_cursor(name, page.cursor)
        return True

    def _deliver_one(self) -> bool:
        target = self.target
        if time.monotonic() < self._quiet_until:
            return False
        if target.per_minute and self._table.tried_lately(target.name, 60) >= target.per_minute:
            return False
        attempt = self._table.take(target.name, ATTEMPT_SECONDS + 5)
        if attempt is None:
            return False
        try:
            self._send(attempt.notification)
        except DeliveryError as error:
            self._fail(attempt, error)
        else:
            self._table.mark_delivered(attempt)
        return True

    def _send(self, notification: Notification) -> None:
        job = spawn(waiting.finish, waiting.call_either(self.target.send, notification))
        if not waiting.finish(waiting.wait_for(job, ATTEMPT_SECONDS)):
            raise DeliveryError(f"It gave no answer in {ATTEMPT_SECONDS:g} seconds")
        if error := job.exception():
            raise error if isinstance(error, DeliveryError) else DeliveryError(describe(error))

    def _fail(self, attempt: Attempt, error: DeliveryError) -> None:
        asked_for = min(error.retry_after, _LONGEST_WAIT)
        self._quiet_until = time.monotonic() + min(asked_for, 60)
        retry_in = None
        if not error.is_final and attempt.number <= len(BACKOFF):
            retry_in = max(BACKOFF[attempt.number - 1] * random.uniform(0.8, 1.2), asked_for)
        self._table.mark_failed(attempt, str(error), retry_in)
        # The error is left out, since a function's may quote what a customer wrote.
        then = "it is given up" if retry_in is None else "it will be sent again"
        log.warning(
            "Notification %s did not reach %s; %s.", attempt.notification["id"], self.target.name, then
        )
