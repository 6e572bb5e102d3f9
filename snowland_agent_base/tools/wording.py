"""A call as a customer reads it: the tool's title, its arguments, and the question that asks for a yes."""

import re
from collections.abc import Mapping
from string import Formatter

from ..core.plain import Json, JsonObject
from ..core.text import printable

#: One text, or one for each of `en` and `zh`.
Wording = str | Mapping[str, str]

_QUESTIONS = {"en": "Shall I go ahead with this? {call}", "zh": "请确认是否执行：{call}？"}
# Parameters are named in English even where customers are not. The commonest are shown in Chinese.
_CHINESE_NAMES = {
    "order": "订单",
    "order id": "订单号",
    "order no": "订单号",
    "order number": "订单号",
    "amount": "金额",
    "currency": "币种",
    "reason": "原因",
    "quantity": "数量",
    "item": "商品",
    "item id": "商品编号",
    "account": "账户",
    "account id": "账号",
    "card": "卡号",
    "payee": "收款人",
    "recipient": "收件人",
    "address": "地址",
    "phone": "电话",
    "email": "邮箱",
    "date": "日期",
    "note": "备注",
}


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
    if language != "zh":
        return f"{title} ({_text(arguments)})"
    given = [(spoken(name), _text(value)) for name, value in arguments.items() if value is not None]
    listed = "，".join(f"{_CHINESE_NAMES.get(name, name)}：{value}" for name, value in given)
    return f"{title}（{listed}）"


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
