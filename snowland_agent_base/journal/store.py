"""The journal's table. Triggers make the database itself refuse to change or remove a row.

The one change that they allow is an erasure: a row passes to the pseudonym of a user who is recorded as
erased, and loses its data.
"""

import json
import time
from collections.abc import Mapping, Sequence

from ..core.plain import to_json
from ..store.database import Database, Postgres, Row
from ..store.erasing import pseudonym, scrub
from .entries import AUDITED_FIELDS, AUDITED_KINDS, Entry

BATCH = 80  # Entries in one statement.

_TABLE = [
    """CREATE TABLE snowland_journal (
        id {serial}, key TEXT NOT NULL UNIQUE, time DOUBLE PRECISION NOT NULL, actor TEXT NOT NULL,
        kind TEXT NOT NULL, user_id TEXT, thread_id TEXT, run_id TEXT, agent TEXT, data TEXT NOT NULL)""",
    "CREATE INDEX snowland_journal_user ON snowland_journal (user_id, id)",
    "CREATE INDEX snowland_journal_thread ON snowland_journal (thread_id, id)",
]
_FORMAT_2 = [
    "CREATE TABLE snowland_journal_erased (pseudonym TEXT PRIMARY KEY, time DOUBLE PRECISION NOT NULL)",
    "CREATE TABLE snowland_journal_cursors (source TEXT PRIMARY KEY, position BIGINT NOT NULL)",
    "CREATE TABLE snowland_journal_start (time DOUBLE PRECISION NOT NULL)",
    "INSERT INTO snowland_journal_start VALUES ({now})",
]
_IS_AN_ERASURE = """
    (NEW.id, NEW.key, NEW.time, NEW.actor, NEW.kind) = (OLD.id, OLD.key, OLD.time, OLD.actor, OLD.kind)
    AND NEW.user_id <> coalesce(OLD.user_id, '')
    AND EXISTS (SELECT 1 FROM snowland_journal_erased WHERE pseudonym = NEW.user_id)"""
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
    ],
    [
        *_FORMAT_2,
        "DROP TRIGGER snowland_journal_update",
        f"""CREATE TRIGGER snowland_journal_update BEFORE UPDATE ON snowland_journal
            WHEN NOT coalesce({_IS_AN_ERASURE}, 0)
            BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END""",
    ],
]
POSTGRES_MIGRATIONS = [
    [
        *_TABLE,
        """CREATE OR REPLACE FUNCTION snowland_journal_refuse() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE EXCEPTION 'the journal is append-only'; END $$""",
        """CREATE TRIGGER snowland_journal_change BEFORE UPDATE OR DELETE OR TRUNCATE ON snowland_journal
           FOR EACH STATEMENT EXECUTE FUNCTION snowland_journal_refuse()""",
    ],
    [
        *_FORMAT_2,
        "DROP TRIGGER snowland_journal_change ON snowland_journal",
        """CREATE TRIGGER snowland_journal_change BEFORE DELETE OR TRUNCATE ON snowland_journal
           FOR EACH STATEMENT EXECUTE FUNCTION snowland_journal_refuse()""",
        f"""CREATE OR REPLACE FUNCTION snowland_journal_erase() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN IF {_IS_AN_ERASURE} THEN RETURN NEW; END IF;
            RAISE EXCEPTION 'the journal is append-only'; END $$""",
        """CREATE TRIGGER snowland_journal_update BEFORE UPDATE ON snowland_journal
           FOR EACH ROW EXECUTE FUNCTION snowland_journal_erase()""",
    ],
]

_COLUMNS = ", ".join(("id", *Entry._fields[1:]))
_MARKS = f"({', '.join('?' * (len(Entry._fields) + 2))})"
_VALUES = ", ".join(f"column{number}" for number in range(3, len(Entry._fields) + 3))


class Store:
    def __init__(self, database: Database) -> None:
        database.install(
            "journal", POSTGRES_MIGRATIONS if isinstance(database, Postgres) else SQLITE_MIGRATIONS
        )
        self._database = database
        self._run = database.run

    def append(self, entries: Sequence[Entry]) -> None:
        """Safe to repeat. What another worker still had queued when its user was erased is left out."""
        rows = [(at, entry.user_id and pseudonym(entry.user_id), *entry) for at, entry in enumerate(entries)]
        self._run(
            f"INSERT INTO snowland_journal ({', '.join(Entry._fields)}) "
            f"SELECT {_VALUES} FROM (VALUES {', '.join([_MARKS] * len(rows))}) AS v WHERE NOT EXISTS "
            "(SELECT 1 FROM snowland_journal_erased WHERE pseudonym = column2 AND time >= column4) "
            "ORDER BY column1 ON CONFLICT (key) DO NOTHING",
            [value for row in rows for value in row],
        )

    def erase(self, user_id: str, thread_ids: Sequence[str]) -> None:
        name = pseudonym(user_id)
        self._run(
            "INSERT INTO snowland_journal_erased VALUES (?, ?) "
            "ON CONFLICT (pseudonym) DO UPDATE SET time = excluded.time",
            (name, time.time()),
        )
        self._erase(name, "user_id = ?", user_id)
        for thread_id in thread_ids:
            self._erase(name, "user_id IS NULL AND thread_id = ?", thread_id)
        scrub(self._database)

    def _erase(self, name: str, where: str, value: str) -> None:
        change = "UPDATE snowland_journal SET user_id = ?, data = ? WHERE"
        kinds = ", ".join(f"'{kind}'" for kind in AUDITED_KINDS)
        for row in self._run(f"SELECT * FROM snowland_journal WHERE {where} AND kind IN ({kinds})", (value,)):
            kept = {field: item for field, item in json.loads(row["data"]).items() if field in AUDITED_FIELDS}
            self._run(f"{change} id = ? AND {where}", (name, to_json(kept), row["id"], value), durable=False)
        self._run(f"{change} {where}", (name, "{}", value))

    def began_at(self) -> float:
        """Events from before the journal existed are not copied into it."""
        return float(self._run("SELECT time FROM snowland_journal_start")[0]["time"])

    def cursor(self, source: str) -> int:
        rows = self._run("SELECT position FROM snowland_journal_cursors WHERE source = ?", (source,))
        return int(rows[0]["position"]) if rows else 0

    def move_cursor(self, source: str, position: int) -> None:
        self._run(
            "INSERT INTO snowland_journal_cursors VALUES (?, ?) "
            "ON CONFLICT (source) DO UPDATE SET position = excluded.position",
            (source, position),
            durable=False,
        )

    def close(self) -> None:
        self._database.close()

    def select(self, conditions: Mapping[str, object], limit: int, *, newest_first: bool) -> list[Row]:
        """`conditions` maps SQL with one `?` to its value. One whose value is None is left out."""
        given = {sql: value for sql, value in conditions.items() if value is not None}
        rows = self._run(
            f"SELECT {_COLUMNS} FROM snowland_journal WHERE {' AND '.join(given) or '1 = 1'} "
            f"ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?",
            (*given.values(), limit),
        )
        return [{**row, "data": json.loads(row["data"])} for row in rows]
