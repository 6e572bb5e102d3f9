"""YAML as its author meant it: every scalar is text, and every collection knows its line."""

import re
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError
from .decoding import without_fence

MAX_DEPTH = 64
# What aliases may add to a document, in characters, when each is counted as a copy.
MAX_ALIASED = 1_000_000


class YamlMapping(dict[str, Any]):
    """A dict with the `line` on which it starts, and in `lines` the line of each key.

    `quoted` has the keys whose values are marked as text, for a reader that gives the others a type.
    """

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.lines: dict[str, int] = {}
        self.quoted: set[str] = set()


class YamlList(list[Any]):
    """A list with the `line` on which it starts, and in `lines` the line of each item.

    `quoted` has the positions of the items that are marked as text.
    """

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.lines: list[int] = []
        self.quoted: set[int] = set()


def load_yaml(text: str, name: object, *, first_line: int = 1) -> Any:
    """One document as strings, `YamlList`s and `YamlMapping`s; None if it is empty.

    `first_line` is the line of the file on which `text` starts. A key with no value holds "".
    """
    import yaml

    try:
        events = yaml.parse(without_fence(text), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return _Builder(events, name, first_line).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        problem = f"{error.problem} {error.context or ''}".strip()
        if error.context_mark and error.context_mark.line != line:
            problem += f" that starts on line {error.context_mark.line + first_line}"
        if re.match(r"[ -]*\t", "".join(text.split("\n")[line : line + 1])):
            problem = "the line is indented with a tab; indent with spaces, not tabs"
        elif "\t" in "".join(text.split("\n")[line : line + 1]):
            problem += "; use spaces, not tabs"
        elif ":\xa0" in text:
            problem += "; a colon is followed by a no-break space, where YAML needs a plain one"
    except (yaml.YAMLError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0)
        problem = "a control character"
    raise InputError(f"{name}, line {line + first_line}: not valid YAML ({problem}).")


@dataclass(slots=True)
class _Node:
    value: Any
    line: int
    size: int = 1
    depth: int = 0
    is_quoted: bool = False


class _Builder:
    """Builds from the parser's events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, events: Any, name: object, first_line: int) -> None:
        self.events = events
        self.name = name
        self.first_line = first_line
        self.anchors: dict[str, _Node] = {}
        self.aliased = 0

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}.")

    def document(self) -> Any:
        found = None
        for event in self.events:
            if type(event).__name__ == "DocumentStartEvent":
                node = self.node(next(self.events), 0)
                if node.value != "":
                    if found is not None:
                        raise self.error(node.line, "a second YAML document starts here; keep one to a file")
                    found = node.value
        return found

    def node(self, event: Any, depth: int) -> _Node:
        kind = type(event).__name__
        line = event.start_mark.line + self.first_line
        if kind == "AliasEvent":
            return self.alias(event.anchor, line, depth)
        if event.tag and event.tag.removeprefix("tag:yaml.org,2002:") not in _PLAIN_TAGS:
            raise self.error(
                line, f"the YAML tag {event.tag} is not supported; quote text that starts with !"
            )
        if kind == "ScalarEvent":
            is_quoted = bool(event.style) or event.tag == "tag:yaml.org,2002:str"
            node = _Node(event.value, line, len(event.value) + 1, is_quoted=is_quoted)
        elif depth >= MAX_DEPTH:
            raise self.error(line, f"nested more than {MAX_DEPTH} levels deep")
        else:
            children = []
            while not type(child := next(self.events)).__name__.endswith("EndEvent"):
                children.append(self.node(child, depth + 1))
            value = self.mapping(children, line) if kind == "MappingStartEvent" else _list(children, line)
            size = 1 + sum(child.size for child in children)
            node = _Node(value, line, size, 1 + max((child.depth for child in children), default=0))
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def alias(self, anchor: str, line: int, depth: int) -> _Node:
        if anchor not in self.anchors:
            raise self.error(
                line, f"the alias *{anchor} names no earlier value; quote text that starts with *"
            )
        node = self.anchors[anchor]
        self.aliased += node.size
        if self.aliased > MAX_ALIASED:
            raise self.error(line, f"aliases expand to more than {MAX_ALIASED:,} characters")
        if depth + node.depth > MAX_DEPTH:
            raise self.error(line, f"nested more than {MAX_DEPTH} levels deep")
        return replace(node, line=line)

    def mapping(self, children: list[_Node], line: int) -> YamlMapping:
        mapping = YamlMapping(line)
        merged = []
        for key, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self.error(key.line, "a key must be text; quote a value that starts with { or [")
            if key.value == "<<":
                merged += node.value if isinstance(node.value, list) else [node.value]
            elif key.value in mapping:
                first = mapping.lines[key.value]
                raise self.error(key.line, f"duplicate key {key.value!r}, first used on line {first}")
            else:
                mapping[key.value] = node.value
                mapping.lines[key.value] = key.line
                if node.is_quoted:
                    mapping.quoted.add(key.value)
        for source in merged:
            if not isinstance(source, YamlMapping):
                raise self.error(line, "<< can only merge mappings")
            mapping.quoted |= {name for name in source.quoted if name not in mapping}
            for name in source:
                mapping.setdefault(name, source[name])
                mapping.lines.setdefault(name, source.lines[name])
        return mapping


_PLAIN_TAGS = frozenset(("str", "int", "float", "bool", "null", "timestamp", "seq", "map"))


def _list(children: list[_Node], line: int) -> YamlList:
    items = YamlList(line)
    items += [child.value for child in children]
    items.lines = [child.line for child in children]
    items.quoted = {at for at, child in enumerate(children) if child.is_quoted}
    return items
