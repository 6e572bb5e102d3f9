"""Checking what a developer wrote, with errors that say where: by key in code, by line in a file."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...core.errors import ConfigurationError
from ...core.files import YamlList, YamlMapping
from ...perception.patterns import compile_pattern

MAX_ITEMS = 10_000


@dataclass(frozen=True)
class Place:
    """A value's place in a scenario. `node` is the YAML that stands there, if it came from a file."""

    scenario: object = None
    path: tuple[str, ...] = ()
    file: str | None = None
    line: int = 1
    node: object = None

    def __truediv__(self, key: str | int) -> "Place":
        node = None
        line = self.line
        if isinstance(self.node, YamlMapping) and key in self.node:
            node = self.node[str(key)]
            line = self.node.lines[str(key)]
        elif isinstance(self.node, YamlList) and isinstance(key, int):
            node = self.node[key]
            line = self.node.lines[key]
        shown = key + 1 if isinstance(key, int) else key
        return replace(self, path=(*self.path, str(shown)), node=node, line=line)

    def error(self, problem: str) -> ConfigurationError:
        parts = [f"{self.file}, line {self.line}"] if self.file else []
        if self.scenario is not None:
            inside = f", {'.'.join(self.path)}" if self.path else ""
            parts.append(f"{'s' if parts else 'S'}cenario {self.scenario!r:.100}{inside:.200}")
        return ConfigurationError(": ".join((*parts, problem)))

    def unknown(self, kind: str, name: object, known: Iterable[str]) -> ConfigurationError:
        names = sorted(known)
        near = difflib.get_close_matches(str(name)[:100], names, 1)
        listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        hint = (
            f"Did you mean {near[0]!r}?" if near else f"There are: {listed}." if names else "There is none."
        )
        return self.error(f"there is no {kind} {name!r:.100}. {hint}")

    def fields(self, given: object, *known: str) -> dict[str, Any]:
        """A mapping with no keys but `known`, less those that have no value."""
        if not isinstance(given, Mapping):
            raise self.error(f"expected a mapping with the keys {', '.join(known)}; got {given!r:.100}.")
        for key in given:
            if key not in known:
                raise (self / str(key)).unknown("key", key, known)
        return {key: value for key, value in given.items() if value is not None and value != ""}

    def text(self, given: object) -> str:
        if not isinstance(given, str) or not given.strip():
            raise self.error(f"expected text; got {given!r:.100}.")
        return given.strip()

    def name(self, given: object) -> str:
        if not re.fullmatch(r"[^\W\d][\w-]*", name := self.text(given)):
            raise self.error(f"{name!r:.100} cannot stand in a template; use letters, digits and _.")
        return name

    def items(self, given: object) -> list[tuple["Place", Any]]:
        """The items of a list with their places. One item may stand for a list of one."""
        if given is None:
            return []
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            return [(self, given)]
        if len(listed := list(given)) > MAX_ITEMS:
            raise self.error(f"there are more than {MAX_ITEMS:,} items.")
        return [(self / index, item) for index, item in enumerate(listed)]

    def texts(self, given: object) -> list[str]:
        return [place.text(item) for place, item in self.items(given)]

    def regex(self, given: object) -> re.Pattern[str]:
        """A regex or a list of phrases, read as the perception layer reads its `patterns`."""
        if isinstance(given, re.Pattern):
            pattern: Any = given
        else:
            pattern = self.text(given) if isinstance(given, str) else self.texts(given)
            if isinstance(pattern, str) and "\b" in pattern:
                quoting = "single quotes" if self.file else 'a raw string, r"..."'
                raise self.error(f"\\b was read as a backspace; write the regex in {quoting}.")
        try:
            return compile_pattern("it", pattern)
        except (ConfigurationError, RecursionError, OverflowError) as error:
            raise self.error(f"not a valid regex: {error.__cause__ or error}.") from None
