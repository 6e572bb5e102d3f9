"""Where a call's arguments come from, so that the call can be made again for another message.

A turn offers values under names: `user_id`, `context.tier`, `message.a9` (the one identifier of that shape
in the message), `entity.DAY`, `message`, or `step1.owner` (a part of the first call's result). A pattern is
a call with such names in place of values, so it holds nothing of the customer from whom it was learned.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from ..core.plain import Json, JsonObject, canonical_json, to_json
from ..core.text import contains_phrase
from ..tools import Tool

MAX_LEAVES = 300
MAX_DEPTH = 6
MAX_CONSTANT = 200
_LARGEST_SETTING = 100  # A number that the model chooses freely, such as a page size.

_EMAIL = r"[A-Za-z0-9][\w.+-]{0,63}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){1,5}"
_TOKEN = re.compile(rf"{_EMAIL}|[A-Za-z0-9]+(?:(?:[_/-]|(?<=\d)[.,:](?=\d))[A-Za-z0-9]+)*", re.ASCII)
_RUN = re.compile(r"[A-Za-z]+|\d+|.")
_DIGIT = re.compile(r"\d")
_NAMES_A_RECORD = re.compile(r"(?i:(?:^|_)(?:id|no|num|number)s?$)|[a-z]Ids?$")
SMALL_NUMBER = "n"


class Argument(TypedDict, total=False):
    """One of: a value that the turn offers, a constant, or a list or an object of arguments."""

    source: str
    as_number: bool
    fixed: Json
    items: list["Argument"]
    fields: dict[str, "Argument"]


class Pattern(TypedDict):
    """A call, as it would be made for any customer."""

    tool: str
    arguments: dict[str, Argument]


class Unexplained(Exception):
    """An argument has no source that another turn would have too."""


class Identifier(NamedTuple):
    text: str
    shape: str


def shape_of(token: str) -> str | None:
    """What identifiers of one kind have in common: `a9` for A1001 and B7. None for a plain word."""
    if "@" in token:
        return "email"
    if not _DIGIT.search(token):
        return None
    if token.isdigit() and len(token) <= 2:
        return SMALL_NUMBER
    runs = _RUN.findall(token.lower())
    if sum(run.isdigit() for run in runs) > 1 and any(run.isalpha() for run in runs[1:]):
        return "code"  # Letters and digits at random, as in a booking reference.
    return "".join(map(_run_shape, runs))


def _run_shape(run: str) -> str:
    if run.isdigit():
        return "9"
    return "a" if run.isalpha() else run


def identifiers(text: str) -> list[Identifier]:
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text))
    return [Identifier(token, shape) for token in tokens if (shape := shape_of(token))]


def blanked(text: str) -> str:
    """The text with each identifier replaced by a blank one of its shape. Only this form is stored."""

    def blank(found: re.Match[str]) -> str:
        shape = shape_of(found[0])
        if shape == "email":
            return "name@example.com"
        if shape == "code":
            return "X0X0"
        return found[0] if shape in (None, SMALL_NUMBER) else _RUN.sub(_blank_run, found[0])

    return _TOKEN.sub(blank, unicodedata.normalize("NFKC", text))


def _blank_run(found: re.Match[str]) -> str:
    """A prefix such as ORD or INV tells what is meant, and a letter or two seldom do."""
    run = found[0]
    if run.isdigit():
        return "0000"
    return "A" if run.isalpha() and len(run) <= 2 else run


def leaves(value: object, name: str, depth: int = 0) -> Iterator[tuple[str, Json]]:
    """Each plain value inside `value`, with its dotted path."""
    if isinstance(value, str) and not depth and value.lstrip().startswith(("{", "[")):
        try:
            value = json.loads(value)  # MCP and LangChain tools return their JSON as text.
        except (ValueError, RecursionError):
            yield name, str(value)
            return
    if isinstance(value, str | int | float | bool | None):
        yield name, value
    elif depth < MAX_DEPTH and isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, f"{name}.{key}", depth + 1)


class Offers:
    """The values that one turn offers, the most trustworthy source first."""

    def __init__(
        self, text: str, user_id: str | None, context: JsonObject, entities: Sequence[object]
    ) -> None:
        self.text = text
        self.values: dict[str, Json] = {"user_id": user_id}
        self.named = identifiers(text)
        self._add(context, "context")
        self._add_identifiers()
        self._add_entities(entities)
        self.values["message"] = text

    def add_result(self, number: int, result: object) -> None:
        self._add(result, f"step{number}")

    def _add(self, value: object, name: str) -> None:
        for _, (path, leaf) in zip(range(MAX_LEAVES), leaves(value, name), strict=False):
            self.values[path] = leaf

    def _add_identifiers(self) -> None:
        by_shape: dict[str, dict[str, str]] = defaultdict(dict)
        for text, shape in self.named:
            by_shape[shape][text.lower()] = text
        for shape, spellings in by_shape.items():
            if len(spellings) == 1:  # Of two, only the model can tell which is meant.
                (text,) = spellings.values()
                if shape != "email":
                    self.values[f"message.{shape}"] = text.upper()
                    self.values[f"message.{shape}.after_hash"] = f"#{text.upper()}"
                self.values[f"message.{shape}.as_typed"] = text

    def _add_entities(self, entities: Sequence[object]) -> None:
        by_label: dict[str, dict[str, Json]] = defaultdict(dict)
        for entity in entities:
            if isinstance(entity, Mapping):
                value = entity.get("value", entity.get("text"))
                by_label[str(entity.get("label"))][_spelt(value)] = value
        for label, values in by_label.items():
            if len(values) == 1:
                (spelt,) = values
                self.values[f"entity.{label}"] = values[spelt]
                if label == "PERSON" and len(names := spelt.split()) == 2:
                    self.values["entity.PERSON.first"] = names[0]
                    self.values["entity.PERSON.last"] = names[1]

    def source_of(self, value: Json) -> str | None:
        spelt = _spelt(value)
        found = (name for name, offered in self.values.items() if _spelt(offered) == spelt)
        return next(found, None) if spelt else None

    def fill(self, pattern: Pattern) -> JsonObject:
        """The arguments for this turn. Raises `Unexplained` if it lacks one."""
        return {name: self._value(argument) for name, argument in pattern["arguments"].items()}

    def _value(self, argument: Argument) -> Json:
        if "items" in argument:
            return [self._value(item) for item in argument["items"]]
        if "fields" in argument:
            return {name: self._value(item) for name, item in argument["fields"].items()}
        if "fixed" in argument:
            return argument["fixed"]
        source = argument["source"]
        spelt = _spelt(self.values.get(source))
        if not spelt:
            raise Unexplained(f"there is not exactly one value for {source}")
        if not source.startswith(("message", "entity")) and self._names_another(spelt):
            raise Unexplained(f"the message names something other than {source}")
        if not argument.get("as_number"):
            return spelt
        if not re.fullmatch(r"-?\d{1,18}(\.\d{1,9})?", spelt):
            raise Unexplained(f"{source} is not a number")
        return float(spelt) if "." in spelt else int(spelt)

    def are_all_used(self, arguments: Sequence[JsonObject]) -> bool:
        """Whether each identifier in the message has gone into one of these calls."""
        given = to_json(arguments).lower()
        return all(each.text.lower() in given for each in self.named if each.shape != SMALL_NUMBER)

    def _names_another(self, value: str) -> bool:
        shape = shape_of(value.lstrip("#"))
        alike = {each.text.lower() for each in self.named if each.shape == shape != SMALL_NUMBER}
        return bool(alike - {value.lstrip("#").lower()})


def _spelt(value: Json) -> str:
    """A text or a number as text; "" for anything else, which could be equal only by chance."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass
class Explainer:
    """Turns calls into patterns. `told` is all that the model was told by or about this customer."""

    offers: Offers
    persona: str
    told: str
    #: Whether a constant may have been copied from what this customer said.
    echoes: bool = field(default=False, init=False)

    def pattern(self, tool: Tool, arguments: JsonObject) -> Pattern:
        """Raises `Unexplained` for a call that only the model could have made."""
        properties = tool.parameters.get("properties", {})
        explained = {}
        for name, value in arguments.items():
            declared = properties.get(name)
            if not (isinstance(declared, dict) and "default" in declared and declared["default"] == value):
                explained[name] = self._argument(tool, name, value)
        return {"tool": tool.name, "arguments": explained}

    def _argument(self, tool: Tool, name: str, value: Json, depth: int = 0) -> Argument:
        if depth > MAX_DEPTH:
            raise Unexplained(name)
        if isinstance(value, list):
            return {"items": [self._argument(tool, name, item, depth + 1) for item in value]}
        if isinstance(value, dict):
            return {
                "fields": {key: self._argument(tool, key, item, depth + 1) for key, item in value.items()}
            }
        source = self.offers.source_of(value)
        is_choice = canonical_json(value) in _choices(tool.parameters)
        if source and not (is_choice and source.startswith(("message", "entity"))):
            return {"source": source} if isinstance(value, str) else {"source": source, "as_number": True}
        if is_choice or not _spelt(value) or self._is_written_by_developer(tool, value):
            return {"fixed": value}
        if not _could_be_constant(name, value):
            raise Unexplained(name)
        self.echoes = self.echoes or contains_phrase(self.told, _spelt(value))
        return {"fixed": value}

    def _is_written_by_developer(self, tool: Tool, value: Json) -> bool:
        """An identifier in a description is an example, and no constant."""
        if not isinstance(value, str) or len(value) > MAX_CONSTANT or identifiers(value):
            return False
        return contains_phrase(f"{self.persona} {to_json(tool.schema)}", value)


def _choices(schema: object) -> set[str]:
    """The values of every `enum` and `const` in a schema."""
    if isinstance(schema, list):
        return {choice for item in schema for choice in _choices(item)}
    if not isinstance(schema, dict):
        return set()
    own = [schema["const"]] if "const" in schema else schema.get("enum")
    listed = set(map(canonical_json, own)) if isinstance(own, list) else set()
    return listed | _choices([item for key, item in schema.items() if key != "enum"])


def _could_be_constant(name: str, value: Json) -> bool:
    """Whatever may name a person's record cannot be, however many customers used it."""
    if _NAMES_A_RECORD.search(name):
        return False
    if isinstance(value, str):
        return len(value) <= MAX_CONSTANT and not identifiers(value)
    return isinstance(value, int | float) and abs(value) <= _LARGEST_SETTING


def _flattened(arguments: Sequence[Argument]) -> Iterator[Argument]:
    for argument in arguments:
        yield argument
        yield from _flattened([*argument.get("items", ()), *argument.get("fields", {}).values()])


def constants(patterns: Sequence[Pattern]) -> list[str]:
    """The texts and numbers that are fixed in these calls."""
    found = _flattened([argument for pattern in patterns for argument in pattern["arguments"].values()])
    return [spelt for argument in found if (spelt := _spelt(argument.get("fixed")))]


def described(pattern: Pattern) -> str:
    """A pattern for people to read: `get_order(order_id=<message.a9>)`."""
    arguments = ", ".join(f"{name}={_described(each)}" for name, each in pattern["arguments"].items())
    return f"{pattern['tool']}({arguments})"


def _described(argument: Argument) -> str:
    if "items" in argument:
        return f"[{', '.join(map(_described, argument['items']))}]"
    if "fields" in argument:
        return f"{{{', '.join(f'{key}: {_described(item)}' for key, item in argument['fields'].items())}}}"
    return f"<{argument['source']}>" if "source" in argument else to_json(argument["fixed"])
