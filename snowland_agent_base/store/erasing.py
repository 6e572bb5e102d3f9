"""One user's rows in the ledger: reading them out, and erasing them down to the bytes on disk."""

import hashlib
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.errors import LedgerError
from ..core.plain import JsonObject
from .database import BUSY_SECONDS, Database, Sqlite
from .savers import database_behind, is_a

if TYPE_CHECKING:
    from .ledger import Ledger

ERASED = "erased-"  # How a pseudonym begins.
#: Tables whose rows go with their user. Each has the columns `user_id` and `thread_id`.
PERSONAL_TABLES = (
    "snowland_events",  # This comes first, or notifications could be made of it again.
    "snowland_attachments",
    "snowland_handoffs",
    "snowland_deliveries",
    "snowland_lessons",
    "snowland_commands",
    "snowland_exchanges",
)
#: What becomes of each of the ledger's other tables. A test holds these two lists against the schema.
OTHER_TABLES = {
    "snowland_files": "deleted by their user",
    "snowland_threads": "deleted with the thread",
    "snowland_heads": "deleted with the thread",
    "snowland_approvals": "kept for the audit, without their words",
    "snowland_approval_terms": "deleted with the words of their approval",
    "snowland_effects": "kept for the audit, without their words",
    "snowland_targets": "where notifications go",
    "snowland_routines": "the apprentice's, which learns them again without the user's turns",
    "snowland_write_keys": "hashes, kept against a second payment",
    "snowland_marks": "counters",
    "snowland_tallies": "counters",
    "snowland_versions": "formats",
}

_APPROVAL = [
    "id",
    "thread_id",
    "tool",
    "tool_input",
    "edited_input",
    "status",
    "reason",
    "created_at",
    "decided_at",
]
_EFFECT = "id, thread_id, tool, tool_input, status, result, created_at"
_SEALED = ("tool_input", "result", "data")


def pseudonym(user_id: str) -> str:
    """What the audit calls an erased user. Whoever knows the id can still find their payments by it."""
    return f"{ERASED}{hashlib.sha256(user_id.encode()).hexdigest()[:24]}"


def export_rows(ledger: "Ledger", user_id: str) -> JsonObject:
    """The user's requests, writes, and files in base 64. The names of staff are left out."""

    def rows(table: str, columns: str) -> list[JsonObject]:
        query = f"SELECT {columns} FROM {table} WHERE user_id = ? ORDER BY created_at"
        return [
            {name: ledger.sealer.unseal(value) if name in _SEALED else value for name, value in row.items()}
            for row in ledger.database.run(query, (user_id,))
        ]

    ledger.install()
    return {
        "approvals": [
            {name: value for name, value in record.items() if name in _APPROVAL}
            for record in ledger.approvals.of_user(user_id)
        ],
        "writes": rows("snowland_effects", _EFFECT),
        "attachments": rows("snowland_files", "id, media_type, size, created_at, data"),
    }


def erase_rows(ledger: "Ledger", user_id: str, thread_ids: Sequence[str]) -> None:
    """Approvals and writes stay, for the audit and against a second payment, but without their words."""
    ledger.install()
    run = ledger.database.run
    for table in PERSONAL_TABLES:
        run(f"DELETE FROM {table} WHERE user_id = ?", (user_id,))
        for thread_id in thread_ids:
            run(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,), durable=False)
    run("DELETE FROM snowland_files WHERE user_id = ?", (user_id,))
    ledger.approvals.erase_user(user_id, pseudonym(user_id))
    run(
        "UPDATE snowland_effects SET user_id = ?, tool_input = ?, result = NULL, error = NULL "
        "WHERE user_id = ?",
        (pseudonym(user_id), "{}", user_id),
    )


def scrub_saver(saver: object, scrubbed: Database) -> None:
    """Scrub a SQLite saver's file, unless it is the one that has been `scrubbed` already."""
    database = database_behind(saver) if is_a(saver, "SqliteSaver") else None
    if not isinstance(database, Sqlite) or (isinstance(scrubbed, Sqlite) and scrubbed.path == database.path):
        return
    try:
        scrub(database)
    finally:
        database.close()


def scrub(database: Database) -> None:
    """Rewrite a SQLite file and empty its log, since deleted text lingers in both."""
    if not isinstance(database, Sqlite) or not database.shared:
        return
    database.run("VACUUM")
    deadline = time.monotonic() + BUSY_SECONDS
    while database.run("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"]:
        if time.monotonic() > deadline:
            raise LedgerError(
                f"The rows are deleted, but a reader keeps their old pages in the log of {database.path}. "
                "Erase the user again once that reader has finished."
            )
        time.sleep(0.02)
