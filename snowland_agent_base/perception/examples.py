"""Labelled messages, from a dict or from the files in which teams keep them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError, InputTypeError
from ..core.files import YamlList, YamlMapping, load_yaml, read_json_pairs, read_table, read_text
from ..core.text import normalize, storable
from .keywords import UNKNOWN

FilePath = str | os.PathLike[str]
MAX_EXAMPLES = 200_000
MAX_INTENTS = 1_000
MAX_FILES = 10_000

_YAML = (".yaml", ".yml")
_SUFFIXES = (*_YAML, ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")
_RASA_OTHER_DATA = {"stories", "rules", "responses", "flows", "pipeline", "policies"}
_OUT_OF_SCOPE = (UNKNOWN, "oos", "out_of_scope", "out-of-scope", "out of scope")
_TEXT = (
    *("example", "examples", "utterance", "utterances", "sentence", "message", "query", "question", "phrase"),
    *("文本", "例句", "示例", "语料", "句子", "问题", "问法", "消息", "内容"),
)
_INTENT = ("intent name", "label", "category", "class", "tag", "意图", "意图名称", "标签", "类别", "分类")
# Rasa marks entities as [text](label), [text]{...} or [text][{...}].
_RASA_ENTITY = re.compile(r"\[([^\[\]]{1,500})\](?:\([^()]{0,500}\)|\{[^{}]{0,500}\}|\[\{[^\[\]]{0,500}\}\])")


class Example(NamedTuple):
    text: str
    intent: str  # `unknown` for a message that is out of scope.


def read_examples(source: Mapping[str, Iterable[str]] | FilePath) -> list[Example]:
    if isinstance(source, Mapping):
        name = "intents"
        found = [example for item in source.items() for example in _listed(*item, where=name)]
    elif isinstance(source, str | os.PathLike):
        name = str(source)
        found = list(_from_folder(Path(source)) if os.path.isdir(source) else _from_file(Path(source)))
    else:
        raise InputTypeError(f"intents must be a dict of examples or a path, not {type(source).__name__}.")
    if not found:
        raise InputError(f"{name} holds no examples.")
    if len(found) > MAX_EXAMPLES or len({example.intent for example in found}) > MAX_INTENTS:
        raise InputError(f"{name} is over the limit of {MAX_EXAMPLES:,} examples or {MAX_INTENTS:,} intents.")
    return found


def read_out_of_scope(source: Iterable[str] | FilePath) -> list[Example]:
    """From a list, a text file with one message to a line, a YAML list, or a table with a text column."""
    texts: object = source
    where = "out_of_scope"
    if isinstance(source, str | os.PathLike):
        where = str(source)
        suffix = Path(source).suffix.lower()
        if suffix == ".txt":
            texts = read_text(source).split("\n")
        elif suffix in _YAML:
            texts = load_yaml(read_text(source), source) or []
            if isinstance(texts, YamlMapping):
                texts = [example.text for example in _from_document(texts, where)]
        else:
            texts = [row["text"] for row in read_table(source, {"text": _TEXT})]
    found = _listed(UNKNOWN, () if texts is None else texts, where)
    if len(found) > MAX_EXAMPLES:
        raise InputError(f"{where} is over the limit of {MAX_EXAMPLES:,} examples.")
    return found


def _listed(intent: object, texts: object, where: str) -> list[Example]:
    if not isinstance(intent, str) or not intent.strip():
        raise InputError(f"{where}: the name of an intent must be non-empty text, not {intent!r:.80}.")
    if isinstance(texts, str):
        texts = [texts]
    if not isinstance(texts, Iterable) or isinstance(texts, Mapping | bytes):
        raise InputTypeError(f"{where}: the examples of {intent!r} must be a list of sentences.")
    # Rasa groups intents under a common name, as in `out_of_scope/other`.
    name = UNKNOWN if intent.partition("/")[0].strip().lower() in _OUT_OF_SCOPE else storable(intent.strip())
    found = []
    for text in texts:
        if not isinstance(text, str):
            raise InputTypeError(f"{where}: an example of {intent!r} is not text: {text!r:.80}.")
        if text.strip():
            found.append(Example(storable(text.strip()), name))
    if not found and name != UNKNOWN:
        raise InputError(f"{where}: the intent {intent!r} has no examples.")
    return found


def _from_folder(folder: Path) -> Iterator[Example]:
    """Every file of examples under a folder, such as Rasa's `data/` or `data/nlu/`."""
    files = list(islice(_example_files(folder), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise InputError(f"{folder} holds more than {MAX_FILES:,} files of examples.")
    for file in files:
        if file.suffix.lower() not in _YAML:
            yield from _from_file(file)
            continue
        document = load_yaml(read_text(file), file) or YamlList()
        is_other_data = (
            isinstance(document, dict) and "nlu" not in document and document.keys() & _RASA_OTHER_DATA
        )
        if not is_other_data:
            yield from _from_document(document, str(file))


def _example_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith((".", "~$")):
                yield Path(parent, name)


def _from_file(path: Path) -> Iterator[Example]:
    suffix = path.suffix.lower()
    if suffix in _YAML:
        yield from _from_document(load_yaml(read_text(path), path) or YamlList(), str(path))
    elif suffix == ".json" and (by_intent := _json_by_intent(path)):
        for intent, texts in by_intent:
            yield from _listed(intent, texts, str(path))
    else:
        rows = read_table(path, {"text": _TEXT, "intent": _INTENT})
        found = [example for row in rows for example in _listed(row["intent"], row["text"], row.where)]
        # Typed on every row, a name comes out as "Refund" now and then. Its commonest spelling stands.
        spellings = Counter(example.intent for example in found).most_common()
        usual = {normalize(name).rstrip(".。"): name for name, _ in reversed(spellings)}
        yield from (Example(text, usual[normalize(name).rstrip(".。")]) for text, name in found)


def _json_by_intent(path: Path) -> list[tuple[str, list[object]]]:
    """Each intent with its examples, if the file has the shape of the `intents` dict; otherwise none."""
    pairs = read_json_pairs(path)
    wrapped = [value for key, value in pairs if key == "intents" and isinstance(value, tuple)]
    intents = [pair for inner in wrapped for pair in inner] or list(pairs)
    if not all(isinstance(texts, list) for _, texts in intents):
        return []
    holds_objects = any(isinstance(text, tuple) for _, texts in intents for text in texts)
    return [] if holds_objects else intents


def _from_document(document: object, name: str) -> Iterator[Example]:
    if isinstance(document, YamlMapping):
        for key in ("nlu", "intents"):
            inner = document.get(key)
            if isinstance(inner, dict) or (
                isinstance(inner, list) and any(isinstance(i, dict) for i in inner)
            ):
                document = inner
                break
    if isinstance(document, YamlMapping):
        for intent, texts in document.items():
            if not (intent == "version" and isinstance(texts, str)):
                yield from _yaml_examples(intent, texts, name, document.lines[intent])
    elif isinstance(document, YamlList):
        for entry, line in zip(document, document.lines, strict=True):
            if isinstance(entry, dict) and entry.keys() & {"synonym", "regex", "lookup"}:
                continue  # Rasa's entity data.
            if not isinstance(entry, dict) or not (title := entry.get("intent") or entry.get("name")):
                raise InputError(f"{name}, line {line}: expected an entry with 'intent' and 'examples'.")
            yield from _yaml_examples(title, entry.get("examples") or entry.get("text", ""), name, line)
    else:
        raise InputError(f"{name}, line 1: expected intents, each with a list of examples.")


def _yaml_examples(intent: object, texts: object, name: str, line: int) -> list[Example]:
    if isinstance(texts, dict) and "examples" in texts:
        texts = texts["examples"]
    if isinstance(texts, str):  # Rasa's block: one example to a line, after a dash.
        lines = [text.strip() for text in texts.split("\n")]
        dashed = any(text.startswith("- ") for text in lines)
        texts = [text.removeprefix("- ") for text in lines if not (dashed and text.startswith("#"))]
    elif isinstance(texts, YamlList):
        texts = [_yaml_text(item, f"{name}, line {at}") for item, at in zip(texts, texts.lines, strict=True)]
    found = _listed(intent, texts, f"{name}, line {line}")
    return [Example(_RASA_ENTITY.sub(r"\1", example.text), example.intent) for example in found]


def _yaml_text(item: object, where: str) -> str:
    if isinstance(item, dict) and "text" in item:
        item = item["text"]
    elif isinstance(item, dict) and len(item) == 1 and all(isinstance(v, str) for v in item.values()):
        item = ": ".join(*item.items())  # An unquoted sentence with a colon in it.
    if not isinstance(item, str):
        raise InputError(f"{where}: an example must be one sentence; put it in quotes.")
    return item
