"""Precision against coverage, for a terminal and as SVG."""

import math
from collections.abc import Sequence

from .evaluation import Point

_COLUMNS = 61
_ROWS = 11
_WIDTH = 640
_HEIGHT = 400
_MARGIN = 60


def _floor(curve: Sequence[Point]) -> float:
    """The bottom of the precision axis: a multiple of 5% below the lowest point."""
    return min(0.95, math.floor(min((point.precision for point in curve), default=0) * 20) / 20)


def as_text(curve: Sequence[Point], chosen: Point | None) -> str:
    floor = _floor(curve)
    grid = [[" "] * _COLUMNS for _ in range(_ROWS)]
    by_column = {round(point.coverage * (_COLUMNS - 1)): (point, "*") for point in curve}
    if chosen:
        by_column[round(chosen.coverage * (_COLUMNS - 1))] = (chosen, "O")
    for column, (point, mark) in by_column.items():
        grid[round((1 - point.precision) / (1 - floor) * (_ROWS - 1))][column] = mark
    rows = [
        f"{1 - (1 - floor) * n / (_ROWS - 1):6.1%} |{''.join(row)}".rstrip() for n, row in enumerate(grid)
    ]
    ticks = "".join(f"{share}%".ljust((_COLUMNS - 1) // 4) for share in range(0, 101, 25))
    title = "Precision against coverage (O marks the threshold)"
    return "\n".join([title, *rows, " " * 7 + "+" + "-" * _COLUMNS, " " * 8 + ticks.rstrip()])


def as_svg(curve: Sequence[Point], chosen: Point | None) -> str:
    floor = _floor(curve)

    def place(coverage: float, precision: float) -> tuple[float, float]:
        down = (1 - precision) / (1 - floor)
        return _MARGIN + coverage * (_WIDTH - 2 * _MARGIN), _MARGIN + down * (_HEIGHT - 2 * _MARGIN)

    def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'

    parts = [label(_WIDTH / 2, 30, "Precision against coverage"), label(_WIDTH / 2, _HEIGHT - 15, "Coverage")]
    (left, top) = place(0, 1)
    (right, bottom) = place(1, floor)
    for step in range(6):
        coverage = step / 5
        precision = floor + (1 - floor) * step / 5
        x, y = place(coverage, precision)
        parts.append(f'<path d="M{x:.1f} {top}V{bottom}M{left} {y:.1f}H{right}" stroke="#ddd"/>')
        parts += [label(x, bottom + 20, f"{coverage:.0%}"), label(left - 8, y + 4, f"{precision:.0%}", "end")]
    line = " ".join("{:.1f},{:.1f}".format(*place(point.coverage, point.precision)) for point in curve)
    parts.append(f'<polyline points="{line}" fill="none" stroke="#1f6feb" stroke-width="2"/>')
    if chosen:
        x, y = place(chosen.coverage, chosen.precision)
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="#cf222e"/>')
        parts.append(label(x, y - 10, f"{chosen.precision:.1%} at {chosen.coverage:.1%}"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" font-size="13" '
        f'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>\n'
    )
