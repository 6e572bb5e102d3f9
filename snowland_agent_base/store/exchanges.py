"""Which run answered which request of a client that sends its whole conversation, and no ids.

A row holds only digests of what was said. It is deleted with its thread.
"""

from dataclasses import astuple, dataclass, replace

from .database import Statement

MAX_ROWS_IN_MEMORY = 100_000

SCHEMA = [
    """CREATE TABLE snowland_exchanges (
        id TEXT PRIMARY KEY, user_id TEXT NOT NULL, thread_id TEXT NOT NULL, parent_id TEXT NOT NULL,
        request TEXT NOT NULL, news_from INTEGER NOT NULL, news_to INTEGER NOT NULL, runs INTEGER NOT NULL,
        delivered INTEGER NOT NULL, ending TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL)""",
    # Of several requests that follow one reply, only the first goes on in that reply's thread.
    "CREATE UNIQUE INDEX snowland_exchanges_next ON snowland_exchanges (thread_id, parent_id)",
    "CREATE INDEX snowland_exchanges_request ON snowland_exchanges (user_id, request)",
    "CREATE INDEX snowland_exchanges_ending ON snowland_exchanges (user_id, ending)",
]


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request and its reply. Its id is its run's idempotency key."""

    id: str
    user_id: str
    thread_id: str
    #: The exchange whose reply it follows; empty for the first.
    parent_id: str
    #: A digest of all its messages.
    request: str
    #: The span of the thread's messages that the client had not seen, such as the outcome of an approval.
    news_from: int
    news_to: int
    #: False if the reply is only the news, because they end with a question.
    runs: bool
    #: How many of the thread's messages the client has been given.
    delivered: int
    #: A digest of its last message and the reply, which a client that trims its history still sends.
    ending: str
    created_at: float


class ExchangeTable:
    """Every method blocks."""

    def __init__(self, run: Statement, *, is_in_memory: bool) -> None:
        self._run = run
        self._is_in_memory = is_in_memory

    def add(self, exchange: Exchange) -> Exchange | None:
        """Store it, unless its id is stored already. None if another exchange has its place in the thread."""
        values = [int(value) if isinstance(value, bool) else value for value in astuple(exchange)]
        marks = ", ".join("?" * len(values))
        self._run(f"INSERT INTO snowland_exchanges VALUES ({marks}) ON CONFLICT DO NOTHING", values)
        if self._is_in_memory:
            last = "SELECT MAX(rowid) FROM snowland_exchanges"
            self._run(f"DELETE FROM snowland_exchanges WHERE rowid <= ({last}) - ?", (MAX_ROWS_IN_MEMORY,))
        return self.get(exchange.id)

    def get(self, exchange_id: str) -> Exchange | None:
        return next(iter(self._latest("id = ?", exchange_id)), None)

    def finish(self, exchange_id: str, delivered: int, ending: str) -> None:
        self._run(
            "UPDATE snowland_exchanges SET delivered = ?, ending = ? WHERE id = ?",
            (delivered, ending, exchange_id),
            durable=False,
        )

    def by_request(self, user_id: str, request: str) -> Exchange | None:
        return next(iter(self._latest("user_id = ? AND request = ?", user_id, request)), None)

    def by_ending(self, user_id: str, ending: str) -> list[Exchange]:
        return self._latest("user_id = ? AND ending = ?", user_id, ending)

    def is_continued(self, exchange: Exchange) -> bool:
        return bool(self._latest("thread_id = ? AND parent_id = ?", exchange.thread_id, exchange.id))

    def forget(self, thread_id: str) -> None:
        self._run("DELETE FROM snowland_exchanges WHERE thread_id = ?", (thread_id,))

    def _latest(self, condition: str, *values: str) -> list[Exchange]:
        query = f"SELECT * FROM snowland_exchanges WHERE {condition} ORDER BY created_at DESC LIMIT 20"
        return [replace(Exchange(**row), runs=bool(row["runs"])) for row in self._run(query, values)]
