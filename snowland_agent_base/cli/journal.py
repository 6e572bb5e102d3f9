"""`snowland journal`: the journal as a file for a spreadsheet or another program."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from ..core.errors import ConfigurationError, InputError
from ..core.plain import JsonObject, as_text
from ..core.text import excerpt, printable
from .outputs import private_file
from .records import Thread, is_database
from .support import load_object

if TYPE_CHECKING:
    from ..journal import Journal

app = typer.Typer(help="Export the journal.", no_args_is_help=True)

_ADDRESS = ("actor", "kind", "user_id", "thread_id", "run_id", "agent")
_OWN_COLUMNS = ("text", "tool", "status", "approver")
_MAX_CELL = 32_000  # Excel holds 32,767 characters.
# A spreadsheet would run these as formulas, or turn them into numbers and dates and lose digits.
_NOT_KEPT_AS_TEXT = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]|[\d\s.,:/eE+%-]+\Z")
# Where a semicolon or a tab is the separator, what follows one begins a cell.
_FORMULA_WITHIN = re.compile(r"(?<=[;\t\n])(?=[ \"]*[=+@-][^ ])")


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"


@app.command()
def export(
    target: Annotated[str, typer.Argument(help="An agent or a Journal as module:name, or its database.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")] = None,
    form: Annotated[Format | None, typer.Option("--format", help="By default the file's, or csv.")] = None,
    user: Annotated[str | None, typer.Option("--user", "-u", help="Only this user.")] = None,
    thread: Thread = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as decision.")] = None,
    after: Annotated[int, typer.Option(help="Only entries with a higher id.")] = 0,
) -> None:
    """Write the entries, the oldest first. In CSV, nothing that anyone wrote can run as a formula."""
    if output is not None and output.suffix.lower() in (".xlsx", ".xls"):
        raise InputError("Name a .csv file, which Excel opens, or a .jsonl file.")
    is_jsonl = form is Format.jsonl or (form is None and output is not None and ".json" in output.suffix)
    write = _write_jsonl if is_jsonl else _write_csv
    with _opened(target) as journal:
        journal.entries(user_id=user, thread_id=thread, kind=kind, after=after, limit=1)  # It checks them.
        entries = _entries(journal, user, thread, kind, after)
        if output is None:
            write(entries, sys.stdout)
            return
        # Without the byte-order mark, Excel garbles Chinese.
        with private_file(output, "utf-8" if is_jsonl else "utf-8-sig") as file:
            write(entries, file)


def _entries(
    journal: "Journal", user_id: str | None, thread_id: str | None, kind: str | None, after: int
) -> Iterator[JsonObject]:
    while page := journal.entries(user_id=user_id, thread_id=thread_id, kind=kind, after=after, limit=1000):
        yield from page
        after = page[-1]["id"]


def _write_jsonl(entries: Iterable[JsonObject], file: TextIO) -> None:
    for entry in entries:
        line = json.dumps(entry, ensure_ascii=False)
        print(line if line.isprintable() else json.dumps(entry), file=file)


def _write_csv(entries: Iterable[JsonObject], file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("id", "time", *_ADDRESS, *_OWN_COLUMNS, "data"))
    for entry in entries:
        data = entry["data"]
        rest = {name: value for name, value in data.items() if name not in _OWN_COLUMNS}
        cells = [*map(entry.get, _ADDRESS), *map(data.get, _OWN_COLUMNS), rest or None]
        time = datetime.fromtimestamp(entry["time"], UTC).isoformat(timespec="seconds")
        writer.writerow((entry["id"], time, *map(_cell, cells)))


def _cell(value: object) -> str:
    text = "" if value is None else printable(excerpt(as_text(value), _MAX_CELL))
    text = _FORMULA_WITHIN.sub("'", text)
    return f"'{text}" if _NOT_KEPT_AS_TEXT.match(text) else text


@contextmanager
def _opened(target: str) -> Iterator["Journal"]:
    from ..agent import BaseAgent
    from ..journal import Journal
    from ..store.database import open_database

    if is_database(target):
        with closing(open_database(target)) as database:
            # A mistyped address must not pass for an empty journal, nor be given tables.
            if not database.version("journal"):
                raise ConfigurationError(
                    "That database holds no journal. Name its database, or module:agent."
                )
        found = Journal(target)
    else:
        found = load_object(target)
    journal = Journal.of(found) if isinstance(found, BaseAgent) else found
    if not isinstance(journal, Journal):
        raise ConfigurationError(f"{target} is not a Journal, nor an agent that has one.")
    with closing(found):
        yield journal
