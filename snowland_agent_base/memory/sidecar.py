"""A SQLite file beside embedded Chroma, which any process may read and write.

It holds letters, which are memories that Chroma does not have yet, and a snapshot of each user's index. A
user's memories are always their snapshot and their letters together: a letter is removed only after the
snapshot has taken it in. A user with no row among the snapshots has nothing in Chroma.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..store.database import Row, Sqlite
from ..store.erasing import scrub
from .entries import Entry, MemoryStoreError, scope_of

MAX_LETTERS = 100_000

# Append a list to change the schema; never edit one that has been released.
MIGRATIONS = [
    [
        "CREATE TABLE letters (number INTEGER PRIMARY KEY, scope TEXT NOT NULL, letter TEXT NOT NULL)",
        "CREATE INDEX letters_by_scope ON letters (scope)",
        "CREATE TABLE snapshots (scope TEXT PRIMARY KEY, snapshot BLOB)",
        "CREATE TABLE label (stamp TEXT)",
        "INSERT INTO label VALUES (NULL)",
    ]
]


class Letter(NamedTuple):
    number: int
    scope: str
    user_id: str | None
    entries: list[Entry]


class Sidecar:
    def __init__(self, path: Path | None) -> None:
        self._database = Sqlite(str(path or ":memory:"))
        self._is_installed = False

    def _run(self, sql: str, values: Sequence[object] = (), *, durable: bool = True) -> list[Row]:
        if not self._is_installed:
            self._database.install("memory", MIGRATIONS)
            self._is_installed = True
        return self._database.run(sql, values, durable=durable)

    def post(self, user_id: str | None, entries: Sequence[Entry]) -> None:
        """Once this returns, the entries outlast a crash."""
        posted = self._run(
            "INSERT INTO letters (scope, letter) SELECT ?, ? "
            "WHERE coalesce((SELECT max(number) FROM letters) - (SELECT min(number) FROM letters), 0) < ?",
            (scope_of(user_id), json.dumps([user_id, entries]), MAX_LETTERS),
        )
        if not posted:
            raise MemoryStoreError(f"{MAX_LETTERS:,} memories already wait to be embedded and stored.")

    def letters(self, scope: str) -> list[Letter]:
        return [_letter(row) for row in self._run("SELECT * FROM letters WHERE scope = ?", (scope,))]

    def oldest_letters(self, limit: int) -> list[Letter]:
        """The first letters, with all the others of their users."""
        first = "SELECT scope FROM letters ORDER BY number LIMIT ?"
        return [
            _letter(row) for row in self._run(f"SELECT * FROM letters WHERE scope IN ({first})", (limit,))
        ]

    def remove(self, letters: Iterable[Letter]) -> None:
        numbers = json.dumps([letter.number for letter in letters])
        self._run("DELETE FROM letters WHERE number IN (SELECT value FROM json_each(?))", (numbers,))

    def withdraw(self, letters: Iterable[Letter], ids: Collection[str]) -> None:
        """Take entries out of letters."""
        for letter in letters:
            kept = [entry for entry in letter.entries if entry.id not in ids]
            if not kept:
                self.remove([letter])
            elif len(kept) < len(letter.entries):
                text = json.dumps([letter.user_id, kept])
                self._run("UPDATE letters SET letter = ? WHERE number = ?", (text, letter.number))

    def remove_all_letters(self) -> None:
        self._run("DELETE FROM letters")

    def snapshot(self, scope: str) -> bytes | None:
        """None if Chroma has nothing of this user, and empty if their index must be read from Chroma."""
        rows = self._run("SELECT snapshot FROM snapshots WHERE scope = ?", (scope,))
        return rows[0]["snapshot"] if rows else None

    def save(self, snapshots: Mapping[str, bytes], *, durable: bool = False) -> None:
        remaining = iter(snapshots.items())
        while batch := list(islice(remaining, 400)):
            self._run(
                f"INSERT OR REPLACE INTO snapshots VALUES {', '.join(['(?, ?)'] * len(batch))}",
                [value for pair in batch for value in pair],
                durable=durable,
            )

    def forget(self, scope: str) -> None:
        self._run("DELETE FROM snapshots WHERE scope = ?", (scope,))

    @property
    def stamp(self) -> str | None:
        """The state of the collection of which the snapshots were made."""
        stamp: str | None = self._run("SELECT stamp FROM label")[0]["stamp"]
        return stamp

    def label(self, stamp: str | None) -> None:
        self._run("UPDATE label SET stamp = ?", (stamp,))

    def start_afresh(self, stamp: str, scopes: Iterable[str]) -> None:
        """Keep no snapshot, but note the users whom Chroma has."""
        self.label(None)
        self._run("DELETE FROM snapshots")
        self.save(dict.fromkeys(scopes, b""))
        self.label(stamp)

    def scrub(self) -> None:
        scrub(self._database)

    def close(self) -> None:
        self._database.close()
        self._is_installed = False


def _letter(row: Row) -> Letter:
    user_id, entries = json.loads(row["letter"])
    return Letter(row["number"], row["scope"], user_id, list(map(Entry._make, entries)))
