"""Effects: a writing call is claimed before it starts and recorded after it ends.

    started -> done | failed | unknown -> done | failed

A `started` effect whose owner no longer holds its thread is unknown too. An effect stays `open` until it has
failed or a successful answer has reported it; until then an identical call finds it instead of running.
"""

import json
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError, LedgerError
from ..core.plain import to_json
from ..core.text import storable
from ..state.store import Claim, Effect, Lease
from .database import Row, Statement
from .holders import has_died, is_ours, is_recovering
from .leases import Leases, lost

# How long a write that succeeded without the user being told stands in for an identical call.
UNREPORTED_SECONDS = 24 * 3600
# How long another process that is not known to have died may still be carrying out a call.
LINGER_SECONDS = 600

_ALIVE = (
    "EXISTS (SELECT 1 FROM snowland_threads t "
    "WHERE t.thread_id = e.thread_id AND t.token = e.owner AND t.expires_at > {now})"
)
_HELD = "EXISTS (SELECT 1 FROM snowland_threads WHERE thread_id = ? AND token = ? {share})"


def _may_run_elsewhere(row: Row) -> bool:
    unended = row["finished_at"] is None and row["age"] < LINGER_SECONDS
    return unended and not is_ours(row["owner"]) and not has_died(row["owner"])


class EffectTable:
    def __init__(self, run: Statement, leases: Leases) -> None:
        self._run = run
        self._leases = leases
        self.lease_seconds = leases.seconds
        # Outcomes that met an outage, as `_close` takes them.
        self._unrecorded: dict[str, tuple[Any, ...]] = {}

    def _select(self, where: str, *values: Any) -> list[Effect]:
        for effect_id, outcome in self._unrecorded.copy().items():
            self._close(effect_id, *outcome)
            self._unrecorded.pop(effect_id, None)
        columns = f"e.*, {_ALIVE} AS alive, {{now}} - created_at AS age"
        rows = self._run(
            f"SELECT {columns} FROM snowland_effects e WHERE {where} ORDER BY created_at", values
        )
        return [self._effect(row) for row in rows]

    def _effect(self, row: Row) -> Effect:
        effect = Effect(
            id=row["id"],
            thread_id=row["thread_id"],
            user_id=row["user_id"],
            scope=row["scope"],
            tool=row["tool"],
            arguments=json.loads(row["tool_input"]),
            status=row["status"],
            result=row["result"] and json.loads(row["result"]),
            error=row["error"],
            created_at=row["created_at"],
            owner=row["owner"],
            owner_is_alive=row["alive"] and not has_died(row["owner"]),
            owner_recovers=is_recovering(row["owner"]),
            owner_is_here=row["owner"] in self._leases.held,
            may_run_elsewhere=_may_run_elsewhere(row),
        )
        if effect.status == "started" and not effect.owner_is_alive:
            effect.status = "unknown"
            effect.error = "The run ended before the outcome was recorded"
        return effect

    def get(self, effect_id: str) -> Effect | None:
        return next(iter(self._select("id = ?", effect_id)), None)

    def unknown(self, thread_id: str | None = None) -> list[Effect]:
        where = "open = 1 AND status IN ('started', 'unknown')"
        rows = (
            self._select(where)
            if thread_id is None
            else self._select(f"{where} AND thread_id = ?", thread_id)
        )
        return [row for row in rows if row.status == "unknown"]

    def twins(self, key: str, scope: str, thread_id: str) -> list[Effect]:
        """An identical call's open effects: the undecided, and the unreported of this scope or thread."""
        return self._select(
            "open = 1 AND fingerprint = ? "
            "AND (status <> 'done' OR ((scope = ? OR thread_id = ?) AND finished_at > {now} - ?))",
            key,
            scope,
            thread_id,
            UNREPORTED_SECONDS,
        )

    def done_since(self, key: str, scope: str, since: float) -> list[Effect]:
        """An identical call's successes after a moment, reported or not. No index serves this."""
        where = "status = 'done' AND fingerprint = ? AND scope = ? AND finished_at > ?"
        return self._select(where, key, scope, since)

    def claim(self, lease: Lease, effect: Claim) -> None:
        """Durably mark a call as started, provided that its thread is still held.

        The caller has seen that it has not started, or that it is idempotent and may start again.
        """
        try:
            claimed = self._claim(lease, effect)
        except LedgerError:
            # The claim may have been stored all the same, but the call will not start.
            if not effect.may_restart:
                why = "It was not started, because the database could not be reached"
                only_if = "status = 'started' AND owner = ?"
                self._unrecorded[effect.id] = ("failed", None, why, only_if, lease.token)
            raise
        if not claimed:
            raise lost(lease)

    def _claim(self, lease: Lease, effect: Claim) -> list[dict[str, Any]]:
        names = ("id", "user_id", "scope", "tool", "fingerprint")
        return self._run(
            f"INSERT INTO snowland_effects AS e ({', '.join(names)}, tool_input, thread_id, owner, "
            "status, open, created_at) SELECT ?, ?, ?, ?, ?, ?, ?, ?, 'started', 1, {now} "
            f"WHERE {_HELD} ON CONFLICT (id) DO UPDATE SET "
            "status = 'started', open = 1, owner = excluded.owner, thread_id = excluded.thread_id, "
            "created_at = excluded.created_at, finished_at = NULL "
            "WHERE (e.owner = excluded.owner AND e.status = 'started') OR ? = 1",
            (
                *(effect.id, effect.user_id, effect.scope, effect.tool, effect.key),
                to_json(effect.arguments),
                *lease[:2],
                *lease[:2],
                int(effect.may_restart),
            ),
        )

    def record(self, effect_id: str, status: str, result: Any = None, error: str | None = None) -> None:
        """Store an outcome. A success is never overwritten, and overwrites everything else."""
        earlier = {"done": "status <> 'done'", "failed": "status IN ('started', 'unknown')"}
        outcome = (status, result, error, earlier.get(status, "status = 'started'"))
        try:
            self._close(effect_id, *outcome)
        except LedgerError:
            if status != "unknown":
                self._unrecorded[effect_id] = outcome
            raise

    def mark_ended(self, effect_id: str) -> None:
        """Note that a call whose outcome is unknown has at least stopped running."""
        query = "UPDATE snowland_effects SET finished_at = {now} WHERE id = ? AND finished_at IS NULL"
        self._run(query, (effect_id,), durable=False)

    def settle_by_hand(self, effect_id: str, happened: bool, result: Any) -> Effect:
        """As `settle`, but return the effect, or say why it cannot be settled."""
        settled, effect = self.settle(effect_id, happened, result), self.get(effect_id)
        if effect is None:
            raise InputError(f"There is no effect {effect_id!r}.")
        if not settled:
            raise InputError(f"Effect {effect_id} is not unknown: it is recorded as {effect.status}.")
        return effect

    def settle(self, effect_id: str, happened: bool, result: Any) -> bool:
        """Close an unknown outcome. False if it is not unknown."""
        status, error = ("done", None) if happened else ("failed", "It was checked, and it did not happen")
        effect = self.get(effect_id)
        if effect is None or effect.status != "unknown":
            return False
        only_if = "status IN ('started', 'unknown') AND owner = ?"  # Nobody has claimed it again meanwhile.
        return self._close(effect_id, status, result, error, only_if, effect.owner)

    def _close(
        self, effect_id: str, status: str, result: Any, error: str | None, only_if: str, *values: Any
    ) -> bool:
        outcome = (status, int(status != "failed"), to_json(result), error and storable(str(error)))
        finished = "finished_at" if status == "unknown" else "{now}"
        return bool(
            self._run(
                "UPDATE snowland_effects SET status = ?, open = ?, result = ?, error = ?, "
                f"finished_at = {finished} WHERE id = ? AND {only_if}",
                (*outcome, effect_id, *values),
            )
        )

    def mark_reported(self, effect_ids: Sequence[str]) -> None:
        marks = ", ".join("?" * len(effect_ids))
        query = f"UPDATE snowland_effects SET open = 0 WHERE status = 'done' AND id IN ({marks})"
        self._run(query, effect_ids, durable=False)
