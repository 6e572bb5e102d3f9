"""Text with `{placeholders}`. A template is parsed once, so a value put into it is never expanded."""

import json
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from string import Formatter
from typing import Any

from ...core.plain import MAX_DEPTH, as_text, plain
from .definition import Place

LANGUAGES = ("en", "zh")
_FIELD = re.compile(r"[\w-]+(?:\.[\w-]+|\[[\w-]+\])*")
_FORMAT = re.compile(r"(?:.?[<>^])?[+ -]?0?\d{0,2}[,_]?(?:\.\d{1,2})?[dfs%]?")
_OTHER_SYNTAX = re.compile(r"\{\{\s*([\w-]+)[\w.\[\]-]*\s*\}\}|\$([^\W\d]\w*)")


class MissingValueError(LookupError):
    """A placeholder has no value to show."""


def look_up(value: object, path: Collection[str]) -> object:
    """Follow keys and indexes through JSON. Attributes are never read."""
    for key in path:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            try:
                value = json.loads(value)  # MCP and LangChain tools return their JSON as text.
            except (ValueError, RecursionError):
                break
        if isinstance(value, Mapping) and key in value:
            value = value[key]
        elif (
            isinstance(value, list)
            and re.fullmatch(r"-?\d{1,9}", key)
            and -len(value) <= int(key) < len(value)
        ):
            value = value[int(key)]
        else:
            break
    else:
        return value
    raise MissingValueError(".".join(path))


class Template:
    def __init__(self, text: str, names: Collection[str], place: Place) -> None:
        for found in _OTHER_SYNTAX.finditer(text):
            if (name := found[1] or found[2]) in names:
                raise place.error(f"write the placeholder {found[0]} as {{{name}}}.")
        try:
            parsed = list(Formatter().parse(text))
        except ValueError as error:
            raise place.error(f"not a valid template ({error}); write a plain brace twice.") from None
        self.source = text
        self._parts: list[tuple[str, tuple[str, ...], str]] = []
        for literal, field, spec, conversion in parsed:
            if field is not None and (
                conversion or not _FIELD.fullmatch(field.strip()) or not _FORMAT.fullmatch(spec or "")
            ):
                raise place.error(
                    f"the placeholder that starts {{{field:.50} is not of the form {{name}}, "
                    "{name.key[0]} or {name:.2f}; write a plain brace twice."
                )
            path = tuple(re.findall(r"[\w-]+", field or ""))
            if path and path[0] not in names:
                raise place.unknown("slot or earlier step", path[0], names)
            self._parts.append((literal, path, spec or ""))
        self.names = {path[0] for _, path, _ in self._parts if path}
        self.words = " ".join(literal for literal, _, _ in self._parts)
        alone = len(self._parts) == 1 and not self._parts[0][0] and not self._parts[0][2]
        #: The path of a template that is one placeholder and nothing else.
        self.whole = self._parts[0][1] if alone else None

    def may_give(self, text: str) -> bool:
        """Whether `text` could have come from this template."""
        position = 0
        for index, (literal, _, _) in enumerate(self._parts):
            found = text.find(literal, position)
            if found < 0 or (found and not index):
                return False
            position = found + len(literal)
        return bool(position and (self._parts[-1][1] or text.endswith(self._parts[-1][0])))

    def text(self, values: Mapping[str, Any], language: str = "en") -> str:
        pieces = []
        for literal, path, spec in self._parts:
            pieces.append(literal)
            if path:
                value = look_up(values, path)
                if value is None or value in ("", [], {}):
                    raise MissingValueError(".".join(path))
                pieces.append(_shown(value, spec, language))
        return "".join(pieces)


def _shown(value: Any, spec: str, language: str) -> str:
    if spec:
        numeric = isinstance(value, str) and spec[-1] in "df%,_" and re.fullmatch(r"-?\d+(\.\d+)?", value)
        return format((int if spec[-1] == "d" else Decimal)(value) if numeric else value, spec)
    if isinstance(value, list):
        return ("、" if language == "zh" else ", ").join(map(as_text, value))
    return as_text(value)


class Wording:
    """One template, or one for each language."""

    def __init__(self, given: object, names: Collection[str], place: Place) -> None:
        given = _unquoted(given, place)
        texts = place.fields(given, *LANGUAGES) if isinstance(given, Mapping) else {"": given}
        if not texts:
            raise place.error("expected text, or a text for each of en and zh.")
        self.templates = {}
        for language, text in texts.items():
            at = place / language if language else place
            self.templates[language] = Template(at.text(_unquoted(text, at)), names, at)

    def may_give(self, text: str) -> bool:
        return any(template.may_give(text) for template in self.templates.values())

    def text(self, values: Mapping[str, Any], language: str) -> str:
        template = self.templates.get(language) or next(iter(self.templates.values()))
        return template.text(values, language)


def _unquoted(given: object, place: Place) -> object:
    """To YAML, an unquoted `{order_id}` is a mapping of one key with no value."""
    if place.file and isinstance(given, Mapping) and list(given.values()) == [""]:
        (key,) = given
        if _FIELD.fullmatch(key.partition(":")[0]):
            return f"{{{key}}}"
    return given


def parsed(given: object, names: Collection[str], place: Place, depth: int = 0) -> object:
    """A JSON value with a `Template` in place of each text."""
    if depth > MAX_DEPTH:
        raise place.error(f"nested more than {MAX_DEPTH} levels deep.")
    given = _unquoted(given, place) if depth else given
    if isinstance(given, str):
        return Template(given, names, place)
    if isinstance(given, Mapping):
        return {str(key): parsed(item, names, place / str(key), depth + 1) for key, item in given.items()}
    if isinstance(given, list | tuple):
        return [parsed(item, names, at, depth + 1) for at, item in place.items(given)]
    return plain(given)


def filled(value: object, values: Mapping[str, Any]) -> object:
    """The reverse of `parsed`. A placeholder that stands alone keeps the type of its value."""
    if isinstance(value, Template):
        return look_up(values, value.whole) if value.whole else value.text(values)
    if isinstance(value, dict):
        return {key: filled(item, values) for key, item in value.items()}
    return [filled(item, values) for item in value] if isinstance(value, list) else value


def names_in(value: object) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(names_in, value.values() if isinstance(value, dict) else value))
    return value.names if isinstance(value, Template) else set()
