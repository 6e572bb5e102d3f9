"""Approvals as records. The first decision wins."""

import json
from typing import cast

from ..core.errors import ApprovalError
from ..core.plain import new_id, to_json
from ..state.records import ApprovalRecord
from ..state.store import Vote
from .database import Row, Statement

_OPEN = "status = 'pending' AND (expires_at IS NULL OR expires_at > {now})"
_COLUMNS = (
    "id, thread_id, run_id, user_id, agent, tool, tool_input, question, created_at, expires_at, decided_at, "
    "approver, reason, edited_input, "
    "CASE WHEN status = 'pending' AND expires_at <= {now} THEN 'expired' ELSE status END AS status"
)


def _record(row: Row) -> ApprovalRecord:
    edited = row["edited_input"]
    decoded = {"tool_input": json.loads(row["tool_input"]), "edited_input": edited and json.loads(edited)}
    return cast(ApprovalRecord, row | decoded)


class ApprovalTable:
    def __init__(self, run: Statement) -> None:
        self._run = run

    def request(self, request: ApprovalRecord, ttl: float | None) -> ApprovalRecord:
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

    def _select(self, where: str, *values: object, order: str = "created_at, id") -> list[ApprovalRecord]:
        query = f"SELECT {_COLUMNS} FROM snowland_approvals WHERE {where} ORDER BY {order}"
        return [_record(row) for row in self._run(query, values)]

    def get(self, approval_id: str) -> ApprovalRecord | None:
        return next(iter(self._select("id = ?", approval_id)), None)

    def pending(self, thread_id: str | None = None) -> list[ApprovalRecord]:
        return (
            self._select(_OPEN)
            if thread_id is None
            else self._select(f"{_OPEN} AND thread_id = ?", thread_id)
        )

    def decided(self, thread_id: str | None, limit: int) -> list[ApprovalRecord]:
        """Approved, rejected and expired requests, the latest first."""
        order = "coalesce(decided_at, expires_at) DESC LIMIT ?"
        if thread_id is None:
            return self._select(f"NOT ({_OPEN})", limit, order=order)
        return self._select(f"NOT ({_OPEN}) AND thread_id = ?", thread_id, limit, order=order)

    def vote(self, approval_id: str, vote: Vote) -> ApprovalRecord:
        """Record a decision, or say why it is too late."""
        mark = new_id()  # A statement that is sent again after a lost reply knows its own decision by this.
        edited = vote.edited_input
        values = (vote.status, vote.approver, vote.reason)
        rows = self._run(
            "UPDATE snowland_approvals SET status = ?, approver = ?, reason = ?, edited_input = ?, "
            "decision_id = ?, decided_at = {now} "
            f"WHERE id = ? AND (({_OPEN}) OR decision_id = ?) RETURNING {_COLUMNS}",
            (*values, None if edited is None else to_json(edited), mark, approval_id, mark),
        )
        if not rows:
            raise ApprovalError.not_open(approval_id, self.get(approval_id))
        return _record(rows[0])
