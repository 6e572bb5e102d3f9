"""`snowland eval`: test an agent on written conversations."""

import sys
from collections.abc import Sequence
from contextlib import closing, redirect_stdout, suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..core.errors import InputError
from ..core.plain import JsonObject
from ..core.text import normalize
from .support import console, print_json, shown
from .transcript import counted, duration, load_agent, own_screen

if TYPE_CHECKING:
    from ..evaluation import Attempt, Case
    from ..evaluation.report import Summary

INTERRUPTED = 130
_SHOWN_WARNINGS = 10


def command(
    agent: Annotated[str, typer.Argument(help="module:name or file.py:name.")],
    files: Annotated[list[Path], typer.Argument(help="Cases, in YAML or JSON Lines.")],
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Attempts at each case.")] = 1,
    only: Annotated[str, typer.Option(help="Run the cases whose name holds this text.")] = "",
    min_pass_rate: Annotated[float, typer.Option(min=0, max=1, help="Exit with 1 below this.")] = 1.0,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Test an agent on written conversations. This runs its real model and its real tools."""
    from ..evaluation import junit_xml, load_cases, summarize

    cases = [case for file in files for case in load_cases(file) if normalize(only) in normalize(case.name)]
    if not cases:
        raise InputError(f"No case has {only!r} in its name.")
    if junit:
        _check_destination(junit)
    with own_screen() as warnings:
        attempts = _run(agent, cases, repeats)
        if junit:
            junit.write_text(junit_xml(attempts), encoding="utf-8")
        by_case = [list(group) for _, group in groupby(attempts, lambda attempt: id(attempt.case))]
        total = summarize(attempts)
        if as_json:
            print_json({**total, "cases": list(map(_record, by_case)), "warnings": sorted(set(warnings))})
        else:
            _print_report(by_case, total, warnings)
    if len(attempts) < len(cases) * repeats:
        typer.echo(f"Interrupted after {len(attempts)} of {len(cases) * repeats} attempts.", err=True)
        raise typer.Exit(INTERRUPTED)
    if not total["pass_rate"] >= min_pass_rate:
        raise typer.Exit(1)


def _check_destination(junit: Path) -> None:
    """Before the run, which may be long and paid for."""
    junit.parent.mkdir(parents=True, exist_ok=True)
    if junit.is_file() and junit.read_bytes().strip()[:1] not in (b"", b"<"):
        raise InputError(f"{junit} exists and is not XML. Choose another --junit.")
    junit.write_bytes(b"")  # An earlier report must not pass for this run's.


def _run(target: str, cases: Sequence["Case"], repeats: int) -> list["Attempt"]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from ..evaluation import run_cases

    errors = Console(stderr=True, markup=False, emoji=False, highlight=False)
    total = len(cases) * repeats
    errors.print(
        shown(f"Running {counted(total, 'attempt')} with the real tools of {target}."), soft_wrap=True
    )
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    bar = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    attempts: list[Attempt] = []
    running = run_cases(lambda: load_agent(target), cases, repeats)
    # What the agent's tools print must not end up inside the report.
    with suppress(KeyboardInterrupt), redirect_stdout(sys.stderr), bar, closing(running):
        task = bar.add_task("", total=total)
        for attempt in running:
            attempts.append(attempt)
            bar.update(task, advance=1, description=f"{sum(not each.passed for each in attempts)} failed")
            if not errors.is_terminal:  # A CI log shows no bar.
                verdict = "passed" if attempt.passed else "FAILED"
                errors.print(_line(f"{len(attempts)}/{total} {verdict} {attempt.case.name}"), soft_wrap=True)
    return attempts


def _line(text: str) -> str:
    """On a line of its own, text from a model or a tool could pass for our verdict, or for a CI command."""
    return " ".join(shown(text).splitlines())


def _problems(attempts: list["Attempt"]) -> list[str]:
    """Each once, however many attempts met it."""
    return list(dict.fromkeys(text for each in attempts for text in (*each.failures, each.error) if text))


def _record(attempts: list["Attempt"]) -> JsonObject:
    from ..evaluation import summarize

    case = attempts[0].case
    return {"name": case.name, "where": case.where, **summarize(attempts), "problems": _problems(attempts)}


def _print_report(by_case: list[list["Attempt"]], total: "Summary", warnings: list[str]) -> None:
    records = list(map(_record, by_case))
    table = Table(box=box.SIMPLE, pad_edge=False, caption="Calls, tokens and time are means per attempt.")
    table.add_column("Case", overflow="fold")
    for heading in ("Passed", "Model calls", "Tokens", "Time"):
        table.add_column(heading, justify="right", no_wrap=True)
    for record in records:
        table.add_row(Text(_line(record["name"])), *_cells(record), end_section=record is records[-1])
    if records:
        table.add_row("All", *_cells(total), style="bold")
    console.print(table)
    for record in records:
        if record["problems"]:
            console.print(
                "\n" + _line(f"{record['name']} ({record['where']})"), style="bold red", soft_wrap=True
            )
        for problem in record["problems"]:
            console.print(f"  {_line(problem)}", soft_wrap=True)
    for warning in list(dict.fromkeys(warnings))[:_SHOWN_WARNINGS]:
        console.print(f"\nWarning: {_line(warning)}", style="yellow", soft_wrap=True)
    console.print(f"\nPassed {total['passed']} of {total['attempts']} ({total['pass_rate']:.1%}).")


def _cells(figures: "Summary | JsonObject") -> list[Text | str]:
    count = figures["attempts"]
    read = figures["input_tokens"]
    written = figures["output_tokens"]
    return [
        Text(f"{figures['passed']}/{count}", "green" if figures["passed"] == count else "red"),
        f"{figures['model_calls'] / count:.1f}",
        "unknown" if read is None or written is None else f"{(read + written) / count:,.0f}",
        duration(figures["seconds"] / count),
    ]
