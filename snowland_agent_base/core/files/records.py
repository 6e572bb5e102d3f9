"""Tables whose columns are not known beforehand, such as a price list."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from .decoding import FilePath, decode, read_bytes
from .grids import MAX_TITLE_ROWS, SAMPLE, Cells, delimited_rows, likely_separators, workbook_sheets

Record = tuple[str, list[tuple[str, str]]]  # The file and line, and each cell with its header.


def read_records(path: FilePath) -> list[Record]:
    """The rows of delimited text, or of each visible sheet of a workbook."""
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        sheets = workbook_sheets(data, path)
        return [record for title, rows in sheets for record in _records(rows, f"{path}, sheet {title}")]
    text = decode(data, path)
    separator = max(likely_separators(text), key=lambda mark: _regularity(text, mark))
    return list(_records(list(delimited_rows(text, separator, path)), str(path)))


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts alike, and into how many cells."""
    rows = islice(delimited_rows(text[:SAMPLE], separator, "", strict=False), 2 * MAX_TITLE_ROWS)
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _records(rows: list[Cells], name: str) -> Iterator[Record]:
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in rows if "".join(cells).strip()]
    filled = [sum(map(bool, cells)) for _, cells in rows[:MAX_TITLE_ROWS]]
    # A title fills few cells, and a header may leave some empty.
    top = next((at for at, count in enumerate(filled) if count > max(filled) / 2), 0)
    for line, cells in rows[top + 1 :]:
        if cells != rows[top][1]:
            yield f"{name}, line {line}", list(zip_longest(rows[top][1], cells, fillvalue=""))
