"""Notifications on their way to a target, and how far each target has read the event log.

    waiting -> being sent -> delivered
       ^-----------|------> given up

One that is delivered loses its text and stays for a while, so that the same news is not queued twice.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ..core.plain import JsonObject
from .database import Row, Statement
from .holders import has_died, new_token
from .paging import Page, Paging
from .sealing import Sealer

SCHEMA = [
    "CREATE TABLE snowland_targets (target TEXT PRIMARY KEY, read_up_to BIGINT NOT NULL)",
    """CREATE TABLE snowland_deliveries (
        id TEXT PRIMARY KEY, target TEXT NOT NULL, type TEXT NOT NULL, thread_id TEXT NOT NULL, user_id TEXT,
        notification TEXT, created_at DOUBLE PRECISION NOT NULL, position BIGINT NOT NULL,
        due_at DOUBLE PRECISION, tried_at DOUBLE PRECISION, attempts INTEGER NOT NULL DEFAULT 0,
        holder TEXT, is_failing INTEGER NOT NULL DEFAULT 0, error TEXT)""",
    """CREATE INDEX snowland_deliveries_due ON snowland_deliveries (target, due_at, position)
       WHERE due_at IS NOT NULL""",
    "CREATE INDEX snowland_deliveries_tried ON snowland_deliveries (target, tried_at)",
    "CREATE INDEX snowland_deliveries_held ON snowland_deliveries (holder) WHERE holder IS NOT NULL",
    "CREATE INDEX snowland_deliveries_failing ON snowland_deliveries (created_at, id) WHERE is_failing = 1",
    "CREATE INDEX snowland_deliveries_user ON snowland_deliveries (user_id) WHERE user_id IS NOT NULL",
    "CREATE INDEX snowland_deliveries_thread ON snowland_deliveries (thread_id)",
]

KEPT_SECONDS = 7 * 86400
#: After this many attempts a notification is listed as failing, while it is still being tried.
_FAILING_AFTER = 3


class Notification(TypedDict):
    """What a function is given, and what a standard webhook gets as its body.

    `id` is the same on every attempt. `type` is `approval`, `escalation`, `decision`, `outcome`, `unknown`,
    `handoff` or `answer`. `data` has `thread_id`, `user_id`, and the keys of its type.
    """

    id: str
    type: str
    timestamp: str
    data: JsonObject


class FailedNotification(TypedDict):
    """One that keeps failing. `retry_at` is None once it has been given up. Times are epoch seconds."""

    id: str
    type: str
    target: str
    thread_id: str
    attempts: int
    error: str | None
    created_at: float
    retry_at: float | None


class Attempt(NamedTuple):
    notification: Notification
    number: int
    holder: str


class DeliveryTable:
    def __init__(self, run: Statement, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer

    def add_target(self, target: str, cursor: int) -> None:
        """A target that is known already goes on where it stopped."""
        self._run("INSERT INTO snowland_targets VALUES (?, ?) ON CONFLICT DO NOTHING", (target, cursor))

    def cursor_of(self, target: str) -> int:
        return int(
            self._run("SELECT read_up_to FROM snowland_targets WHERE target = ?", (target,))[0]["read_up_to"]
        )

    def move_cursor(self, target: str, cursor: int) -> None:
        query = "UPDATE snowland_targets SET read_up_to = ? WHERE target = ? AND read_up_to < ?"
        self._run(query, (cursor, target, cursor), durable=False)

    def queue(self, target: str, notifications: Sequence[Notification]) -> None:
        """`position` keeps those in order that the clock cannot tell apart."""
        for position, each in enumerate(notifications):
            address = (each["data"]["thread_id"], each["data"]["user_id"])
            self._run(
                "INSERT INTO snowland_deliveries "
                "(id, target, type, thread_id, user_id, notification, position, created_at, due_at) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, {now}, {now}) ON CONFLICT DO NOTHING",
                (each["id"], target, each["type"], *address, self._sealer.seal(each), position),
                durable=False,  # A power cut that undoes this also undoes the cursor's move after it.
            )

    def take(self, target: str, seconds: float) -> Attempt | None:
        """The next one that is due, which no other worker gets for `seconds`, unless this one dies."""
        due = self._run(
            "SELECT * FROM snowland_deliveries WHERE target = ? AND due_at <= (SELECT {now}) "
            "ORDER BY due_at, position LIMIT 8",
            (target,),
        )
        for row in due:
            holder = new_token()
            taken = self._run(
                "UPDATE snowland_deliveries SET holder = ?, due_at = {now} + ?, tried_at = {now}, "
                "attempts = ? WHERE id = ? AND ((attempts = ? AND due_at <= {now}) OR holder = ?)",
                (holder, seconds, row["attempts"] + 1, row["id"], row["attempts"], holder),
                durable=False,
            )
            if taken:
                return Attempt(self._sealer.unseal(row["notification"]), row["attempts"] + 1, holder)
        return None

    def mark_delivered(self, attempt: Attempt) -> None:
        self._run(
            "UPDATE snowland_deliveries SET notification = NULL, user_id = NULL, due_at = NULL, "
            "holder = NULL, is_failing = 0, error = NULL WHERE id = ?",
            (attempt.notification["id"],),
            durable=False,
        )

    def mark_failed(self, attempt: Attempt, error: str, retry_in: float | None) -> None:
        is_failing = retry_in is None or attempt.number >= _FAILING_AFTER
        self._run(
            "UPDATE snowland_deliveries SET due_at = {now} + ?, holder = NULL, error = ?, "
            "is_failing = CASE WHEN ? = 1 THEN 1 ELSE is_failing END WHERE id = ? AND holder = ?",
            (retry_in, self._sealer.seal(error), int(is_failing), attempt.notification["id"], attempt.holder),
            durable=False,
        )

    def tried_lately(self, target: str, seconds: float) -> int:
        """How many notifications all workers together have sent to a target."""
        query = (
            "SELECT count(*) AS n FROM snowland_deliveries WHERE target = ? AND tried_at > (SELECT {now}) - ?"
        )
        return int(self._run(query, (target, seconds))[0]["n"])

    def tidy(self, target: str) -> None:
        """Free what dead workers were sending, and delete what was delivered long ago."""
        for row in self._run("SELECT holder FROM snowland_deliveries WHERE holder IS NOT NULL"):
            if has_died(row["holder"]):
                query = "UPDATE snowland_deliveries SET due_at = {now}, holder = NULL WHERE holder = ?"
                self._run(query, (row["holder"],), durable=False)
        self._run(
            "DELETE FROM snowland_deliveries "
            "WHERE target = ? AND tried_at < (SELECT {now}) - ? AND notification IS NULL",
            (target, KEPT_SECONDS),
            durable=False,
        )

    def failing(self, limit: int, after: str | None) -> Page[FailedNotification]:
        paging = Paging("created_at", "id", True, limit, after)
        rows = self._run(
            f"SELECT * FROM snowland_deliveries WHERE is_failing = 1 {paging.sql}", paging.values
        )
        return paging.page(rows, self._failed)

    def _failed(self, row: Row) -> FailedNotification:
        return {
            "id": row["id"],
            "type": row["type"],
            "target": row["target"],
            "thread_id": row["thread_id"],
            "attempts": row["attempts"],
            "error": self._sealer.unseal(row["error"]),
            "created_at": row["created_at"],
            "retry_at": row["due_at"],
        }

    def resend(self, notification_id: str) -> bool:
        """Start its attempts afresh. False if there is none with this id that is still undelivered."""
        query = (
            "UPDATE snowland_deliveries SET due_at = {now}, attempts = 0, holder = NULL "
            "WHERE id = ? AND notification IS NOT NULL"
        )
        return bool(self._run(query, (notification_id,)))

    def forget(self, thread_id: str) -> None:
        self._run("DELETE FROM snowland_deliveries WHERE thread_id = ?", (thread_id,), durable=False)
