"""The journal's table. Triggers make the database itself refuse to change or remove a row."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..store.database import Database, Postgres, Row
from .entries import Entry

_TABLE = [
    """CREATE TABLE snowland_journal (
        id {serial}, key TEXT NOT NULL UNIQUE, time DOUBLE PRECISION NOT NULL, actor TEXT NOT NULL,
        kind TEXT NOT NULL, user_id TEXT, thread_id TEXT, run_id TEXT, agent TEXT, data TEXT NOT NULL)""",
    "CREATE INDEX snowland_journal_user ON snowland_journal (user_id, id)",
    "CREATE INDEX snowland_journal_thread ON snowland_journal (thread_id, id)",
]
# Append a list to both to change the schema; never edit one that has been released.
SQLITE_MIGRATIONS = [
    [
        *_TABLE,
        """CREATE TRIGGER snowland_journal_update BEFORE UPDATE ON snowland_journal
           BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END""",
        """CREATE TRIGGER snowland_journal_delete BEFORE DELETE ON snowland_journal
           BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END""",
        # INSERT OR REPLACE removes a row without firing the trigger above.
        """CREATE TRIGGER snowland_journal_replace BEFORE INSERT ON snowland_journal
           WHEN EXISTS (SELECT 1 FROM snowland_journal WHERE id = NEW.id OR key = NEW.key)
           BEGIN SELECT RAISE(IGNORE); END""",
    ]
]
POSTGRES_MIGRATIONS = [
    [
        *_TABLE,
        """CREATE OR REPLACE FUNCTION snowland_journal_refuse() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE EXCEPTION 'the journal is append-only'; END $$""",
        """CREATE TRIGGER snowland_journal_change BEFORE UPDATE OR DELETE OR TRUNCATE ON snowland_journal
           FOR EACH STATEMENT EXECUTE FUNCTION snowland_journal_refuse()""",
    ]
]

_COLUMNS = ", ".join(("id", *Entry._fields[1:]))
_MARKS = f"({', '.join('?' * len(Entry._fields))})"


class Store:
    def __init__(self, database: Database) -> None:
        database.install(
            "journal", POSTGRES_MIGRATIONS if isinstance(database, Postgres) else SQLITE_MIGRATIONS
        )
        self._run, self.close = database.run, database.close

    def append(self, entries: Sequence[Entry]) -> None:
        """Safe to repeat."""
        self._run(
            f"INSERT INTO snowland_journal ({', '.join(Entry._fields)}) "
            f"VALUES {', '.join([_MARKS] * len(entries))} ON CONFLICT (key) DO NOTHING",
            [value for entry in entries for value in entry],
        )

    def select(self, conditions: Mapping[str, Any], limit: int, *, newest_first: bool) -> list[Row]:
        """`conditions` maps SQL with one `?` to its value. One whose value is None is left out."""
        given = {sql: value for sql, value in conditions.items() if value is not None}
        rows = self._run(
            f"SELECT {_COLUMNS} FROM snowland_journal WHERE {' AND '.join(given) or '1 = 1'} "
            f"ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?",
            (*given.values(), limit),
        )
        return [{**row, "data": json.loads(row["data"])} for row in rows]
