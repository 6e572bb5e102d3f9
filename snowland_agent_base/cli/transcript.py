"""A conversation on the screen, as `demo` and `chat` show it."""

import io
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ..core.errors import ConfigurationError
from ..state.records import Event, Result
from ..state.run import log
from .support import console, load_object, shown

if TYPE_CHECKING:
    from ..agent import BaseAgent

DEMO_AGENT = "snowland_agent_base.demo:build_agent"
LABEL_WIDTH = 9
_DETAIL_CHARACTERS = 300
_STYLES = {
    "you": "bold cyan",
    "customer": "bold cyan",
    "agent": "bold green",
    "approval": "bold yellow",
    "manager": "bold yellow",
    "warning": "yellow",
    "error": "bold red",
    "ok": "green",
    "FAILED": "bold red",
    "note": "yellow",
    "problem": "bold red",
}


def load_agent(target: str) -> "BaseAgent":
    from ..agent import BaseAgent

    agent = load_object(target)
    if not isinstance(agent, BaseAgent):
        raise ConfigurationError(f"{target} is not an agent, or a function that returns one.")
    return agent


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def label(name: str) -> Text:
    return Text(name.rjust(LABEL_WIDTH), _STYLES.get(name, "dim"))


def row(name: str, value: object, style: str = "") -> None:
    text = Text(shown(value), style)
    if console.is_terminal:
        console.print(_beside(name, text))
    else:  # A log or a pipe gets whole lines.
        console.print(Text.assemble(label(name), "  ", _indented(text.plain)), soft_wrap=True)


def _beside(name: str, content: RenderableType) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(width=LABEL_WIDTH)
    grid.add_column(overflow="fold")
    grid.add_row(label(name), content)
    return grid


def _indented(text: str) -> str:
    """So that no line of a message can pass for one of ours."""
    return text.replace("\n", "\n" + " " * (LABEL_WIDTH + 2))


def _detail(name: str, value: object) -> None:
    text = " ".join(shown(value)[: _DETAIL_CHARACTERS * 10].split())
    row(name, text if len(text) <= _DETAIL_CHARACTERS else f"{text[:_DETAIL_CHARACTERS]}...", "dim")


class _Collector(logging.Handler):
    def __init__(self, take: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self.take = take

    def emit(self, record: logging.LogRecord) -> None:
        self.take(record.getMessage().removeprefix(f"[run {vars(record).get('run_id')}] "))


@contextmanager
def own_screen() -> Iterator[list[str]]:
    """Gives the list that collects the package's warnings, which may quote anything, to be shown as text."""
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper) and stream.errors != "replace":
            stream.reconfigure(errors="replace")  # Chinese must not crash a console that lacks it.
    warnings: list[str] = []
    handler = _Collector(warnings.append)
    propagated = log.propagate
    log.addHandler(handler)
    log.propagate = False
    try:
        yield warnings
    finally:
        log.removeHandler(handler)
        log.propagate = propagated


def show_warnings(warnings: list[str]) -> None:
    while warnings:
        row("warning", warnings.pop(0))


def waiting() -> AbstractContextManager[object]:
    """A spinner, on a terminal."""
    spinner = _beside("", Spinner("dots", style="dim"))
    return Live(spinner, console=console, transient=True) if console.is_terminal else nullcontext()


class TurnView:
    """Shows one turn's events as they come. A terminal gets a spinner, and an answer that can be redrawn."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.seconds = 0.0
        self._started = time.perf_counter()
        self._text = ""
        self._answered = False
        self._live: Live | None = None
        self._spinner = Spinner("dots", style="dim")

    def __enter__(self) -> "TurnView":
        if console.is_terminal:
            self._live = Live(console=console, transient=True, get_renderable=self._in_progress)
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._drop_text()
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _in_progress(self) -> Table:
        return _beside("agent", Text(shown(self._text))) if self._text else _beside("", self._spinner)

    def show(self, event: Event) -> None:
        kind = event["type"]
        if kind == "token":
            self._write(event["text"])
            return
        self.events.append(event)
        if kind == "retract":
            self._drop_text()
        elif kind == "answer":
            self._end_answer(event["text"])
        elif kind == "end":
            self.seconds = event["seconds"]
        elif kind == "skill":
            _detail("skill", event["name"])
        elif kind == "memory" and event["count"]:
            _detail("memory", f"{counted(event['count'], 'note')} recalled")
        elif kind == "action" and not event.get("resumed"):
            _detail("call", f"{event['tool']} {shown(event['tool_input'])}")
        elif kind == "observation":
            seen = event["observation"]
            _detail("result", seen["result"] if seen["success"] else seen["error"])

    def _write(self, piece: str) -> None:
        if self._live is None:
            opening = "" if self._text else f"{label('agent').plain}  "
            console.out(opening + _indented(shown(piece)), end="")
        self._text += piece

    def _drop_text(self) -> None:
        if self._text and self._live is None:
            console.out(" [withdrawn]")
        self._text = ""

    def _end_answer(self, answer: str) -> None:
        is_printed = bool(self._text) and self._live is None
        self._text = ""
        self._answered = True
        if is_printed:
            console.out("")
        else:
            row("agent", answer)

    def sum_up(self, result: Result) -> None:
        if result["answer"] is not None and not self._answered:
            row("agent", result["answer"])
        parts = (
            str(result["route"]),
            counted(len(result["steps"]), "step"),
            counted(result["usage"]["model_calls"], "model call"),
            duration(self.seconds or time.perf_counter() - self._started),
        )
        row("route", ", ".join(parts) + (", paused" if result["interrupted"] else ""), "dim")
