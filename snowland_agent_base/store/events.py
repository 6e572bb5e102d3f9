"""The event log's tables.

A row holds a batch of events, because a row for each would cost a turn more than its checkpoints do. An
event's cursor is its row's position followed by its place in the row. A batch's `part` names it within its
run, so that copying it twice stores it once.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypedDict, cast

from ..core.errors import InputError
from ..core.plain import JsonObject, new_id
from ..state.events import EventPage, RunStatus, Steering
from ..state.records import Event
from ..state.store import Lease
from .database import Row, Statement
from .sealing import Sealer

SCHEMA = [
    """CREATE TABLE snowland_events (
        position {serial}, thread_id TEXT NOT NULL, user_id TEXT, run_id TEXT NOT NULL, part TEXT NOT NULL,
        status TEXT, last_sequence BIGINT NOT NULL, types TEXT NOT NULL, events TEXT NOT NULL)""",
    "CREATE UNIQUE INDEX snowland_events_run ON snowland_events (thread_id, run_id, part)",
    "CREATE INDEX snowland_events_thread ON snowland_events (thread_id, position)",
    "CREATE INDEX snowland_events_user ON snowland_events (user_id, position) WHERE user_id IS NOT NULL",
    """CREATE TABLE snowland_commands (
        id TEXT PRIMARY KEY, thread_id TEXT NOT NULL, user_id TEXT, run_id TEXT NOT NULL, steering TEXT,
        created_at DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX snowland_commands_thread ON snowland_commands (thread_id)",
    "CREATE TABLE snowland_tallies (counted BIGINT NOT NULL, totals TEXT NOT NULL)",
    "INSERT INTO snowland_tallies VALUES (0, '{{}}')",
    "CREATE INDEX snowland_threads_waiting ON snowland_threads (status) WHERE status = 'waiting'",
]

CHANNEL = "snowland_events"
MAX_BATCH = 10_000
MAX_STEERING = 100
ROWS_AT_ONCE = 200

_COLUMNS = "thread_id, user_id, run_id, part, status, last_sequence, types, events"
# Postgres hands out positions before it commits, so a reader could see row 8 and never go back for row 7.
# This lock lasts until the statement commits, which makes the order of positions the order of commits.
_IN_COMMIT_ORDER = (
    f"WITH turn AS MATERIALIZED (SELECT pg_advisory_xact_lock({0x736E6F78}), pg_notify('{CHANNEL}', '')) "
)
_LEASE_IS_HELD = "EXISTS (SELECT 1 FROM snowland_threads WHERE thread_id = ? AND token = ?)"


class Batch(TypedDict):
    """Events of one run, without the keys that they all share. It is also the form in a checkpoint."""

    #: Empty for events outside a run.
    run_id: str
    part: str
    agent: str | None
    #: Where the run stands after them.
    status: RunStatus | None
    events: list[JsonObject]


class RunHead(NamedTuple):
    """Where a run stands after its latest stored event."""

    run_id: str
    user_id: str | None
    status: RunStatus
    sequence: int


class Arrival(NamedTuple):
    position: int
    thread_id: str
    user_id: str | None


class Commands(NamedTuple):
    aborted_run_ids: set[str]
    steering: list[Steering]


class EventTable:
    def __init__(self, run: Statement, sealer: Sealer, *, is_postgres: bool) -> None:
        self._run = run
        self._sealer = sealer
        self._is_postgres = is_postgres

    def insert(
        self,
        thread_id: str,
        user_id: str | None,
        batches: Sequence[Batch],
        *,
        lease: Lease | None = None,
        durable: bool = False,
    ) -> None:
        """With a `lease`, nothing is stored unless it is still held: a stalled run must not add its story."""
        for start in range(0, len(batches), ROWS_AT_ONCE):
            some = batches[start : start + ROWS_AT_ONCE]
            values = [value for batch in some for value in (thread_id, user_id, *self._columns(batch))]
            rows = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?)"] * len(some))
            statement = f"INSERT INTO snowland_events ({_COLUMNS}) SELECT v.* FROM (VALUES {rows}) AS v"
            if self._is_postgres:
                statement = f"{_IN_COMMIT_ORDER}{statement}, turn"
            condition = _LEASE_IS_HELD if lease else "true"
            if lease:
                values += [lease.thread_id, lease.token]
            self._run(f"{statement} WHERE {condition} ON CONFLICT DO NOTHING", values, durable=durable)

    def _columns(self, batch: Batch) -> tuple[object, ...]:
        events = batch["events"]
        types = " ".join({event["type"] for event in events if event["type"].isidentifier()})
        sealed = self._sealer.seal({"agent": batch["agent"], "events": events})
        sequence = events[-1].get("sequence", 0)
        return batch["run_id"], batch["part"], batch["status"], sequence, f" {types} ", sealed

    def _events(self, row: Row) -> list[Event]:
        stored = self._sealer.unseal(row["events"])
        shared = {
            "run_id": row["run_id"] or None,
            "thread_id": row["thread_id"],
            "user_id": row["user_id"],
            "agent": stored["agent"],
        }
        first = row["position"] * MAX_BATCH
        return [
            cast(Event, shared | event | {"cursor": cursor})
            for cursor, event in enumerate(stored["events"], first)
        ]

    def last_position(self) -> int:
        return int(self._run("SELECT max(position) AS last FROM snowland_events")[0]["last"] or 0)

    def events_after(
        self,
        cursor: int,
        thread_id: str | None,
        user_id: str | None,
        types: Collection[str] | None,
        also_types: Collection[str] = (),
    ) -> EventPage:
        """Events of `also_types` are given whoever's they are."""
        last = self.last_position()
        conditions = ["position >= ?", "position <= ?"]
        values: list[object] = [(cursor + 1) // MAX_BATCH, last]
        if thread_id is not None:
            conditions.append("thread_id = ?")
            values.append(thread_id)
        if user_id is not None:
            conditions.append(f"({' OR '.join(['user_id = ?', *['types LIKE ?'] * len(also_types)])})")
            values += [user_id, *(f"% {kind} %" for kind in also_types)]
        if types and all(kind.isidentifier() for kind in types):
            conditions.append(f"({' OR '.join(['types LIKE ?'] * len(types))})")
            values += [f"% {kind} %" for kind in types]
        where = " AND ".join(conditions)
        rows = self._run(
            f"SELECT * FROM snowland_events WHERE {where} ORDER BY position LIMIT {ROWS_AT_ONCE}", values
        )
        events = [event for row in rows for event in self._events(row) if event["cursor"] > cursor]
        wanted = [event for event in events if types is None or event["type"] in types]
        if also_types:
            wanted = [
                each for each in wanted if user_id in (None, each["user_id"]) or each["type"] in also_types
            ]
        reached = rows[-1]["position"] if len(rows) == ROWS_AT_ONCE else last
        return EventPage(wanted, max(cursor, cursor_after(reached)))

    def of_run(self, thread_id: str, run_id: str, after: int) -> list[Event]:
        rows = self._run(
            "SELECT * FROM snowland_events WHERE thread_id = ? AND run_id = ? AND last_sequence > ?",
            (thread_id, run_id, after),
        )
        rows.sort(key=lambda row: row["position"])  # With ORDER BY, SQLite would scan the whole thread.
        return [event for row in rows for event in self._events(row) if event["sequence"] > after]

    def head(self, thread_id: str, run_id: str) -> RunHead | None:
        rows = self._heads("run_id = ?", thread_id, run_id)
        return _head(max(rows, key=lambda row: row["position"])) if rows else None

    def latest_heads(self, thread_id: str, rows: int = ROWS_AT_ONCE) -> list[RunHead]:
        """The runs in a thread's latest rows, the oldest first."""
        found = self._heads("run_id <> '' ORDER BY position DESC LIMIT ?", thread_id, rows)
        return list({row["run_id"]: _head(row) for row in reversed(found)}.values())

    def _heads(self, condition: str, *values: object) -> list[Row]:
        columns = "position, run_id, user_id, status, last_sequence"
        return self._run(f"SELECT {columns} FROM snowland_events WHERE thread_id = ? AND {condition}", values)

    def last_ending(self, thread_id: str) -> int:
        rows = self._heads("status <> 'running' ORDER BY position DESC LIMIT 1", thread_id)
        return int(rows[0]["position"]) if rows else 0

    def has(self, thread_id: str, batch: Batch) -> bool:
        query = "SELECT 1 FROM snowland_events WHERE thread_id = ? AND run_id = ? AND part = ?"
        return bool(self._run(query, (thread_id, batch["run_id"], batch["part"])))

    def arrivals(self, after: int) -> list[Arrival]:
        query = (
            "SELECT position, thread_id, user_id FROM snowland_events WHERE position > ? ORDER BY position"
        )
        return [Arrival(**row) for row in self._run(query, (after,))]

    def keep_latest(self, rows: int) -> None:
        self._run("DELETE FROM snowland_events WHERE position <= ?", (self.last_position() - rows,))

    def forget(self, thread_id: str) -> None:
        self._run("DELETE FROM snowland_events WHERE thread_id = ?", (thread_id,))
        self._run("DELETE FROM snowland_commands WHERE thread_id = ?", (thread_id,))


class CommandTable:
    """Aborts and steering that have been acknowledged. A row goes once its run has stored that it obeyed."""

    def __init__(self, run: Statement, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer

    def abort(self, thread_id: str, user_id: str | None, run_id: str) -> None:
        self._insert(_abort_id(thread_id, run_id), thread_id, user_id, run_id, None)

    def steer(self, thread_id: str, user_id: str | None, run_id: str, text: str, context: JsonObject) -> None:
        if len(self.of_thread(thread_id).steering) >= MAX_STEERING:
            raise InputError(f"More than {MAX_STEERING} messages are queued on this run.")
        sealed = self._sealer.seal({"text": text, "context": context})
        self._insert(new_id(), thread_id, user_id, run_id, sealed)

    def _insert(self, *values: str | None) -> None:
        self._run(
            "INSERT INTO snowland_commands VALUES (?, ?, ?, ?, ?, {now}) ON CONFLICT DO NOTHING", values
        )

    def of_thread(self, thread_id: str) -> Commands:
        commands = Commands(set(), [])
        query = "SELECT * FROM snowland_commands WHERE thread_id = ? ORDER BY created_at"
        for row in self._run(query, (thread_id,)):
            if row["steering"] is None:
                commands.aborted_run_ids.add(row["run_id"])
            else:
                said = self._sealer.unseal(row["steering"])
                commands.steering.append(Steering(row["id"], row["run_id"], said["text"], said["context"]))
        return commands

    def recent_threads(self) -> set[str]:
        rows = self._run("SELECT thread_id FROM snowland_commands WHERE created_at > {now} - 60")
        return {row["thread_id"] for row in rows}

    def unanswered_threads(self) -> list[str]:
        """Threads that no run has, with steering that came too late for the last one."""
        rows = self._run(
            """SELECT DISTINCT c.thread_id FROM snowland_commands c
               JOIN snowland_threads t ON t.thread_id = c.thread_id
               WHERE c.steering IS NOT NULL AND t.token IS NULL AND EXISTS (
                   SELECT 1 FROM snowland_events e WHERE e.thread_id = c.thread_id AND e.run_id = c.run_id)"""
        )
        return [row["thread_id"] for row in rows]

    def delete_steering(self, steering_id: str) -> None:
        self._run("DELETE FROM snowland_commands WHERE id = ?", (steering_id,))

    def delete_abort(self, thread_id: str, run_id: str) -> None:
        self._run("DELETE FROM snowland_commands WHERE id = ?", (_abort_id(thread_id, run_id),))


def cursor_after(position: int) -> int:
    return (position + 1) * MAX_BATCH - 1


def _abort_id(thread_id: str, run_id: str) -> str:
    return f"abort {len(thread_id)} {thread_id} {run_id}"


def _head(row: Row) -> RunHead:
    return RunHead(row["run_id"], row["user_id"], row["status"], row["last_sequence"])
