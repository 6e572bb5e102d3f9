"""A log cannot be erased with its user, so no line of ours may quote them, though an error often does."""

import logging
from collections.abc import Iterator
from itertools import groupby

from ..state.run import Run, active_run

_SHORTEST_VALUE = 4
_STRETCH = 12  # So many characters in common are a quotation. In Chinese, a third of that is.
_MAX_CHARACTERS = 5_000


def drop_quotations(record: logging.LogRecord) -> bool:
    """A filter for the package's logger."""
    run = active_run.get()
    if run is not None and isinstance(record.args, tuple):
        said = list(_said(run))
        record.args = tuple(
            _without(str(value), said) if isinstance(value, str | BaseException) else value
            for value in record.args
        )
    return True


def _said(run: Run) -> Iterator[str]:
    for each in run.lineage():
        yield from (message["content"] for message in each.messages[-20:] if message["role"] == "user")
        yield each.input
        yield from _texts([call.arguments for call in each.turn.calls])
        yield from _texts([step["action"]["tool_input"] for step in each.steps])


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _without(line: str, said: list[str]) -> str:
    line = line[:_MAX_CHARACTERS]
    everything = "\0".join(said)
    is_quoted = [False] * len(line)
    short = [text for text in said if _SHORTEST_VALUE <= len(text) < _STRETCH and text in line]
    for start in range(len(line)):
        size = _STRETCH if line[start].isascii() else _STRETCH // 3
        piece = line[start : start + size]
        if len(piece) < size or piece not in everything:
            size = max((len(text) for text in short if line.startswith(text, start)), default=0)
        is_quoted[start : start + size] = [True] * size
    stretches = groupby(zip(line, is_quoted, strict=True), key=lambda pair: pair[1])
    return "".join("[…]" if quoted else "".join(each for each, _ in pairs) for quoted, pairs in stretches)
