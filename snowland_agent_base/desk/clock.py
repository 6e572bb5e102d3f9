"""Expiry and escalation on time, with no message. Any number of workers may keep the time together."""

from collections.abc import Callable

from ..core import waiting
from ..core.errors import ThreadBusyError, describe
from ..core.ticker import Ticker
from ..state.config import Config
from ..state.records import ApprovalRecord
from ..state.run import log
from ..state.store import Opening, Store
from . import withdrawal
from .threads import announce, ledger_of

#: How often the ledger is asked about what other workers have put there.
POLL_SECONDS = 1.0
_AT_ONCE = 50
_SECONDS_AFTER_A_FAILURE = 60.0


class Clock:
    def __init__(self, config: Config, store: Callable[[], Store]) -> None:
        self._config = config
        self._store = store
        self._ticker = Ticker("clock", self._tick)

    def start(self) -> None:
        self._ticker.start(POLL_SECONDS)

    def stop(self) -> None:
        self._ticker.stop()

    def _tick(self) -> float:
        table = ledger_of(self._store()).approvals
        for record in table.due(_AT_ONCE):
            if self._ticker.is_stopping:
                break
            try:
                waiting.finish(self._visit(record))
            except ThreadBusyError:
                table.postpone(record["id"], POLL_SECONDS / 4)
            except Exception as error:
                log.warning("Could not bring request %s up to date: %s", record["id"], describe(error))
                table.postpone(record["id"], _SECONDS_AFTER_A_FAILURE)
        table.index_some()
        seconds = table.seconds_until_due()
        return POLL_SECONDS if seconds is None else min(max(seconds, 0.01), POLL_SECONDS)

    async def _visit(self, seen: ApprovalRecord) -> None:
        store = self._store()
        table = ledger_of(store).approvals
        async with await store.open(Opening(seen["thread_id"], None, patience=0)) as session:
            record = table.get_if_due(seen["id"])  # Another worker may have been here first.
            if record is None:
                return
            if record["status"] != "pending":
                await withdrawal.end_request(self._config, session, record)
                return
            if record["escalated"]:
                await announce(self._config, session, "escalation", approval=record)
            table.mark_visited(record)
