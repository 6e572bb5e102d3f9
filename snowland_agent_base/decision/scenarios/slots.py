"""The values that a scenario needs, and finding them in a message."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ...core.plain import plain
from ...core.text import HAN, normalize
from ...perception.patterns import _matches, narrow
from ...state.run import Run
from ..briefing import Briefed
from .definition import Place
from .questions import usual_question
from .templates import MissingValueError, Wording, look_up

BUILT_IN_NAMES = ("input", "user_id", "thread_id", "context", "variables", "language")
MAX_MENTIONS = 200
_KEYS = ("entity", "pattern", "context", "variable", "default", "ask", "description")
# A place inside one word or number: "A1001" is not in "A10012", nor "12" in "12.50" or "A-12".
_INSIDE = re.compile(
    r"(?<=[A-Za-z\d])[A-Za-z\d]|(?<=\d)(?:\.\d|,\d{3}(?!\d)|-[A-Za-z\d]|[%万千百亿])"
    r"|(?<=[\d\s]\.)\d|(?<=\d,)\d{3}(?!\d)|(?<=-)\d|(?<=\d)[块元]\d|(?<=\d[块元])\d"
)
# After these, a bare number is not the amount that was meant: "5 hundred", "50 cents", "3 万".
_SCALE = re.compile(
    rf" ?(?:[%万千百亿]|(?:hundred|thousand|million|percent|cents?)\b)|[毛角折](?:钱|(?![{HAN}]))",
    re.IGNORECASE | re.ASCII,
)


class Mention(NamedTuple):
    slot: str
    value: str
    start: int
    end: int


class Slot:
    def __init__(self, name: str, given: Any, names: Collection[str], place: Place) -> None:
        if name in BUILT_IN_NAMES:
            raise place.error(f"{{{name}}} is built in, so it needs no slot and cannot name one.")
        if given is None or given == "":
            given = {}
        elif not isinstance(given, Mapping):
            given = {"entity" if isinstance(given, str) and given.isidentifier() else "pattern": given}
        fields = place.fields(given, *_KEYS)
        self.name, self.place = name, place
        self.labels = (place / "entity").texts(fields.get("entity"))
        pattern = fields.get("pattern")
        self.regex = None if pattern is None else (place / "pattern").regex(pattern)
        self.phrases = {normalize(p): p for p in pattern} if isinstance(pattern, list | tuple) else {}
        self.context, self.variable, self.description = (
            (place / key).text(fields[key]) if key in fields else None
            for key in ("context", "variable", "description")
        )
        self.has_default, self.default = "default" in given, plain(given.get("default"))
        self.ask = Wording(fields.get("ask", usual_question(name)), names, place / "ask")
        #: Whether any text will do, as for a reason or an address.
        self.is_free = not (self.labels or self.regex)
        #: Whether the value is the application's to give, never the customer's.
        self.is_private = self.is_free and "ask" not in fields and bool(self.context or self.variable)
        self._labels = {label.casefold() for label in self.labels or [name] * self.is_free}

    def mentions(self, text: str, entities: Iterable[Mapping[str, Any]]) -> Iterator[Mention]:
        if self.is_private:
            return
        for entity in entities:
            if str(entity["label"]).casefold() in self._labels:
                value = narrow(str(entity["text"]))
                if value not in text:  # A custom perception layer may give a value in another form.
                    yield Mention(self.name, value, 0, 0)
                for found in re.finditer(re.escape(value), text):
                    if _is_whole(text, *found.span()):
                        yield Mention(self.name, value, *found.span())
        for found in _matches(self.regex, text) if self.regex else ():
            start, end = _value_span(found, self.name)
            if start < end and _is_whole(text, start, end) and not _is_scaled(found, start, end):
                value = text[start:end].strip()
                yield Mention(self.name, self.phrases.get(normalize(value), value), start, end)

    def summary(self) -> str:
        choices = f"one of: {', '.join(list(self.phrases.values())[:30])}" if self.phrases else None
        return "; ".join(filter(None, (self.description or self.name.replace("_", " "), choices)))

    def vouched(self, value: Any, said: str) -> str | None:
        """A model's value as the customer wrote it. None if they did not, or if it does not fit."""
        if self.is_private or type(value) not in (str, int, float) or not str(value).strip():
            return None
        if self.phrases:  # The developer's own words: "the big one" may be read as "large".
            return self.phrases.get(normalize(str(value)))
        wanted = re.escape(narrow(str(value)).strip())
        if not isinstance(value, str):  # 12.5 stands for "12.50", and 12 for "12.00".
            wanted = wanted.removesuffix("\\.0")
            wanted += "0*" if "." in wanted else r"(?:\.0+)?"
        written = (f[0] for f in re.finditer(wanted, said, re.IGNORECASE) if _is_whole(said, *f.span()))
        if (found := next(written, None)) is None or self.regex is None or self.regex.fullmatch(found):
            return found
        # A pattern may need the words around the value, as `order (\d+)` does.
        return found if any(mention.value == found for mention in self.mentions(said, ())) else None

    def known(self, run: Run) -> Any:
        """The value that the application gave or the thread kept; None if there is none."""
        key = self.context or (self.name if self.is_free and not self.variable else None)
        for source in (run.context, run.local(Briefed).added) if key else ():
            with suppress(MissingValueError):
                if (value := look_up(source, str(key).split("."))) not in (None, ""):
                    return plain(value)
        return run.variables.get(self.variable) if self.variable else None


def read_slots(given: Any, groups: Iterable[str], place: Place) -> dict[str, Slot]:
    """Slots from a mapping, or from a list of names or of mappings with a `name`; then a regex's groups."""
    entries: list[tuple[Place, Any, Any]] = []
    if isinstance(given, Mapping):
        entries = [(place / str(name), name, each) for name, each in given.items()]
    else:
        for at, item in place.items(given):
            if isinstance(item, Mapping) and "name" in item:
                entries.append((at, item["name"], {key: item[key] for key in item if key != "name"}))
            elif isinstance(item, Mapping):
                entries += [(at / str(name), name, each) for name, each in item.items()]
            else:
                entries.append((at, item, None))
    slots: dict[str, Slot] = {}
    for at, name, each in entries:
        if (name := at.name(name)) in slots:
            raise at.error(f"two slots are named {name!r}.")
        slots[name] = Slot(name, each, [*BUILT_IN_NAMES, *slots], at)
    return slots | {name: Slot(name, None, (), place) for name in groups if name not in slots}


def _is_whole(text: str, start: int, end: int) -> bool:
    return not (_INSIDE.match(text, start) or _INSIDE.match(text, end))


def _is_scaled(found: re.Match[str], start: int, end: int) -> bool:
    """Not if the pattern itself expects the unit, as `(\\d+) percent` does."""
    is_number = found.string[start:end].replace(".", "").isdigit()
    return is_number and end == found.end() and _SCALE.match(found.string, end) is not None


def _value_span(found: re.Match[str], name: str) -> tuple[int, int]:
    for group in (name, "value"):
        if group in found.re.groupindex:
            return found.span(group)
    if found.re.groups == 1 and found[1]:  # Unless it only groups a part of the value, as in `(A|B)-\d+`.
        around = found.string[found.start() : found.start(1)] + found.string[found.end(1) : found.end()]
        if _is_whole(found.string, *found.span(1)) and not re.search(r"\d", around):
            return found.span(1)
    return found.span()


def group_mentions(regexes: Iterable[re.Pattern[str]], text: str) -> Iterator[Mention]:
    for regex in regexes:
        for found in _matches(regex, text) if regex.groupindex else ():
            for name, value in found.groupdict().items():
                span = found.span(name)
                if value and value.strip() and _is_whole(text, *span) and not _is_scaled(found, *span):
                    yield Mention(name, value.strip(), *span)


def settle(mentions: list[Mention], asked: str | None) -> dict[str, str] | None:
    """One value for each slot that is mentioned. None if that would take a guess: the message has two
    values for one slot, or one value that two slots could take."""
    if len(mentions) > MAX_MENTIONS:
        return None
    values: dict[str, str] = {}
    for mention in mentions:
        rivals = [m for m in mentions if m is not mention and m.start <= mention.start < mention.end <= m.end]
        if any(m[2:] != mention[2:] or m.slot == asked != mention.slot for m in rivals):
            continue
        if mention.slot != asked and any(m.slot != mention.slot for m in rivals):
            return None
        if normalize(values.setdefault(mention.slot, mention.value)) != normalize(mention.value):
            return None
    return values


def remainder(text: str, mentions: Iterable[Mention]) -> str:
    """The message without its slots' values."""
    for mention in mentions:
        text = text[: mention.start] + " " * (mention.end - mention.start) + text[mention.end :]
    return text
