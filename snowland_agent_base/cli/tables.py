"""Labelled lines and small tables, in which text from users, models and tools stays text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from ..core.text import excerpt
from .support import console, shown

if TYPE_CHECKING:
    from ..learning import RoutineRecord

_STYLES = {"wins": "bold green", "active": "green", "matches": "yellow", "checking": "yellow", "fails": "red"}
_SHOWN_ROUTINES = 20


def field(label: str, value: object) -> None:
    console.print(Text.assemble((f"{label:<11}", "bold"), shown(value)), soft_wrap=True)


def section(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(shown(cell), _STYLES.get(str(cell), "")) for cell in row))
    console.print(Text(f"\n{title}" + ("" if table.row_count else f": {empty}"), "bold"))
    if table.row_count:
        console.print(table)


def line(text: str, limit: int = 120) -> str:
    """The text on one line of at most `limit` characters."""
    text = " ".join(excerpt(text, 10 * limit).split())
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def print_routines(routines: Sequence["RoutineRecord"]) -> None:
    rows = [
        (
            routine["id"],
            routine["state"] + (", template" if routine["template"] else ""),
            line(", then ".join(routine["calls"]), 200),
            f"{routine['coverage']:.0%}",
            "-" if routine["agreement"] is None else f"{routine['agreement']:.1%}",
            f"{routine['calls_saved']:,}",
        )
        for routine in routines[:_SHOWN_ROUTINES]
    ]
    section("Routines", ("Id", "State", "Calls", "Covers", "Agrees", "Saved"), rows, "none yet")
    if len(routines) > _SHOWN_ROUTINES:
        console.print(f"{len(routines) - _SHOWN_ROUTINES} more; --json lists them all.")
