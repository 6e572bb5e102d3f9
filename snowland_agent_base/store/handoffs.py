"""The staff's queue: the latest handoff of each thread. The thread itself says who answers it."""

from typing import Literal, TypedDict

from ..core.errors import InputError
from .database import Row, Statement
from .paging import Page, Paging
from .sealing import Sealer

SCHEMA = [
    """CREATE TABLE snowland_handoffs (
        thread_id TEXT PRIMARY KEY, user_id TEXT, reason TEXT NOT NULL, asked_by TEXT, status TEXT NOT NULL,
        since DOUBLE PRECISION NOT NULL, taken_by TEXT, closed_at DOUBLE PRECISION,
        listed_at DOUBLE PRECISION NOT NULL)""",
    *(
        f"CREATE INDEX snowland_handoffs_{name} ON snowland_handoffs ({columns}, listed_at, thread_id)"
        for name, columns in {
            "status": "status",
            "user": "user_id, status",
            "staff": "taken_by, status",
        }.items()
    ),
]

_STATUSES = {
    "open": ("waiting", "taken"),
    "waiting": ("waiting",),
    "taken": ("taken",),
    "closed": ("closed",),
}


class HandoffRecord(TypedDict):
    """A thread that was handed to staff. Times are epoch seconds.

    `by` is `customer`, `model`, `rule`, or whatever `hand_off` was given.
    """

    thread_id: str
    user_id: str | None
    reason: str | None
    by: str | None
    status: Literal["waiting", "taken", "closed"]
    since: float
    taken_by: str | None
    closed_at: float | None


class HandoffTable:
    """A row is changed only under its thread's lease."""

    def __init__(self, run: Statement, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer

    def open(self, thread_id: str, user_id: str | None, reason: str | None, by: str | None) -> None:
        """Queue a thread. One that is queued already keeps its place."""
        self._run(
            """INSERT INTO snowland_handoffs AS h
                   (thread_id, user_id, reason, asked_by, status, since, listed_at)
               VALUES (?, ?, ?, ?, 'waiting', {now}, {now})
               ON CONFLICT (thread_id) DO UPDATE SET reason = excluded.reason, asked_by = excluded.asked_by,
                   status = 'waiting', since = excluded.since, listed_at = excluded.listed_at,
                   taken_by = NULL, closed_at = NULL
               WHERE h.status = 'closed'""",
            (thread_id, user_id, self._sealer.seal(reason), by),
        )

    def take(self, thread_id: str, staff: str) -> None:
        query = "UPDATE snowland_handoffs SET status = 'taken', taken_by = ? WHERE thread_id = ?"
        self._run(query, (staff, thread_id))

    def close(self, thread_id: str) -> None:
        self._run(
            "UPDATE snowland_handoffs SET status = 'closed', closed_at = {now}, listed_at = {now} "
            "WHERE thread_id = ? AND closed_at IS NULL",
            (thread_id,),
        )

    def forget(self, thread_id: str) -> None:
        self._run("DELETE FROM snowland_handoffs WHERE thread_id = ?", (thread_id,))

    def get(self, thread_id: str) -> HandoffRecord | None:
        rows = self._run("SELECT * FROM snowland_handoffs WHERE thread_id = ?", (thread_id,))
        return self._record(rows[0]) if rows else None

    def find(
        self, status: str, taken_by: str | None, user_id: str | None, limit: int, after: str | None
    ) -> Page[HandoffRecord]:
        """Open handoffs, the oldest first, or closed ones, the latest first."""
        if not isinstance(status, str) or status not in _STATUSES:
            raise InputError(f"`status` must be one of {', '.join(_STATUSES)}; got {status!r:.40}.")
        paging = Paging("listed_at", "thread_id", status == "closed", limit, after)
        given = {name: value for name, value in {"user_id": user_id, "taken_by": taken_by}.items() if value}
        where = " AND ".join(f"{name} = ?" for name in (*given, "status"))
        query = f"SELECT * FROM snowland_handoffs WHERE {where} {paging.sql}"
        rows = [
            row
            for each in _STATUSES[status]
            for row in self._run(query, (*given.values(), each, *paging.values))
        ]
        return paging.page(rows, self._record)

    def _record(self, row: Row) -> HandoffRecord:
        return {
            "thread_id": row["thread_id"],
            "user_id": row["user_id"],
            "reason": self._sealer.unseal(row["reason"]),
            "by": row["asked_by"],
            "status": row["status"],
            "since": row["since"],
            "taken_by": row["taken_by"],
            "closed_at": row["closed_at"],
        }
