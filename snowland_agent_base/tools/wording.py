"""A call as a customer reads it: the tool's title, its arguments, and the question that asks for a yes."""

import re
from collections.abc import Mapping
from string import Formatter

from ..core.plain import Json, JsonObject
from ..core.text import printable

#: One text, or one for each of `en` and `zh`.
Wording = str | Mapping[str, str]

_QUESTIONS = {"en": "Shall I go ahead with this? {call}", "zh": "请确认是否执行：{call}？"}


def in_language(wording: Wording, language: str) -> str:
    if isinstance(wording, str):
        return wording
    return wording.get(language) or wording.get("en") or next(iter(wording.values()))


def is_wording(value: object) -> bool:
    texts = list(value.values()) if isinstance(value, Mapping) else [value]
    return bool(texts) and all(isinstance(text, str) and text.strip() for text in texts)


def fields_of(wording: Wording) -> set[str]:
    """The arguments that a template names. Raises `ValueError` if its braces do not match."""
    templates = [wording] if isinstance(wording, str) else wording.values()
    return {field for text in templates for _, field, _, _ in Formatter().parse(text) if field is not None}


def spoken(name: str) -> str:
    return re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def described(title: str, arguments: JsonObject, language: str) -> str:
    if not arguments:
        return title
    return f"{title}（{_text(arguments)}）" if language == "zh" else f"{title} ({_text(arguments)})"


def usual_question(call: str, language: str) -> str:
    return _QUESTIONS[language].format(call=call)


def filled(template: str, arguments: JsonObject) -> str:
    parts = []
    for literal, field, style, _ in Formatter().parse(template):
        parts.append(literal)
        if field is not None:
            parts.append(_styled(arguments.get(field), style))
    return "".join(parts)


def _styled(value: Json, style: str | None) -> str:
    if style and re.fullmatch(r"-?\d+(\.\d+)?", str(value)):  # A `Decimal` is text by now.
        return format(value if isinstance(value, int) else float(str(value)), style)
    return _text(value)


def _text(value: Json) -> str:
    """On one line, so that a value cannot pose as a further question."""
    if isinstance(value, dict):
        return ", ".join(f"{spoken(name)}: {_text(item)}" for name, item in value.items() if item is not None)
    if isinstance(value, list):
        return ", ".join(f"({_text(item)})" if isinstance(item, dict) else _text(item) for item in value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else printable(" ".join(str(value).split()))
