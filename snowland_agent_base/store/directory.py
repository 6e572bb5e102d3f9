"""Whose each thread is, and how it stands, so that a user's threads are listed without loading any.

These are columns of the thread's lease, and the statement that frees the lease fills them in, so a turn
pays no extra write. A row without a status is from format 1, or its first run has not ended. Such rows are
filled in from their checkpoints before the next listing.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypedDict

from ..core.errors import SnowlandError
from ..state.run import log
from ..state.thread import Human, Thread
from .database import Row, Statement
from .sealing import Sealer

SCHEMA = [
    "ALTER TABLE snowland_threads ADD COLUMN user_id TEXT",
    "ALTER TABLE snowland_threads ADD COLUMN title TEXT",
    "ALTER TABLE snowland_threads ADD COLUMN status TEXT",
    "ALTER TABLE snowland_threads ADD COLUMN updated_at DOUBLE PRECISION",
    """CREATE INDEX snowland_threads_user ON snowland_threads (user_id, updated_at, thread_id)
       WHERE user_id IS NOT NULL""",
    "CREATE INDEX snowland_threads_unlisted ON snowland_threads (thread_id) WHERE status IS NULL",
]

TITLE_CHARACTERS = 80
_PAGE = 500

ThreadStatus = Literal["running", "waiting", "human", "idle"]


class ThreadCursor(TypedDict):
    """Where a page of threads ended. The last `ThreadRecord` of that page will do."""

    thread_id: str
    updated_at: float


class ThreadRecord(ThreadCursor):
    """A conversation in a list. Its title is the start of its first message; times are epoch seconds.

    It is `waiting` for an approval or a confirmation, and `human` while a person has it.
    """

    title: str
    status: ThreadStatus


class Listing(NamedTuple):
    """A thread's columns, as they are stored."""

    user_id: str | None
    title: str
    status: ThreadStatus
    updated_at: float


def record_of(thread: Thread, updated_at: float) -> ThreadRecord:
    return {
        "thread_id": thread.id,
        "title": _title(thread),
        "status": _status(thread),
        "updated_at": updated_at,
    }


def _title(thread: Thread) -> str:
    said = (message["content"] for message in thread.messages if message["role"] == "user")
    first = next(said, None) or next((turn.input for turn in thread.turns), "")
    return " ".join(first[: 4 * TITLE_CHARACTERS].split())[:TITLE_CHARACTERS]


def _status(thread: Thread) -> ThreadStatus:
    if any(turn.next != "paused" for turn in thread.turns):
        return "running"
    if isinstance(thread.handler, Human):
        return "human"
    return "waiting" if thread.turns else "idle"


class Directory:
    def __init__(self, run: Statement, sealer: Sealer) -> None:
        self._run = run
        self._sealer = sealer

    def listing(self, thread: Thread, updated_at: float) -> Listing:
        return Listing(thread.user_id, self._sealer.seal(_title(thread)), _status(thread), updated_at)

    def fill_in(self, read: Callable[[str], Listing | None]) -> None:
        """List the threads that are not listed yet. `read` gives None for one that has nothing stored."""
        for thread_id in self._ids("status IS NULL"):
            try:
                listing = read(thread_id)
            except SnowlandError as error:
                log.warning("Thread %r cannot be read, so it is not listed: %s", thread_id, error)
                continue
            if listing is not None:
                self._run(
                    "UPDATE snowland_threads SET user_id = ?, title = ?, status = ?, updated_at = ? "
                    "WHERE thread_id = ? AND status IS NULL",
                    (*listing, thread_id),
                    durable=False,
                )

    def page(self, user_id: str, limit: int, after: ThreadCursor | None) -> list[ThreadRecord]:
        """A user's threads, the latest first."""
        where = "user_id = ?"
        values: list[object] = [user_id]
        if after is not None:
            where += " AND (updated_at, thread_id) < (?, ?)"
            values += [after["updated_at"], after["thread_id"]]
        rows = self._run(
            "SELECT thread_id, title, status, updated_at, unfinished FROM snowland_threads "
            f"WHERE {where} ORDER BY updated_at DESC, thread_id DESC LIMIT ?",
            (*values, limit),
        )
        return [self._record(row) for row in rows]

    def thread_ids(self) -> Iterator[str]:
        return self._ids("1 = 1")

    def _ids(self, where: str) -> Iterator[str]:
        query = f"SELECT thread_id FROM snowland_threads WHERE {where} AND thread_id > ? ORDER BY 1 LIMIT ?"
        last = ""
        while rows := self._run(query, (last, _PAGE)):
            yield from (row["thread_id"] for row in rows)
            last = rows[-1]["thread_id"]

    def _record(self, row: Row) -> ThreadRecord:
        return {
            "thread_id": row["thread_id"],
            "title": self._sealer.unseal(row["title"]),
            "status": "running" if row["unfinished"] else row["status"],
            "updated_at": row["updated_at"],
        }
