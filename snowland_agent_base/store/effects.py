"""Effects: a write is claimed before it starts and recorded after it ends.

    started -> done | failed | unknown -> done | failed

A `started` effect whose owner no longer holds its thread is unknown too. An effect is `open` until it has
failed or its customer has been told of it. One that was ever unknown is claimed again by a retry, so that
the service sees the same idempotency key; `call_id` then names the latest call that did so.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.errors import LedgerError
from ..core.plain import Json
from ..core.text import storable
from ..state.records import EffectStatus
from ..state.store import Earlier, Effect, Lease, Write
from . import write_keys
from .database import Row, Statement
from .erasing import ERASED, pseudonym
from .holders import has_died, is_ours
from .leases import Leases, lost
from .sealing import Sealer

#: How long a write that its customer knows of is remembered as a reason to ask before the same one.
REMEMBERED_SECONDS = 24 * 3600
#: How long another process that is not known to have died may still be carrying out a call.
LINGER_SECONDS = 600

# Format 1 had no reservations, so its effects, which have no `call_id`, are found by their user and tool.
_FOUND_BY_TOOL = "(status IN ('started', 'unknown') OR call_id IS NULL)"
TABLES = [
    "ALTER TABLE snowland_effects ADD COLUMN call_id TEXT",
    "ALTER TABLE snowland_effects ADD COLUMN was_unknown INTEGER NOT NULL DEFAULT 0",
    "UPDATE snowland_effects SET call_id = id "
    f"WHERE open = 0 AND (status = 'failed' OR finished_at < {{now}} - {REMEMBERED_SECONDS})",
    "DROP INDEX snowland_effects_open",
    f"CREATE INDEX snowland_effects_tool ON snowland_effects (tool, user_id) WHERE {_FOUND_BY_TOOL}",
    "CREATE INDEX snowland_effects_unknown ON snowland_effects (created_at) "
    "WHERE status IN ('started', 'unknown')",
    "CREATE INDEX snowland_effects_call ON snowland_effects (call_id)",
    # It marks those whose thread is gone, so that `prune` need not look at any other.
    "ALTER TABLE snowland_effects ADD COLUMN is_orphan INTEGER NOT NULL DEFAULT 0",
    "UPDATE snowland_effects SET is_orphan = 1 "
    "WHERE thread_id NOT IN (SELECT thread_id FROM snowland_threads)",
    "CREATE INDEX snowland_effects_orphan ON snowland_effects (finished_at) WHERE is_orphan = 1 AND open = 0",
    *write_keys.TABLES,
]

_COLUMNS = """e.*, {now} - created_at AS age, {now} - coalesce(finished_at, created_at) AS rest,
    EXISTS (SELECT 1 FROM snowland_threads t
            WHERE t.thread_id = e.thread_id AND t.token = e.owner AND t.expires_at > {now}) AS is_leased"""
_IS_AWAITED = """status = 'started' AND EXISTS (SELECT 1 FROM snowland_threads t
    WHERE t.thread_id = snowland_effects.thread_id AND t.token = snowland_effects.owner)"""
_CLAIM = """INSERT INTO snowland_effects AS e (
        id, call_id, user_id, scope, tool, fingerprint, tool_input, thread_id, owner, status, open,
        created_at)
    SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, 'started', 1, {now}
    WHERE EXISTS (SELECT 1 FROM snowland_threads WHERE thread_id = ? AND token = ? {share})
    ON CONFLICT (id) DO UPDATE SET status = 'started', open = 1, owner = excluded.owner,
        call_id = excluded.call_id, thread_id = excluded.thread_id, created_at = excluded.created_at,
        finished_at = NULL, was_unknown = CASE WHEN e.owner = excluded.owner THEN e.was_unknown ELSE 1 END
    WHERE e.status <> 'done'"""


class _Outcome(NamedTuple):
    """An outcome, and the condition on the row under which it may be stored."""

    status: EffectStatus
    result: Json
    error: str | None
    only_if: str
    values: tuple[str, ...] = ()
    #: How an unknown outcome came to be known, and who found it out.
    settled: tuple[str, str | None] | None = None


class EffectTable:
    def __init__(self, run: Statement, leases: Leases, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer
        self._keys = write_keys.WriteKeys(run, leases.seconds)
        self._unrecorded: dict[str, _Outcome] = {}  # These met an outage, and are stored at the next look.

    def _select(self, where: str, *values: object) -> list[Effect]:
        for effect_id, outcome in self._unrecorded.copy().items():
            self._store(effect_id, outcome)
            self._unrecorded.pop(effect_id, None)
        rows = self._run(f"SELECT {_COLUMNS} FROM snowland_effects e WHERE {where}", values)
        return sorted(map(self._effect, rows), key=lambda effect: effect.created_at)

    def _effect(self, row: Row) -> Effect:
        owner = row["owner"]
        is_unended = row["finished_at"] is None and row["age"] < LINGER_SECONDS
        effect = Effect(
            id=row["id"],
            call_id=row["call_id"] or row["id"],
            thread_id=row["thread_id"],
            user_id=row["user_id"],
            tool=row["tool"],
            arguments=self._sealer.unseal(row["tool_input"]),
            status=row["status"],
            result=self._sealer.unseal(row["result"]),
            error=self._sealer.unseal_text(row["error"]),
            created_at=row["created_at"],
            seconds_since_end=row["rest"],
            owner=owner,
            is_erased=str(row["user_id"]).startswith(ERASED),
            was_told=not row["open"],
            was_unknown=bool(row["was_unknown"]),
            may_run_elsewhere=is_unended and not is_ours(owner) and not has_died(owner),
        )
        if effect.status == "started" and (not row["is_leased"] or has_died(owner)):
            effect.status = "unknown"
            effect.error = "The run ended before the outcome was recorded"
        effect.was_unknown = effect.was_unknown or effect.status == "unknown"
        return effect

    def get(self, effect_id: str) -> Effect | None:
        """By its own id, or by that of the call which tried it last."""
        return next(iter(self._select("id = ? OR call_id = ?", effect_id, effect_id)), None)

    def unknown(self, thread_id: str | None = None) -> list[Effect]:
        where = "status IN ('started', 'unknown')"
        if thread_id is None:
            found = self._select(where)
        else:
            found = self._select(f"{where} AND thread_id = ?", thread_id)
        return [effect for effect in found if effect.status == "unknown"]

    def earlier(self, lease: Lease, write: Write) -> Earlier:
        # The reservations are read first. If one has ended by then, its effect is already there to be read.
        reserved = self._keys.look_up(lease, write.keys)
        same = self._made_by(reserved.call_ids)
        others = [
            effect for effect in self._of_the_tool(lease, write) if all(effect.id != e.id for e in same)
        ]
        for effect in same + others:
            if effect.status == "started" and effect.owner == lease.token:  # This very run was cut off in it.
                effect.status = "unknown"
        settled = {write.call_id, *(each for effect in same for each in (effect.id, effect.call_id))}
        waiting = [call_id for call_id in reserved.pending if call_id != write.call_id]
        starting = [call_id for call_id in reserved.leased if call_id not in settled.union(waiting)]
        waiting += [call_id for call_id in reserved.approved if call_id not in settled]
        running = starting + [effect.id for effect in same if effect.status == "started"]
        others = [effect for effect in others if effect.status != "started"]
        return Earlier(same, others, waiting, running, reserved.version)

    def same_as(self, call_id: str) -> list[Effect]:
        """The other writes that share a key with this call, for an approver to see."""
        rows = self._run(
            "SELECT DISTINCT call_id FROM snowland_write_keys "
            "WHERE key IN (SELECT key FROM snowland_write_keys WHERE call_id = ?) AND call_id <> ? LIMIT 100",
            (call_id, call_id),
        )
        return self._made_by([row["call_id"] for row in rows])

    def _made_by(self, call_ids: Sequence[str]) -> list[Effect]:
        marks = ", ".join("?" * len(call_ids))
        return self._select(f"id IN ({marks}) OR call_id IN ({marks})", *call_ids, *call_ids) if marks else []

    def _of_the_tool(self, lease: Lease, write: Write) -> list[Effect]:
        where = f"tool = ? AND {_FOUND_BY_TOOL}"
        if write.user_id is not None:
            return self._select(
                f"{where} AND user_id IN (?, ?)", write.tool, write.user_id, pseudonym(write.user_id)
            )
        guests = "user_id IS NULL AND (scope = ? OR thread_id = ?)"
        return self._select(f"{where} AND {guests}", write.tool, write.scope, lease.thread_id)

    def reserve(self, lease: Lease, call_id: str, version: Mapping[str, int]) -> bool:
        return self._keys.reserve(lease, call_id, version)

    def release(self, call_id: str) -> None:
        self._keys.release(call_id)

    def give_back(self, effect_id: str, is_in_doubt: bool) -> None:
        if is_in_doubt:
            self.record(effect_id, "unknown", None, "An earlier attempt may have been carried out")
        else:
            self._run("DELETE FROM snowland_effects WHERE id = ? AND status = 'started'", (effect_id,))

    def claim(self, lease: Lease, write: Write) -> None:
        described = (
            write.user_id,
            write.scope,
            write.tool,
            write.keys[0],
            self._sealer.seal(write.arguments),
        )
        holder = (lease.thread_id, lease.token)
        try:
            claimed = self._run(_CLAIM, (write.effect_id, write.call_id, *described, *holder, *holder))
        except LedgerError:
            # The claim may have been stored all the same, but the call will not start.
            why = "It was not started, because the database could not be reached"
            only_if = "status = 'started' AND was_unknown = 0 AND owner = ?"
            self._unrecorded[write.effect_id] = _Outcome("failed", None, why, only_if, (lease.token,))
            raise
        if not claimed:
            raise lost(lease)

    def record(self, effect_id: str, status: EffectStatus, result: Json, error: str | None) -> None:
        replaces = {"done": "status <> 'done'", "failed": "status IN ('started', 'unknown')"}
        outcome = _Outcome(status, result, error, replaces.get(status, "status = 'started'"))
        try:
            self._store(effect_id, outcome)
        except LedgerError:
            if status != "unknown":
                self._unrecorded[effect_id] = outcome
            raise

    def _store(self, effect_id: str, outcome: _Outcome) -> None:
        """An outcome that its run is no longer there to report is a late one."""
        if not self._close(effect_id, outcome._replace(only_if=f"{outcome.only_if} AND {_IS_AWAITED}")):
            late = None if outcome.status == "unknown" else ("late_result", None)
            self._close(effect_id, outcome._replace(settled=late))

    def settle(self, effect: Effect, happened: bool, result: Json, how: str, by: str | None) -> bool:
        only_if = "status IN ('started', 'unknown') AND owner = ?"  # Nobody has claimed it again meanwhile.
        self._run("UPDATE snowland_effects SET was_unknown = 1 WHERE id = ?", (effect.id,), durable=False)
        if happened:
            return self._close(effect.id, _Outcome("done", result, None, only_if, (effect.owner,), (how, by)))
        why = "It was checked, and it did not happen"
        return self._close(effect.id, _Outcome("failed", None, why, only_if, (effect.owner,), (how, by)))

    def _close(self, effect_id: str, outcome: _Outcome) -> bool:
        ending = "was_unknown = 1" if outcome.status == "unknown" else "finished_at = {now}"
        error = self._sealer.seal_text(outcome.error and storable(str(outcome.error)))
        values = [outcome.status, int(outcome.status != "failed"), self._sealer.seal(outcome.result), error]
        if outcome.settled is not None:
            ending += ", settled_how = ?, settled_by = ?, settled_as = ?, settled_at = {now}, due_at = {now}"
            values += [*outcome.settled, outcome.status]
        # An outcome that comes after its user was erased must not bring their words back.
        words = f"CASE WHEN substr(user_id, 1, {len(ERASED)}) = '{ERASED}' THEN NULL ELSE ? END"
        changes = f"status = ?, open = ?, result = {words}, error = {words}, {ending}"
        query = f"UPDATE snowland_effects SET {changes} WHERE id = ?"
        return bool(self._run(f"{query} AND {outcome.only_if}", (*values, effect_id, *outcome.values)))

    def mark_ended(self, effect_id: str) -> None:
        query = "UPDATE snowland_effects SET finished_at = {now} WHERE id = ? AND finished_at IS NULL"
        self._run(query, (effect_id,), durable=False)

    def mark_told(self, effect_ids: Sequence[str]) -> None:
        marks = ", ".join("?" * len(effect_ids))
        query = f"UPDATE snowland_effects SET open = 0 WHERE status = 'done' AND id IN ({marks})"
        self._run(query, effect_ids, durable=False)

    def forget_thread(self, thread_id: str) -> None:
        """Unknown outcomes stay whole. Of a write that was done, only the hashes that identify it do."""
        self._run(
            "UPDATE snowland_effects SET is_orphan = 1 WHERE thread_id = ?", (thread_id,), durable=False
        )
        self._run("DELETE FROM snowland_effects WHERE thread_id = ? AND status = 'failed'", (thread_id,))
        self._run(
            "UPDATE snowland_effects SET thread_id = '', user_id = NULL, scope = '', tool_input = ?, "
            "result = NULL, error = NULL WHERE thread_id = ? AND status = 'done' AND call_id IS NOT NULL",
            ("{}", thread_id),
        )
        self._keys.forget_thread(thread_id)

    def prune(self, older_than: float) -> None:
        """Delete the closed effects of threads that are gone, once no repeat would be asked about them."""
        seconds = max(older_than, REMEMBERED_SECONDS)
        self._run(
            """DELETE FROM snowland_effects AS e WHERE is_orphan = 1 AND open = 0
               AND finished_at < (SELECT {now}) - ?
               AND NOT EXISTS (SELECT 1 FROM snowland_threads WHERE thread_id = e.thread_id)""",
            (seconds,),
            durable=False,
        )
        self._keys.prune(seconds)
