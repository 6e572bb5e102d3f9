"""Finding card numbers, IBANs, Chinese ID numbers, phone numbers and email addresses in text.

Each finder gives the start and end of its values. The text has been folded to ASCII widths already.
"""

import re
from collections.abc import Callable, Iterator, Sequence

Found = Iterator[tuple[int, int]]

_SHORTEST = 13  # No card number or IBAN has fewer characters.
_EMAIL = re.compile(r"[A-Za-z0-9][\w.%+'-]{0,63}@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}", re.ASCII)
_CN_ID = re.compile(
    r"(?<!\d)[1-9]\d{5}[ -]?(?:19|20)\d\d[ -]?(?:0\d|1[0-2])[ -]?[0-3]\d[ -]?\d{3}[\dXx](?!\d)", re.ASCII
)
# These two look ahead, so that a candidate which fails its check hides none that begins within it.
_CARD = re.compile(r"(?<!\d)(?<!\d\.)(?=([2-689]\d{3}(?:[ .-]{0,3}\d){9,15}))", re.ASCII)
_IBAN = re.compile(r"(?<![A-Za-z0-9])(?=([A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30}))", re.ASCII)
# By their shape alone: a Chinese mobile number, and a North American number with its separators.
_PHONE = re.compile(
    r"(?<![\d+])(?:(?:\+|00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}(?!\d)"
    r"|(?<![\w+-])(?:\+?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])",
    re.ASCII,
)
_DATE = re.compile(r"(?<![\d-])(?:19|20)\d\d[-.][01]?\d[-.][0-3]?\d(?![\d-])", re.ASCII)
_MAY_BE_PHONE = re.compile(r"[+(]{0,2}\d(?:[ ().-]{0,3}\d){6,}", re.ASCII)


def emails(text: str) -> Found:
    return (found.span() for found in _EMAIL.finditer(text)) if "@" in text else iter(())


def cn_ids(text: str) -> Found:
    from stdnum.iso7064 import mod_11_2

    return (found.span() for found in _CN_ID.finditer(text) if mod_11_2.is_valid(_compact(found[0])))


def cards(text: str) -> Found:
    from stdnum import luhn

    def is_card(number: str) -> bool:
        return 13 <= len(number) <= 19 and bool(luhn.is_valid(number))

    # Of two readings, the usual length wins: the digits after it are then an expiry date or a code.
    return _checked(text, _CARD, is_card, str.isdigit, lambda number: (len(number) != 16, -len(number)))


def ibans(text: str) -> Found:
    from stdnum import iban

    def is_iban(number: str) -> bool:
        return len(number) >= 15 and bool(iban.is_valid(number, check_country=False))

    return _checked(
        text, _IBAN, is_iban, lambda after: after.isascii() and after.isalnum(), lambda number: (0, 0)
    )


def phones(text: str, regions: Sequence[str]) -> Found:
    """A number with a country code may be of any country; one without must be valid in one of `regions`."""
    from phonenumbers import Leniency, PhoneNumberMatcher

    text = _DATE.sub(lambda date: "\n" * len(date[0]), text)  # With its hour, a date has ten digits.
    for found in _MAY_BE_PHONE.finditer(text):
        if _PHONE.fullmatch(found[0]) and _PHONE.match(text, found.start()):
            continue  # It is found below, at a fraction of the cost.
        # A character on each side lets the matcher see that the digits belong to an identifier.
        offset = max(found.start() - 1, 0)
        around = text[offset : found.end() + 1]
        matchers = [PhoneNumberMatcher(around, region) for region in regions]
        if "+" in around:
            matchers.insert(0, PhoneNumberMatcher(around, None, Leniency.POSSIBLE))
        yield from ((offset + match.start, offset + match.end) for matcher in matchers for match in matcher)
    yield from (found.span() for found in _PHONE.finditer(text))


def _checked(
    text: str,
    pattern: re.Pattern[str],
    is_valid: Callable[[str], bool],
    continues: Callable[[str], bool],
    preference: Callable[[str], tuple[int, int]],
) -> Found:
    """Of each candidate, the part that passes its check and that ends where a group of characters ends."""
    for found in pattern.finditer(text):
        start, limit = found.span(1)
        ends = [end for end in range(start + _SHORTEST, limit + 1) if not continues(text[end : end + 1])]
        numbers = {end: _compact(text[start:end]) for end in ends if text[end - 1].isalnum()}
        if valid := [(preference(number), end) for end, number in numbers.items() if is_valid(number)]:
            yield start, min(valid)[1]


def _compact(number: str) -> str:
    return re.sub("[ .-]", "", number).upper()
