"""An embedding model as a store needs it: unit vectors, and a way to know the model again."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import ConfigurationError
from ..core.redacting import masked
from ..core.text import language_of
from .ranking import unit_vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from .ranking import Scores

log = logging.getLogger("snowland")

BATCH = 256
WORDS_ONLY = ""  # The fingerprint of a store without vectors.

# Part of the stored formats: a model is known by its vector for this text, since names are often missing.
_PROBE = "Please send order 42 to my new address. 请把订单寄到我的新地址。"
_SAME_MODEL_DISTANCE = 0.15  # Hardware and rounding move a unit vector far less, another model far more.
# Alike in form, as one person's messages are, and in nothing else.
_UNRELATED = {
    "en": ("My violin is in the attic.", "What is my invoice total?", "I think the glacier is melting."),
    "zh": ("我的小提琴在阁楼上。", "我的发票是多少钱？", "我觉得那是融化的冰川。"),
}


class EmbeddingChangedError(ConfigurationError):
    """The stored vectors were made by another embedding model, or by none."""


class _Model(NamedTuple):
    name: str
    probe: Scores
    unrelated: dict[str, float]  # By language, the similarity of texts that have nothing in common.


@lru_cache(maxsize=32)
def _model(fingerprint: str) -> _Model:
    fields = json.loads(fingerprint)
    return _Model(fields["name"], unit_vectors(fields["probe"]), fields["unrelated"])


def similarity_floor(fingerprint: str, text: str) -> float:
    """The cosine that unrelated texts reach: near 0 under some models, and above 0.7 under others."""
    return _model(fingerprint).unrelated[language_of(text)] if fingerprint else 0.0


class Embedder:
    """Wraps an embedding model, or the lack of one."""

    def __init__(self, embedding: Embeddings | None) -> None:
        methods = ("embed_query", "embed_documents")
        if embedding is not None and not all(hasattr(embedding, name) for name in methods):
            raise ConfigurationError(
                f"embedding must be a model such as build_embedding() gives, not {type(embedding).__name__}."
            )
        self.embedding = embedding
        self._probe: Scores | None = None
        self._fingerprint: str | None = None
        self._matched: str | None = None

    def query(self, text: str) -> Scores | None:
        return None if self.embedding is None else unit_vectors(self.embedding.embed_query(masked(text)))

    def documents(self, texts: Sequence[str]) -> Scores | None:
        if self.embedding is None or not texts:
            return None
        import numpy as np

        batches = (masked(list(texts[start : start + BATCH])) for start in range(0, len(texts), BATCH))
        rows = np.concatenate([unit_vectors(self.embedding.embed_documents(batch)) for batch in batches])
        if rows.ndim != 2 or len(rows) != len(texts):
            raise ConfigurationError(f"The embedding model gave {len(rows)} vectors for {len(texts)} texts.")
        return rows

    def whatever_it_can(self, texts: Sequence[str]) -> Scores | None:
        """As `documents`, but a text that the model keeps refusing gets zeros, and is found by its words.

        A provider's moderation refuses some texts for ever, and they must not hold up the others.
        """
        try:
            return self.documents(texts)
        except Exception:
            known = self.documents([_PROBE])  # This raises if the model is down.
            assert known is not None
        import numpy as np

        rows = np.zeros((len(texts), known.shape[1]), known.dtype)
        for at, text in enumerate(texts):
            try:
                rows[at : at + 1] = self.documents([text])
            except Exception as error:
                self.documents([_PROBE])
                log.warning(
                    "A text is kept without a vector, since the model raised %s.", type(error).__name__
                )
        return rows

    def probe(self) -> Scores | None:
        if self._probe is None and self.embedding is not None:
            self._probe = unit_vectors(self.embedding.embed_query(_PROBE))
        return self._probe

    def _probed(self) -> Scores:
        vector = self.probe()
        assert vector is not None
        return vector

    def fingerprint(self) -> str:
        """What a store keeps beside its vectors."""
        if self.embedding is None:
            return WORDS_ONLY
        if self._fingerprint is None:
            probe = [round(value, 4) for value in self._probed().tolist()]
            rows = self.documents([text for texts in _UNRELATED.values() for text in texts])
            assert rows is not None
            unrelated = {
                language: min(max(float(a @ b + a @ c + b @ c) / 3, 0.0), 0.9)
                for language, (a, b, c) in zip(_UNRELATED, rows.reshape(2, 3, -1), strict=True)
            }
            self._fingerprint = json.dumps({"name": self._name(), "probe": probe, "unrelated": unrelated})
        return self._fingerprint

    def matches(self, fingerprint: str) -> bool:
        if self.embedding is None or fingerprint == WORDS_ONLY:
            return self.embedding is None and fingerprint == WORDS_ONLY
        if fingerprint != self._matched:
            ours = self._probed()
            theirs = _model(fingerprint).probe
            if ours.shape != theirs.shape or ((ours - theirs) ** 2).sum() > _SAME_MODEL_DISTANCE**2:
                return False
            self._matched = fingerprint
        return True

    def check(self, fingerprint: str, remedy: str) -> None:
        if self.matches(fingerprint):
            return
        stored = current = "none"
        if fingerprint:
            stored = f"{_model(fingerprint).name}, {len(_model(fingerprint).probe)} dimensions"
        if self.embedding is not None:
            current = f"{self._name()}, {len(self._probed())} dimensions"
        raise EmbeddingChangedError(
            f"The embedding model has changed (stored: {stored}; now: {current}). "
            f"Go back to the earlier one, or {remedy}."
        )

    def _name(self) -> str:
        names = (getattr(self.embedding, field, None) for field in ("model", "model_name"))
        return next((name for name in names if isinstance(name, str)), type(self.embedding).__name__)
