"""What makes two calls the same write: their arguments, less free text and spelling."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from ..core.plain import Json, JsonObject, canonical_json, plain
from ..core.text import HAN, normalize

_FREE_TEXT_NAME = re.compile(
    r"(?:^|_)(?:reasons?|why|notes?|comments?|remarks?|memo|message|msg|text|body|content|description|desc"
    r"|summary|explanation|justification|rationale|details?|subject|feedback|narrative|purpose|instructions"
    r"|cause|motive|complaint)(?:$|_(?:for|to|of|from)_)"
    r"|原因|理由|备注|说明|描述|留言|内容"
)
# These may run to several words, and still tell one write from another.
_NAMES_SOMETHING = re.compile(
    r"name|address|street|city|payee|recipient|beneficiary|account|item|product|hotel|^to$|^from$|id$|date|time"
    r"|地址|姓名|名称|收款"
)
_PROSE = re.compile(rf"(?:[^\W\d]\S*\s+){{2}}[^\W\d]|[{HAN}]{{6}}")
_CURRENCY = re.compile(r"^(?:[$¥€£]|usd|rmb|cny|eur|gbp)|(?:[$€元块]|usd|rmb|cny|eur|gbp|dollars?|yuan)$")
_GROUPED_DIGITS = re.compile(r"\d{3,6}(?:-\d{3,6}){2,}")
_NUMBER = re.compile(r"[+-]?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,30})(?:\.\d{1,30})?")


def identity(arguments: Mapping[str, object], key: Sequence[str] | None) -> str:
    """Equal for the same write. `arguments` are validated, with defaults filled in."""
    given: JsonObject = plain(arguments)
    if len(given) == 1 and isinstance(whole := next(iter(given.values())), dict):
        is_the_functions_one_model = key is None or not set(key) & given.keys()
        given = whole if is_the_functions_one_model else given
    if key is not None:
        return canonical_json(_canonical({name: given.get(name) for name in key}))
    return canonical_json(_canonical(_without_free_text(given) or given))


def _without_free_text(value: Json) -> Json:
    if isinstance(value, list):
        return [_without_free_text(item) for item in value]
    if not isinstance(value, dict):
        return value
    given = {name: item for name, item in value.items() if item not in (None, "")}
    kept = {name: item for name, item in given.items() if not _is_free_text(name, item)}
    return {name: _without_free_text(item) for name, item in kept.items()}


def _is_free_text(name: str, value: Json) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if isinstance(value, list):
        return bool(_FREE_TEXT_NAME.search(name)) and all(isinstance(item, str) for item in value)
    if not isinstance(value, str):
        return False
    if _FREE_TEXT_NAME.search(name):
        return True
    return not _NAMES_SOMETHING.search(name) and _PROSE.search(value[:200]) is not None


def _canonical(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):  # A model lists the same items in any order.
        return sorted(map(_canonical, value), key=canonical_json)
    if value is None or isinstance(value, bool):
        return value
    text = (
        normalize(value).replace(" ", "").lstrip("#")
        if isinstance(value, str)
        else f"{Decimal(str(value)):f}"
    )
    if _GROUPED_DIGITS.fullmatch(text):  # A card's or a telephone's number.
        return text.replace("-", "")
    figure = _CURRENCY.sub("", text)
    if not _NUMBER.fullmatch(figure):
        return text
    number = figure.replace(",", "").lstrip("+")
    return number.rstrip("0").rstrip(".") if "." in number else number
