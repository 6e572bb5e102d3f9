"""Tables whose columns are not known beforehand, such as a price list."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from ..errors import InputError
from ..text import normalize
from .decoding import FilePath, decode, read_bytes, without_fence
from .grids import MAX_TITLE_ROWS, SAMPLE, Cells, delimited_rows, likely_separators
from .workbooks import workbook_sheets

Record = tuple[str, list[tuple[str, str]]]  # The file and line, and each cell with its header.

_NUMBER = re.compile(r"[-+(]?[$€£¥￥]? ?\d[\d.,: /-]*\)?[%元]?")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?|sum|average|[合总小共] ?计|平均")
_UNIT = re.compile(r"\(?(?:单位|units?\b|(?:all )?(?:prices|amounts|figures) (?:are )?in\b)")
_MOST_HEADER_ROWS = 3


def read_records(path: FilePath) -> list[Record]:
    """The rows of delimited text, or of each visible sheet of a workbook."""
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        sheets = workbook_sheets(data, path, across=True)
        return [record for title, rows in sheets for record in _records(rows, f"{path}, sheet {title}")]
    text = without_fence(decode(data, path))
    separator = max(likely_separators(text), key=lambda mark: _regularity(text, mark))
    return list(_records(list(delimited_rows(text, separator, path)), str(path)))


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts alike, and into how many cells."""
    rows = islice(delimited_rows(text[:SAMPLE], separator, "", strict=False), 2 * MAX_TITLE_ROWS)
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _records(rows: list[Cells], name: str) -> Iterator[Record]:
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in rows if "".join(cells).strip()]
    if not rows:
        return
    width = max(len(cells) for _, cells in rows[:MAX_TITLE_ROWS])
    grid = [cells + [""] * (width - len(cells)) for _, cells in rows]
    if all(map(_is_note, grid)):
        yield f"{name}, line {rows[0][0]}", [("", cells[0]) for cells in grid]  # A cover sheet, or notes.
        return
    top, bottom = _header_rows(grid)
    if width > 2 and _looks_like_data(grid[top], grid[bottom:][:MAX_TITLE_ROWS]):
        raise InputError(
            f"{name}, line {rows[top][0]}: the table has no header row, so its values would have no labels. "
            "Add a row that names each column."
        )
    labels = _labels(grid[top:bottom])
    units = [
        ("", cell) for cells in grid[:top] for cell in dict.fromkeys(cells) if _UNIT.match(normalize(cell))
    ]
    # A table that begins with a row of one cell is in sections, such as "Members" and "Guests".
    has_sections = width > 2 and bottom < len(grid) - 1 and _is_note(grid[bottom])
    section: list[tuple[str, str]] = []
    for at in range(bottom, len(grid)):
        cells = grid[at]
        if cells in grid[top:bottom]:
            continue  # Joined exports repeat the header.
        where = f"{name}, line {rows[at][0]}"
        if width > 2 and _is_note(cells) and (has_sections or cells[0] == cells[1]):
            section = [("", cells[0])]
            if at + 1 == len(grid) or _is_note(grid[at + 1]):
                yield where, section
        elif width > 2 and _is_note(cells):
            yield where, [("", cells[0])]
        else:
            yield where, [*section, *_labelled(cells, labels), *units]


def _labelled(cells: list[str], labels: list[str]) -> list[tuple[str, str]]:
    pairs = list(zip(labels + [""] * (len(cells) - len(labels)), cells, strict=True))
    first = next(filter(None, cells))
    if _TOTAL.fullmatch(normalize(first).rstrip(":")):  # "Total" is no product.
        return [("", first), *(pair for pair in pairs if pair[1] != first)]
    return pairs


def _is_note(cells: list[str]) -> bool:
    """One text at the start of a row, perhaps merged across it."""
    return bool(cells[0]) and set(cells) <= {cells[0], ""}


def _header_rows(grid: list[list[str]]) -> tuple[int, int]:
    """Where the header starts and ends. A title says few things, and a header may leave some cells empty."""
    filled = [len(set(cells) - {""}) for cells in grid[:MAX_TITLE_ROWS]]
    top = next(at for at, count in enumerate(filled) if count > max(filled) / 2)
    bottom = top + 1
    while top and bottom - top < _MOST_HEADER_ROWS and _stands_over(grid[top - 1], grid[top]):
        top -= 1
    while bottom - top < _MOST_HEADER_ROWS and _goes_on(grid[bottom - 1], grid[bottom:][:MAX_TITLE_ROWS]):
        bottom += 1
    return top, bottom


def _stands_over(upper: list[str], lower: list[str]) -> bool:
    """Whether the upper row is part of the header, and not a title."""
    if _is_note(upper) or any(_UNIT.match(normalize(cell)) for cell in upper):
        return False
    named = list(filter(None, lower))
    completes = any(above and below in ("", above) for above, below in zip(upper, lower, strict=False))
    is_merged = any(cell and cell == following for cell, following in pairwise(upper[1:]))
    return completes or is_merged or len(set(named)) < len(named) or not upper[0]


def _goes_on(header: list[str], below: list[list[str]]) -> bool:
    """Whether the first row below is more of the header: the columns under a merged cell, or their units."""
    if len(below) < 2 or _is_note(below[0]) or below[0] == header:
        return False
    row, *data = below
    is_grouped = any(
        row[at] and row[at - 1] not in ("", row[at]) and header[at - 1] and header[at] in ("", header[at - 1])
        for at in range(1, len(header))
    )
    starts_blank = row[0] in ("", header[0]) or _UNIT.match(normalize(row[0])) is not None
    if is_grouped and starts_blank:
        return True
    if any(re.search(r"\d", cell) for cell in row):
        return False
    over_numbers = any(cell and _holds_numbers(data, at) for at, cell in enumerate(row))
    is_bracketed = all(cell.startswith(("(", "（", "[")) for cell in row if cell)
    return over_numbers and (is_grouped or starts_blank or is_bracketed)


def _holds_numbers(rows: list[list[str]], column: int) -> bool:
    cells = [cell for row in rows for cell in row[column : column + 1] if cell]
    return 2 * sum(_NUMBER.fullmatch(cell) is not None for cell in cells) > len(cells)


def _looks_like_data(header: list[str], data: list[list[str]]) -> bool:
    """A header is unlike the rows under it. Years and sizes may head columns, but they come in even steps."""
    numbers = [int(cell) for cell in header if re.fullmatch(r"[0-9]{1,4}", cell)]
    steps = {following - number for number, following in pairwise(numbers)}
    are_years = bool(numbers) and all(1990 <= number <= 2100 for number in numbers)
    is_series = are_years or (len(numbers) > 2 and len(steps) == 1 and 0 not in steps)
    for at, cell in enumerate(header):
        column = [row[at] for row in data if row[at]]
        if not cell or not column or (is_series and cell.isdigit()):
            continue
        alike = sum(_shape(each) == _shape(cell) for each in column)
        is_telling = re.search(r"\d", cell) or _shape(cell) == "?"
        if (is_telling and 2 * alike > len(column)) or 2 * column.count(cell) > len(column):
            return True
    return False


def _shape(cell: str) -> str:
    if cell.endswith(("?", "？", "。")):
        return "?"
    return "0" if _NUMBER.fullmatch(cell) else re.sub(r"\d[\d.,]*", "0", cell)


def _labels(header: list[list[str]]) -> list[str]:
    """For each column, the cells above it, from the top down."""
    rows = [list(cells) for cells in header]
    for upper, lower in pairwise(rows):
        # Saved as text, a merged cell is its value and then empty cells.
        for at in range(1, len(upper)):
            if not upper[at] and lower[at] and lower[at - 1]:
                upper[at] = upper[at - 1]
    if len(rows) > 1 and _UNIT.match(normalize(rows[-1][0])):
        rows[-1][0] = ""
    return [
        " ".join(dict.fromkeys(cell for cell in column if cell.strip("-/")))
        for column in zip(*rows, strict=False)
    ]
