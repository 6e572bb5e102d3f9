"""The shop's database: JSON records in SQLite, and a receipt for each change.

The view "" is the shop itself. Any other view reads through to it and keeps its own changes, so that
tests and trials can run side by side without copying it.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from snowland_agent_base import ConfigurationError, FormatVersionError, ToolContext

Record = dict[str, Any]
Tables = dict[str, dict[str, Record]]  # By kind, then by id.

FORMAT = 1
_SCHEMA = (
    "CREATE TABLE records (view TEXT, kind TEXT, id TEXT, body TEXT NOT NULL, PRIMARY KEY (view, kind, id))",
    "CREATE TABLE receipts (key TEXT PRIMARY KEY, view TEXT NOT NULL, changed TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)


class Records:
    """One transaction's records. Change those that `get` gives you in place."""

    def __init__(self, connection: sqlite3.Connection, view: str) -> None:
        self.connection, self.view = connection, view
        self._open: dict[tuple[str, str], tuple[str, Record]] = {}  # As it was read, and as it is now.

    def get(self, kind: str, key: str) -> Record | None:
        if (kind, key) not in self._open:
            query = (
                "SELECT body FROM records WHERE view IN ('', ?) AND kind = ? AND id = ? ORDER BY view DESC"
            )
            if (row := self.connection.execute(query, (self.view, kind, key)).fetchone()) is None:
                return None
            self._open[kind, key] = row[0], json.loads(row[0])
        return self._open[kind, key][1]

    def add(self, kind: str, key: str, record: Record) -> None:
        self._open[kind, key] = "", record

    def scan(self, kind: str) -> dict[str, Record]:
        """Every record of a kind, to read."""
        query = "SELECT id, body FROM records WHERE view IN ('', ?) AND kind = ? ORDER BY view"
        return {key: json.loads(body) for key, body in self.connection.execute(query, (self.view, kind))}

    def changed(self) -> Tables:
        tables: Tables = {}
        for (kind, key), (stored, record) in self._open.items():
            if json.dumps(record) != stored:
                tables.setdefault(kind, {})[key] = record
        return tables


class Shop:
    """`view_of(call)` names the view in which a call works."""

    def __init__(self, path: str | Path, view_of: Callable[[ToolContext], str] = lambda call: "") -> None:
        self.path, self.view_of = Path(path), view_of
        try:
            self._install()
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(f"Cannot open the shop in {path}: {error}.") from error

    def _install(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as connection:
            if self._format(connection) == FORMAT:
                return
        with self._transaction("IMMEDIATE") as connection:
            if self._format(connection) == 0:  # Another worker may have been first.
                for statement in _SCHEMA:
                    connection.execute(statement)

    def _format(self, connection: sqlite3.Connection) -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise FormatVersionError(f"{self.path} has format {found}; this example reads {FORMAT}.")
        return found

    @contextmanager
    def _transaction(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        # A connection each time, as tools run on many threads. It gives up before the tool's 30 s timeout,
        # so a busy database is a plain failure and not an unknown outcome.
        with closing(sqlite3.connect(self.path, timeout=20, isolation_level=None)) as connection:
            connection.execute(f"BEGIN {mode}")
            yield connection
            connection.execute("COMMIT")

    def fill(self, tables: Tables) -> bool:
        """Store the first records. False, with nothing changed, if there are some already."""
        with self._transaction("IMMEDIATE") as connection:
            if connection.execute("SELECT 1 FROM records").fetchone():
                return False
            _store(connection, "", tables)
            return True

    @contextmanager
    def reading(self, call: ToolContext) -> Iterator[Records]:
        """Whatever is changed here is dropped."""
        with self._transaction() as connection:
            yield Records(connection, self.view_of(call))

    @contextmanager
    def writing(self, call: ToolContext) -> Iterator[Records]:
        """All changes and their receipt are stored together, or none of them."""
        with self._transaction("IMMEDIATE") as connection:
            yield (records := Records(connection, self.view_of(call)))
            self._save(records, call.idempotency_key)

    def _save(self, records: Records, key: str) -> None:
        changed = records.changed()
        _store(records.connection, records.view, changed)
        receipt = (key, records.view, json.dumps(changed))
        records.connection.execute("INSERT INTO receipts VALUES (?, ?, ?)", receipt)

    def receipt(self, key: str) -> Tables | None:
        """The records as the call with this idempotency key left them; None if it stored nothing."""
        with self._transaction() as connection:
            row = connection.execute("SELECT changed FROM receipts WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def contents(self, view: str = "") -> Tables:
        """The records that a view holds itself: for any but "", those that it changed."""
        tables: Tables = {}
        with self._transaction() as connection:
            for kind, key, body in connection.execute(
                "SELECT kind, id, body FROM records WHERE view = ?", (view,)
            ):
                tables.setdefault(kind, {})[key] = json.loads(body)
        return tables


def _store(connection: sqlite3.Connection, view: str, tables: Tables) -> None:
    rows = ((view, kind, key, json.dumps(record)) for kind in tables for key, record in tables[kind].items())
    connection.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", rows)
