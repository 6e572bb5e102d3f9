"""What must happen on time with no message: escalation, expiry, and telling of an outcome that came late.

Any number of workers may keep the time together, since each visit holds its thread's lease.
"""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial

from ..core import waiting
from ..core.errors import SnowlandError, ThreadBusyError, describe
from ..core.ticker import Ticker
from ..state.config import Config
from ..state.records import ApprovalRecord
from ..state.run import Run, log
from ..state.store import Effect, Opening, Store
from ..store.settlements import Untold
from ..writes import settling
from . import settled, withdrawal
from .dead_runs import DeadRuns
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
        self._dead_runs: DeadRuns | None = None
        self._watcher = Ticker("watch for dead runs", self._look_for_dead_runs)

    def start(self) -> None:
        self._ticker.start(POLL_SECONDS)

    async def await_late_outcomes(self, run: Run) -> None:
        """An agent that cannot pause has nothing else to keep the time for."""
        if run.thread.unknown_effect_ids:
            self.start()

    def watch_for_dead_runs(self) -> None:
        """It has a thread of its own, because continuing a run may wait for a model."""
        self.start()
        if self._store().can_pause:
            self._dead_runs = DeadRuns(self._config, self._store())
            self._watcher.start(POLL_SECONDS)

    def stop(self) -> None:
        for ticker in (self._ticker, self._watcher):
            ticker.stop()
            ticker.join()

    def tell_now(self, effect: Effect) -> None:
        """If its thread is busy or cannot be stored just now, a later tick does it."""
        self.start()
        with suppress(SnowlandError):
            waiting.finish(self._tell(effect))

    def _look_for_dead_runs(self) -> float:
        if self._dead_runs is not None:
            self._dead_runs.visit_some()
        return POLL_SECONDS

    def _tick(self) -> float:
        ledger = ledger_of(self._store())
        for record in ledger.approvals.due(_AT_ONCE):
            self._attempt(partial(self._visit, record), record["id"], ledger.approvals.postpone)
        for untold in ledger.settlements.untold(_AT_ONCE):
            self._attempt(partial(self._log_and_tell, untold), untold.effect_id, ledger.settlements.postpone)
        ledger.approvals.index_some()
        seconds = ledger.approvals.seconds_until_due()
        return POLL_SECONDS if seconds is None else min(max(seconds, 0.01), POLL_SECONDS)

    def _attempt(
        self,
        visit: Callable[[], Coroutine[None, None, None]],
        write_id: str,
        postpone: Callable[[str, float], None],
    ) -> None:
        if self._ticker.is_stopping:
            return
        try:
            waiting.finish(visit())
        except ThreadBusyError:
            postpone(write_id, POLL_SECONDS / 4)
        except Exception as error:
            log.warning("Could not tell the thread of write %s its news: %s", write_id, describe(error))
            postpone(write_id, _SECONDS_AFTER_A_FAILURE)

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
            if record["escalated"] and session.thread.turns:
                await announce(self._config, session, "escalation", approval=record)
            table.mark_visited(record)

    async def _log_and_tell(self, untold: Untold) -> None:
        """Whoever settled it may have had no agent, or may have died before it told anyone."""
        store = self._store()
        effect = store.effects.get(untold.effect_id)
        if effect is None:
            return
        if effect.status in ("done", "failed") and store.read(effect.thread_id) is not None:
            settling.log_settlement(self._config, store, effect, untold.how, untold.by)
        await self._tell(effect)

    async def _tell(self, effect: Effect) -> None:
        store = self._store()
        if effect.thread_id:
            async with await store.open(Opening(effect.thread_id, None, patience=0)) as session:
                await settled.tell(self._config, session, effect)
        ledger_of(store).settlements.postpone(effect.id, None)
