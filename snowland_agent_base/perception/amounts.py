"""What each number in a message is, and for an amount of money, how much.

A wrong amount is far worse than none. So whatever could be read in two ways has no value, and is asked for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Literal

from ..core.text import HAN, simplified
from .currencies import currency_after, currency_before
from .numerals import DIGIT, NUMBER, SCALES, UNIT, digits_value, tidy, value_of
from .patterns import narrow

MAX_NUMBERS = 400
_SHORT_REPLY = 8  # In characters beside the number.
_NEAR = 60  # The characters on either side of a number that can bear on it.

#: `money` has a currency or stands where only money can. `time` is a date, a time or a length of time,
#: `count` counts something else, and `bare` has nothing around it that tells.
Kind = Literal["money", "time", "count", "bare"]


@dataclass(frozen=True)
class Quantity:
    """A number with all that belongs to it. Its positions are those of the narrowed message."""

    start: int
    end: int
    kind: Kind
    value: Decimal | None = None
    currency: str | None = None
    has_unit: bool = False  # Whether a currency, or its cents, is named.


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE | re.ASCII)


_IDENTIFIER_BEFORE = _pattern(r"(?:[a-z#_@]|[a-z\d]-(?<!\d-)|[a-z\d][./](?<!\d/))$")
_IDENTIFIER_AFTER = _pattern(r"[a-z_@]|-[a-z]*\d*[a-z]\d")
_NUMBERED = _pattern(
    r"(?:\b(?:order|number|no\.|id|invoice|ticket|card|account|room)|订单|[单编尾卡账]号)[ :]*$"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ch|il|e|y|ust|t|ber))?\b"
_TIME_BEFORE = _pattern(rf"(?:\b{_MONTH}\.?(?: the)? |\d[:/]|\b(?:past|since|during) |[周期拜])$")
_TIME_AFTER = _pattern(
    r"[:/]\d|-\d\d?-\d|(?:st|nd|rd|th)\b|[ -]?(?:(?:business|working|more) )?(?:(?:sec|second|min|minute|hr"
    r"|hour"
    rf"|day|night|week|month|year)s?\b|[ap]\.?m\b|o'clock|{_MONTH})"
    r"| ?(?:[天日号月年周点秒晚]|分钟|个?多?(?:小时|星期|礼拜|工作日|月|钟头))"
)
# After a number, these words leave it bare. Any other English word may be what it counts.
_NO_NOUN = _pattern(
    r" ?(?:$|[^\w\s%]|\n|\w*\d|(?:to|for|from|in|into|at|on|onto|off|back|please|pls|then|and|or|but|so|as|if"
    r"|because|since|by|with|via|is|was|it|i|you|that|now|today|tomorrow|yesterday|last|next|this|instead"
    r"|only"
    r"|more|less|again|thanks|thank|ok|okay|will|would|should|total|asap|right|not|maybe|[a-z]+ly)\b)"
)
_CHINESE_NO_NOUN = re.compile(r" ?(?:[给到吧啊呀呢吗哦哈了的就可好行谢过回至整是我你请]|出[去来]|进[去来])")
_MEASURE_WORD = re.compile(
    " ?[个件张台只双条本盒箱包瓶袋份次人位名岁折成斤米克吨升码寸楼层室路星倍套部辆支杯笔单期%]"
)
_PIECE_OF = re.compile(
    "蛋糕|[肥香]皂|电池|手?表|布|砖|饼|糖|面包|[木地主黑]?板|屏|硬盘|巧克力|玻璃|毛巾|橡皮|肉|石|地[毯垫]|儿"
)
_MONEY_WORD = _pattern(
    r"\b(?:pay|paid|payment|spen[dt]|spending|transfer(?:red)?|wire|refund(?:ed)?|charged?|withdrawn?"
    r"|withdrew|withdrawal|deposit(?:ed)?|amount|costs?|owed?|limit|balance|fee|price|top(?:ped)?[ -]up|worth"
    r"|overdraft|loan|borrow|credit|donate|budget|sen[dt](?= [\w.,]+$| $))\b"
    r"|退款?|转账?|[支赔]?付款?|充值?|提现|金额|价格|运费|余额|预算|借|[收扣花]"
)
_MONEY_BEFORE = _pattern(
    rf"(?:{_MONEY_WORD.pattern})(?:[:给了我是为回]| (?:me|him|her|them|us|of|is|was|to|by|(?:more|less) than"
    r"|over|under|about|around|only|just|back|up|for|[a-z]+-?\d+,?))* ?$"
)
_MONEY_AFTER = _pattern(
    r" (?:transfer|payment|refund|fee|charge|deposit|standing order|direct debit)\b(?! \w+s\b)"
)
_VAGUE_BEFORE = _pattern(
    rf"(?:[几数好]|(?<![\w{HAN}])[-−]|负|\b(?:minus|few|several|couple(?: of)?) |\d\s?[*×x+/]\s?|\d[eE^]"
    rf"|分之)$"
)
_VAGUE_AFTER = _pattern(
    r"[几多余来]|[ -](?:odd|something|ish|and a half|and a bit)\b|\s?[*×+^]\s?\d|/\d| \d/\d|[½¼¾]"
)
_RANGE = _pattern(r" ?(?:[-~–—至到或]|或者|to|or) ?")
_CENTS = _pattern(r"[ -]?(?:cents?\b|pence\b|penny\b|pennies\b|¢|美分|分钱)|p\b")
_TENTHS = re.compile(rf"[毛角](?:钱|(?![{HAN}])|(?=[{DIGIT}给到吧啊呀呢吗了的就]))")
_CHINESE_CHANGE = re.compile(
    rf"(?:(?P<half>半)|(?P<tenths>[{DIGIT}\d])[毛角]|[零0](?=[{DIGIT}\d]))?"
    rf"(?P<last>\d\d?|[{DIGIT}])?(?P<fen>分)?钱?"
)
_SPACED_THOUSANDS = re.compile(r"(?: \d{3})+(?:[.,]\d\d?)?(?!\d)")
_HAN = re.compile(f"[{HAN}]")


def find_quantities(message: str) -> list[Quantity]:
    # A Chinese comma ends a clause. As an ASCII one, it would join "订单1001，50元" into 1001.50.
    text = simplified("，".join(map(narrow, message.split("，"))))
    found = list(islice(_quantities(text), MAX_NUMBERS))
    for at in range(1, len(found)):
        first = found[at - 1]
        second = found[at]
        if _run_together(text, first, second):
            kind = second.kind if second.kind != "bare" else first.kind
            found[at - 1] = replace(first, kind=kind, value=None)
            found[at] = replace(second, kind=kind, value=None)
    return found


def _run_together(text: str, first: Quantity, second: Quantity) -> bool:
    """A range such as "20-30 dollars", or what may be one number with a gap in it, such as "1 200 euros"."""
    between = text[first.end : second.start]
    if {first.kind, second.kind} & {"time", "count"}:
        return first.kind == "bare" and _RANGE.fullmatch(between) is not None
    if between in (" ", "，"):
        digits = text[first.start : second.end]
        if re.match(r"\D*(?<!\d)\d{1,3}[ ，]\d{3}(?!\d)", digits):
            return not _NUMBERED.search(text, max(first.start - _NEAR, 0), first.start) or between == " "
        return between == " " and not first.has_unit and text[first.end - 1].isalpha()
    if between.strip() in ("to", "到") and second.kind == "bare":
        return False  # "Send 50 to 12345" names an account.
    return _RANGE.fullmatch(between) is not None


def _quantities(text: str) -> Iterator[Quantity]:
    position = 0
    while number := NUMBER.search(text, position):
        quantity = _read(text, number, position)
        position = quantity.end if quantity else number.end()
        if quantity:
            yield quantity


def _read(text: str, number: re.Match[str], free_from: int) -> Quantity | None:
    """None for digits inside an identifier, and for a Chinese numeral inside a word, as in 一下 or 万一."""
    start, end = number.span()
    before = text[max(start - _NEAR, 0) : start]
    if _IDENTIFIER_BEFORE.search(before) and not currency_before(text, start):
        return None
    money = _money(text, number, free_from)
    if money is None:
        if _TIME_BEFORE.search(before) or _TIME_AFTER.match(text, end):
            return Quantity(start, end, "time", _plain_value(number))
        if _IDENTIFIER_AFTER.match(text, end):
            return Quantity(start, end, "count", _plain_value(number))
        money = _without_currency(text, number, before)
    if money is None:
        return None
    is_vague = _VAGUE_BEFORE.search(text, max(money.start - _NEAR, 0), money.start) or before.endswith("$-")
    # Only some languages write a decimal comma, and Chinese is not among them.
    is_list = re.fullmatch(r"\d+,\d\d?", number[0]) and (
        not money.has_unit or _NUMBERED.search(before) or _HAN.search(text)
    )
    if is_vague or is_list or _VAGUE_AFTER.match(text, money.end):
        return replace(money, value=None)
    return money


def _plain_value(number: re.Match[str]) -> Decimal | None:
    return value_of(number) if number["digits"] else None


def _without_currency(text: str, number: re.Match[str], before: str) -> Quantity | None:
    start, end = number.span()
    follows_cue = _MONEY_BEFORE.search(before) is not None
    is_scaled = (
        bool(number["scales"]) or re.search(f"[{UNIT[1:]}]|grand|hundred|thousand", number[0]) is not None
    )
    may_be_a_word = bool(number["chinese"]) and not any(map(str.isdigit, number[0]))
    if _VAGUE_AFTER.match(text, end) or text.startswith("分", end):  # 50分 is cents, points or minutes.
        if follows_cue or currency_after(text, end + 1):
            return Quantity(start, end, "money")
        return None if may_be_a_word and not is_scaled else Quantity(start, end, "bare")
    if _counts_something(text, end, may_be_a_word):
        return None if may_be_a_word else Quantity(start, end, "count", value_of(number))
    if may_be_a_word and len(number[0]) == 1 and _HAN.match(before[-1:]) and not follows_cue:
        return None  # 统一, 其中之一.
    value = value_of(number)
    if may_be_a_word and value is None and not follows_cue:
        return None
    if re.fullmatch(r"0\d+|\d{8,}|one|一", number[0], re.IGNORECASE) or _NUMBERED.search(before):
        return Quantity(start, end, "bare", value)
    is_money = follows_cue or _MONEY_AFTER.match(text, end) or "grand" in number[0]
    # A sum such as 1万5 is money in a short reply, or in a message about money.
    if is_scaled and (len(text) - len(number[0]) <= _SHORT_REPLY or _MONEY_WORD.search(before)):
        is_money = True
    return Quantity(start, end, "money" if is_money else "bare", value)


def _counts_something(text: str, end: int, may_be_a_word: bool) -> bool:
    if not _HAN.match(text[end : end + 2].lstrip(" ")):
        return not (_NO_NOUN.match(text, end) or _MONEY_AFTER.match(text, end))
    if may_be_a_word:
        return not _CHINESE_NO_NOUN.match(text, end)
    return _MEASURE_WORD.match(text, end) is not None


def _money(text: str, number: re.Match[str], free_from: int) -> Quantity | None:
    """The amount, if the number has a currency."""
    start, end = number.span()
    prefix = currency_before(text, start)
    if prefix and prefix.start < free_from:
        prefix = None  # In "10 $ 30", the sign is the first number's.
    if cents := _CENTS.match(text, end):
        value = value_of(number)
        code = {"p": "GBP", "美": "USD", "分": "CNY"}.get(cents[0].strip(" -")[0].lower())
        return Quantity(start, cents.end(), "money", value and tidy(value / 100), code, has_unit=True)
    if len(number[0]) == 1 and _TENTHS.match(text, end):
        return _with_change(text, Quantity(start, start, "money", Decimal(0), "CNY", has_unit=True))
    spaced = _SPACED_THOUSANDS.match(text, end) if prefix and re.fullmatch(r"\d{1,3}", number[0]) else None
    if spaced:
        end = spaced.end()
    suffix = currency_after(text, end + (text[end : end + 1] == "-" or text[end : end + 2] == "个比"))
    if suffix and not _is_currency(text, number, suffix.end, has_prefix=prefix is not None):
        suffix = None
    if not (prefix or suffix):
        return None
    value = digits_value(text[start:end]) if spaced else value_of(number)
    if suffix:
        end = suffix.end
        if again := currency_after(text, end) if _HAN.match(text, end) else None:  # 8亿元人民币
            suffix = again
            end = again.end
    elif (spaced and not _NO_NOUN.match(text, end)) or re.match(
        r"[A-Za-z]| (?:m|b|mil|mill)\b", text[end : end + 6]
    ):
        value = None  # "$5 200 times", or a scale that is not known, as in "$5m".
    codes = [currency.code for currency in (suffix, prefix) if currency and currency.code]
    # The sign in "$5 CAD" and the 元 in 港币5元 say less than the name beside them.
    code = next((each for each in codes if each not in ("USD", "CNY")), next(iter(codes), None))
    amount = Quantity(prefix.start if prefix else start, end, "money", value, code, has_unit=True)
    if suffix and _HAN.match(text, end - 1):
        return _with_change(text, amount) if text[end - 1] in "元块圆" else amount
    return _with_cents(text, amount, after_name=suffix is not None)


def _is_currency(text: str, number: re.Match[str], end: int, has_prefix: bool) -> bool:
    """Whether the word that ends at `end` is money here, and this number's."""
    name = text[number.end() : end].strip().lower()
    if name == "块":
        is_together = number[0] == "一" and not re.match(rf"[{DIGIT}\d半多]|\W|$", text[end : end + 1])
        return not (is_together or _PIECE_OF.match(text, end))
    if name in ("元", "圆", "欧"):
        return not text.startswith(("旦", "素", "件", "化", "洲", "姆", "形"), end)
    if name in ("pound", "pounds"):
        before = text[max(number.start() - _NEAR, 0) : number.start()]
        return not (re.match(r" of (?!my|the|that|it)", text[end : end + 9]) or re.search(r"weigh", before))
    # In "order 12 $50" and "3 USD50 cards", the currency is the next number's.
    is_detached = text[number.end()] == " " or has_prefix
    if _HAN.match(name) or not is_detached:
        return True
    if len(name) == 1 and (following := NUMBER.match(text, end + 1)) and not text[end].isdigit():
        rest = following.end()
        return bool(_CENTS.match(text, rest) or text[rest : rest + 2].strip() == name)
    return not text[end : end + 1].isdigit()


def _with_change(text: str, amount: Quantity) -> Quantity:
    """With what follows the 块 in 12块五, 50元6角三分 or 3块05."""
    change = _CHINESE_CHANGE.match(text, amount.end)
    if change is None or not change[0] or amount.value is None:
        return amount
    end = change.end()
    last = change["last"]
    if last and not change["fen"]:
        counts_another = _MEASURE_WORD.match(text, end) or _TIME_AFTER.match(text, end)
        if counts_another or (last == "一" and re.match("[下起直共样定般些]", text[end : end + 1])):
            end = change.start("last")  # In 50块一个, the one is not ten cents.
            last = None
        elif NUMBER.match(text, end) or currency_after(text, end) or re.match(r"[.,]\d", text[end : end + 2]):
            return replace(amount, end=end, value=None)
    digits = "5" if change["half"] else _as_digits(change["tenths"] or "")
    if last:
        is_hundredths = change[0][0] in "零0" or (change["fen"] and len(last) == 1)
        digits = (digits or ("0" if is_hundredths else "")) + _as_digits(last)
    if len(digits) > 2:
        return replace(amount, end=end, value=None)
    return replace(amount, end=end, value=amount.value + Decimal(f"0.{digits}") if digits else amount.value)


def _as_digits(written: str) -> str:
    return written.translate(str.maketrans(DIGIT, "001223456789123456789"))


def _with_cents(text: str, amount: Quantity, after_name: bool) -> Quantity:
    """With what follows in "5 dollars and 20 cents", "15 dollars 50" or "75 USD million"."""
    link = re.match(r",? and | ", text[amount.end : amount.end + 6])
    following = link and NUMBER.match(text, amount.end + link.end())
    if not link or not following or amount.value is None:
        return amount
    if following[0].lower() in SCALES:
        return replace(amount, end=following.end(), value=tidy(amount.value * SCALES[following[0].lower()]))
    cents = _CENTS.match(text, following.end())
    stands_alone = _NO_NOUN.match(text, following.end()) and not _TIME_AFTER.match(text, following.end())
    if not cents and (not stands_alone or currency_after(text, following.end())):
        return amount
    value = value_of(following)
    if value is None or value >= 100 or value % 1 or amount.value % 1:
        return amount
    # "$10 and 20" may be two amounts, and "5 dollars 5" may be 5.05 or 5.50.
    is_clear = cents or (following["words"] if "and" in link[0] else after_name and value >= 10)
    total = amount.value + value / 100 if is_clear else None
    return replace(amount, end=cents.end() if cents else following.end(), value=total)
