"""The SQLite file of a knowledge base, which several processes may read and write."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.errors import FormatVersionError, LedgerError
from ...store.database import Sqlite
from ..entries import FORMAT, MemoryStoreError, check_format

# The file's format is its `user_version`. Files of the first release have these tables already.
_TABLES = [
    """CREATE TABLE IF NOT EXISTS state (
        one INTEGER PRIMARY KEY, revision INTEGER NOT NULL, embedding TEXT NOT NULL)""",
    "INSERT OR IGNORE INTO state VALUES (1, 0, '')",
    """CREATE TABLE IF NOT EXISTS items (
        id TEXT PRIMARY KEY, question TEXT, text TEXT NOT NULL, source TEXT NOT NULL, metadata TEXT NOT NULL,
        question_key TEXT UNIQUE, file TEXT)""",
    """CREATE TABLE IF NOT EXISTS passages (
        number INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL REFERENCES items ON DELETE CASCADE,
        text TEXT NOT NULL, vector BLOB)""",
    "CREATE INDEX IF NOT EXISTS passages_by_item ON passages (item)",
    f"PRAGMA user_version = {FORMAT}",
]


class Database:
    def __init__(self, path: Path | None) -> None:
        self._name = f"The knowledge base {path or 'in memory'}"
        self._sqlite = Sqlite(str(path or ":memory:"))
        self._is_set_up = False

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            self._set_up()
            with self._sqlite.lock, self._sqlite.connection as connection:
                if write:
                    connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
                if write:
                    connection.execute("UPDATE state SET revision = revision + 1")
        except FormatVersionError:
            raise
        except (sqlite3.Error, OSError, LedgerError) as error:
            raise MemoryStoreError(f"{self._name} failed: {error.__cause__ or error}.") from error

    def close(self) -> None:
        self._sqlite.close()
        self._is_set_up = False

    def _set_up(self) -> None:
        if not self._is_set_up:
            version = self._sqlite.run("SELECT * FROM pragma_user_version")[0]["user_version"]
            check_format(version, self._name)
            if not version:
                self._sqlite.install("knowledge", [_TABLES])
            self._is_set_up = True
