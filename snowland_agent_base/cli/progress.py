"""Progress on standard error: a bar at a terminal, and a line for each tenth in a CI log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of how many are done, of how many. What is printed goes to standard error."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    errors = Console(stderr=True, markup=False, emoji=False, highlight=False)
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    tenths_shown = 0

    def advance(done: int, total: int) -> None:
        nonlocal tenths_shown
        bar.update(task, completed=done, total=total)
        if not errors.is_terminal and 10 * done // total > tenths_shown:
            tenths_shown = 10 * done // total
            errors.print(f"{title}: {done:,}/{total:,}")

    if not errors.is_terminal:
        errors.print(f"{title}...")
    with redirect_stdout(sys.stderr), bar:
        task = bar.add_task(title, total=None)
        yield advance
