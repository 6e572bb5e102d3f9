"""The ledger and its schema."""

import os
from collections.abc import Sequence
from functools import cache

from ..core.errors import ConfigurationError
from . import (
    approvals,
    attachments,
    deliveries,
    directory,
    effects,
    events,
    exchanges,
    handoffs,
    heads,
    leases,
    marks,
    settlements,
)
from .database import Database, Postgres, Row, Sqlite, open_database
from .effects import EffectTable
from .lessons import LESSON_TABLES, LessonTable
from .paging import Paging
from .sealing import Sealer

# Append a list to change the schema; never edit one that has been released.
MIGRATIONS = [
    [
        """CREATE TABLE snowland_threads (
            thread_id TEXT PRIMARY KEY, token TEXT, epoch BIGINT NOT NULL, unfinished INTEGER NOT NULL,
            expires_at DOUBLE PRECISION NOT NULL)""",
        """CREATE TABLE snowland_approvals (
            id TEXT PRIMARY KEY, thread_id TEXT NOT NULL, run_id TEXT NOT NULL, user_id TEXT, agent TEXT,
            tool TEXT NOT NULL, tool_input TEXT NOT NULL, question TEXT NOT NULL, status TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL, expires_at DOUBLE PRECISION, decided_at DOUBLE PRECISION,
            approver TEXT, reason TEXT, edited_input TEXT, decision_id TEXT)""",
        "CREATE INDEX snowland_approvals_thread ON snowland_approvals (thread_id)",
        "CREATE INDEX snowland_approvals_status ON snowland_approvals (status, created_at)",
        """CREATE TABLE snowland_effects (
            id TEXT PRIMARY KEY, thread_id TEXT NOT NULL, user_id TEXT, scope TEXT NOT NULL,
            tool TEXT NOT NULL, tool_input TEXT NOT NULL, fingerprint TEXT NOT NULL, owner TEXT NOT NULL,
            status TEXT NOT NULL, open INTEGER NOT NULL, result TEXT, error TEXT,
            created_at DOUBLE PRECISION NOT NULL, finished_at DOUBLE PRECISION)""",
        "CREATE INDEX snowland_effects_thread ON snowland_effects (thread_id)",
        "CREATE INDEX snowland_effects_open ON snowland_effects (fingerprint) WHERE open = 1",
    ],
    [
        *attachments.SCHEMA,
        *effects.TABLES,
        *directory.SCHEMA,
        *marks.SCHEMA,
        *LESSON_TABLES,
        *leases.SCHEMA,
        *approvals.SCHEMA,
        *handoffs.SCHEMA,
        *settlements.SCHEMA,
        *deliveries.SCHEMA,
        *events.SCHEMA,
        *heads.SCHEMA,
        *exchanges.SCHEMA,
    ],
]

_WAITS_FOR_A_PERSON = """
    EXISTS (SELECT 1 FROM snowland_approvals WHERE thread_id = t.thread_id AND is_open = 1
            AND (expires_at IS NULL OR expires_at > {now}))
    OR EXISTS (SELECT 1 FROM snowland_handoffs WHERE thread_id = t.thread_id AND closed_at IS NULL)"""
_UNUSED_THREADS = f"""SELECT thread_id, expires_at, {_WAITS_FOR_A_PERSON} AS waits,
        EXISTS (SELECT 1 FROM snowland_effects
                WHERE thread_id = t.thread_id AND status IN ('started', 'unknown')) AS is_unknown
    FROM snowland_threads t WHERE unfinished = 0 AND parked = 0 AND expires_at < (SELECT {{now}}) - ?"""
_SWEPT_AT_ONCE = 400


class Ledger:
    """Approvals, effects and thread leases in `sqlite:///file`, in `postgresql://…`, or in memory.

    A worker that has not been heard from for `lease_seconds` loses its threads. The tables are reached
    through an agent, not through this object.
    """

    def __init__(
        self, location: "str | os.PathLike[str] | Database | None" = None, *, lease_seconds: float = 5.0
    ) -> None:
        if not lease_seconds > 0:
            raise ConfigurationError("`lease_seconds` must be above 0.")
        self.database = location if isinstance(location, Database) else open_database(location)
        self.sealer = Sealer()
        self._installed = False
        self.leases = leases.Leases(self._run, lease_seconds if self.database.shared else None)
        self.heads = heads.Heads(self._run, self.sealer)
        self.marks = marks.Marks(self._run)
        self.directory = directory.Directory(self._run, self.sealer)
        self.effects = EffectTable(self._run, self.leases, self.sealer)
        self.approvals = approvals.ApprovalTable(self._run, self.sealer, self.effects)
        self.settlements = settlements.Settlements(self._run, self.sealer)
        self.deliveries = deliveries.DeliveryTable(self._run, self.sealer)
        self.handoffs = handoffs.HandoffTable(self._run, self.sealer)
        self.events = events.EventTable(
            self._run, self.sealer, is_postgres=isinstance(self.database, Postgres)
        )
        self.commands = events.CommandTable(self._run, self.sealer)
        self.exchanges = exchanges.ExchangeTable(self._run, is_in_memory=not self.database.shared)
        self.attachments = attachments.AttachmentTable(
            self._run, self.sealer, is_in_memory=not self.database.shared
        )

    def lessons(self, apprentice: str) -> LessonTable:
        return LessonTable(self._run, self.sealer, apprentice)

    def install(self) -> None:
        if not self._installed:
            if isinstance(self.database, Sqlite) and not self.database.shared:
                self.database.copy_if_empty(_empty_tables())
            self.database.install("ledger", MIGRATIONS)
            self._installed = True

    def _run(self, sql: str, values: Sequence[object] = (), *, durable: bool = True) -> list[Row]:
        self.install()
        return self.database.run(sql, values, durable=durable)

    def forget(self, thread_id: str) -> None:
        """Delete a thread's records. Unknown outcomes stay: they are still owed an answer."""
        self.effects.forget_thread(thread_id)
        self.approvals.forget(thread_id)
        self.handoffs.forget(thread_id)
        self.deliveries.forget(thread_id)
        self.attachments.forget(thread_id)
        self.exchanges.forget(thread_id)
        self._run("DELETE FROM snowland_lessons WHERE thread_id = ?", (thread_id,), durable=False)
        self.events.forget(thread_id)

    def idle_threads(self, seconds: float) -> list[str]:
        """Threads unused for `seconds` that wait for no person, and have no unknown outcome.

        One that waits is parked until it is next leased, so that no later sweep has to look at it again.
        """
        for record in self.approvals.due(_SWEPT_AT_ONCE):  # No clock has been there since these expired.
            self._park([record["thread_id"]], parked=False)
        idle = []
        after = None
        while True:
            # Asked for in pages, in the order of their index, they are never found by reading the table.
            paging = Paging("expires_at", "thread_id", False, _SWEPT_AT_ONCE, after)
            page = paging.page(self._run(f"{_UNUSED_THREADS} {paging.sql}", (seconds, *paging.values)), dict)
            self._park([row["thread_id"] for row in page if row["waits"]], parked=True)
            idle += [row["thread_id"] for row in page if not row["waits"] and not row["is_unknown"]]
            after = page.next
            if after is None:
                return idle

    def _park(self, thread_ids: Sequence[str], *, parked: bool) -> None:
        """A thread that has stopped waiting since it was looked at is not parked."""
        if thread_ids:
            marks = ", ".join("?" * len(thread_ids))
            condition = f"unfinished = 0 AND ({_WAITS_FOR_A_PERSON})" if parked else "parked = 1"
            query = (
                f"UPDATE snowland_threads AS t SET parked = ? WHERE thread_id IN ({marks}) AND {condition}"
            )
            self._run(query, (int(parked), *thread_ids), durable=False)

    def close(self) -> None:
        self.database.close()


@cache
def _empty_tables() -> Sqlite:
    """For ledgers in memory, since copying the tables is many times quicker than creating them."""
    template = Sqlite(":memory:")
    template.install("ledger", MIGRATIONS)
    return template
