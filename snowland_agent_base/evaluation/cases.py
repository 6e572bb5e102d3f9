"""Cases from YAML, JSON Lines or JSON."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..core.errors import InputError
from ..core.files import YamlList, YamlMapping, load_yaml, read_text
from ..core.files.tables import json_records
from .schema import Case, Turn, UnknownKeyError

MAX_BYTES = 10_000_000
MAX_CASES = 10_000
_JSON_START = re.compile(r'\s*\{\s*"')
_LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_PLAIN_WORDS = {
    "missing": "it is required",
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values",
    "list_type": "expected a list",
    "string_type": "expected text; in YAML, quote text that holds a colon or starts with [ or {",
    "too_short": "it is empty",
}


def load_cases(path: str | os.PathLike[str]) -> list[Case]:
    """The cases of one file. Whatever is wrong raises an `InputError` that names the file and line."""
    text = read_text(path, MAX_BYTES)
    name = os.fspath(path)
    is_json = Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text)
    cases: dict[str, Case] = {}
    on_line = Counter[int]()
    for line, record in _json_cases(text, name) if is_json else _yaml_cases(text, name):
        if len(cases) == MAX_CASES:
            raise InputError(f"{name}, line {line}: more than {MAX_CASES:,} cases; split the file.")
        on_line[line] += 1
        case = _case(
            record, name, line, f"line {line}" + (f", case {on_line[line]}" if on_line[line] > 1 else "")
        )
        if (first := cases.setdefault(case.name, case)) is not case:
            raise InputError(f"{case.where}: the name {case.name!r} is already used on line {first.line}.")
    if not cases:
        raise InputError(f"{name} holds no cases.")
    return list(cases.values())


def _unwrapped(document: object) -> object:
    return document["cases"] if isinstance(document, dict) and list(document) == ["cases"] else document


def _json_cases(text: str, name: str) -> Iterator[tuple[int, object]]:
    records = list(json_records(text, name, unique_keys=True))
    if len(records) == 1 and isinstance(whole := records[0][1], dict) and isinstance(_unwrapped(whole), list):
        # Read again without the wrapper, so that each case has a line of its own.
        start = text.index("[", text.index("{"))
        records = list(json_records("\n" * text.count("\n", 0, start) + text[start : text.rindex("}")], name))
    for line, record in records:
        record = _unwrapped(record)
        yield from ((line, each) for each in (record if isinstance(record, list) else [record]))


def _yaml_cases(text: str, name: str) -> Iterator[tuple[int, object]]:
    if not (document := _unwrapped(load_yaml(text, name))):
        return
    _restore_types(document, is_data=False)
    if isinstance(document, YamlList):
        yield from zip(document.lines, document, strict=True)
    else:
        yield getattr(document, "line", 1), document


def _restore_types(node: Any, is_data: bool) -> None:
    """The reader gives only text, but `vip: false` must not reach a tool as the truthy "false"."""
    if isinstance(node, YamlMapping | YamlList):
        items: Any = node.items() if isinstance(node, YamlMapping) else enumerate(node)
        for key, value in items:
            if not isinstance(value, str):
                _restore_types(value, is_data or key in ("context", "tool_input"))
            elif is_data and key not in node.quoted and _LITERAL.fullmatch(value.lower()):
                node[key] = json.loads(value.lower())


def _case(record: object, name: str, line: int, usual_name: str) -> Case:
    if not isinstance(record, dict):
        raise InputError(f"{name}, line {line}: expected a case, with either `user` or `turns`.")
    # A case of one turn may hold that turn's keys itself.
    is_short = "turns" not in record
    known = [*Case.model_fields, *Turn.model_fields]
    for key in record:
        where = f"{name}, line {_line_of(record, [key], line)}"
        if key not in known:
            raise InputError(f"{where}: {_sentence(str(UnknownKeyError(key, known)))}")
        if key in Turn.model_fields and not is_short:
            raise InputError(f"{where}: this case has `turns`, so `{key}` belongs in one of them.")
    fields = {"name": usual_name, **record}
    if is_short:
        fields["turns"] = [{key: fields.pop(key) for key in Turn.model_fields if key in record}]
    try:
        case = Case.model_validate(fields)
    except ValidationError as error:
        path, problem = _first_problem(error)
        path = path[2:] if is_short and path[:1] == ["turns"] else path
        raise InputError(f"{name}, line {_line_of(record, path, line)}: {problem}") from None
    case.locate(name, line)
    return case


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def _first_problem(error: ValidationError) -> tuple[list[str | int], str]:
    first = error.errors()[0]
    path = list(first["loc"])
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        return [*path, cause.key], _sentence(str(cause))
    problem = str(cause) if cause else _PLAIN_WORDS.get(first["type"], first["msg"])
    key = next(part for part in reversed(path) if isinstance(part, str))
    return path, _sentence(f"`{key}`: {problem[0].lower()}{problem[1:]}")


def _line_of(node: Any, path: Sequence[str | int], line: int) -> int:
    """The line of the deepest part of `path` that the file has; a shorthand leaves some parts out."""
    for part in path:
        is_item = isinstance(node, YamlList) and isinstance(part, int)
        if is_item or (isinstance(node, YamlMapping) and part in node):
            line = node.lines[part]
            node = node[part]
    return line
