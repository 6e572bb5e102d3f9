"""Scores by words (BM25), scores by vectors, and their fusion. Texts are known by their position."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Scores = NDArray[Any]

_NOWHERE = array("i")


class WordIndex:
    """A BM25 index that grows one text at a time. Its owner keeps additions and searches apart.

    `k1` is how much a repeated term counts, and `b` how much a long text is held against.
    """

    def __init__(self, texts: Iterable[Sequence[str]] = (), *, k1: float = 1.2, b: float = 0.75) -> None:
        self._k1 = k1
        self._b = b
        self._postings: dict[str, array[int]] = {}  # Position and count, in turn.
        # After `restore`, where each term's postings lie in one block. A search reads only a few of them.
        self._block = array("i")
        self._packed = dict[str, tuple[int, int]]()
        self._lengths = array("i")
        self._damping: Scores | None = None
        for text in texts:
            self.add(text)

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, terms: Sequence[str]) -> int:
        """Add one text, given as its terms, and return its position."""
        self._unpack()
        position = len(self._lengths)
        postings = self._postings
        for term, count in Counter(terms).items():
            posting = postings.get(term)
            if posting is None:
                postings[term] = array("i", (position, count))
            else:
                posting.append(position)
                posting.append(count)
        self._lengths.append(len(terms))
        self._damping = None
        return position

    def frequency(self, term: str) -> int:
        """How many texts hold the term."""
        return len(self._posting(term)) // 2

    def holds(self, position: int, term: str) -> bool:
        """Whether the text at this position has the term."""
        return position in self._posting(term)[::2]

    def idf(self, term: str) -> float:
        """How telling a term is: always positive, and highest for one that no text holds."""
        holders = self.frequency(term)
        return math.log(1 + (len(self) - holders + 0.5) / (holders + 0.5))

    def scores(self, query: Iterable[str]) -> Scores:
        """One score for each text; 0 where it shares no term with the query."""
        import numpy as np

        pairs = array("i")
        weights = []
        sizes = []
        for term in dict.fromkeys(query):
            if posting := self._posting(term):
                pairs += posting
                weights.append(self.idf(term) * (self._k1 + 1))
                sizes.append(len(posting) // 2)
        if not pairs:
            return np.zeros(len(self))
        if self._damping is None:
            lengths = np.array(self._lengths)
            self._damping = self._k1 * (1 - self._b + self._b * lengths / lengths.mean())
        positions, counts = np.frombuffer(pairs, dtype=np.intc).reshape(-1, 2).T
        gains = np.repeat(weights, sizes) * counts / (counts + self._damping[positions])
        return np.bincount(positions, gains, len(self))

    def dump(self) -> tuple[list[str], bytes]:
        """The terms and the numbers from which `restore` rebuilds the index, far faster than `add` can."""
        self._unpack()
        numbers = array("i", [len(self), *self._lengths, *map(len, self._postings.values())])
        return list(self._postings), numbers.tobytes() + b"".join(self._postings.values())

    def restore(self, terms: Sequence[str], data: bytes) -> None:
        numbers = array("i", data)
        sizes = 1 + numbers[0]
        bounds = accumulate(numbers[sizes : sizes + len(terms)], initial=sizes + len(terms))
        self._lengths = numbers[1:sizes]
        self._damping = None
        self._postings = {}
        self._block = numbers
        self._packed = dict(zip(terms, pairwise(bounds), strict=True))

    def _posting(self, term: str) -> array[int]:
        if self._packed:
            start, end = self._packed.get(term, (0, 0))
            return self._block[start:end]
        return self._postings.get(term, _NOWHERE)

    def _unpack(self) -> None:
        if self._packed:
            self._postings = {term: self._block[start:end] for term, (start, end) in self._packed.items()}
            self._block = array("i")
            self._packed = {}


def unit_vectors(vectors: ArrayLike) -> Scores:
    """One vector or many at length 1, so that `rows @ query` gives cosine similarities."""
    import numpy as np

    rows = np.asarray(vectors, dtype=np.float32)
    lengths = np.sqrt((rows * rows).sum(axis=-1, keepdims=True))
    if not np.isfinite(lengths).all():
        raise ValueError("The embedding model returned a vector that is not finite.")
    unit: Scores = rows / np.maximum(lengths, 1e-12)
    return unit


def standardized(scores: Scores) -> Scores:
    """Scores in standard deviations from their mean, which makes words and vectors comparable."""
    if not len(scores):
        return scores
    centred = scores - scores.sum() / len(scores)
    spread = math.sqrt(float(centred @ centred) / len(scores))
    result: Scores = centred / spread if spread > 1e-6 else centred * 0
    return result


def fuse(words: Scores, similarities: Scores | None, vector_weight: float) -> Scores:
    """Both kinds of score as one, the vectors counting from 0 (not at all) to 1 (alone).

    The result orders texts. It does not say whether any is relevant: judge that from the two inputs.
    """
    if similarities is None:
        return words
    return (1 - vector_weight) * standardized(words) + vector_weight * standardized(similarities)


def best(scores: Scores, limit: int, eligible: Scores | None = None) -> list[int]:
    """The positions of the highest scores, best first, the earlier winning a tie. `eligible` is a mask."""
    import numpy as np

    positions = np.arange(len(scores)) if eligible is None else np.flatnonzero(eligible)
    order = np.argsort(-scores[positions], kind="stable")[: max(limit, 0)]
    return [int(position) for position in positions[order]]
