"""The cells of delimited text and of workbooks, row by row with their lines."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..errors import InputError

MAX_UNPACKED_BYTES = 200_000_000
MAX_COLUMNS = 256
MAX_TITLE_ROWS = 50
SAMPLE = 100_000  # The characters among which a header is looked for.
Cells = tuple[int, list[str]]

_SEPARATORS = ",\t;|，；"
# The sniffer sees only ASCII, so two control characters stand in for the full-width marks.
_AS_ASCII = str.maketrans("，；", "\x01\x02")
_FROM_ASCII = str.maketrans("\x01\x02", "，；")


def likely_separators(text: str) -> list[str]:
    """What `csv.Sniffer` sees in each of the first lines. Title rows defeat it when it gets them all at once,
    and any of the lines may be the header."""
    found = [","]
    for line in islice(filter(None, text[:SAMPLE].split("\n")), MAX_TITLE_ROWS):
        with suppress(csv.Error):
            dialect = csv.Sniffer().sniff(line[:500].translate(_AS_ASCII), _SEPARATORS.translate(_AS_ASCII))
            found.append(dialect.delimiter.translate(_FROM_ASCII))
    return [separator for separator in _SEPARATORS if separator in found]


def delimited_rows(text: str, separator: str, name: object, *, strict: bool = True) -> Iterator[Cells]:
    """`strict` refuses a quote that is never closed, which would swallow the rows below it."""
    lines = text.split("\n")
    start = 0

    def reader(source: Any, strict: bool) -> Any:
        return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)

    while start < len(lines):
        rows = reader((lines[index] + "\n" for index in range(start, len(lines))), True)
        offset = start
        try:
            for cells in rows:
                yield start + 1, cells
                start = offset + rows.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                problem = f"a cell is over {csv.field_size_limit():,} characters, or a quote is never closed"
                raise InputError(f"{name}, line {start + 1}: {problem}.") from None
            if strict and ("end of data" in str(error) or offset + rows.line_num > start + 1):
                raise InputError(f"{name}, line {start + 1}: a quote is opened and not closed.") from None
            # Typed by hand: a space or more words after a closing quote.
            yield start + 1, next(reader([lines[start]], False), [])
            start += 1


def workbook_sheets(data: bytes, name: object) -> Iterator[tuple[str, list[Cells]]]:
    """The title and rows of each visible sheet. Formulas give the values that were last saved."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{name} is too large: it unpacks to over {MAX_UNPACKED_BYTES:,} bytes.")
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions that we do not read.
            book: Any = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [(s.title, _sheet_rows(s, name)) for s in book.worksheets if s.sheet_state == "visible"]
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InputError(f"{name} is not a readable xlsx workbook ({error}).") from error
    return iter(sheets)


def _sheet_rows(sheet: Any, name: object) -> list[Cells]:
    sheet.reset_dimensions()  # Some writers record a wrong size.
    rows: dict[int, list[str]] = {}
    for line, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > 1_048_576:
            raise InputError(f"{name} has more rows than a sheet can hold.")
        if cells:
            rows[line] = [_cell_text(value) for value in cells[:MAX_COLUMNS]]
    # A cell merged down a column belongs to each of its rows. Read-only sheets do not report merges.
    with sheet._get_source() as source:
        merges = re.findall(rb'mergeCell ref="([A-Z])(\d+):[A-Z]+(\d+)"', source.read())
    for letter, top, bottom in merges:
        column, first = ord(letter) - ord("A"), rows.get(int(top), [])
        line = int(top) + 1
        while line <= int(bottom) and column < len(first) and line in rows:
            rows[line] += [""] * (column + 1 - len(rows[line]))
            if rows[line][column] or not first[column]:
                break
            if any(rows[line]):
                rows[line][column] = first[column]
            line += 1
    return list(rows.items())


def _cell_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"  # The digits that a spreadsheet shows.
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")
