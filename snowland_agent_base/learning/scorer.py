"""Scores each decision for a message, by kernel ridge regression on the intent learner's features.

It is as accurate as the intent learner's own scorers. It is used in their place because a single fit also
gives the exact score that each lesson would get from a fit without it, which is the evidence for trusting it.
"""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..perception.features import Array, terms

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_WIDTH = 1 << 19
# The length of each kind's part of a vector: the four kinds of `terms`, the agent's question, and the marks.
_WEIGHTS = np.array([0.7, 0.4, 0.7, 1.0, 0.6, 0.3], np.float32)
_ROWS_AT_ONCE = 256
_RIDGE = 0.25
_SHARE_OF_WORDS = 0.3
_SHARPNESS = 2.0
# Nearly every turn has these marks, so they would only make unrelated messages look alike.
_USUAL_MARKS = ("opening", "has:", "persona:")


class Sample(NamedTuple):
    """A message's hashed features, and the kind of each."""

    positions: Array
    kinds: Array


def sample_of(text: str, asked: str, marks: Sequence[str]) -> Sample:
    question = {f"?{word}" for word in terms(asked)[0]} if asked else set()
    situation = {f"!{mark}" for mark in marks if not mark.startswith(_USUAL_MARKS)}
    kinds = (*terms(text), question, situation)
    positions = [zlib.crc32(term.encode()) % _WIDTH for kind in kinds for term in sorted(kind)]
    numbers = np.repeat(np.arange(len(kinds), dtype=np.int8), [len(kind) for kind in kinds])
    return Sample(np.array(positions, np.int32), numbers)


class Scorer:
    """A score is near 1 for a typical message of a decision, and near 0 for any other, however strange."""

    def __init__(self, samples: Sequence[Sample], vectors: Array | None, targets: Array) -> None:
        from scipy.linalg import inv

        counts = np.bincount(np.concatenate([sample.positions for sample in samples]), minlength=_WIDTH)
        self._idf = np.sqrt(1 + np.log((1 + len(samples)) / (1 + counts))).astype(np.float32)
        rows = self._rows(samples)
        self._by_feature = rows.T.tocsr()
        self._centre = None if vectors is None else vectors.mean(0)
        self._meanings = self._centred(vectors)
        gram = self._likeness(rows, self._meanings)
        gram[np.diag_indices_from(gram)] += _RIDGE
        inverse = inv(gram.T, overwrite_a=True, check_finite=False)
        self._pull = inverse @ targets
        #: For each lesson, the scores of a fit to all the others.
        self.held_out: Array = targets - self._pull / inverse.diagonal()[:, None]

    def scores(self, samples: Sequence[Sample], vectors: Array | None) -> Array:
        return np.asarray(self._likeness(self._rows(samples), self._centred(vectors)) @ self._pull)

    def _rows(self, samples: Sequence[Sample]) -> "csr_matrix":
        from scipy.sparse import csr_matrix

        values = np.concatenate([self._values(sample) for sample in samples])
        positions = np.concatenate([sample.positions for sample in samples])
        starts = np.cumsum([0, *(len(sample.positions) for sample in samples)], dtype=np.int32)
        return csr_matrix((values, positions, starts), shape=(len(samples), _WIDTH))

    def _values(self, sample: Sample) -> Array:
        """Unknown features still lengthen a vector, so a strange message is like no lesson."""
        values = self._idf[sample.positions]
        lengths = np.sqrt(np.bincount(sample.kinds, values * values, len(_WEIGHTS)))
        values = values * _WEIGHTS[sample.kinds] / lengths[sample.kinds]
        return np.asarray(values / max(np.linalg.norm(values), 1e-9), np.float32)

    def _centred(self, vectors: Array | None) -> Array | None:
        """Some models put all texts close together, so directions are taken from the lessons' centre."""
        if vectors is None or self._centre is None:
            return None
        moved = vectors - self._centre
        return np.asarray(moved / np.maximum(np.linalg.norm(moved, axis=1, keepdims=True), 1e-6), np.float32)

    def _likeness(self, rows: "csr_matrix", meanings: Array | None) -> Array:
        """To each lesson. It is worked out in slices, whose intermediate results are then small."""
        likeness = np.empty((rows.shape[0], self._by_feature.shape[1]), np.float32)
        for start in range(0, len(likeness), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            shared = (rows[part] @ self._by_feature).toarray()
            likeness[part] = shared * (1 + shared) / 2
            if meanings is not None and self._meanings is not None:
                by_meaning = np.exp(_SHARPNESS * (meanings[part] @ self._meanings.T - 1))
                likeness[part] = _SHARE_OF_WORDS * likeness[part] + (1 - _SHARE_OF_WORDS) * by_meaning
        return likeness
