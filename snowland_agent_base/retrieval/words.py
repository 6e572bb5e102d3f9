"""Text as the terms by which it is found, and as the key by which two questions are the same."""

import re
import threading
from collections.abc import Callable
from functools import cache, lru_cache

from ..core.text import HAN, fold, normalize, simplified, storable

STOP_WORDS = frozenset(
    """
    a about above after again all also am an and any are aren't as at be because been before being below
    between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down during
    each few for from further had hadn't has hasn't have haven't having he her here hers herself him himself
    his how i if in into is isn't it its itself just let me more most my myself no nor not of off on once
    only or other our ours ourselves out over own please same shall she should shouldn't so some such than
    that the their theirs them themselves then there these they this those through to too under until up us
    very was wasn't we were weren't what when where which while who whom whose why will with won't would
    wouldn't you your yours yourself yourselves
    """.split()  # noqa: SIM905
)
# Chinese is not cut into words, so these only ever drop a single character or a pair made of two of them.
STOP_CHARACTERS = frozenset("的了是在我你您他她它们这那哪吗呢吧啊呀嘛么什怎和与或也都就把被请一个有很")
_STOP_PAIRS = frozenset({"如何", "多少", "请问", "可以", "一下", "哪里", "哪儿", "为什", "怎样", "帮我"})

_LETTERS = f"[^\\W_{HAN}]+"
_TOKEN = re.compile(f"([{HAN}]+)|({_LETTERS}(?:['._@/-]{_LETTERS})*)")
_CONTRACTION = re.compile(r"'(?:s|m|d|re|ve|ll)$")
_JOINER = re.compile("[._@/-]")
_LONGEST_CACHED = 64
_stemmer_lock = threading.Lock()  # A Snowball stemmer holds state while it works.

_MARK = re.compile("[,;:?!]")
_SPACE_BESIDE_HAN_OR_MARK = re.compile(f"(?<=[{HAN}]) | (?=[{HAN}])|(?<!\\d) (?=[,;:?!])|(?<=[^\\d][,;:?!]) ")


def terms(text: str) -> list[str]:
    """Stemmed words without stop words, Chinese characters and their pairs, and whole identifiers."""
    found: list[str] = []
    for chinese, token in _TOKEN.findall(normalize(storable(text))):
        if chinese:
            found += _chinese_terms(chinese)
        else:
            found += _cached_terms(token) if len(token) <= _LONGEST_CACHED else _token_terms(token)
    return found


def _chinese_terms(run: str) -> list[str]:
    found = [character for character in run if character not in STOP_CHARACTERS]
    for start in range(len(run) - 1):
        pair = run[start : start + 2]
        if pair not in _STOP_PAIRS and not STOP_CHARACTERS.issuperset(pair):
            found.append(pair)
    return found


def _token_terms(token: str) -> tuple[str, ...]:
    """`ORD-1001` and `a@b.com` are found whole and by their parts."""
    parts = [_CONTRACTION.sub("", part) for part in _JOINER.split(token)]
    words = [_stem(part) for part in parts if part not in STOP_WORDS]
    is_identifier = len(parts) > 1 and not token.replace("-", "").replace("/", "").isalpha()
    return (token, *words) if is_identifier else tuple(words)


_cached_terms = lru_cache(maxsize=65536)(_token_terms)


def _stem(word: str) -> str:
    if not word.isalpha():
        return word
    with _stemmer_lock:
        return _stemmer()(word)


@cache
def _stemmer() -> Callable[[str], str]:
    import Stemmer

    stem: Callable[[str], str] = Stemmer.Stemmer("english", 0).stemWord
    return stem


def question_key(text: str) -> str:
    """Equal for two spellings of one question: script, width, case, spacing and end punctuation are folded.

    Nothing else is, since one character can turn 开通 into 关闭 and one dot 15 into 1.5.
    """
    return simplified(written_key(text))


def written_key(text: str) -> str:
    """A question's key in the script in which it was written. Stored FAQs are identified by it."""
    key = fold(text).rstrip(" .?!,;~。、")
    if key.isascii() and not _MARK.search(key):
        return key
    return _SPACE_BESIDE_HAN_OR_MARK.sub("", key) if " " in key else key
