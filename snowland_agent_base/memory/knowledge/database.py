"""The SQLite file of a knowledge base, which several processes may read and write."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..entries import FORMAT, MemoryStoreError, check_format

BUSY_SECONDS = 30.0
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state (
    one INTEGER PRIMARY KEY, revision INTEGER NOT NULL, embedding TEXT NOT NULL
);
INSERT OR IGNORE INTO state VALUES (1, 0, '');
CREATE TABLE IF NOT EXISTS items (
    id TEXT PRIMARY KEY, question TEXT, text TEXT NOT NULL, source TEXT NOT NULL, metadata TEXT NOT NULL,
    question_key TEXT UNIQUE, file TEXT
);
CREATE TABLE IF NOT EXISTS passages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL REFERENCES items ON DELETE CASCADE,
    text TEXT NOT NULL, vector BLOB
);
CREATE INDEX IF NOT EXISTS passages_by_item ON passages (item);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """One connection, opened on first use, and used by one thread at a time."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._pid = 0

    def one(self, statement: str, *values: object) -> Any:
        with self._lock:
            try:
                rows = self._open().execute(statement, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
        return rows[0] if rows else None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._open() as connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
                    if write:
                        connection.execute("UPDATE state SET revision = revision + 1")
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def close(self) -> None:
        with self._lock:
            if self._path and self._connection and self._pid == os.getpid():
                self._connection.close()
                self._connection = None

    def _failure(self, error: Exception) -> MemoryStoreError:
        return MemoryStoreError(f"The knowledge base {self._path or 'in memory'} failed: {error}.")

    def _open(self) -> sqlite3.Connection:
        # A connection to a file must not cross a fork.
        if self._connection is None or (self._path and self._pid != os.getpid()):
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self._path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._set_up(connection)
            except BaseException:
                connection.close()
                raise
            self._connection, self._pid = connection, os.getpid()
        return self._connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        check_format(version, f"The knowledge base {self._path}")
        connection.execute("PRAGMA foreign_keys = ON")
        deadline = time.monotonic() + BUSY_SECONDS
        while not version:
            try:
                connection.execute("PRAGMA journal_mode = WAL")  # SQLite does not wait for this one's lock.
                connection.executescript(_SCHEMA)
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
