"""The ledger's copy of each thread's latest checkpoint, for savers that do not order theirs by id.

In such a saver the latest checkpoint is the last one put, so a stalled worker that wakes would erase the
turns that were acknowledged meanwhile. This copy only ever moves forward.
"""

from typing import NamedTuple

from .database import Statement
from .sealing import Sealer

SCHEMA = [
    """CREATE TABLE snowland_heads (
        thread_id TEXT PRIMARY KEY, checkpoint_id TEXT NOT NULL, parent_id TEXT, saved_at TEXT NOT NULL,
        record TEXT NOT NULL)"""
]


class Saved(NamedTuple):
    """One of our checkpoints. `record` is JSON: see `checkpoints`."""

    id: str
    parent_id: str | None
    saved_at: str
    record: str


class Heads:
    def __init__(self, run: Statement, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer

    def get(self, thread_id: str) -> Saved | None:
        for row in self._run("SELECT * FROM snowland_heads WHERE thread_id = ?", (thread_id,)):
            record = self._sealer.unseal(row["record"])
            return Saved(row["checkpoint_id"], row["parent_id"], row["saved_at"], record)
        return None

    def advance(self, thread_id: str, saved: Saved) -> None:
        self._run(
            "INSERT INTO snowland_heads VALUES (?, ?, ?, ?, ?) ON CONFLICT (thread_id) DO UPDATE SET "
            "checkpoint_id = excluded.checkpoint_id, parent_id = excluded.parent_id, "
            "saved_at = excluded.saved_at, record = excluded.record "
            "WHERE snowland_heads.checkpoint_id < excluded.checkpoint_id",
            (thread_id, saved.id, saved.parent_id, saved.saved_at, self._sealer.seal(saved.record)),
        )

    def forget(self, thread_id: str) -> None:
        self._run("DELETE FROM snowland_heads WHERE thread_id = ?", (thread_id,))
