"""Requests to staff, their votes, and the listings of them. `writes/votes.py` has the rules of voting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from ..core.errors import ApprovalError, InputError
from ..core.plain import new_id
from ..state.records import ApprovalRecord
from . import approval_search
from .database import Row, Statement
from .effects import EffectTable
from .paging import MAX_PAGE, Page, Paging
from .sealing import Sealer

_ADDED_COLUMNS = (
    # Empty for any role, since Postgres reads an index in order after "=", but not after "IS NULL".
    "role TEXT NOT NULL DEFAULT ''",
    "needed INTEGER NOT NULL DEFAULT 1",
    "version INTEGER NOT NULL DEFAULT 0",
    "vote_count INTEGER NOT NULL DEFAULT 0",
    # Sealed JSON, with the record's keys in `_DETAILS`. Format 1 has `question` and `reason` as columns.
    "details TEXT",
    "escalate_at DOUBLE PRECISION",
    "escalate_to TEXT",
    # A copy of `escalate_to` from `escalate_at` on, which an index can serve.
    "escalated_to TEXT",
    # The outcome of an approved call that has no effect under its own id, or else that effect's id.
    "outcome TEXT",
    "effect_id TEXT",
    "is_open INTEGER NOT NULL DEFAULT 1",
    # When it was made, and once it is closed, when that happened.
    "listed_at DOUBLE PRECISION",
    # When its thread must next be visited, for an escalation, an expiry or a withdrawal.
    "due_at DOUBLE PRECISION",
    "is_indexed INTEGER NOT NULL DEFAULT 0",
)
_FILTERED = ("thread_id", "user_id", "role", "escalated_to", "tool", "status")
SCHEMA = [
    *(f"ALTER TABLE snowland_approvals ADD COLUMN {column}" for column in _ADDED_COLUMNS),
    "UPDATE snowland_approvals SET listed_at = created_at, due_at = expires_at WHERE status = 'pending'",
    """UPDATE snowland_approvals SET is_open = 0, listed_at = coalesce(decided_at, created_at)
       WHERE status <> 'pending'""",
    "DROP INDEX snowland_approvals_thread",
    "DROP INDEX snowland_approvals_status",
    *(
        f"CREATE INDEX snowland_approvals_{name} ON snowland_approvals ({name}, is_open, listed_at, id)"
        for name in _FILTERED
    ),
    # This is for the past with no filter. Filtered listings ask for `is_open`, and so cannot choose it.
    "CREATE INDEX snowland_approvals_closed ON snowland_approvals (listed_at, id) WHERE status <> 'pending'",
    "CREATE INDEX snowland_approvals_due ON snowland_approvals (due_at) WHERE due_at IS NOT NULL",
    "CREATE INDEX snowland_approvals_unindexed ON snowland_approvals (id) WHERE is_indexed = 0",
    *approval_search.SCHEMA,
]

STATUSES = ("pending", "past", "approved", "rejected", "expired", "withdrawn")
_DETAILS = ("question", "reason", "votes", "also", "refusal")
_UNEXPIRED = "(expires_at IS NULL OR expires_at > {now})"
# As a subquery the clock is read once, so that an index can be used.
_IS_DUE = "due_at <= (SELECT {now})"
_SELECT = (
    "SELECT a.*, {now} AS now, "
    # These are two look-ups, because for one with OR and LIMIT, Postgres reads the whole table.
    "coalesce((SELECT status FROM snowland_effects WHERE id = coalesce(a.effect_id, a.id)), "
    "(SELECT min(status) FROM snowland_effects WHERE call_id = a.id)) AS effect_status "
    "FROM snowland_approvals a"
)
_Condition = tuple[str, Sequence[object]]


@dataclass(frozen=True, slots=True)
class ApprovalFilter:
    """The arguments of `GraphAgent.find_approvals`."""

    status: str = "pending"
    thread_id: str | None = None
    user_id: str | None = None
    tool: str | None = None
    roles: Sequence[str] | None = None
    approver: str | None = None
    search: str | None = None


class ApprovalTable:
    def __init__(self, run: Statement, sealer: Sealer, effects: EffectTable) -> None:
        self._run = run
        self._sealer = sealer
        self._effects = effects

    def request(
        self, record: ApprovalRecord, expires_in: float | None, escalate_after: float | None
    ) -> ApprovalRecord:
        """Record a request, unless this version of it is recorded already, and return it as it stands.

        One that an approver function has answered arrives decided, so that it is never seen pending.
        """
        if record.get("refusal"):  # The request tells of that attempt from now on.
            self._run("DELETE FROM snowland_effects WHERE call_id = ? AND status = 'failed'", (record["id"],))
        names = ("id", "thread_id", "run_id", "user_id", "agent", "tool")
        stored = {name: record.get(name) for name in names}
        stored["tool_input"] = self._sealer.seal(record["tool_input"])
        stored |= self._changeable(record)
        waits = [seconds for seconds in (expires_in, escalate_after) if seconds is not None]
        delays = {"expires_at": expires_in, "escalate_at": escalate_after, "due_at": min(waits, default=None)}
        renewed = [*stored, *delays, "listed_at", "escalated_to", "outcome", "effect_id"]
        self._run(
            f"INSERT INTO snowland_approvals AS a ({', '.join([*stored, *delays])}, created_at, listed_at) "
            f"VALUES ({'?, ' * len(stored)}{'{now} + ?, ' * len(delays)}coalesce(?, {{now}}), {{now}}) "
            f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in renewed)} "
            "WHERE a.version < excluded.version",
            (*stored.values(), *delays.values(), record["created_at"] if record["decided_at"] else None),
        )
        return self._record(self._rows("id = ?", record["id"])[0])

    def _changeable(self, record: ApprovalRecord) -> dict[str, object]:
        """A request of format 1 may come from its thread, and then lacks the newer keys."""
        edited = record["edited_input"]
        return {
            "status": record["status"],
            "is_open": int(record["status"] == "pending"),
            "approver": record["approver"],
            "decided_at": record["decided_at"],
            "edited_input": None if edited is None else self._sealer.seal(edited),
            "role": record.get("role") or "",
            "needed": record.get("count", 1),
            "version": record.get("version", 0),
            "vote_count": len(record.get("votes", ())),
            "escalate_to": record.get("escalate_to"),
            "details": self._sealer.seal({name: record.get(name) for name in _DETAILS}),
            "question": "",
            "reason": None,
            "is_indexed": 0,
        }

    def vote(self, before: ApprovalRecord, after: ApprovalRecord) -> ApprovalRecord:
        """Replace a request, provided that it is still open and as it was in `before`."""
        mark = new_id()  # A statement that is sent again after a lost reply knows its own change by this.
        changes = self._changeable(after)
        changes["decision_id"] = mark
        if after["status"] != "pending":
            changes["listed_at"] = after["decided_at"]
            changes["due_at"] = after["decided_at"] if after["status"] == "withdrawn" else None
        elif (after["expires_at"], after["escalate_at"]) != (before["expires_at"], before["escalate_at"]):
            times = [after["expires_at"], None if after["escalated"] else after["escalate_at"]]
            changes["expires_at"] = after["expires_at"]
            changes["escalate_at"] = after["escalate_at"]
            changes["escalated_to"] = after["escalate_to"] if after["escalated"] else None
            changes["due_at"] = min(filter(None, times), default=None)
        is_unchanged = f"status = 'pending' AND {_UNEXPIRED} AND version = ? AND vote_count = ?"
        changed = self._run(
            f"UPDATE snowland_approvals SET {', '.join(f'{name} = ?' for name in changes)} "
            f"WHERE id = ? AND (({is_unchanged}) OR decision_id = ?)",
            (*changes.values(), before["id"], before["version"], len(before["votes"]), mark),
        )
        record = self.get(before["id"])
        if changed and record:
            return record
        if record and record["status"] == "pending":
            raise ApprovalError.changed(record["id"])
        raise ApprovalError.not_open(before["id"], record)

    def note_outcome(self, approval_id: str, outcome: str, effect_id: str | None) -> None:
        query = "UPDATE snowland_approvals SET outcome = ?, effect_id = ? WHERE id = ?"
        self._run(query, (outcome, effect_id, approval_id), durable=False)

    def _rows(self, where: str, *values: object) -> list[Row]:
        return self._run(f"{_SELECT} WHERE {where}", values)

    def _record(self, row: Row) -> ApprovalRecord:
        names = ("id", "thread_id", "run_id", "user_id", "agent", "tool", "status", "approver")
        times = ("created_at", "expires_at", "decided_at", "escalate_at")
        record = {name: row[name] for name in (*names, *times, "escalate_to", "version")}
        if row["is_open"] and row["expires_at"] is not None and row["expires_at"] <= row["now"]:
            record["status"] = "expired"
        open_until = row["decided_at"] or min(row["now"], row["expires_at"] or row["now"])
        details = self._sealer.unseal(row["details"]) or row
        record |= {
            "tool_input": self._sealer.unseal(row["tool_input"]),
            "edited_input": self._sealer.unseal(row["edited_input"]),
            "question": details["question"],
            "reason": details["reason"],
            "role": row["role"] or None,
            "count": row["needed"],
            "votes": details.get("votes") or [],
            "also": details.get("also") or [],
            "refusal": details.get("refusal"),
            "escalated": row["escalate_at"] is not None and row["escalate_at"] <= open_until,
            "outcome": self._outcome(row, record["status"]),
        }
        return cast(ApprovalRecord, record)

    def _outcome(self, row: Row, status: str) -> str | None:
        if status == "pending":
            return "awaiting_approval"
        if status != "approved":
            return status
        if row["effect_status"] == "started":  # Only the effects know whether its worker is still alive.
            effect = self._effects.get(row["effect_id"] or row["id"])
            return "running" if effect is None or effect.status == "started" else effect.status
        known: str | None = row["effect_status"] or row["outcome"]
        is_of_format_1 = row["details"] is None
        return known if known or is_of_format_1 else "running"

    def get(self, approval_id: str) -> ApprovalRecord | None:
        return next(map(self._record, self._rows("id = ?", approval_id)), None)

    def pending(self, thread_id: str | None = None) -> list[ApprovalRecord]:
        return list(self.find(ApprovalFilter("pending", thread_id), MAX_PAGE))

    def decided(self, thread_id: str | None, limit: int) -> list[ApprovalRecord]:
        return list(self.find(ApprovalFilter("past", thread_id), min(limit, MAX_PAGE))) if limit else []

    def find(self, wanted: ApprovalFilter, limit: int, after: str | None = None) -> Page[ApprovalRecord]:
        """Pending requests, the oldest first, or closed ones, the latest first."""
        if wanted.status not in STATUSES:
            raise InputError(f"`status` must be one of {', '.join(STATUSES)}; got {wanted.status!r:.40}.")
        is_open = wanted.status == "pending"
        paging = Paging("listed_at", "id", not is_open, limit, after)
        terms = approval_search.wanted_terms(wanted.search, wanted.approver)
        self._follow_the_clock()
        while terms and self.index_some():
            pass
        ids = approval_search.candidates(self._run, terms)
        rows: list[Row] = []
        for columns in _alternatives(wanted) if ids != [] else ():
            conditions = _conditions(columns, is_open, ids) + approval_search.conditions(terms)
            where = " AND ".join(sql for sql, _ in conditions)
            values = [value for _, given in conditions for value in given]
            rows += self._rows(f"{where} {paging.sql}", *values, *paging.values)
        return paging.page(rows, self._record)

    def index_some(self) -> bool:
        """Make some new or changed requests searchable. False if there were none."""
        rows = self._rows("is_indexed = 0 ORDER BY id LIMIT 100")
        approval_search.index(self._run, [self._record(row) for row in rows])
        if rows:
            # A vote that came meanwhile changed `decision_id`, so that its request is indexed again.
            marks = ", ".join("?" * len(rows))
            self._run(
                f"UPDATE snowland_approvals SET is_indexed = 1 WHERE id IN ({marks}) "
                f"AND coalesce(decision_id, id) IN ({marks})",
                [row["id"] for row in rows] + [row["decision_id"] or row["id"] for row in rows],
                durable=False,
            )
        return bool(rows)

    def _follow_the_clock(self) -> bool:
        """Store what the passing of time has changed, since an index cannot read the clock."""
        if not self._run(f"SELECT 1 FROM snowland_approvals WHERE {_IS_DUE} ORDER BY due_at LIMIT 1"):
            return False
        changes = {
            "escalated_to = escalate_to": "escalate_at <= {now} AND escalated_to IS NULL",
            "status = 'expired', is_open = 0, listed_at = expires_at": "expires_at <= {now}",
        }
        for change, condition in changes.items():
            where = f"{_IS_DUE} AND is_open + 0 = 1 AND {condition}"
            self._run(f"UPDATE snowland_approvals SET {change} WHERE {where}", durable=False)
        return True

    def due(self, limit: int) -> list[ApprovalRecord]:
        """Requests whose threads have yet to hear of an escalation, an expiry or a withdrawal."""
        if not self._follow_the_clock():
            return []
        return [self._record(row) for row in self._rows(f"{_IS_DUE} ORDER BY due_at LIMIT ?", limit)]

    def get_if_due(self, approval_id: str) -> ApprovalRecord | None:
        return next(map(self._record, self._rows("id = ? AND due_at <= {now}", approval_id)), None)

    def seconds_until_due(self) -> float | None:
        query = "SELECT min(due_at) - {now} AS seconds FROM snowland_approvals WHERE due_at IS NOT NULL"
        seconds: float | None = self._run(query)[0]["seconds"]
        return seconds

    def mark_visited(self, record: ApprovalRecord) -> None:
        """Its thread knows all that `record` says. One that is still pending is due again when it expires."""
        due_at = record["expires_at"] if record["status"] == "pending" else None
        self._run(
            "UPDATE snowland_approvals SET due_at = ? WHERE id = ?", (due_at, record["id"]), durable=False
        )

    def postpone(self, approval_id: str, seconds: float) -> None:
        """Let the other requests go first. One that is open stays due no later than it expires."""
        self._run(
            "UPDATE snowland_approvals SET due_at = "
            "CASE WHEN is_open = 1 AND expires_at < {now} + ? THEN expires_at ELSE {now} + ? END "
            "WHERE id = ? AND due_at <= {now}",
            (seconds, seconds, approval_id),
            durable=False,
        )

    def forget(self, thread_id: str) -> None:
        self._run("DELETE FROM snowland_approvals WHERE thread_id = ?", (thread_id,))
        self._run("DELETE FROM snowland_approval_terms WHERE thread_id = ?", (thread_id,))

    def of_user(self, user_id: str) -> list[ApprovalRecord]:
        return [self._record(row) for row in self._rows("user_id = ? ORDER BY created_at", user_id)]

    def erase_user(self, user_id: str, pseudonym: str) -> None:
        """Withdraw a user's requests and blank their words. The tool, status, times and voters stay."""
        self._run(
            "UPDATE snowland_approvals SET status = 'withdrawn', is_open = 0, decided_at = {now}, "
            "listed_at = {now} WHERE user_id = ? AND is_open = 1",
            (user_id,),
        )
        for record in self.of_user(user_id):
            votes = [{**vote, "reason": None} for vote in record["votes"]]
            details = self._sealer.seal({"question": record["tool"], "reason": None, "votes": votes})
            self._run("DELETE FROM snowland_approval_terms WHERE thread_id = ?", (record["thread_id"],))
            self._run(
                "UPDATE snowland_approvals SET user_id = ?, tool_input = ?, edited_input = NULL, "
                "question = '', reason = NULL, details = ?, due_at = NULL, is_indexed = 0 WHERE id = ?",
                (pseudonym, self._sealer.seal({}), details, record["id"]),
            )


def _alternatives(wanted: ApprovalFilter) -> list[dict[str, str]]:
    """The values that columns must have, the most telling first. Each alternative is a query of its own."""
    status = None if wanted.status in ("pending", "past") else wanted.status
    given = {"thread_id": wanted.thread_id, "user_id": wanted.user_id, "tool": wanted.tool, "status": status}
    columns = {name: value for name, value in given.items() if value is not None}
    if wanted.roles is None:
        return [columns]
    named = [{name: role} for role in wanted.roles for name in ("role", "escalated_to")]
    return [columns | {"role": ""}, *(columns | each for each in named)]


def _conditions(columns: dict[str, str], is_open: bool, ids: list[str] | None) -> list[_Condition]:
    """Only the most telling condition is written so that an index serves it, lest a worse one be chosen."""
    if not columns and ids is None:
        return [("status = 'pending' AND is_open = 1" if is_open else "status <> 'pending'", ())]
    conditions: list[_Condition] = [(f"is_open = {int(is_open)}", ())]
    if ids is not None:
        conditions = [(f"id IN ({', '.join('?' * len(ids))})", ids), (f"is_open + 0 = {int(is_open)}", ())]
    for name, value in columns.items():
        if len(conditions) > 1:
            conditions.append((f"coalesce({name}, '') = ?", [value]))
        else:
            conditions.append((f"{name} = ?", [value]))
    return conditions
