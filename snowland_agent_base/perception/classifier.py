"""Learned intents at work: from a message to intents with their confidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import ConfigurationError
from ..core.redacting import masked
from .calibration import Calibration
from .features import MAX_CHARACTERS, Array, Vocabulary, terms
from .keywords import UNKNOWN
from .lookalikes import Lookalikes
from .scorers import MeaningScorer, WordScorer

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_NEGATIONS = frozenset(("not", "no", "dont", "never", "不", "别", "没", "勿"))


def embed(embedding: "Embeddings", texts: Sequence[str]) -> Array:
    """Unit vectors. Messages are embedded as documents too, since some models treat queries differently."""
    vectors = np.array(
        embedding.embed_documents([masked(text)[:MAX_CHARACTERS] for text in texts]), np.float32
    )
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ConfigurationError("The embedding did not return one vector of finite numbers for each text.")
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))


@dataclass(frozen=True)
class Model:
    """What is fitted to the examples: once to all of them, and to parts of them for calibration."""

    vocabulary: Vocabulary
    by_words: WordScorer
    by_meaning: MeaningScorer | None
    words_seen: list[set[str]]  # In each intent's examples.

    def scores(self, vectors: Sequence[tuple[Array, Array]], embedded: Array | None) -> Array:
        scores = np.array([self.by_words.scores(*vector) for vector in vectors])
        if self.by_meaning is None or embedded is None:
            return scores
        # Wording needs more examples than meaning does before it can be trusted.
        share = 0.3 if len(self.by_meaning.examples) > 30 * len(self.words_seen) else 0.2
        return np.asarray(share * scores + (1 - share) * self.by_meaning.scores(embedded))

    def confidence(self, scores: Array, intent: int, words: set[str]) -> float:
        """Roughly the chance that `intent` is right: it scores high, no rival does, and it knows the words.

        The weights come from a logistic regression over several data sets. They only order the messages;
        where to cut that order is measured on the user's examples.
        """
        rival = float(np.delete(scores, intent).max(initial=-1.2))
        strange = words - self.words_seen[intent]
        familiar = 1 - self.vocabulary.rarity(strange) / self.vocabulary.rarity(words) if words else 0
        odds = 4.7 * float(scores[intent]) - 2 * rival + 1.9 * familiar - 1.3
        if strange & _NEGATIONS and not self.words_seen[intent] & _NEGATIONS:
            odds -= 4  # "Don't cancel my order" has all the words of its opposite.
        return 1 / (1 + math.exp(min(-odds, 50)))


@dataclass(frozen=True)
class Classifier:
    names: list[str]
    model: Model
    lookalikes: Lookalikes
    calibration: Calibration
    embedding: "Embeddings | None"

    def rank(self, text: str, top_k: int) -> list[tuple[str, float]]:
        document = terms(text)
        embedded = embed(self.embedding, [text]) if self.embedding is not None and text.strip() else None
        scores = self.model.scores([self.model.vocabulary.vector(document)], embedded)[0]
        # What was not read may have asked for something else.
        ceiling = read = min(1.0, MAX_CHARACTERS / max(len(text), 1))
        ranked = {}
        for intent in np.argsort(-scores, kind="stable")[:top_k]:
            ceiling = min(ceiling, read * self.model.confidence(scores, intent, document[0]))
            ranked[self.names[intent]] = ceiling
        if ranked and read == 1:
            same = self.lookalikes.same(text)
            lookalike = same or self.lookalikes.near(text, self.model.vocabulary.index)
            if lookalike == UNKNOWN:
                return [(name, 0.0) for name in ranked]
            if lookalike and (same or lookalike == next(iter(ranked))):
                ranked.pop(lookalike, None)
                ranked = {lookalike: 1.0, **ranked}
        return list(ranked.items())[:top_k]
