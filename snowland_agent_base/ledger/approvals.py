"""Approvals as records. The first decision wins."""

import json
from typing import Any

from ..core.errors import ApprovalError
from ..core.plain import new_id, to_json
from .database import Row, Statement

_OPEN = "status = 'pending' AND (expires_at IS NULL OR expires_at > {now})"
_COLUMNS = (
    "id, thread_id, run_id, user_id, agent, tool, tool_input, question, created_at, expires_at, decided_at, "
    "approver, reason, edited_input, "
    "CASE WHEN status = 'pending' AND expires_at <= {now} THEN 'expired' ELSE status END AS status"
)


def _record(row: Row) -> Row:
    edited = row["edited_input"]
    return {**row, "tool_input": json.loads(row["tool_input"]), "edited_input": edited and json.loads(edited)}


def not_open(record: Row | None, approval_id: str) -> ApprovalError:
    if record is None:
        return ApprovalError(f"There is no approval {approval_id!r} here.")
    if record["status"] == "expired":
        return ApprovalError(f"Approval {approval_id} has expired; it must be requested again.", "expired")
    by = f" by {record['approver']}" if record["approver"] else ""
    return ApprovalError(f"Approval {approval_id} was already {record['status']}{by}.", record["status"])


class Approvals:
    def __init__(self, run: Statement) -> None:
        self._run = run

    def request(self, request: dict[str, Any], ttl: float | None) -> Row:
        """Record a request, unless it is recorded already, and return it as it stands now.

        One that an approver function has answered arrives decided, so that it is never seen pending.
        """
        names = ("id", "thread_id", "run_id", "user_id", "agent", "tool", "question", "status")
        names_of_decision = ("approver", "reason", "decided_at")
        edited = request.get("edited_input")
        self._run(
            f"INSERT INTO snowland_approvals ({', '.join(names + names_of_decision)}, edited_input, "
            "tool_input, created_at, expires_at) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, {now}), {now} + ?) "
            "ON CONFLICT (id) DO NOTHING",
            (
                *(request.get(name) for name in names + names_of_decision),
                None if edited is None else to_json(edited),
                to_json(request["tool_input"]),
                request["created_at"] if request.get("decided_at") else None,
                ttl,
            ),
        )
        return self._select("id = ?", request["id"])[0]

    def _select(self, where: str, *values: Any, order: str = "created_at, id") -> list[Row]:
        query = f"SELECT {_COLUMNS} FROM snowland_approvals WHERE {where} ORDER BY {order}"
        return [_record(row) for row in self._run(query, values)]

    def get(self, approval_id: str) -> Row | None:
        return next(iter(self._select("id = ?", approval_id)), None)

    def pending(self, thread_id: str | None = None) -> list[Row]:
        return (
            self._select(_OPEN)
            if thread_id is None
            else self._select(f"{_OPEN} AND thread_id = ?", thread_id)
        )

    def decided(self, thread_id: str | None, limit: int) -> list[Row]:
        """Approved, rejected and expired requests, the latest first."""
        order = "coalesce(decided_at, expires_at) DESC LIMIT ?"
        if thread_id is None:
            return self._select(f"NOT ({_OPEN})", limit, order=order)
        return self._select(f"NOT ({_OPEN}) AND thread_id = ?", thread_id, limit, order=order)

    def decide(self, approval_id: str, decision: dict[str, Any]) -> Row:
        """Record a decision (`status`, `approver`, `reason`, `edited_input`), or say why it is too late."""
        mark, edited = new_id(), decision["edited_input"]
        values = (decision["status"], decision["approver"], decision["reason"])
        rows = self._run(
            "UPDATE snowland_approvals SET status = ?, approver = ?, reason = ?, edited_input = ?, "
            "decision_id = ?, decided_at = {now} "
            f"WHERE id = ? AND (({_OPEN}) OR decision_id = ?) RETURNING {_COLUMNS}",
            (*values, None if edited is None else to_json(edited), mark, approval_id, mark),
        )
        if not rows:
            raise not_open(self.get(approval_id), approval_id)
        return _record(rows[0])
