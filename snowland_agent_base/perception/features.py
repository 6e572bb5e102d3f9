"""From a message to a sparse TF-IDF vector of its words, word pairs and character runs."""

import math
import re
import threading
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
import Stemmer
from numpy.typing import NDArray

from ..core.text import HAN, normalize

Array = NDArray[Any]
MAX_CHARACTERS = 1_000

_RUN = re.compile(f"[{HAN}]+|[^\\W_{HAN}]+")
_TOKEN = re.compile(f"[{HAN}]|[^\\W_{HAN}]+|[^\\w\\s\\x00-\\u25ff\\u3000-\\u303f\\ufe00-\\uffff]")
_DIGITS = re.compile(r"\d+")
_PAIR_REACH = 12
# The length of each kind's part of a vector: words, neighbours, unordered pairs, character runs.
_WEIGHTS = np.array([0.7, 0.4, 0.7, 1.0]) / np.linalg.norm([0.7, 0.4, 0.7, 1.0])
_stemmers = threading.local()  # A stemmer must not be shared between threads.


def cleaned(text: str) -> str:
    return normalize(text[:MAX_CHARACTERS]).replace("'", "")


def stems(words: list[str]) -> list[str]:
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", 0)  # Its cache costs more than it saves.
    return list(_stemmers.english.stemWords(words))


def tokens(text: str) -> list[str]:
    """English words, Chinese characters and emoji of cleaned text. One number is as good as another."""
    return _TOKEN.findall(_DIGITS.sub("0", text))


def terms(text: str) -> tuple[set[str], ...]:
    """The features of each kind. No two kinds can spell the same feature."""
    text = cleaned(text)
    words = stems(tokens(text))
    pairs = {
        f"{a}&{b}" if a < b else f"{b}&{a}"
        for index, a in enumerate(words, 1)
        for b in words[index : index + _PAIR_REACH]
    }
    runs = [f" {run} " for run in _RUN.findall(text)]
    return (
        set(words),
        {f"{a} {b}" for a, b in zip(["^", *words], [*words, "$"], strict=True)},
        pairs,
        {"#" + run[i : i + size] for run in runs for size in (2, 3, 4) for i in range(len(run) - size + 1)},
    )


class Vocabulary:
    """The features worth a weight. Others still lengthen a vector, so a strange message scores low."""

    def __init__(self, features: Sequence[str], idf: Array) -> None:
        self.index = {feature: position for position, feature in enumerate(features)}
        self.idf = idf  # One longer than `features`: the last entry serves all others.

    @classmethod
    def learn(
        cls, texts: Sequence[str], limit: int
    ) -> tuple[Self, list[set[str]], list[tuple[Array, Array]]]:
        """The vocabulary of `texts`, with the words and the vector of each."""
        # Features are made twice because keeping them would take 20 kB for each text.
        counts = Counter(chain.from_iterable(kind for text in texts for kind in terms(text)))
        kept = sorted(term for term, count in counts.items() if count > 1 or "&" not in term)
        if len(kept) > limit:
            kept = sorted(kept, key=counts.__getitem__, reverse=True)[:limit]
        frequency = np.array([*(counts[term] for term in kept), 1])
        vocabulary = cls(kept, np.sqrt(1 + np.log((1 + len(texts)) / (1 + frequency))).astype(np.float32))
        rows = [(document[0], vocabulary.vector(document)) for document in map(terms, texts)]
        return vocabulary, [row[0] for row in rows], [row[1] for row in rows]

    def rarity(self, words: set[str]) -> float:
        return math.fsum(float(self.idf[self.index.get(word, -1)]) ** 2 - 0.9 for word in words)

    def vector(self, document: tuple[set[str], ...]) -> tuple[Array, Array]:
        """The positions and values of the known features."""
        find = self.index.get
        positions = np.array([find(term, -1) for kind in document for term in kind], np.int32)
        kinds = np.repeat(np.arange(len(document)), [len(kind) for kind in document])
        # A fixed order makes the sums the same in every process.
        order = np.lexsort((kinds, positions))
        positions = positions[order]
        kinds = kinds[order]
        values = self.idf[positions]
        lengths = np.sqrt(np.bincount(kinds, values * values, len(document)))
        values = values * _WEIGHTS[kinds] / lengths[kinds]
        return positions[positions >= 0], values[positions >= 0]
