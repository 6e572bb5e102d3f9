"""Reservations: the one atomic step by which two calls that are the same write learn of each other.

Each key has a list of reservations, numbered from 1. To reserve is to insert the number after the last one
seen, so of two callers who saw the same list only one succeeds. A reservation stands for as long as its lease
is held or its approval is open; after that, its effect speaks for it. Keys are hashes, and hold no text.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..state.store import Lease
from .database import Row, Statement
from .holders import has_died

TABLES = [
    """CREATE TABLE snowland_write_keys (
        key TEXT NOT NULL, number BIGINT NOT NULL, call_id TEXT NOT NULL, thread_id TEXT NOT NULL,
        owner TEXT, created_at DOUBLE PRECISION NOT NULL, PRIMARY KEY (key, number))""",
    "CREATE INDEX snowland_write_keys_call ON snowland_write_keys (call_id)",
    "CREATE INDEX snowland_write_keys_thread ON snowland_write_keys (thread_id, created_at)",
]

# A write that was done stops later ones from being reserved, unless it may repeat; so it is among the latest.
_LATEST = """SELECT k.number, k.call_id, k.thread_id, k.owner, t.token = k.owner AS is_leased,
        t.expires_at < {now} AND {up_since} + ? < {now} AS has_lapsed, a.status AS approval,
        a.expires_at <= {now} AS has_expired
    FROM snowland_write_keys k
    LEFT JOIN snowland_threads t ON t.thread_id = k.thread_id
    LEFT JOIN snowland_approvals a ON a.id = k.call_id
    WHERE k.key = ? ORDER BY k.number DESC LIMIT 100"""


class Reservations(NamedTuple):
    """The calls that have reserved some keys."""

    call_ids: list[str]
    #: Those whose run is alive, so that they are about to be claimed or held, if they are not already.
    leased: list[str]
    pending: list[str]
    approved: list[str]
    version: dict[str, int]


class WriteKeys:
    def __init__(self, run: Statement, lease_seconds: float) -> None:
        self._run = run
        self._lease_seconds = lease_seconds

    def look_up(self, lease: Lease, keys: Sequence[str]) -> Reservations:
        by_key = {key: self._run(_LATEST, (self._lease_seconds, key)) for key in keys}
        rows = [row for found in by_key.values() for row in found]
        standing = [row for row in rows if row["owner"] is not None]
        leased = [row for row in standing if row["is_leased"] and row["owner"] != lease.token]
        if gone := [row for row in leased if row["has_lapsed"] or has_died(row["owner"])]:
            self._revoke(gone[0])
            return self.look_up(lease, keys)
        return Reservations(
            call_ids=list(dict.fromkeys(row["call_id"] for row in rows)),
            leased=[row["call_id"] for row in leased],
            pending=[r["call_id"] for r in standing if r["approval"] == "pending" and not r["has_expired"]],
            approved=[row["call_id"] for row in standing if row["approval"] == "approved"],
            version={key: found[0]["number"] if found else 0 for key, found in by_key.items()},
        )

    def _revoke(self, row: Row) -> None:
        """Its holder may only be stalled. Without its lease it cannot claim the write when it wakes."""
        query = (
            "UPDATE snowland_threads SET token = NULL, expires_at = {now} WHERE thread_id = ? AND token = ?"
        )
        self._run(query, (row["thread_id"], row["owner"]))

    def reserve(self, lease: Lease, call_id: str, version: Mapping[str, int]) -> bool:
        """It need not be durable: the claim or the request that follows it is, and flushes it too."""
        keys = sorted(version)  # Postgres could otherwise deadlock two callers with the same two keys.
        marks = ", ".join(["(?, ?, ?, ?, ?, {now})"] * len(keys))
        values = [
            part for key in keys for part in (key, version[key] + 1, call_id, lease.thread_id, lease.token)
        ]
        query = f"INSERT INTO snowland_write_keys VALUES {marks} ON CONFLICT DO NOTHING"
        if len(self._run(query, values, durable=False)) == len(keys):
            return True
        self.release(call_id)
        return False

    def release(self, call_id: str) -> None:
        """The row stays, since a number that was used twice would let two callers through."""
        self._run("UPDATE snowland_write_keys SET owner = NULL WHERE call_id = ?", (call_id,), durable=False)

    def forget_thread(self, thread_id: str) -> None:
        query = "UPDATE snowland_write_keys SET owner = NULL, thread_id = '' WHERE thread_id = ?"
        self._run(query, (thread_id,), durable=False)

    def prune(self, older_than: float) -> None:
        self._run(
            """DELETE FROM snowland_write_keys WHERE thread_id = '' AND created_at < (SELECT {now}) - ?
               AND NOT EXISTS (SELECT 1 FROM snowland_effects WHERE id = snowland_write_keys.call_id)
               AND NOT EXISTS (SELECT 1 FROM snowland_approvals WHERE id = snowland_write_keys.call_id)""",
            (older_than,),
            durable=False,
        )
