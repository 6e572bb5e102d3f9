"""What a knowledge base holds, and the passages into which it is cut for searching."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...core.errors import InputError, InputTypeError
from ...core.text import estimate_tokens, storable
from ...retrieval.words import written_key
from ..entries import metadata_json
from .questions import SIMILAR, wordings

MAX_DOCUMENT = 10_000_000
MAX_QUESTION = 2_000
MAX_ANSWER = 100_000
PASSAGE_TOKENS = 250

_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n[\w-]+ *[:=].*\n(?:.*\n){0,200}?\1[ \t]*\n")
_TABLE = re.compile(
    r"^(?P<header>(?=.*\|).*\n(?=.*\|)[ |:]*+-[ |:-]*+\n)(?P<rows>(?:(?=.*\|).*(?:\n|\Z))+)", re.MULTILINE
)
# Where to cut, best first: after a paragraph, a line, a sentence, a clause, a word.
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"(?<=\n\n)",
        r"(?<=\n)",
        r"(?<=[。！？])|(?<=[.!?] )",
        r"(?<=[，；、])|(?<=[,;] )",
        "(?<= )",
    )
]


class Item(NamedTuple):
    """An FAQ, whose `text` is its answer, or a document, which has no `question`."""

    id: str
    question: str | None
    text: str
    source: str
    metadata: str

    def passages(self) -> list[str]:
        if self.question is not None:
            questions = " / ".join(wordings(self.question, self.metadata))[:MAX_QUESTION]
            return [f"Q: {questions}\nA: {part}" for part in _cut(self.text)]
        sections = _sections(_FRONT_MATTER.sub("", self.text))
        found = [f"{path}\n{part}".strip() for path, body in sections for part in _cut_around_tables(body)]
        return found or _cut(self.text)


def faq(
    question: object, answer: object, source: object = None, metadata: object = None, similar: object = None
) -> Item:
    question = _question(question)
    answer = _text(answer, "answer", MAX_ANSWER)
    stored = metadata_json(metadata)
    if isinstance(similar, str):
        similar = [similar] if similar.strip() else []
    if not isinstance(similar, Iterable | None) or isinstance(similar, Mapping | bytes):
        raise InputTypeError(f"similar must be a list of questions, not {type(similar).__name__}.")
    if others := [_question(each) for each in similar or ()]:
        stored = metadata_json(json.loads(stored) | {SIMILAR: others})
    key = f"faq-{_digest(written_key(question))}"
    return Item(key, question, answer, storable(str(source or "FAQ")), stored)


def _question(value: object) -> str:
    question = _text(value, "question", MAX_QUESTION)
    if not written_key(question):
        raise InputError("The question is only punctuation.")
    return question


def item_from(value: Any) -> Item:
    """An item from text, a LangChain `Document`, or a dict with `text` or with `question` and `answer`."""
    if isinstance(value, str):
        value = {"text": value}
    elif hasattr(value, "page_content"):
        value = {name: getattr(value, name, None) for name in ("page_content", "metadata", "id")}
    elif not isinstance(value, Mapping):
        raise InputTypeError(f"A document must be text, a dict or a Document, not {type(value).__name__}.")
    metadata = metadata_json(value.get("metadata"))
    source = value.get("source") or (value.get("metadata") or {}).get("source")
    given = next((storable(str(value[k])) for k in ("id", "doc_id") if value.get(k) not in (None, "")), None)
    if "question" in value:
        item = faq(
            value["question"], value.get("answer"), source, value.get("metadata"), value.get("similar")
        )
        return item._replace(id=given or item.id)
    field = next((name for name in ("text", "content", "page_content") if name in value), None)
    if field is None:
        raise InputError("A document given as a dict needs 'text', or 'question' and 'answer'.")
    text = _text(value[field], "document", MAX_DOCUMENT)
    source = storable(str(source or ""))
    key = given or f"doc-{_digest(source, text)}"
    return Item(key, None, text, source or key, metadata)


def _text(value: object, what: str, limit: int) -> str:
    if not isinstance(value, str):
        raise InputTypeError(f"The {what} must be text, not {type(value).__name__}.")
    if not value.strip():
        raise InputError(f"The {what} is empty.")
    if len(value) > limit:
        raise InputError(f"The {what} has {len(value):,} characters, over the limit of {limit:,}.")
    return storable(value).replace("\r\n", "\n").strip()


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """Each stretch of text under a Markdown heading, with the headings above it."""
    path: dict[int, str] = {}
    lines: list[str] = []
    fenced = False
    for line in text.split("\n"):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        heading = None if fenced or len(line) > 200 else _HEADING.fullmatch(line)
        if heading is None:
            lines.append(line)
            continue
        yield _section(path, lines, len(heading[1]))
        path = {level: title for level, title in path.items() if level < len(heading[1])}
        path[len(heading[1])] = heading[2].strip()
        lines = []
    yield _section(path, lines, 1)


def _section(path: dict[int, str], lines: list[str], next_level: int) -> tuple[str, str]:
    titles = " > ".join(path.values())
    body = "\n".join(lines)
    # A heading with nothing under it, not even a subheading, would otherwise be lost.
    return ("", titles) if not body.strip() and next_level <= max(path, default=0) else (titles, body)


def _cut_around_tables(text: str) -> Iterator[str]:
    """A long table is cut between its rows, and each of its passages begins with the header."""
    position = 0
    for table in _TABLE.finditer(text) if estimate_tokens(text) > PASSAGE_TOKENS else ():
        header = table["header"]
        rows = table["rows"]
        if not header.strip("|:- \n"):  # Converted from Word, a table has its header as its first row.
            first, _, rows = rows.partition("\n")
            header = f"{first}\n{header.splitlines()[1]}\n"
        if rows and estimate_tokens(header) <= PASSAGE_TOKENS:
            yield from _cut(text[position : table.start()])
            yield from (header + part for part in _cut(rows))
            position = table.end()
    yield from _cut(text[position:])


def _cut(text: str) -> list[str]:
    parts = [""]
    size = 0
    for piece in _pieces(text, 0):
        tokens = estimate_tokens(piece)
        if size + tokens > PASSAGE_TOKENS:
            parts.append("")
            size = 0
        parts[-1] += piece
        size += tokens
    return [part.strip() for part in parts if part.strip()]


def _pieces(text: str, level: int) -> Iterator[str]:
    if estimate_tokens(text) <= PASSAGE_TOKENS:
        yield text
    elif level == len(_BREAKS):
        yield from (text[start : start + PASSAGE_TOKENS] for start in range(0, len(text), PASSAGE_TOKENS))
    else:
        for piece in _BREAKS[level].split(text):
            yield from _pieces(piece, level + 1)
