"""Text in English and Chinese: comparing, measuring, shortening and making it safe to show."""

import re
import unicodedata
from functools import cache, lru_cache

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_HAN = re.compile(f"[{HAN}]")
# Taiwan and Hong Kong write these where the mainland has another character. OpenCC goes by context.
_REGIONAL_FORMS = {"著": "着", "帳": "账", "帐": "账", "妳": "你", "瞭": "了", "祇": "只"}
_LATIN_WORD = re.compile(r"\b[A-Za-z]{2,}\b", re.ASCII)
_WORD_CHARACTER = f"[^\\W{HAN}]"
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TERMINAL_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def normalize(text: str) -> str:
    """The form in which texts are compared: width, case and spacing folded, and Chinese as simplified."""
    return simplified(fold(text))


def simplified(text: str) -> str:
    """Traditional characters as simplified ones, one for one, so that positions in the text still hold."""
    if text.isascii() or not _HAN.search(text):
        return text
    return text.translate(_simplified_forms())


def spellings(character: str) -> str:
    """Every character that reads as this one does, itself included: 发, 發 and 髮."""
    if not _HAN.match(character):
        return character
    simple = simplified(character)
    return simple + _traditional_forms().get(simple, "")


@cache
def _simplified_forms() -> dict[int, str]:
    """OpenCC's conversion of each character alone. In context, a phrase could convert one way in a keyword
    and another way in a message."""
    from opencc import OpenCC

    characters = list(map(chr, range(0x3400, 0xA000)))
    converted = OpenCC("t2s").convert("\n".join(characters)).split("\n")
    forms = dict(zip(characters, converted, strict=True)) | _REGIONAL_FORMS
    return {ord(old): forms[new] for old, new in forms.items() if old != new and new in forms}


@cache
def _traditional_forms() -> dict[str, str]:
    forms: dict[str, str] = {}
    for code, simple in _simplified_forms().items():
        forms[simple] = forms.get(simple, "") + chr(code)
    return forms


def fold(text: str) -> str:
    """Text with its width, case and spacing folded, in the script in which it was written."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
    return " ".join(text.casefold().split())


def language_of(text: str) -> str:
    """`zh` or `en`, by script. Identifiers and a brand name do not make a Chinese message English."""
    if text.isascii():
        return "en"
    han = len(_HAN.findall(text))
    return "zh" if han and han >= len(_LATIN_WORD.findall(text)) else "en"


@lru_cache(maxsize=4096)
def phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Finds `phrase` in normalised text: at word boundaries in English, anywhere in Chinese."""
    phrase = normalize(phrase)
    before = f"(?<!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, phrase[:1]) else ""
    after = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, phrase[-1:]) else ""
    return re.compile(before + re.escape(phrase) + after if phrase else "(?!)")


def contains_phrase(text: str, phrase: str) -> bool:
    return phrase_pattern(phrase).search(normalize(text)) is not None


def estimate_tokens(text: str) -> int:
    """A cautious guess: 3.5 ASCII characters to a token, and one token for any other character."""
    if text.isascii():
        return len(text) * 2 // 7 + 1
    narrow = len(text.encode("ascii", "ignore"))
    return narrow * 2 // 7 + len(text) - narrow + 1


def excerpt(text: str, limit: int) -> str:
    """`text`, or its two ends around a mark that says how much is left out."""
    if len(text) <= limit:
        return text
    tail = limit // 5
    mark = f"\n[... truncated: {len(text) - limit:,} of {len(text):,} characters omitted ...]\n"
    return text[: limit - tail] + mark + text[len(text) - tail :]


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which Postgres, SQLite and spaCy refuse."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Replace the characters with which text could steer a terminal or reorder a line."""
    return _TERMINAL_CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
