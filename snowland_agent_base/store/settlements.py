"""The unknown outcomes that were closed later: by whom, and whether their thread has been told.

These are columns of the effects, set by the statement that closes one, so no crash can part the two.
"""

from typing import NamedTuple

from ..state.records import EffectRecord
from .database import Row, Statement
from .paging import Page, Paging
from .sealing import Sealer

SCHEMA = [
    "ALTER TABLE snowland_effects ADD COLUMN settled_how TEXT",
    "ALTER TABLE snowland_effects ADD COLUMN settled_by TEXT",
    "ALTER TABLE snowland_effects ADD COLUMN settled_as TEXT",
    "ALTER TABLE snowland_effects ADD COLUMN settled_at DOUBLE PRECISION",
    # When its thread is next to be told. It is NULL once that has been done.
    "ALTER TABLE snowland_effects ADD COLUMN due_at DOUBLE PRECISION",
    "CREATE INDEX snowland_effects_due ON snowland_effects (due_at) WHERE due_at IS NOT NULL",
    "CREATE INDEX snowland_effects_settled ON snowland_effects (settled_at, id) WHERE settled_at IS NOT NULL",
]


class Settlement(EffectRecord):
    """A write whose outcome was unknown at first. `how` is `person`, `reconcile` or `late_result`.

    `happened` is what was found. `status` is the current one, which a later retry may have changed.
    """

    happened: bool
    how: str
    settled_by: str | None
    settled_at: float


class Untold(NamedTuple):
    effect_id: str
    how: str
    by: str | None


class Settlements:
    def __init__(self, run: Statement, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer

    def find(self, limit: int, after: str | None) -> Page[Settlement]:
        paging = Paging("settled_at", "id", True, limit, after)
        rows = self._run(
            f"SELECT * FROM snowland_effects WHERE settled_at IS NOT NULL {paging.sql}", paging.values
        )
        return paging.page(rows, self._record)

    def _record(self, row: Row) -> Settlement:
        return {
            "id": row["id"],
            "idempotency_key": row["id"],
            "thread_id": row["thread_id"],
            "user_id": row["user_id"],
            "tool": row["tool"],
            "tool_input": self._sealer.unseal(row["tool_input"]),
            "status": row["status"],
            "result": self._sealer.unseal(row["result"]),
            "error": self._sealer.unseal_text(row["error"]),
            "created_at": row["created_at"],
            "happened": row["settled_as"] == "done",
            "how": row["settled_how"],
            "settled_by": row["settled_by"],
            "settled_at": row["settled_at"],
        }

    def untold(self, limit: int) -> list[Untold]:
        query = "SELECT * FROM snowland_effects WHERE due_at <= (SELECT {now}) ORDER BY due_at LIMIT ?"
        return [
            Untold(row["id"], row["settled_how"], row["settled_by"]) for row in self._run(query, (limit,))
        ]

    def postpone(self, effect_id: str, seconds: float | None) -> None:
        """With None, for good: its thread has been told."""
        query = "UPDATE snowland_effects SET due_at = {now} + ? WHERE id = ? AND due_at IS NOT NULL"
        self._run(query, (seconds, effect_id), durable=False)
