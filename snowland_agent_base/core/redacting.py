"""Keeping values such as card numbers back from text that leaves a run. `Redact` says which values.

A thread keeps the real text. A model is sent `[CARD_1]`, which is put back in its reply. Whatever is
embedded, remembered or logged gets `[CARD]`, which cannot be put back.
"""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol, TypeVar, cast

from .plain import to_json

T = TypeVar("T")

# Models sometimes drop the brackets.
_PLACEHOLDER = re.compile(r"\[([A-Z][A-Z0-9_]*_\d+)\]|\b([A-Z][A-Z0-9_]*_\d+)\b", re.ASCII)
_SMALLEST_NUMBER = 10**6  # A smaller one is an amount or a count.
# What a customer is shown of an event, and the ids by which its readers find things.
_SHOWN_EVENTS = ("token", "answer", "confirmation")
_UNMASKED_KEYS = ("id", "run_id", "thread_id", "user_id", "approver", "answer", "confirmation", "output")


class Span(NamedTuple):
    start: int
    end: int
    label: str
    #: Whether it was recognised by the words around it, so that it would not be recognised alone.
    needs_context: bool = False


class Redactor(Protocol):
    def find_sensitive(self, text: str) -> Sequence[Span]:
        """The values to keep back, in order and not overlapping."""


class Vault:
    """The values that one run has met. They are numbered in the order of the conversation, so that each
    keeps its number across pauses and restarts though nothing is stored."""

    def __init__(self, redactors: Sequence[Redactor], said: Iterable[str] = ()) -> None:
        self.redactors = redactors
        self._names: dict[str, str] = {}  # By value.
        self._values: dict[str, str] = {}  # By name.
        self._known_by_context: dict[str, str] = {}  # Each value's label.
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        for text in said:
            self.conceal(text)

    @property
    def is_empty(self) -> bool:
        return not self._values

    def conceal(self, text: str) -> str:
        return self._replace(text, self._placeholder)

    def mask(self, text: str) -> str:
        return self._replace(text, lambda value, label: f"[{label}]")

    def reveal(self, text: str, quote: Callable[[str], str] = str) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return quote(self._values[name]) if name in self._values else found[0]

        return _PLACEHOLDER.sub(value, text) if self._values else text

    def _placeholder(self, value: str, label: str) -> str:
        with self._lock:
            if value not in self._names:
                self._counts[label] += 1
                name = f"{label}_{self._counts[label]}"
                self._names[value] = name
                self._values[name] = value
            return f"[{self._names[value]}]"

    def _replace(self, text: str, stand_in: Callable[[str, str], str]) -> str:
        for redactor in self.redactors:
            if spans := redactor.find_sensitive(text):
                text = "".join(self._pieces(text, spans, stand_in))
        for value, label in self._known_by_context.copy().items():
            for form in {value, to_json(value)[1:-1]}:
                if form in text:
                    alone = rf"(?<![A-Za-z0-9_]){re.escape(form)}(?![A-Za-z0-9_])"
                    text = re.sub(alone, stand_in(value, label), text)
        return text

    def _pieces(self, text: str, spans: Sequence[Span], stand_in: Callable[[str, str], str]) -> Iterator[str]:
        done = 0
        for start, end, label, needs_context in spans:
            if needs_context:
                self._known_by_context[text[start:end]] = label
            yield text[done:start]
            yield stand_in(text[start:end], label)
            done = end
        yield text[done:]


#: Set while an agent that has a `Redact` runs, and so also for its sub-agents and tools.
vault_in_force: ContextVar[Vault | None] = ContextVar("snowland_vault", default=None)


@contextmanager
def concealing(redactors: Sequence[Redactor], said: Iterable[str]) -> Iterator[None]:
    token = vault_in_force.set(Vault(redactors, said))
    try:
        yield
    finally:
        vault_in_force.reset(token)


def masked(value: T, redactors: Sequence[Redactor] = ()) -> T:
    """A text or a JSON value as it may be embedded, remembered or logged.

    Outside a run that has a `Redact` it is unchanged, unless `redactors` are given.
    """
    vault = vault_in_force.get()
    if vault is None and not redactors:
        return value
    return each_text(value, (vault or Vault(redactors)).mask)


def masked_fields(
    kind: str, fields: Mapping[str, object], redactors: Sequence[Redactor]
) -> dict[str, object]:
    """The fields of an event, or of a record within one. What is said to the customer stays whole."""

    def mask(name: str, value: object) -> object:
        if kind in _SHOWN_EVENTS or name in _UNMASKED_KEYS:
            return value
        is_record = name in ("approval", "write") or (kind, name) == ("end", "result")
        if is_record and isinstance(value, dict):
            return masked_fields(name, value, redactors)
        if name in ("approvals", "writes") and isinstance(value, list):
            return [masked_fields(name, record, redactors) for record in value]
        return masked(value, redactors)

    return {name: mask(name, value) for name, value in fields.items()}


def each_text(value: T, change: Callable[[str], str]) -> T:
    """A copy of a JSON value with each text changed. A long number counts as its digits."""
    changed: object = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, dict):
        changed = {each_text(key, change): each_text(item, change) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        changed = [each_text(item, change) for item in value]
    elif isinstance(value, int) and _SMALLEST_NUMBER <= value < 10**40 and change(str(value)) != str(value):
        changed = change(str(value))
    return cast(T, changed)
