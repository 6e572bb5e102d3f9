"""Reading an OpenAPI description, and following its references."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ...core.download import download
from ...core.errors import ConfigurationError, InputError
from ...core.files import YamlList, YamlMapping, decode, load_yaml, read_text
from ...core.plain import MAX_DEPTH, JsonObject, plain

Spec = str | os.PathLike[str] | Mapping[str, object]

MAX_BYTES = 50_000_000
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d{1,2})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
#: Their values are data, in which `$ref` means nothing.
_DATA_KEYS = ("example", "examples", "enum", "const")


@dataclass(frozen=True, slots=True)
class Node:
    """An object of the description, and the file against which its references are read."""

    value: JsonObject
    file: Path | None

    def child(self, value: object) -> "Node":
        if not isinstance(value, dict):
            raise ConfigurationError(f"Expected an object, and found {value!r:.80}.")
        return Node(value, self.file)


class Document:
    """References may lead to other files beside a description that is a file. None is ever fetched."""

    def __init__(self, spec: Spec) -> None:
        self.name = "The OpenAPI description"
        self.url = ""
        self._files: dict[Path | None, object] = {}
        self._checked: set[int] = set()
        path = None
        try:
            if isinstance(spec, Mapping):
                content = plain(spec, -MAX_DEPTH)
            elif isinstance(spec, str) and spec.startswith(("http://", "https://")):
                self.url = spec
                content = _parsed(decode(download(spec, "the description", MAX_BYTES), self.name), self.name)
            elif isinstance(spec, str) and ("\n" in spec or spec.startswith("{")):
                content = _parsed(spec, self.name)
            elif isinstance(spec, str | os.PathLike):
                self.name = os.fspath(spec)
                content = _parsed(read_text(spec, MAX_BYTES), self.name)
                path = Path(spec).resolve()
            else:
                raise InputError(f"`spec` must be a path, a URL, text or a dict, not {type(spec).__name__}.")
        except InputError as error:
            raise ConfigurationError(str(error)) from None
        if isinstance(content, dict) and "swagger" in content:
            raise ConfigurationError(f"{self.name} is Swagger 2.0; convert it to OpenAPI 3 first.")
        if not isinstance(content, dict) or not str(content.get("openapi")).startswith("3"):
            raise ConfigurationError(f"{self.name} does not say `openapi: 3.0` or `3.1`.")
        self._files[path] = content
        self.root = Node(content, path)

    def target(self, node: Node) -> Node:
        """What the node's `$ref` points at."""
        reference = node.value["$ref"]
        address, _, pointer = str(reference).partition("#")
        file = self._file(address, node) if address else node.file
        found = self._files[file]
        for step in unquote(pointer).split("/")[1:]:
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        if found is True:  # The schema that allows anything.
            found = {}
        if not isinstance(found, dict) or (pointer and not pointer.startswith("/")):
            raise ConfigurationError(f"The reference {reference!r} leads nowhere.")
        return Node(found, file)

    def resolved(self, node: Node) -> Node:
        """The node, or the end of its chain of references."""
        for _ in range(MAX_DEPTH):
            if "$ref" not in node.value:
                return node
            node = self.target(node)
        raise ConfigurationError(f"The reference {node.value['$ref']!r} leads in a circle.")

    def check_references(self, start: Node) -> None:
        """Raise if any reference that can be reached from there is broken."""
        pending = [start]
        while pending:
            node = pending.pop()
            if id(node.value) in self._checked:
                continue
            self._checked.add(id(node.value))
            if isinstance(node.value.get("$ref"), str):
                self.resolved(node)
                pending.append(self.target(node))
            for key, value in node.value.items():
                if key not in _DATA_KEYS and not key.startswith("x-"):
                    items = value if isinstance(value, list) else [value]
                    pending += [node.child(item) for item in items if isinstance(item, dict)]

    def _file(self, address: str, node: Node) -> Path:
        if node.file is None or urlsplit(address).scheme or address.startswith("/"):
            raise ConfigurationError(
                f"The reference to {address!r} is not followed; bundle the description into one file."
            )
        path = (node.file.parent / unquote(address)).resolve()
        if path not in self._files:
            try:
                self._files[path] = _parsed(read_text(path, MAX_BYTES), path)
            except InputError as error:
                raise ConfigurationError(f"The reference to {address!r} leads nowhere. {error}") from None
        return path


def _parsed(text: str, name: object) -> object:
    text = text.removeprefix("\ufeff")
    try:
        return plain(json.loads(text), -MAX_DEPTH)
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    except ValueError as error:
        if text.lstrip().startswith("{") and not str(name).endswith((".yaml", ".yml")):
            raise InputError(f"{name} is not valid JSON: {error}.") from None
    return _typed(load_yaml(text, name), is_quoted=True)


def _typed(value: object, *, is_quoted: bool) -> object:
    """YAML with JSON's types, as OpenAPI asks: the country NO, the month 01 and a date all stay text."""
    if isinstance(value, YamlMapping):
        return {key: _typed(item, is_quoted=key in value.quoted) for key, item in value.items()}
    if isinstance(value, YamlList):
        return [_typed(item, is_quoted=index in value.quoted) for index, item in enumerate(value)]
    if is_quoted or not isinstance(value, str):
        return value
    return json.loads(value) if _NUMBER.fullmatch(value) else _WORDS.get(value.lower(), value)
