"""The number that a customer means for a slot. A pattern alone would take the 5 from 1万5 or "5 days ago"."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from ...core.text import normalize
from ...perception.amounts import Quantity

#: What a slot's number is for, as far as its name tells.
Purpose = Literal["money", "identifier", "time", "count", "unknown"]

_PURPOSES: dict[Purpose, str] = {
    "identifier": (
        r"(?:\b(?:id|no|number|code|ref|reference|order|ticket|account|card|phone|zip|postcode|sku|pin)"
        r"|[号码])$"
    ),
    "money": (
        r"\b(?:amount|price|sum|total|fee|cost|money|refund|payment|budget|balance|limit)\b|金额|[价费款钱]"
    ),
    "time": r"\b(?:day|night|week|month|year|hour|minute|date|time|duration|age|period)s?\b|[天日月年时晚]",
    "count": r"\b(?:count|quantity|qty|number of|num|size|points|score|rating|stars|percent\w*)\b|数|分|尺",
}
_PLAIN_NUMBER = re.compile(r"[$€£¥]? ?[\d.,]*\d|[零一二两三四五六七八九十百千万]+")
# With these, the amount that is named is not the one that is wanted.
_PART_OF = re.compile(
    r"\b(?:half|a third|a quarter|double|twice|the rest|the difference|all but|except|minus|plus|each|apiece"
    r"|per|(?:more|less) than|at (?:least|most)|percent)\b|%|一半|[双两]倍|剩[下余]|差[额价]|除了|扣[除掉]"
    r"|减[去掉]"
    r"|每[个件张份]|以[上下内]|至少|最多|[块元]钱?一[个件张斤份]",
    re.ASCII,
)


def purpose_of(slot_name: str) -> Purpose:
    words = normalize(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", slot_name))
    return next((purpose for purpose, cue in _PURPOSES.items() if re.search(cue, words)), "unknown")


def is_plain_number(text: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(text) is not None


def is_open_to_doubt(text: str, quantities: Sequence[Quantity]) -> bool:
    """Whether no amount in the message can be relied on: one is unclear, or it takes arithmetic."""
    if any(each.kind == "money" and each.value is None for each in quantities):
        return True
    return _PART_OF.search(normalize(text)) is not None


def fits(quantity: Quantity, purpose: Purpose) -> bool:
    """Whether a slot with this purpose may take the number at all."""
    if purpose == "money":
        return quantity.kind in ("money", "bare")
    if purpose == "identifier":
        is_short_time = quantity.kind == "time" and quantity.end - quantity.start <= 2
        return not (quantity.has_unit or is_short_time)
    if purpose == "time":
        return not quantity.has_unit
    return quantity.kind != "time" and not (purpose == "count" and quantity.has_unit)


def stands_as_written(written: str, quantity: Quantity, purpose: Purpose) -> bool:
    """Whether `written`, which is part or all of the quantity, has the value that was meant."""
    digits = written.lstrip("$€£¥ ")
    if purpose in ("identifier", "time", "count") and len(written) == quantity.end - quantity.start:
        return True
    is_decimal = re.fullmatch(r"\d*\.?\d+", digits) is not None
    return is_decimal and Decimal(digits) == quantity.value
