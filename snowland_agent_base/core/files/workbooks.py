"""The cells of xlsx workbooks, as they are shown."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..errors import InputError
from .formats import shown
from .grids import Cells

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

MAX_UNPACKED_BYTES = 200_000_000
MAX_COLUMNS = 256
_MAX_ROWS = 1_048_576
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)"')


def check_unpacked_size(data: bytes, name: object) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{name} is too large: it unpacks to over {MAX_UNPACKED_BYTES:,} bytes.")


def workbook_sheets(data: bytes, name: object, *, across: bool = False) -> list[tuple[str, list[Cells]]]:
    """The title and rows of each visible sheet. Formulas give the values that were last saved.

    A merged cell belongs to each of its rows and, with `across`, to each of its columns.
    """
    from openpyxl.reader.excel import ExcelReader

    sheets = []
    try:
        check_unpacked_size(data, name)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions that we do not read.
            reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
            reader.read()
            files = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
            for sheet in reader.wb.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers record a wrong size.
                    rows = _rows(sheet.iter_rows(), name)  # type: ignore[arg-type]
                    # A read-only sheet does not report its merges, and any other would hold every cell.
                    for merge in _MERGE.findall(reader.archive.read(files[sheet.title])):
                        _spread(rows, merge.decode(), across)
                    sheets.append((sheet.title, list(rows.items())))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InputError(f"{name} is not a readable xlsx workbook ({error}).") from error
    return sheets


def _rows(sheet: Iterable[tuple["ReadOnlyCell", ...]], name: object) -> dict[int, list[str]]:
    rows = {}
    for line, cells in enumerate(sheet, 1):
        if line > _MAX_ROWS:
            raise InputError(f"{name} has more rows than a sheet can hold.")
        if cells:
            rows[line] = [shown(cell.value, cell.number_format) for cell in cells[:MAX_COLUMNS]]
    return rows


def _spread(rows: dict[int, list[str]], merge: str, across: bool) -> None:
    from openpyxl.worksheet.cell_range import CellRange

    area = CellRange(merge)
    left = area.min_col - 1
    right = min(area.max_col if across else area.min_col, MAX_COLUMNS)
    value = "".join(rows.get(area.min_row, [])[left : left + 1])
    for line in range(area.min_row, area.max_row + 1):
        cells = rows.get(line)
        # A cell that has a value already shows that merges overlap, which only a damaged file has.
        if not value or cells is None or any(cells[left + (line == area.min_row) : right]):
            break
        if any(cells):
            cells += [""] * (right - len(cells))
            cells[left:right] = [value] * (right - left)
