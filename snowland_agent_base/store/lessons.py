"""What an apprentice keeps in the ledger: its lessons, and what staff have decided about its routines."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core.plain import JsonObject
from .database import Row
from .sealing import Sealer

LESSON_TABLES = [
    """CREATE TABLE snowland_lessons (
        number {serial}, apprentice TEXT NOT NULL, id TEXT NOT NULL, user_id TEXT, thread_id TEXT NOT NULL,
        taken INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (apprentice, id))""",
    "CREATE INDEX snowland_lessons_user ON snowland_lessons (user_id)",
    "CREATE INDEX snowland_lessons_thread ON snowland_lessons (thread_id)",
    """CREATE TABLE snowland_routines (
        apprentice TEXT NOT NULL, id TEXT NOT NULL, enabled INTEGER NOT NULL DEFAULT 1, wordings TEXT,
        calls_saved BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (apprentice, id))""",
]
_BATCH = 100


class StoredLesson(NamedTuple):
    id: str
    user_id: str | None
    thread_id: str
    is_taken: bool
    body: JsonObject


class RoutineState(NamedTuple):
    """`wordings` are the templates that staff have accepted, by language."""

    is_enabled: bool
    wordings: JsonObject
    calls_saved: int


UNTOUCHED = RoutineState(True, {}, 0)


class LessonTable:
    """The rows of one apprentice. Agents that share a ledger are told apart by `apprentice`, their name."""

    def __init__(self, run: Callable[..., list[Row]], sealer: Sealer, apprentice: str) -> None:
        self._run = run
        self._sealer = sealer
        self._apprentice = apprentice

    def add(self, lessons: Sequence[StoredLesson]) -> None:
        """A lesson that is there already is left as it is."""
        for start in range(0, len(lessons), _BATCH):
            rows = [self._row(lesson) for lesson in lessons[start : start + _BATCH]]
            self._run(
                "INSERT INTO snowland_lessons (apprentice, id, user_id, thread_id, taken, body) VALUES "
                + ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))
                + " ON CONFLICT DO NOTHING",
                [value for row in rows for value in row],
                durable=False,
            )

    def _row(self, lesson: StoredLesson) -> tuple[object, ...]:
        body = self._sealer.seal(lesson.body)
        return self._apprentice, lesson.id, lesson.user_id, lesson.thread_id, int(lesson.is_taken), body

    def numbers(self) -> list[int]:
        """Of every lesson, the oldest first."""
        query = "SELECT number FROM snowland_lessons WHERE apprentice = ? ORDER BY number"
        return [row["number"] for row in self._run(query, (self._apprentice,))]

    def since(self, number: int) -> dict[int, StoredLesson]:
        query = "SELECT * FROM snowland_lessons WHERE apprentice = ? AND number >= ?"
        return {row["number"]: self._lesson(row) for row in self._run(query, (self._apprentice, number))}

    def of_user(self, user_id: str) -> list[StoredLesson]:
        query = "SELECT * FROM snowland_lessons WHERE apprentice = ? AND user_id = ? ORDER BY number"
        return [self._lesson(row) for row in self._run(query, (self._apprentice, user_id))]

    def _lesson(self, row: Row) -> StoredLesson:
        body = self._sealer.unseal(row["body"])
        return StoredLesson(row["id"], row["user_id"], row["thread_id"], bool(row["taken"]), body)

    def trim(self, limit: int, *, taken: bool) -> None:
        """Past `limit` lessons of a kind, drop the oldest tenth, so that workers seldom see any vanish."""
        of_kind = "FROM snowland_lessons WHERE apprentice = ? AND taken = ?"
        nth = f"SELECT number {of_kind} ORDER BY number DESC LIMIT 1 OFFSET ?"
        kind = (self._apprentice, int(taken))
        if self._run(nth, (*kind, limit)):
            self._run(f"DELETE {of_kind} AND number <= ({nth})", (*kind, *kind, limit * 9 // 10))

    def erase(self, user_id: str | None, thread_ids: Sequence[str]) -> None:
        self._run("DELETE FROM snowland_lessons WHERE user_id = ?", (user_id,))
        for thread_id in thread_ids:
            self._run("DELETE FROM snowland_lessons WHERE thread_id = ?", (thread_id,), durable=False)

    def states(self) -> dict[str, RoutineState]:
        rows = self._run("SELECT * FROM snowland_routines WHERE apprentice = ?", (self._apprentice,))
        return {row["id"]: self._state(row) for row in rows}

    def state(self, routine_id: str) -> RoutineState:
        query = "SELECT * FROM snowland_routines WHERE apprentice = ? AND id = ?"
        rows = self._run(query, (self._apprentice, routine_id))
        return self._state(rows[0]) if rows else UNTOUCHED

    def _state(self, row: Row) -> RoutineState:
        wordings = self._sealer.unseal(row["wordings"]) or {}
        return RoutineState(bool(row["enabled"]), wordings, row["calls_saved"])

    def switch(self, routine_id: str, enabled: bool) -> None:
        self._set(routine_id, "enabled", int(enabled), "excluded.enabled")

    def set_wordings(self, routine_id: str, wordings: JsonObject) -> None:
        self._set(routine_id, "wordings", self._sealer.seal(wordings), "excluded.wordings")

    def count_saved(self, routine_id: str, calls: int) -> None:
        self._set(routine_id, "calls_saved", calls, "snowland_routines.calls_saved + excluded.calls_saved")

    def _set(self, routine_id: str, column: str, value: object, update: str) -> None:
        self._run(
            f"INSERT INTO snowland_routines (apprentice, id, {column}) VALUES (?, ?, ?) "
            f"ON CONFLICT (apprentice, id) DO UPDATE SET {column} = {update}",
            (self._apprentice, routine_id, value),
            durable=column != "calls_saved",
        )
