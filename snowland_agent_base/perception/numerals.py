"""Numbers as they are written, in digits, English words or Chinese characters, and their values."""

import re
from decimal import Decimal

SCALES = {
    "hundred": 100,
    "thousand": 1_000,
    "grand": 1_000,
    "k": 1_000,
    "lakh": 100_000,
    "million": 10**6,
    "mn": 10**6,
    "crore": 10**7,
    "billion": 10**9,
    "bn": 10**9,
    "trillion": 10**12,
}
_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh"
    "|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_LARGE = "hundred|thousand|million|billion|trillion"
_SCALE = rf"(?:[ -]?(?:{'|'.join(SCALES)})s?(?![a-z]))"
_FRACTIONS = {"half": Decimal("0.5"), "quarter": Decimal("0.25"), "a": Decimal(1)}
DIGIT = "零〇一二两三四五六七八九壹贰叁肆伍陆柒捌玖"
UNIT = "十百千万亿拾佰仟"

_DIGITS = r"(?:\d+(?:[.,']\d+)*|(?<![\w.])\.\d+)"
_WORDS = (
    rf"(?:(?:(?:a )?(?:half|quarter)(?: of)?(?: a)?|a){_SCALE}|{_SMALL}|{_LARGE})"
    rf"(?:(?:[ -]|(?:(?<=hundred)|(?<=thousand)|(?<=illion)),? (?:and )?| point )(?:{_SMALL}|{_LARGE})\b)*"
    rf"(?: and a half)?{_SCALE}?"
)
#: One number, in text whose Chinese is simplified. It takes in all that may belong to it, right or wrong.
NUMBER = re.compile(
    rf"(?P<chinese>(?:{_DIGITS} ?(?=[{UNIT}])|[{DIGIT}{UNIT}])(?:[{DIGIT}{UNIT}]|\d+(?:\.\d+)?"
    rf"|点(?=[{DIGIT}]))*)"
    rf"|(?P<digits>{_DIGITS})(?P<scales>{_SCALE}*)"
    rf"|\b(?P<words>{_WORDS})\b",
    re.IGNORECASE | re.ASCII,
)

# The ways to write digits, each with its decimal mark. "1.200" is none of them: it may be 1200 or 1.2.
_NOTATIONS = [
    (re.compile(r"\d+|\d*\.(?:\d{1,2}|\d{4,})|(?:0?|\d{4,})\.\d{3}"), "."),
    (re.compile(r"[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|(?:[,' ]\d{3})+)(?:\.\d+)?"), "."),
    (re.compile(r"\d+,\d{1,2}|[1-9]\d{0,2}(?:[.' ]\d{3})+,\d{1,2}|[1-9]\d{0,2}(?:\.\d{3}){2,}"), ","),
]
# 三四百 is "three or four hundred". 1万50 may be 10,050 or 15,000.
_VAGUE_CHINESE = re.compile(rf"[{DIGIT[2:]}]{{2}}|[万亿]\d{{2,3}}$|千\d\d$|^[万亿]|^[百千][万亿]?$")
_LONGEST = 40


def value_of(number: re.Match[str]) -> Decimal | None:
    """The value of a match of `NUMBER`. None if it has none, or could have two."""
    if len(number[0]) > 4 * _LONGEST:
        return None
    if number["chinese"]:
        return _chinese(number["chinese"])
    if number["words"]:
        return _words(number["words"].lower())
    if not number["scales"]:
        return digits_value(number["digits"])
    digits = number["digits"]
    value = Decimal(digits) if re.fullmatch(r"\d+\.\d+", digits) else digits_value(digits)
    return _scaled(value, number["scales"].lower())


def digits_value(digits: str) -> Decimal | None:
    for notation, mark in _NOTATIONS:
        if len(digits) <= _LONGEST and notation.fullmatch(digits):
            return Decimal(re.sub(rf"[^\d{mark}]", "", digits).replace(",", "."))
    return None


def _scaled(value: Decimal | None, scales: str) -> Decimal | None:
    if value is None:
        return None
    for scale in re.findall("[a-z]+", scales):
        value *= SCALES[scale.removesuffix("s")]
    return tidy(value)


def tidy(value: Decimal) -> Decimal:
    """Without the zeros that arithmetic leaves after the point."""
    return Decimal(f"{value.normalize():f}")


def _words(words: str) -> Decimal | None:
    from text_to_num import text2num

    if part := re.fullmatch(rf"(?:a )?(half|quarter|a)(?: of)?(?: a)?({_SCALE})", words):
        return _scaled(_FRACTIONS[part[1]], part[2])
    parts = re.fullmatch(rf"(.+?)(?: point ([a-z ]+?)|( and a half))?({_SCALE}?)", words)
    if parts is None:
        return None
    whole, decimals, half, scale = parts.groups()
    if not (decimals or half or "grand" in scale or scale.strip() == "k"):
        whole = words  # In "one million two hundred", the last word does not multiply the rest.
        scale = ""
    try:
        value = Decimal(text2num(re.sub("^a ", "one ", whole).replace(",", ""), "en"))
        if decimals:
            value += Decimal("0." + "".join(str(text2num(word, "en")) for word in decimals.split()))
    except ValueError:
        return None
    if half and not scale and value >= 100:
        return None  # "A million and a half" is not 1,000,000.5.
    return _scaled(value + Decimal("0.5") if half else value, scale)


def _chinese(written: str) -> Decimal | None:
    import cn2an

    written = re.sub(r"(?<=\d),(?=\d{3})| ", "", written)
    if _VAGUE_CHINESE.search(written.partition("点")[0]):
        return None
    # The library works in floats, and reads a decimal only in front of one unit.
    if decimal := re.fullmatch(rf"(\d+\.\d+|[{DIGIT}十]+点[{DIGIT}]+)([{UNIT}]+)", written):
        factors = [decimal[1], *(f"一{unit}" for unit in decimal[2])]
    else:
        factors = [written]
    value = Decimal(1)
    try:
        for factor in factors:
            value *= Decimal(str(cn2an.cn2an(factor, "smart")))
    except (ValueError, KeyError):
        return None
    return tidy(value)
