"""Files and folders as items of a knowledge base."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...core.errors import InputError
from ...core.files import (
    DOCUMENT_SUFFIXES,
    NoHeaderError,
    NoTextError,
    YamlList,
    YamlMapping,
    load_yaml,
    read_document,
    read_json_pairs,
    read_records,
    read_table,
    read_text,
)
from ...core.text import excerpt, normalize
from ...state.run import log
from .fields import FIELD_OF, FIELDS, GRID_FIELDS, from_grid, items_of
from .items import Item

MAX_FILES = 10_000
_TEXT = (".md", ".markdown", ".txt", ".text", ".rst")
_GRIDS = (".csv", ".tsv", ".xlsx")
_TABLES = (*_GRIDS, ".jsonl", ".ndjson", ".json")
_YAML = (".yaml", ".yml")
_SUFFIXES = (*_TEXT, *DOCUMENT_SUFFIXES, *_TABLES, *_YAML)
_MOST_CONFLICTS_NAMED = 50

Record = tuple[str, Mapping[str, object]]  # Where it stands, and its fields.
Placed = tuple[str, Item]


def read_items(path: Path) -> dict[Path, list[Item]]:
    """The items of a file, or of each file under a folder."""
    found = _read_folder(path) if path.is_dir() else {path: _read_file(path, path.name)}
    _refuse_conflicts([placed for each in found.values() for placed in each])
    return {file: [item for _, item in each] for file, each in found.items()}


def _read_folder(folder: Path) -> dict[Path, list[Placed]]:
    found = {}
    for file in _files_under(folder):
        try:
            found[file] = _read_file(file, file.relative_to(folder).as_posix())
        except NoTextError as error:
            log.warning("A file was not loaded. %s", error)
    if not found:
        raise InputError(f"{folder} holds no file that can be loaded ({', '.join(_SUFFIXES)}).")
    return found


def _refuse_conflicts(items: list[Placed]) -> None:
    """Every question that has two answers is named, with both places, so that one edit can mend them all."""
    first: dict[str, Placed] = {}
    conflicts = []
    for where, item in items:
        earlier_place, earlier = first.setdefault(item.id, (where, item))
        if earlier.text != item.text:
            conflicts.append(
                f"{where}: The question {item.question!r:.200} has another answer in {earlier_place}."
            )
    if len(conflicts) > _MOST_CONFLICTS_NAMED:
        conflicts[_MOST_CONFLICTS_NAMED:] = [f"There are {len(conflicts) - _MOST_CONFLICTS_NAMED:,} more."]
    if conflicts:
        raise InputError("\n".join(conflicts))


def _files_under(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            file = Path(parent, name)
            if name.startswith((".", "~$")):  # Hidden, or Excel's lock on an open workbook.
                continue
            if file.suffix.lower() not in _SUFFIXES:
                log.warning("%s was not loaded: files of its kind are not read.", file)
            elif not Path(os.path.realpath(file)).is_relative_to(folder):
                log.warning("%s was not loaded: it links to a file outside the folder.", file)
            elif not file.is_file() or file.stat().st_size:
                files.append(file)
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} holds more than {MAX_FILES:,} files. Load its folders one by one.")
    return files


def _read_file(path: Path, source: str) -> list[Placed]:
    suffix = path.suffix.lower()
    records: list[Record]
    if suffix in _TEXT or not suffix or not path.exists():
        text = read_text(path)
        # Excel saves "Unicode Text" as a .txt with tabs.
        headers = {FIELD_OF.get(normalize(cell)) for cell in text.partition("\n")[0].split("\t")}
        if {"question", "answer"} <= headers:
            records = _grid_records(path)
        else:
            records = [(str(path), {"text": text})] if text.strip() else []
    elif suffix in DOCUMENT_SUFFIXES:
        records = [(str(path), {"text": read_document(path)})]
    elif suffix == ".json" and (pairs := _json_pairs(path)):
        records = pairs
    elif suffix in _GRIDS:
        records = _grid_records(path)
    elif suffix in (*_TABLES, ".xls"):
        records = [(row.where, row) for row in read_table(path, FIELDS, required=())]
    elif suffix in _YAML:
        records = list(_yaml_records(load_yaml(read_text(path), path), path, 1))
    else:
        raise InputError(
            f"{path} is not a kind of file that can be loaded ({', '.join(_SUFFIXES)}). "
            "Read it with a LangChain loader and pass the result to add_documents."
        )
    items = []
    for where, fields in records:
        try:
            items += [(where, item) for item in items_of(fields, source)]
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not items:
        raise InputError(f"{path} is empty: it holds no questions and no text.")
    return items


def _json_pairs(path: Path) -> list[Record]:
    """The pairs of a file that maps each question to its answer; none if it has another shape."""
    pairs = read_json_pairs(path)
    if any(normalize(key) in FIELD_OF or not isinstance(value, str) for key, value in pairs):
        return []
    return [(f"{path}, at {key!r:.100}", {"question": key, "answer": value}) for key, value in pairs]


def _grid_records(path: Path) -> list[Record]:
    """FAQ pairs or texts, by their headers. Of any other table, each row is a document."""
    try:
        rows = read_table(path, GRID_FIELDS, required=())
    except NoHeaderError:
        rows = []
    if any(row["text"] or (row["answer"] and (row["question"] or row["title"])) for row in rows):
        return list(from_grid(rows))
    records = read_records(path)
    headers = dict.fromkeys(header for _, cells in records for header, _ in cells if header)
    # Two columns, or one half of a pair, are far more likely an FAQ with other headers or none.
    half_a_pair = any(FIELD_OF.get(normalize(header)) in ("question", "answer") for header in headers)
    if records and (len(headers) < 3 or half_a_pair):
        raise InputError(
            f"{path}: expected filled columns under the headers 'question' and 'answer' (问题, 答案), "
            f"or 'text'; found {excerpt(', '.join(map(repr, headers)), 200)}."
        )
    return [(where, {"text": _labelled(cells)}) for where, cells in records]


def _labelled(cells: list[tuple[str, str]]) -> str:
    return "\n".join(f"{header}: {cell}" if header else cell for header, cell in cells if cell)


def _yaml_records(node: object, path: Path, line: int) -> Iterator[Record]:
    """Records in lists, `question: answer` pairs, or either under headings such as `faqs:`."""
    if isinstance(node, YamlList):
        for position, child in enumerate(node):
            yield from _yaml_records(child, path, node.lines[position])
    elif isinstance(node, YamlMapping):
        fields = {
            FIELD_OF[normalize(key)]: value for key, value in node.items() if normalize(key) in FIELD_OF
        }
        nested = any(
            isinstance(value, list) and value and isinstance(value[0], dict) for value in node.values()
        )
        if fields.keys() & {"question", "answer", "text"} and not nested:
            yield f"{path}, line {line}", fields
            return
        grouped = any(not isinstance(value, str) for value in node.values())
        for key, value in node.items():
            if isinstance(value, dict) and "answer" in value and not value.keys() & {"question", "questions"}:
                yield f"{path}, line {node.lines[key]}", {"question": key, **value}
            elif not isinstance(value, str):
                yield from _yaml_records(value, path, node.lines[key])
            elif not grouped or key.endswith(("?", "？")):  # Otherwise a remark, such as `version: 2`.
                yield f"{path}, line {node.lines[key]}", {"question": key, "answer": value}
    elif node is not None:
        raise InputError(f"{path}, line {line}: expected 'question' and 'answer', or 'text'.")
