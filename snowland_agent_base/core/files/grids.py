"""The cells of delimited text, row by row with their lines."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from ..errors import InputError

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

    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    while start < len(lines):
        rows = reader((lines[index] + "\n" for index in range(start, len(lines))), strict=True)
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
            yield start + 1, next(reader([lines[start]]), [])
            start += 1
