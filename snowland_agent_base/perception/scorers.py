"""Two ways to score each intent, by wording and by meaning. Scoring needs numpy alone; fitting, scikit-learn.

Scores are about 1 for a typical example of an intent, and about -1 for anything else.
A label of -1 marks a message that belongs to no intent.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .features import Array

# Each intent is fitted against the examples nearest to it; distant ones would not move its boundary.
_RIVALS = 700
_KERNEL_SHARPNESS = 1.2
_STEP = 1 / 512


def sparse_matrix(vectors: Sequence[tuple[Array, Array]], width: int) -> Any:
    from scipy.sparse import csr_matrix

    positions, values = (np.concatenate(part) for part in zip(*vectors, strict=True))
    starts = np.cumsum([0, *(len(vector[0]) for vector in vectors)])
    return csr_matrix((values, positions, starts), shape=(len(vectors), width))


@dataclass(frozen=True)
class WordScorer:
    """A linear SVM for each intent."""

    weights: Array  # By feature and intent, as 16-bit multiples of `_STEP`.
    bias: Array

    @classmethod
    def fit(cls, matrix: Any, labels: Array, intent_count: int) -> Self:
        from scipy.sparse import csr_matrix, vstack

        # A message with no known word belongs to no intent, however few intents there are.
        matrix = vstack([matrix, csr_matrix((1, matrix.shape[1]))], format="csr")
        table = np.zeros((intent_count, matrix.shape[1]), np.int16)
        bias = np.zeros(intent_count)
        for intent in range(intent_count):
            weights, bias[intent] = _separate(matrix, np.append(labels == intent, False))
            table[intent] = np.rint(weights / _STEP)
        return cls(np.ascontiguousarray(table.T), bias)

    def scores(self, positions: Array, values: Array) -> Array:
        return np.asarray(values @ self.weights[positions].astype(np.float64) * _STEP + self.bias)


def _separate(matrix: Any, members: Array) -> tuple[Array, float]:
    """Fit against likely rivals, then against all that this first boundary fails to clear."""
    from sklearn.svm import LinearSVC

    if not members.any():
        return np.zeros(matrix.shape[1]), -2.0
    importance = np.append(np.ones(len(members) - 1), 20.0)  # The last row is the empty message.
    chosen = members.copy()
    chosen[np.argsort(-(matrix @ np.asarray(matrix[members].sum(0)).ravel()))[:_RIVALS]] = True
    chosen[::20] = True
    for _ in range(2):
        chosen[-1] = True
        svm = LinearSVC(C=2, tol=0.1, dual=True, random_state=0)
        svm.fit(matrix[chosen], members[chosen], sample_weight=importance[chosen])
        weights = svm.coef_[0]
        offset = float(svm.intercept_[0])
        if chosen.all():
            break
        chosen = members | (matrix @ weights + offset > -1.03)
    return weights, offset


@dataclass(frozen=True)
class MeaningScorer:
    """Logistic regression on embeddings, plus kernel ridge regression, which fades away from the examples."""

    centre: Array
    axes: Array  # Along which the intents differ.
    spread: Array
    examples: Array
    squares: Array  # Of each example's length.
    pull: Array  # Of each example towards each intent.
    slopes: Array
    offsets: Array

    @classmethod
    def fit(cls, vectors: Array, labels: Array, intent_count: int) -> Self:
        from scipy.linalg import solve

        centre = vectors.mean(0)
        axes = _telling_axes(vectors, labels)
        examples = _stretched(vectors - centre, axes)
        # Some models put all texts close together, so distances are measured against the examples' own.
        spread = np.array(max(np.sqrt(examples.var(0).sum()), 1e-3), np.float32)
        examples /= spread
        squares = np.square(examples).sum(1)
        pull = np.zeros((len(labels), intent_count), np.float32)
        for intent in np.unique(labels[labels >= 0]):
            members = np.flatnonzero(labels == intent)
            members = members[:: len(members) // 2000 + 1]  # Solving is cubic.
            nearness = (vectors @ vectors[members].T).max(1)
            rivals = np.argsort(np.where(labels == intent, 2, -nearness))[:_RIVALS]
            chosen = np.union1d(members, rivals)
            gram = _kernel(examples[chosen], examples[chosen], squares[chosen]) + 0.1 * np.eye(
                len(chosen), dtype=np.float32
            )
            pull[chosen, intent] = solve(gram, (labels[chosen] == intent).astype(np.float32), assume_a="pos")
        return cls(
            centre, axes, spread, examples, squares, pull, *_regression(examples, labels, intent_count)
        )

    def scores(self, vectors: Array) -> Array:
        points = _stretched(vectors - self.centre, self.axes) / self.spread
        return np.asarray(
            _kernel(points, self.examples, self.squares) @ self.pull + points @ self.slopes + self.offsets - 1
        )


def _telling_axes(vectors: Array, labels: Array) -> Array:
    """The directions between the intents' means, scaled so that `_stretched` at most doubles each."""
    intents = np.unique(labels[labels >= 0])
    if len(intents) < 2:
        return np.zeros((0, vectors.shape[1]), np.float32)
    means = np.array([vectors[labels == intent].mean(0) for intent in intents])
    _, lengths, axes = np.linalg.svd(means - means.mean(0), full_matrices=False)
    shares = lengths**2 / (lengths**2 + np.median(lengths) ** 2 + 1e-9)
    return np.asarray(axes * np.sqrt(np.sqrt(1 + 3 * shares) - 1)[:, None], np.float32)


def _stretched(vectors: Array, axes: Array) -> Array:
    return np.asarray(vectors + vectors @ axes.T @ axes)


def _kernel(points: Array, examples: Array, squares: Array) -> Array:
    distances = np.square(points).sum(1, keepdims=True) + squares - 2 * points @ examples.T
    return np.asarray(np.exp(-_KERNEL_SHARPNESS * distances))


def _regression(points: Array, labels: Array, intent_count: int) -> tuple[Array, Array]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    slopes = np.zeros((points.shape[1], intent_count), np.float32)
    offsets = np.zeros(intent_count, np.float32)
    present = np.unique(labels[labels >= 0])
    if len(present) > 2:  # With fewer, the kernel is enough.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression(C=25, max_iter=60).fit(points[labels >= 0], labels[labels >= 0])
        slopes[:, present] = fitted.coef_.T / 10
        offsets[present] = fitted.intercept_ / 10
    return slopes, offsets
