"""Entities from the user's regexes and phrase lists."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..core.errors import ConfigurationError
from ..core.text import HAN, spellings

Pattern = str | re.Pattern[str] | Iterable[str]

# Width alone is folded. NFKC would also turn the order "A100①" into the order "A1001".
_NARROW: dict[int, str] = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_NARROW |= {0x3000: " ", 0xA0: " ", 0xFFE0: "¢", 0xFFE1: "£", 0xFFE5: "¥", 0x200B: "", 0xFEFF: ""}
_LETTER = f"[^\\W{HAN}]"
# Python counts Chinese as word characters, so `\bA1\b` would miss "订单A1呢". Chinese has no spaces to go by.
_BOUNDARY = f"(?:\\b|(?<=[{HAN}])|(?=[{HAN}]))"
_REGEX_PART = re.compile(r"\(\?P[<=]\w+|\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|[^\x00-\x7f]", re.DOTALL)
_CHARACTER = re.compile(r"\\.|[^\x00-\x7f]", re.DOTALL)
_HAN = re.compile(f"[{HAN}]")
_HAN_OUTSIDE_A_RANGE = re.compile(f"(?<!-)[{HAN}](?!-)")
_WINDOW = 768
_OVERLAP = 256


class Span(NamedTuple):
    start: int
    end: int
    label: str


def narrow(text: str) -> str:
    """Text with full-width letters, digits and marks as ASCII, and its case kept."""
    return text if text.isascii() else text.translate(_NARROW)


class Patterns:
    def __init__(self, patterns: Mapping[str, Pattern]) -> None:
        if not isinstance(patterns, Mapping):
            raise ConfigurationError("patterns must map each entity label to a regex or a list of phrases.")
        self.given: dict[str, str | re.Pattern[str] | list[str]] = {}
        for label, pattern in patterns.items():
            listed = isinstance(pattern, Iterable) and not isinstance(pattern, str)
            self.given[label] = list(pattern) if listed else pattern  # type: ignore[arg-type,assignment]
        self._regexes = {label: compile_pattern(label, pattern) for label, pattern in self.given.items()}

    def find(self, text: str) -> list[Span]:
        """The matches in narrowed text. A group named `value` marks the part that is the entity."""
        spans = []
        for label, regex in self._regexes.items():
            group = "value" if "value" in regex.groupindex else 0
            spans += [Span(*match.span(group), label) for match in matches(regex, text) if match[group]]
        return spans


def compile_pattern(label: str, pattern: object) -> re.Pattern[str]:
    try:
        if isinstance(pattern, str):
            pattern = re.compile(pattern)
        if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
            return re.compile(_REGEX_PART.sub(_adapt, pattern.pattern), pattern.flags)
    except re.error as error:
        raise ConfigurationError(f"The pattern for {label!r} is not a valid regex: {error}.") from error
    if not isinstance(pattern, list) or not all(isinstance(p, str) and narrow(p).strip() for p in pattern):
        raise ConfigurationError(f"The pattern for {label!r} must be a regex or a list of non-empty phrases.")
    phrases = sorted({narrow(phrase).strip() for phrase in pattern}, key=lambda p: (-len(p), p))
    # One boundary test for all phrases: not between two letters of a spaced script.
    edge = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"
    choices = "|".join(r"\s+".join(map(re.escape, phrase.split())) for phrase in phrases)
    choices = _HAN.sub(lambda found: _in_either_script(found[0]), choices)
    return re.compile(f"{edge}(?:{choices or '(?!)'}){edge}", re.IGNORECASE)


def _adapt(part: re.Match[str]) -> str:
    """One piece of a regex, made to work on narrowed text, and beside Chinese in either script."""
    if part[0] in (r"\b", r"\B"):
        return _BOUNDARY if part[0] == r"\b" else f"(?!{_BOUNDARY})"
    if _HAN.fullmatch(part[0]):
        return _in_either_script(part[0])
    piece = part[0]
    if piece.startswith("["):
        piece = _HAN_OUTSIDE_A_RANGE.sub(lambda found: spellings(found[0]), piece)
    return _CHARACTER.sub(_narrowed, piece)


def _narrowed(found: re.Match[str]) -> str:
    character = found[0][-1]
    return re.escape(narrow(character) or character) if ord(character) in _NARROW else found[0]


def _in_either_script(character: str) -> str:
    forms = spellings(character)
    return forms if len(forms) == 1 else f"[{forms}]"


def matches(regex: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Like `finditer`, but by windows: a regex as plain as `\\w+@\\w+` is quadratic in what it searches."""
    position = 0
    while position < len(text):
        end = position + _WINDOW
        found = regex.search(text, position, end)
        if end < len(text) and (not found or found.start() > end - _OVERLAP):
            position = end - _OVERLAP
        elif not found:
            return
        elif whole := regex.match(text, found.start()):  # The window may have cut the match short.
            yield whole
            position = max(whole.end(), whole.start() + 1)
        else:
            position = found.start() + 1
