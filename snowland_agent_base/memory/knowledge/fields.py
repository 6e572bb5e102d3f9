"""The columns in which teams and other products keep FAQs, and the items that a row of them makes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ...core.errors import InputError
from ...core.files import Row
from ...state.run import log
from .items import Item, faq, item_from

_SIMILAR = (
    *("similar questions", "similar_questions", "similar question", "alternate questions", "alternatives"),
    *("variants", "相似问法", "相似问题", "相似问", "扩展问", "扩展问法", "其他问法"),
)
FIELDS: dict[str, Sequence[str]] = {
    "question": ("questions", "q", "faq", "query", "问题", "标准问题", "标准问", "常见问题", "提问", "问"),
    "answer": ("answers", "a", "reply", "response", "答案", "标准答案", "回答", "回复", "解答", "答"),
    "similar": _SIMILAR,
    "text": (
        "content",
        "page_content",
        "body",
        "document",
        "section content",
        "内容",
        "正文",
        "文本",
        "分段内容",
    ),
    "title": ("section title", "标题", "分段标题"),
    "source": ("url", "来源"),
}
FIELD_OF = {name: field for field, names in FIELDS.items() for name in (field, *names)}

_NUMBERED = {f"similar {number}": [f"{name} {number}" for name in _SIMILAR] for number in range(1, 21)}
_QNA_MAKER = ("QnaId", "Prompts", "IsContextOnly")
#: A sheet may also number its columns of similar questions, or be an export of QnA Maker.
GRID_FIELDS = {**FIELDS, **_NUMBERED, **dict.fromkeys(_QNA_MAKER, ())}

_BETWEEN_QUESTIONS = re.compile(r"[\n|｜;；]|##|(?<=[?？])")
_ESCAPED_BREAK = re.compile(r"(?:\\r)?\\n")


def from_grid(rows: Sequence[Row]) -> Iterator[tuple[str, Mapping[str, object]]]:
    """Each row with its place, and its fields as `items_of` takes them."""
    is_export = any(row[field] for row in rows for field in _QNA_MAKER)
    for row in rows:
        fields = dict(row, similar="\n".join(row[field] for field in ("similar", *_NUMBERED)))
        # A backslash anywhere else, or a drive, shows a path such as C:\new.
        if is_export or not re.search(r"\\|\b[A-Z]:$", _ESCAPED_BREAK.sub("\n", row["answer"]), re.MULTILINE):
            fields["answer"] = _ESCAPED_BREAK.sub("\n", row["answer"])
        if is_export and not fields["answer"].strip():
            log.warning("%s was not loaded: it is a menu, with no answer.", row.where)
        elif row["IsContextOnly"].lower() == "true":
            # Its question, such as "More", means something only after another answer.
            yield row.where, {"title": row["question"], "text": fields["answer"], "source": row["source"]}
        else:
            yield row.where, fields


def items_of(fields: Mapping[str, object], file: str) -> list[Item]:
    source = fields.get("source") or file
    question = fields.get("question")
    text = fields.get("text")
    similar = fields.get("similar")
    if isinstance(similar, str):
        similar = [each.strip() for each in _BETWEEN_QUESTIONS.split(similar) if each.strip(" ,，、?？.。")]
    if question or fields.get("answer"):
        first, *others = _questions(question or fields.get("title") or "")
        answer = fields.get("answer") or text or ""
        return [faq(first, answer, source, similar=similar), *(faq(each, answer, source) for each in others)]
    if not text:
        raise InputError("Expected 'question' and 'answer', or 'text'.")
    if fields.get("title") and isinstance(text, str):
        text = f"# {fields['title']}\n{text}"
    return [item_from({"text": text, "source": source})]


def _questions(given: object) -> Sequence[object]:
    """A list, or a cell with one question to a line. A sentence that runs over two lines is one question."""
    if isinstance(given, list):
        return given
    lines = [line.strip() for line in given.split("\n") if line.strip()] if isinstance(given, str) else []
    runs_on = any(
        line.endswith(tuple(".,:。，："))
        or (following[0].islower() and line[0].isupper() and line[-1] != "?")
        for line, following in pairwise(lines)
    )
    return [given] if runs_on or len(lines) < 2 else lines
