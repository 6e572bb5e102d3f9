"""Recognises a message that is one of the examples, or nearly. That needs no statistics to be trusted."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Self

from ..core.text import HAN
from .examples import Example
from .features import cleaned, stems, tokens

_POLITE_ENGLISH = (
    "please|pls|plz|kindly|thanks|thank you|hi|hello|hey|(?:can|could|would) you|just|now|the|an?|my|"
    "i (?:want|need|would like)(?: to)?|id like(?: to)?"
)
_POLITE_CHINESE = "请问|(?<![申邀])请|麻烦|谢谢|[你您]好|帮我|帮忙|我想要|我想|我要|我的|一下|[啊呀吧呢哦啦]"
_POLITE = re.compile(rf"\b(?:{_POLITE_ENGLISH})\b|{_POLITE_CHINESE}", re.ASCII)
_CONTRACTION = re.compile(r"\b(what|where|when|how|who|it|that)s\b")
_CONTENT = re.compile(f"[{HAN}]|[^\\W{HAN}]+")
_LONGEST_WITH_SLIP = 8  # In more words, the others are evidence enough for the classifier.


def wording(text: str) -> str:
    """The message without its case, spacing and punctuation."""
    text = cleaned(text)
    return " ".join(_CONTENT.findall(text)) or text


def _gist_words(text: str) -> list[str]:
    text = _POLITE.sub(" ", _CONTRACTION.sub(r"\1 is", cleaned(text)))
    return [word for word in tokens(text) if "0" not in word]


def gist(text: str) -> str:
    """The message without politeness, articles, inflection, numbers and identifiers."""
    return " ".join(stems(_gist_words(text)))


@dataclass(frozen=True)
class Lookalikes:
    """Intents by wording and by gist. A form that two intents share is left out."""

    by_wording: dict[str, str]
    by_gist: dict[str, str]

    @classmethod
    def of(cls, examples: Iterable[Example]) -> Self:
        tables: tuple[dict[str, str], ...] = ({}, {})
        for text, intent in examples:
            for table, form in zip(tables, (wording(text), gist(text)), strict=True):
                table[form] = intent if table.get(form, intent) == intent else ""
        return cls(*({form: name for form, name in table.items() if form and name} for table in tables))

    def same(self, text: str) -> str | None:
        return self.by_wording.get(wording(text))

    def near(self, text: str, known: Container[str]) -> str | None:
        """The intent of an example with this gist, allowing one slip in a word that is not `known`."""
        words = _gist_words(text)
        stemmed = stems(words)
        forms = [stemmed]
        strange = [index for index, stem in enumerate(stemmed) if stem not in known]
        if len(strange) == 1 and len(words) <= _LONGEST_WITH_SLIP:
            at = strange[0]
            meant = [stem for stem in stems(list(_slips(words[at]))) if stem in known]
            forms += [[*stemmed[:at], stem, *stemmed[at + 1 :]] for stem in meant]
        return next(filter(None, (self.by_gist.get(" ".join(form)) for form in forms)), None)


def _slips(word: str) -> Iterator[str]:
    """What was meant if a letter, other than the first, was added, dropped or swapped with the next."""
    if 4 <= len(word) <= 20 and word.isascii():
        for at in range(1, len(word)):
            head = word[:at]
            tail = word[at:]
            yield head + tail[1:]
            yield head + tail[1:2] + tail[0] + tail[2:]
            yield from (head + letter + tail for letter in ascii_lowercase)
