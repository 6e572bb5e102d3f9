"""The values that a scenario needs, and finding them in a message."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from ...core.plain import plain
from ...core.text import normalize
from ...perception.currencies import currency_after
from ...perception.patterns import matches, narrow
from ...state.run import Run
from ..briefing import Briefed
from . import numbers
from .definition import Place
from .questions import usual_question
from .replies import is_no_answer
from .templates import MissingValueError, Wording, look_up
from .triggers import Heard

BUILT_IN_NAMES = ("input", "user_id", "thread_id", "context", "variables", "language")
MAX_MENTIONS = 200
_TEXT_KEYS = ("context", "variable", "description")
_KEYS = ("entity", "pattern", "default", "ask", *_TEXT_KEYS)
# A place inside one word or number: "A1001" is not in "A10012", nor "12" in "12.50" or "A-12".
_INSIDE = re.compile(
    r"(?<=[A-Za-z\d])[A-Za-z\d]|(?<=\d)(?:\.\d|,\d{3}(?!\d)|-[A-Za-z\d]|[%万千百亿])"
    r"|(?<=[\d\s]\.)\d|(?<=\d,)\d{3}(?!\d)|(?<=-)\d|(?<=\d)[块元]\d|(?<=\d[块元])\d"
)


class Mention(NamedTuple):
    slot: str
    value: str
    start: int
    end: int


class Slot:
    def __init__(self, name: str, given: object, names: Collection[str], place: Place) -> None:
        if name in BUILT_IN_NAMES:
            raise place.error(f"{{{name}}} is built in, so it needs no slot and cannot name one.")
        if given is None or given == "":
            given = {}
        elif not isinstance(given, Mapping):
            given = {"entity" if isinstance(given, str) and given.isidentifier() else "pattern": given}
        fields = place.fields(given, *_KEYS)
        self.name = name
        self.place = place
        self.labels = (place / "entity").texts(fields.get("entity"))
        pattern = fields.get("pattern")
        self.regex = None if pattern is None else (place / "pattern").regex(pattern)
        self.phrases = {normalize(p): p for p in pattern} if isinstance(pattern, list | tuple) else {}
        texts = {key: (place / key).text(fields[key]) for key in _TEXT_KEYS if key in fields}
        self.context = texts.get("context")
        self.variable = texts.get("variable")
        self.description = texts.get("description")
        self.has_default = "default" in given
        self.default = plain(given.get("default"))
        self.ask = Wording(fields.get("ask", usual_question(name)), names, place / "ask")
        #: Whether any text will do, as for a reason or an address.
        self.is_free = not (self.labels or self.regex)
        #: Whether the value is the application's to give, never the customer's.
        self.is_private = self.is_free and "ask" not in fields and bool(self.context or self.variable)
        self._labels = {label.casefold() for label in self.labels or [name] * self.is_free}
        if self.is_free and re.search("(?:amount|金额)$", name, re.IGNORECASE):
            self._labels.add("amount")
        self.takes_amounts = "amount" in self._labels
        self.purpose = "money" if self.takes_amounts else numbers.purpose_of(name)

    def mentions(self, heard: Heard, is_asked_for: bool = False) -> Iterator[Mention]:
        if self.is_private:
            return
        if self.purpose == "money" and numbers.is_open_to_doubt(heard.text, heard.quantities):
            return
        for entity in heard.entities:
            if str(entity["label"]).casefold() in self._labels:
                yield from self._entity_mentions(entity, heard)
        for found in matches(self.regex, heard.text) if self.regex else ():
            yield from self.matched(found, _value_span(found, self.name), heard)
        if is_asked_for and self.takes_amounts and self.regex is None:
            # After "How much?", a bare number is the amount.
            for each in heard.quantities:
                if each.kind == "bare" and each.value is not None:
                    yield Mention(self.name, f"{each.value:f}", each.start, each.end)

    def _entity_mentions(self, entity: Mapping[str, object], heard: Heard) -> Iterator[Mention]:
        written = narrow(str(entity["text"]))
        value = str(entity.get("value", written))
        if written not in heard.text:  # A custom perception layer may give a value in another form.
            yield Mention(self.name, value, 0, 0)
        for found in re.finditer(re.escape(written), heard.text):
            mention = Mention(self.name, value, *found.span())
            if "value" not in entity:
                yield from self._as_meant(mention, heard, found.end())
            elif _is_whole(heard.text, *found.span()) or not written[-1].isdigit():
                yield mention

    def matched(self, found: re.Match[str], span: tuple[int, int], heard: Heard) -> Iterator[Mention]:
        """The value of a regex's match, which stands at `span`."""
        if written := heard.text[slice(*span)].strip():
            mention = Mention(self.name, self.phrases.get(normalize(written), written), *span)
            yield from self._as_meant(mention, heard, found.end())

    def _as_meant(self, mention: Mention, heard: Heard, matched_to: int) -> Iterator[Mention]:
        """The mention, or the whole number that it is a part of; nothing if that is unclear or unfit."""
        is_whole = _is_whole(heard.text, mention.start, mention.end)
        around = (each for each in heard.quantities if each.start < mention.end and mention.start < each.end)
        quantity = next(around, None)
        if quantity is None or self.phrases or not numbers.is_plain_number(mention.value):
            if is_whole:
                yield mention
        elif (
            matched_to > mention.end
            and matched_to >= quantity.end
            and _names_a_unit(heard, mention, matched_to)
        ):
            # The pattern itself expects the unit, as `(\d+) percent` does.
            if mention.start <= quantity.start:
                yield mention
        elif not numbers.fits(quantity, self.purpose):
            return
        elif numbers.stands_as_written(mention.value, quantity, self.purpose):
            if is_whole:
                yield mention
        elif quantity.value is not None and self.purpose != "identifier" and self._allows(quantity.value):
            yield Mention(self.name, f"{quantity.value:f}", quantity.start, quantity.end)

    def _allows(self, value: Decimal) -> bool:
        """A pattern of whole numbers takes no fraction, and one of two digits takes no thousands."""
        if self.regex is None:
            return True
        if self.regex.groups == 0:
            return self.regex.fullmatch(f"{value:f}") is not None
        return value % 1 == 0 or "." in self.regex.pattern

    def summary(self) -> str:
        choices = f"one of: {', '.join(list(self.phrases.values())[:30])}" if self.phrases else None
        return "; ".join(filter(None, (self.description or self.name.replace("_", " "), choices)))

    def vouched(self, value: object, said: Heard) -> str | None:
        """A model's value as the customer wrote it. None if they did not, or if it does not fit."""
        if self.is_private or type(value) not in (str, int, float) or not str(value).strip():
            return None
        if self.phrases:  # The developer's own words: "the big one" may be read as "large".
            return self.phrases.get(normalize(str(value)))
        if is_no_answer(str(value)):
            return None
        written = narrow(str(value)).strip()
        wanted = re.escape(written)
        if not isinstance(value, str):  # 12.5 stands for "12.50", and 12 for "12.00".
            wanted = wanted.removesuffix("\\.0")
            wanted += "0*" if "." in wanted else r"(?:\.0+)?"
        meant = [mention.value for mention in self.mentions(said, is_asked_for=True)]
        for found in re.finditer(wanted, said.text, re.IGNORECASE):
            # A pattern may need the words around the value, as `order (\d+)` does.
            if self.regex is None or self.regex.fullmatch(found[0]):
                meant += [mention.value for mention in self.matched(found, found.span(), said)]
        return next((each for each in meant if re.fullmatch(wanted, each, re.IGNORECASE)), None)

    def known(self, run: Run) -> object:
        """The value that the application gave or the thread kept; None if there is none."""
        key = self.context or (self.name if self.is_free and not self.variable else None)
        for source in (run.context, run.local(Briefed).added) if key else ():
            with suppress(MissingValueError):
                if (value := look_up(source, str(key).split("."))) not in (None, ""):
                    return plain(value)
        return run.variables.get(self.variable) if self.variable else None


def read_slots(given: object, groups: Iterable[str], place: Place) -> dict[str, Slot]:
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


def _names_a_unit(heard: Heard, mention: Mention, matched_to: int) -> bool:
    """Whether the match goes on past its number with a unit other than a plain currency."""
    unit = heard.text[mention.end : matched_to]
    return not (currency_after(heard.text, mention.end) or re.search(r"\d", unit)) and bool(unit.strip())


def _value_span(found: re.Match[str], name: str) -> tuple[int, int]:
    for group in (name, "value"):
        if group in found.re.groupindex:
            return found.span(group)
    if found.re.groups == 1 and found[1]:  # Unless it only groups a part of the value, as in `(A|B)-\d+`.
        around = found.string[found.start() : found.start(1)] + found.string[found.end(1) : found.end()]
        if _is_whole(found.string, *found.span(1)) and not re.search(r"\d", around):
            return found.span(1)
    return found.span()


def group_mentions(
    regexes: Iterable[re.Pattern[str]], slots: Mapping[str, Slot], heard: Heard
) -> Iterator[Mention]:
    for regex in regexes:
        for found in matches(regex, heard.text) if regex.groupindex else ():
            for name in regex.groupindex:
                slot = slots[name]
                if slot.purpose == "money" and numbers.is_open_to_doubt(heard.text, heard.quantities):
                    continue
                if found[name] and not slot.is_private:
                    yield from slot.matched(found, found.span(name), heard)


def settle(mentions: list[Mention], asked: str | None) -> dict[str, str] | None:
    """One value for each slot that is mentioned. None if that would take a guess: the message has two
    values for one slot, or one value that two slots could take."""
    if len(mentions) > MAX_MENTIONS:
        return None
    mentions = list(dict.fromkeys(mentions))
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
