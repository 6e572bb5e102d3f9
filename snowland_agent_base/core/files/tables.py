"""Tables from CSV, TSV, xlsx, JSON Lines and JSON, with columns found by their headers."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text import normalize
from .decoding import MAX_BYTES, FilePath, decode, read_bytes, read_text, without_fence
from .grids import MAX_TITLE_ROWS, SAMPLE, Cells, delimited_rows, likely_separators
from .workbooks import workbook_sheets

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


class NoHeaderError(InputError):
    """No row names the columns that were asked for."""


class Row(dict[str, Any]):
    """One record by field. `line` is where it starts; `where` names file and line, for messages.

    Every field is present, as stripped text ("" if absent). Only JSON's lists and objects stay as they are.
    """

    line: int
    where: str


def read_table(
    path: FilePath,
    columns: Mapping[str, Sequence[str]],
    required: Collection[str] | None = None,
    max_bytes: int = MAX_BYTES,
) -> list[Row]:
    """The rows of a table. `columns` maps each field to the other headers that may stand for it, best first.

    Each field in `required` (by default, all) needs a column, and a value in every row. Other columns are
    ignored. Of a workbook, every visible sheet that has the columns is read.
    """
    table = _Table(str(path), columns, tuple(columns if required is None else required))
    data = read_bytes(path, max_bytes)
    if data.startswith(b"PK\x03\x04"):
        return table.from_workbook(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as plain xlsx or CSV.")
    text = without_fence(decode(data, path))
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text):
        return [table.from_object(value, line) for line, value in json_records(text, path, table)]
    return table.from_delimited(text)


def read_json_pairs(path: FilePath) -> tuple[tuple[str, Any], ...]:
    """The keys and values of a file that is one JSON object; none of any other, which may be a table.

    Objects at every depth are tuples of pairs, since a dict would hide a repeated key.
    """
    text = without_fence(read_text(path))
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return ()
    return pairs if isinstance(pairs, tuple) else ()


def _key(header: str) -> str:
    """A header without its case, spacing, marks or a closing remark such as "(required)"."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\s?\([^()]*\)$", "", normalize(header[:200])))


class _Table:
    def __init__(self, name: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> None:
        self.name = name
        self.columns = columns
        self.required = required
        self.keys = {
            field: [_key(header) for header in (field, *others)] for field, others in columns.items()
        }
        self.known: dict[tuple[str, ...], dict[str, int]] = {}

    def positions(self, headers: Iterable[str]) -> dict[str, int]:
        """Where each field stands among these headers."""
        headers = tuple(headers)
        if headers not in self.known:
            keys = [_key(header) for header in headers]
            found = self.known.setdefault(headers, {})
            for field, accepted in self.keys.items():
                free = (keys.index(key) for key in accepted if key in keys)
                position = next((index for index in free if index not in found.values()), None)
                if position is not None:
                    found[field] = position
        return self.known[headers]

    def header(self, rows: Iterable[Cells]) -> Cells | None:
        """The header, below any title rows: the first of the rows that name the most fields."""
        filled = islice((row for row in rows if any(row[1])), MAX_TITLE_ROWS)
        named = [row for row in filled if set(self.required) <= self.positions(row[1]).keys()]
        best = max(named, key=lambda row: (len(self.positions(row[1])), len(row[1]) > 1), default=None)
        return best if best and self.positions(best[1]) else None

    def wanted(self, fields: Iterable[str]) -> str:
        spellings = (dict.fromkeys((field, *self.columns[field])) for field in fields)
        return " and ".join(
            f"'{first}'" + (f" (or {', '.join(rest)})" if rest else "") for first, *rest in spellings
        )

    def no_header(self) -> InputError:
        wanted = self.wanted(self.required or self.columns)
        return NoHeaderError(f"{self.name}, line 1: expected a header row with the columns {wanted}.")

    def from_delimited(self, text: str) -> list[Row]:
        headers = {
            separator: header
            for separator in likely_separators(text)
            if (header := self.header(delimited_rows(text[:SAMPLE], separator, self.name, strict=False)))
        }
        if not headers:
            raise self.no_header()
        separator = max(headers, key=lambda s: (len(self.positions(headers[s][1])), len(headers[s][1])))
        header = headers[separator]
        if len(header[1]) == 1:
            separator = "\x1f"  # With one column, a comma is only a comma.
        rows = [row for row in delimited_rows(text, separator, self.name) if row[0] > header[0]]
        for line, cells in rows:
            if any(cell.strip() for cell in cells[len(header[1]) :]):
                raise InputError(
                    f"{self.name}, line {line}: {len(cells)} cells under {len(header[1])} headers. "
                    f"Put double quotes around text that contains {separator!r}."
                )
        return self.below(header, rows, self.name)

    def from_workbook(self, data: bytes) -> list[Row]:
        sheets = [(title, rows, self.header(rows)) for title, rows in workbook_sheets(data, self.name)]
        if not any(header for _, _, header in sheets):
            raise self.no_header()
        found: list[Row] = []
        for title, rows, header in sheets:
            if header:
                found += self.below(header, rows, f"{self.name}, sheet {title}" if sheets[1:] else self.name)
        return found

    def below(self, header: Cells, rows: Iterable[Cells], name: str) -> list[Row]:
        positions = self.positions(header[1])
        keys = [_key(cell) for cell in header[1]]
        for index in positions.values():
            if keys.count(keys[index]) > 1:
                raise InputError(f"{name}, line {header[0]}: two columns are named {header[1][index]!r}.")
        titles = {field: header[1][index].strip() for field, index in positions.items()}
        found = []
        for line, cells in rows:
            values = {field: cells[index].strip() for field, index in positions.items() if index < len(cells)}
            # Joined exports repeat the header.
            if line > header[0] and any(values.values()) and values != titles:
                found.append(self.row(values, name, line))
        return found

    def from_object(self, value: object, line: int) -> Row:
        if not isinstance(value, dict):
            wanted = self.wanted(self.required or self.columns)
            raise InputError(f"{self.name}, line {line}: expected a JSON object with {wanted}.")
        items = list(value.values())
        return self.row({f: _json_cell(items[i]) for f, i in self.positions(value).items()}, self.name, line)

    def row(self, values: Mapping[str, object], name: str, line: int) -> Row:
        row = Row({**dict.fromkeys(self.columns, ""), **values})
        row.line = line
        row.where = f"{name}, line {line}"
        for field in self.required:
            if row[field] == "":
                raise InputError(f"{row.where}: no value for {self.wanted([field])}.")
        return row


def _json_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return value
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value)


def json_records(
    text: str, name: object, table: _Table | None = None, *, unique_keys: bool = False
) -> Iterator[tuple[int, Any]]:
    """Each record with its line: of JSON Lines, of an array, or of the one array that an object wraps."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_duplicates if unique_keys else None)
    between = re.compile(r"[\s,\ufeff]*")
    position = counted = depth = 0
    line = 1
    while (position := _end(between, text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        if text[position] == "[]"[depth]:
            position += 1
            depth = 1 - depth
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            # A record that is cut short is noticed only at the start of the next.
            at = line if error.colno == 1 and error.lineno == line + 1 else error.lineno
            raise InputError(f"{name}, line {at}: not valid JSON ({error.msg}).") from None
        except KeyError as error:
            raise InputError(f"{name}, line {line}: duplicate key {error.args[0]!r:.100}.") from None
        except (RecursionError, ValueError):
            raise InputError(f"{name}, line {line}: JSON nested too deep, or a number too long.") from None
        if table and not depth and isinstance(value, dict) and (wrapped := _wrapped(value, table)):
            yield from ((line, record) for record in wrapped)
        else:
            yield line, value
    if depth:
        raise InputError(f"{name}, line {line}: not valid JSON (the array is never closed).")


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise KeyError(key)
        found[key] = value
    return found


def _wrapped(value: dict[str, object], table: _Table) -> list[object]:
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(lists) == 1 and not set(table.required or table.columns) <= table.positions(value).keys():
        return lists[0] if len(table.positions(lists[0][0])) > len(table.positions(value)) else []
    return []


def _end(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
