"""Sorting a model's raw text into answer, reasoning and calls while it is being written."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..request import Wire
from ..response import decoder, parse_arguments

_CALL_MARKS = ("<tool_call>", "<|tool_call|>", "[TOOL_CALLS]")
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')


class Output:
    """Nothing from the first call onwards is shown, nor text that may yet turn out to begin a mark."""

    def __init__(self, stop: Sequence[str]) -> None:
        self.thinking = False
        self._stop = tuple(filter(None, stop))
        self._calls: str | None = None

    def read(self, pieces: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Pairs of answer text and reasoning, of which one is empty."""
        held, begun = "", False
        for piece in pieces:
            if self._calls is not None:
                self._calls += piece
                continue
            held += piece
            while True:
                marks = ("</think>",) if self.thinking else ("<think>", *_CALL_MARKS, *self._stop)
                text, mark, held = _split(held, marks)
                if text := text if begun or self.thinking else text.lstrip():
                    begun = begun or not self.thinking
                    yield ("", text) if self.thinking else (text, "")
                if mark not in ("<think>", "</think>"):
                    break
                self.thinking = not self.thinking
            if mark in _CALL_MARKS:
                self._calls, held = held, ""
            elif mark:
                return
        if held and not self.thinking and not (len(held) > 2 and held[0] in "<["):
            yield held, ""

    def calls(self) -> list[tuple[str, Wire | str]]:
        """Each call's name, and its arguments or else its raw text."""
        found: list[tuple[str, Wire | str]] = []
        for block in [] if self._calls is None else self._calls.split("<tool_call>"):
            try:
                value = decoder.raw_decode(block.strip())[0]
            except (ValueError, RecursionError):
                value = None
            for call in value if isinstance(value, list) else [value]:
                name, arguments = _name_and_arguments(call)
                if not name and (named := _NAME.search(block)):
                    name = named[1]
                found.append((name, block.strip() if arguments is None else arguments))
        return found


def _split(text: str, marks: Sequence[str]) -> tuple[str, str, str]:
    """What is safe to show, the first mark if there is one, and the rest."""
    if found := [(at, mark) for mark in marks if (at := text.find(mark)) >= 0]:
        at, mark = min(found)
        return text[:at], mark, text[at + len(mark) :]
    at = next((at for at in range(len(text)) if any(mark.startswith(text[at:]) for mark in marks)), len(text))
    return text[:at], "", text[at:]


def first_object(text: str) -> Wire | None:
    """The JSON object with which `text` begins, once it is whole."""
    try:
        value = decoder.raw_decode(text.lstrip())[0]
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _name_and_arguments(call: object) -> tuple[str, Wire | None]:
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        return "", None
    arguments = call.get("arguments", call.get("parameters", {}))
    if isinstance(arguments, str):
        arguments = parse_arguments(arguments)
    return call["name"], arguments if isinstance(arguments, dict) else None
