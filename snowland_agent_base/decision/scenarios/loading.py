"""Scenarios from YAML."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ...core.errors import InputError, InputTypeError
from ...core.files import load_yaml, read_text
from .definition import Place
from .scenario import Scenario

S = TypeVar("S", bound=Scenario)
FORMAT = 1
MAX_BYTES = 5_000_000
_KEYS = (
    "name",
    "description",
    "intent",
    "keywords",
    "regex",
    "exclude",
    "slots",
    "steps",
    "answer",
    "cache_ttl",
)
_NULLS = ("null", "Null", "NULL", "~")


def read_scenarios(kind: type[S], path: str | os.PathLike[str]) -> list[S]:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"path must be the name of a file or folder, not {type(path).__name__}.")
    if not os.fspath(path).strip() or "\0" in os.fspath(path):
        raise InputError(f"{path!r} is not the name of a file or folder.")
    root = Path(path).expanduser()
    files = sorted(filter(_is_yaml, root.iterdir())) if os.path.isdir(root) else [root]
    found: dict[str, S] = {}
    for file in files:
        for place, fields in _entries(file):
            scenario = _build(kind, place, fields)
            if first := found.get(scenario.name):
                raise place.error(
                    f"this name is already used in {first.place.file}, line {first.place.line}."
                )
            found[scenario.name] = scenario
    if not found:
        raise InputError(f"{root} holds no scenarios.")
    return list(found.values())


def _is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml") and not file.name.startswith((".", "~"))


def _entries(file: Path) -> list[tuple[Place, Any]]:
    """A file holds one scenario, a list, or a mapping by name; the last two may stand under `scenarios`."""
    document = load_yaml(read_text(file, MAX_BYTES), file)
    place = Place(file=str(file), line=getattr(document, "line", 1), node=document)
    if isinstance(document, Mapping) and isinstance(document.get("version"), str):
        if document["version"] not in (str(FORMAT), f"{FORMAT}.0"):
            raise (place / "version").error(
                f"this release reads format version {FORMAT}, not {document['version']!r:.20}; upgrade."
            )
        document = {key: value for key, value in document.items() if key != "version"}
    if isinstance(document, Mapping) and "scenarios" in document:
        document = place.fields(document, "scenarios").get("scenarios")
        place = place / "scenarios"
    if isinstance(document, Mapping) and not document.keys() & set(_KEYS):
        named = [(place / name, name, fields) for name, fields in document.items()]
        entries = [(at, {"name": name, **f} if isinstance(f, Mapping) else f) for at, name, f in named]
    else:
        entries = place.items(document)
    return [
        (replace(at, path=(), scenario=fields.get("name") if isinstance(fields, Mapping) else None), fields)
        for at, fields in entries
    ]


def _build(kind: type[S], place: Place, given: object) -> S:
    fields = {key: value for key, value in place.fields(given, *_KEYS).items() if value not in _NULLS}
    if "name" not in fields:
        raise place.error("a scenario needs a `name`.")
    if isinstance(ttl := fields.get("cache_ttl"), str) and re.fullmatch(r"\d{1,12}(\.\d+)?", ttl):
        fields["cache_ttl"] = float(ttl)
    scenario = kind.__new__(kind)
    scenario.defined_at = place  # So that the constructor's errors name the file and the line.
    kind.__init__(scenario, **fields)
    return scenario
