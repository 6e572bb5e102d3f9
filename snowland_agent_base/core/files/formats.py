"""A spreadsheet's cell as it is shown: 0.15 as 15%, 123 as 000123, 39.9 as ¥39.90."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal

# A number format is quoted text, escapes, bracketed codes, padding, digit placeholders and plain characters.
_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|General|[0#?](?:[0#?,.]*[0#?])?,*|.', re.IGNORECASE)
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: object, number_format: str | None) -> str:
    """Dates are always ISO, since 01/02/2024 would be read two ways."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(value, (number_format or "General")[:200])
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.time) and "s" not in (number_format or "s").lower():
        return value.isoformat("minutes")
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")


def _number(value: float, number_format: str) -> str:
    general = (
        str(value) if isinstance(value, int) else f"{value:.15g}"
    )  # The digits that a spreadsheet keeps.
    number = Decimal(general)
    sections = _SECTION.findall(number_format) or ["General"]
    # The sections are for positive numbers, negative ones and zero. A dash for zero would read as "none".
    has_own_section = number < 0 and len(sections) > 1
    tokens = _TOKEN.findall(sections[1] if has_own_section else sections[0])
    places = [token for token in tokens if token[0] in "0#?"]
    is_scientific_or_fraction = len(places) > 1 and {"E", "e", "/"} & set(tokens)
    if (
        is_scientific_or_fraction
        or not number.is_finite()
        or "@" in tokens
        or re.search(r"\[[<>=]", number_format)
    ):
        return general
    size = abs(number).scaleb(2 * tokens.count("%"))
    digits = iter(_digits(size, places))
    text = ""
    for token in tokens:
        if token[0] in "0#?":
            text += next(digits)
        elif token.lower() == "general":
            text += general.removeprefix("-")
        else:
            text += _literal(token)
    # A format may mark a negative number only by its colour.
    needs_sign = number < 0 and not (has_own_section and re.search("[-(]", text))
    return ("-" if needs_sign else "") + text.strip() if re.search(r"\d", text) else general


def _digits(size: Decimal, places: list[str]) -> list[str]:
    """The text for each run of placeholders. Several runs share the digits, as in 000-0000-0000."""
    if not places:
        return []
    pattern = "".join(places)
    size = size.scaleb(-3 * (len(pattern) - len(pattern.rstrip(","))))  # A closing comma counts in thousands.
    whole_pattern, _, fraction_pattern = pattern.rstrip(",").partition(".")
    rounded = size.quantize(Decimal(1).scaleb(-len(fraction_pattern)), context=_WIDE)
    whole, _, fraction = format(rounded, ",f" if "," in whole_pattern else "f").partition(".")
    fraction = fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    rest = whole.zfill(whole_pattern.count("0")) + (f".{fraction}" if fraction else "")
    parts = []
    for place in reversed(places[1:]):
        parts.append(rest[-len(place) :])
        rest = rest[: -len(place)]
    return [rest, *reversed(parts)]


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency with its locale, as in [$¥-804].
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')
