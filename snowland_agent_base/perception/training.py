"""Fits a classifier to examples, and measures it on those that were held out."""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InputError
from ..core.text import language_of
from .calibration import Calibration
from .classifier import Classifier, Model, embed
from .examples import Example
from .features import Array, Vocabulary
from .keywords import UNKNOWN
from .lookalikes import Lookalikes, gist, wording
from .scorers import MeaningScorer, WordScorer, sparse_matrix

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_MAX_FEATURES = 500_000
_MAX_WEIGHTS = 100_000_000
_FOLDS = 5
# More held-out messages than these would cost time and barely move the threshold.
_ENOUGH_HELD_OUT = 6_000
_ENOUGH_NEAR_MISSES = 1_000


def train(examples: Sequence[Example], embedding: "Embeddings | None") -> Classifier:
    # Sorted, so that the order of a file's rows does not change the model.
    examples = sorted(set(examples))
    names = sorted({example.intent for example in examples} - {UNKNOWN})
    if not names:
        raise InputError("Every example is out of scope: give at least one intent.")
    lookalikes = Lookalikes.of(examples)
    data = _Data(examples, names, _unrelated(examples, lookalikes), embedding)
    model = data.fit(np.ones(len(data.labels), bool))
    return Classifier(names, model, lookalikes, _calibrate(data, examples), embedding)


def _unrelated(examples: Sequence[Example], lookalikes: Lookalikes) -> list[str]:
    """Built-in messages on far-flung topics. They teach that "how do I" alone means nothing."""
    languages = [language_of(example.text) for example in examples]
    used = {language for language in set(languages) if languages.count(language) >= len(languages) / 20}
    lines = files(__package__).joinpath("unrelated.txt").read_text("utf-8").splitlines()
    return [line for line in lines if language_of(line) in used and gist(line) not in lookalikes.by_gist]


class _Data:
    """Rows of features: the examples, then the unrelated messages, then each intent's name as an example."""

    def __init__(
        self,
        examples: Sequence[Example],
        names: list[str],
        unrelated: list[str],
        embedding: "Embeddings | None",
    ) -> None:
        spelled = [re.sub(r"[_./-]+|(?<=[a-z])(?=[A-Z])", " ", name) for name in names]
        texts = [*(example.text for example in examples), *unrelated, *spelled]
        numbers = {name: number for number, name in enumerate(names)}
        labels = [numbers.get(example.intent, -1) for example in examples]
        self.labels = np.array([*labels, *[-1] * len(unrelated), *numbers.values()])
        self.intent_count = len(names)
        limit = min(_MAX_FEATURES, _MAX_WEIGHTS // len(names))
        self.vocabulary, self.words, self.vectors = Vocabulary.learn(texts, limit)
        self.matrix = sparse_matrix(self.vectors, len(self.vocabulary.index))
        self.embedded = None if embedding is None else embed(embedding, texts)

    def fit(self, rows: Array) -> Model:
        labels = self.labels[rows]
        count = self.intent_count
        seen: list[set[str]] = [set() for _ in range(count)]
        for row in np.flatnonzero(rows & (self.labels >= 0)):
            seen[self.labels[row]] |= self.words[row]
        by_meaning = None if self.embedded is None else MeaningScorer.fit(self.embedded[rows], labels, count)
        return Model(self.vocabulary, WordScorer.fit(self.matrix[rows], labels, count), by_meaning, seen)

    def hold_out(self, rows: Array) -> tuple[Array, Array]:
        """Fit without `rows`; for each of them, give the confidence and whether the intent was right."""
        model = self.fit(~rows)
        numbers = np.flatnonzero(rows)
        embedded = None if self.embedded is None else self.embedded[rows]
        scores = model.scores([self.vectors[row] for row in numbers], embedded)
        best = scores.argmax(1)
        confidences = map(model.confidence, scores, best, (self.words[row] for row in numbers))
        return np.array(list(confidences)), best == self.labels[rows]


def _calibrate(data: _Data, examples: Sequence[Example]) -> Calibration:
    row = np.arange(len(data.labels))
    own = row < len(examples)
    in_scope = data.labels >= 0
    rounds = int(np.clip(np.ceil(_FOLDS * _ENOUGH_HELD_OUT / (own & in_scope).sum()), 2, _FOLDS))
    folds = np.where(in_scope, -1, row % rounds)  # Out-of-scope messages are scarce, so each gets its turn.
    first: dict[str, int] = {}
    for number in np.argsort(data.labels[own], kind="stable"):
        if in_scope[number]:
            # Lookalikes share a fold, or they would vouch for each other.
            form = gist(examples[number].text) or wording(examples[number].text)
            folds[number] = first.setdefault(form, len(first) % _FOLDS)
    confidence = np.zeros(len(row))
    right = np.zeros(len(row), bool)
    for fold in range(rounds):
        if (rows := folds == fold).any():
            confidence[rows], right[rows] = data.hold_out(rows)
    tested = in_scope & (folds >= 0) & (folds < rounds)
    return Calibration(
        right=confidence[tested & right],
        wrong=confidence[tested & ~right],
        out_of_scope=confidence[own & ~in_scope],
        unrelated=confidence[~own & ~in_scope],
        near_misses=_near_misses(data),
    )


def _near_misses(data: _Data) -> Array:
    """How confidently the examples of an intent are taken for others when that intent is unknown."""
    found: list[float] = []
    for group in range(min(_FOLDS, data.intent_count)):
        if len(found) < _ENOUGH_NEAR_MISSES and data.intent_count > 1:
            found.extend(data.hold_out((data.labels >= 0) & (data.labels % _FOLDS == group))[0])
    return np.array(found)
