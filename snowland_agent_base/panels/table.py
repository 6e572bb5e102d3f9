"""From a tool's result to a panel's table: the transform, then the columns."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal

from ..core.errors import describe
from ..core.plain import as_text, plain
from ..execution.expression import CONSTANTS, ExpressionError, evaluate_expression, variables_of
from .recipe import MAX_COLUMNS, Column, PanelError, Recipe
from .rows import Fields, as_record, decoded, flattened, list_keys, listed, rows_of

MAX_ROWS = 1_000
MAX_CELL_CHARACTERS = 1_000
BUILT_IN = {
    "rows": "the rows as they are",
    "count": "one row with the field count",
    "sum": "one row with the total of each column",
}

Transforms = Mapping[str, Callable[..., object]]

_NUMBER = re.compile(r"\s*[+-]?\d{1,30}(\.\d{1,30})?\s*")


class _Formula:
    """A column, ready to be applied to rows."""

    def __init__(self, column: Column, fields: Mapping[str, None]) -> None:
        self.title = column.title
        self.text = column.expr
        self.names = {self.text}
        if self.text not in fields:
            with suppress(ExpressionError):  # Such as "unit price", while no row has that field.
                self.names = variables_of(self.text)
        self.is_field = self.names == {self.text} and (self.text in fields or self.text not in CONSTANTS)

    def value(self, row: Fields) -> object:
        if self.is_field:
            return row.get(self.text)
        values = {
            name: _operand(row.get(name)) for name in self.names if name in row or name not in CONSTANTS
        }
        try:
            value = evaluate_expression(self.text, values)
        except ExpressionError:  # Services often send amounts as text.
            value = evaluate_expression(self.text, {name: _numeric(item) for name, item in values.items()})
        return _rounded(value)

    def value_or_none(self, row: Fields) -> object:
        try:
            return self.value(row)
        except ExpressionError:
            return None

    def check(self, rows: list[Fields], fields: Mapping[str, None]) -> None:
        """Refuse a column that names no field, or that has a value in no row."""
        if rows and (unknown := sorted(self.names - fields.keys() - CONSTANTS.keys())):
            raise PanelError(
                f"Column {self.title!r}: there is no field {unknown[0]!r}. The fields are: {listed(fields)}."
            )
        problem = None
        for row in rows[:MAX_ROWS] if self.names else [{}]:
            try:
                self.value(row)
                return
            except ExpressionError as error:
                problem = error
        if problem is not None:
            raise PanelError(f"Column {self.title!r} has no value in any row. {problem}")


def build(recipe: Recipe, result: object, transforms: Transforms, *, is_new: bool) -> dict[str, object]:
    """The table. A new recipe is checked against the data, and its `rows_key` is fixed for good."""
    try:
        rows = _transformed(recipe, decoded(result), transforms, is_new)
    except PanelError:
        raise
    except Exception as error:
        raise PanelError(f"The transform {recipe.transform!r} failed: {describe(error)}") from error
    fields = dict.fromkeys(name for row in rows for name in row)
    if is_new and not recipe.columns and len(fields) > MAX_COLUMNS:
        raise PanelError(f"A panel has at most {MAX_COLUMNS} columns; choose from: {listed(fields)}.")
    columns = recipe.columns or [Column.model_construct(title=f, expr=f) for f in list(fields)[:MAX_COLUMNS]]
    formulas = [_Formula(column, fields) for column in columns]
    for formula in formulas if is_new else ():
        formula.check(rows, fields)
    if recipe.transform == "sum" and "sum" not in transforms:
        values = [[_total([each.value_or_none(row) for row in rows]) for each in formulas]]
        count = 1
    else:
        values = [[each.value_or_none(row) for each in formulas] for row in rows[:MAX_ROWS]]
        count = len(rows)
    return {
        "columns": [_cell(formula.title) for formula in formulas],
        "rows": [[_cell(value) for value in row] for row in values],
        "total_rows": count,
    }


def check_transform(name: str, transforms: Transforms) -> None:
    if name not in transforms and name not in BUILT_IN:
        raise PanelError(
            f"Unknown transform {name[:100]!r}. Use one of: {listed({**BUILT_IN, **transforms})}."
        )


def _transformed(recipe: Recipe, data: object, transforms: Transforms, is_new: bool) -> list[Fields]:
    own = transforms.get(recipe.transform)
    if own is not None:
        data = own(data)
    if is_new and not recipe.rows_key:
        recipe.rows_key = _likely_key(recipe, as_record(data) or {})
    rows = rows_of(data, recipe.rows_key)
    return [{"count": len(rows)}] if recipe.transform == "count" and own is None else rows


def _likely_key(recipe: Recipe, record: Fields) -> str:
    """Where the rows are in a result such as `{"orders": […], "page": 1}`; "" if it is itself the row."""
    keys = list_keys(record)
    if not keys:
        return ""
    outer = dict.fromkeys(flattened(record))
    wanted = {name for column in recipe.columns for name in _Formula(column, outer).names}
    samples = [value[:MAX_ROWS] for key in keys if isinstance(value := record[key], list | tuple)]
    inner = {name for sample in samples for row in rows_of(sample, "") for name in row}
    if wanted and wanted <= outer.keys() and not wanted <= inner:
        return ""
    if len(keys) > 1:
        raise PanelError(f"The result holds several lists; set rows_key to one of: {listed(keys)}.")
    return keys[0]


def _operand(value: object) -> object:
    if isinstance(value, Decimal):
        value = float(value) if value.is_finite() else None
    return None if isinstance(value, float) and not math.isfinite(value) else plain(value)


def _numeric(value: object) -> object:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value


def _rounded(value: object) -> object:
    return float(f"{value:.15g}") if isinstance(value, float) else value


def _total(values: list[object]) -> object:
    """Empty cells are skipped, as in SQL. A column that holds anything else but numbers has no total."""
    cells = [_numeric(_operand(value)) for value in values if value is not None]
    numbers = [cell for cell in cells if isinstance(cell, int | float)]
    if len(numbers) < len(cells):
        return None
    total = sum(Decimal(repr(number + 0)) for number in numbers)  # In decimal, so that cents add up.
    return int(total) if all(isinstance(number, int) for number in numbers) else float(total)


def _cell(value: object) -> object:
    """Text, a finite number, a boolean or None."""
    exact = isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) != value
    value = str(value) if exact else _operand(value)  # Text keeps the digits that a float would lose.
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    return text if len(text) <= MAX_CELL_CHARACTERS else f"{text[: MAX_CELL_CHARACTERS - 1]}…"
