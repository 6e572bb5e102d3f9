"""The passages of a knowledge base, held in the process and ready to be ranked."""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...core.plain import JsonObject
from ...retrieval import WordIndex, best, fuse, terms
from ...retrieval.embedder import similarity_floor
from .questions import Questions, wordings

if TYPE_CHECKING:
    from ...retrieval.ranking import Scores

VECTOR_WEIGHT = 0.5
MIN_WORD_SHARE = 0.2  # Of the best passage's score by words.
MIN_CLOSENESS = 0.2  # From 0, for unrelated texts under the model in use, to 1.
REINDEX = "call the knowledge base's reindex()"


class Passage(NamedTuple):
    item_id: str
    text: str
    source: str
    metadata: str  # JSON


class Passages:
    def __init__(self) -> None:
        self.fingerprint = ""
        self._revision = -1
        self._reset()

    def _reset(self) -> None:
        self._rows: list[Passage] = []
        self._words = WordIndex()
        self._vectors: Scores | None = None
        self._questions = Questions()
        self._faqs: dict[str, int] = {}  # The position of each FAQ's first passage, by its id.
        self._last = 0

    def __len__(self) -> int:
        return len(self._rows)

    def catch_up(self, connection: sqlite3.Connection) -> None:
        """Read what any process has written since. Only a deletion makes it start again."""
        import numpy as np

        revision, fingerprint = connection.execute("SELECT revision, embedding FROM state").fetchone()
        if revision == self._revision:
            return
        (kept,) = connection.execute(
            "SELECT count(*) FROM passages WHERE number <= ?", [self._last]
        ).fetchone()
        if kept != len(self):
            self._reset()
        rows = connection.execute(
            "SELECT number, vector, question, id, passages.text, source, metadata "
            "FROM passages JOIN items ON id = item WHERE number > ? ORDER BY number",
            [self._last],
        ).fetchall()
        for row in rows:
            position = self._words.add(terms(row[4].removeprefix("Q: ")))
            self._rows.append(Passage(*row[3:]))
            if row[2] is not None and row[3] not in self._faqs:
                self._faqs[row[3]] = position
                self._questions.add(row[3], wordings(row[2], row[6]))
        if rows and fingerprint:
            vectors = np.frombuffer(b"".join(row[1] for row in rows), "<f4").reshape(len(rows), -1)
            self._vectors = vectors if self._vectors is None else np.concatenate([self._vectors, vectors])
        self._last = rows[-1][0] if rows else self._last
        self._revision = revision
        self.fingerprint = fingerprint

    def search(self, query: str, vector: Scores | None, top_k: int) -> list[JsonObject]:
        cosines = None if vector is None or self._vectors is None else self._vectors @ vector
        faq_id = self._questions.find(query)
        asked = None if faq_id is None else self._faqs[faq_id]
        return best_hits(self._rows, self._words, cosines, self.fingerprint, query, asked, top_k)


def best_hits(
    passages: Sequence[Passage],
    index: WordIndex,
    cosines: Scores | None,
    fingerprint: str,
    query: str,
    asked: int | None,
    top_k: int,
) -> list[JsonObject]:
    """`index` and `cosines` are in the order of `passages`. `asked` is where the query's own FAQ is."""
    words = index.scores(terms(query))
    eligible = words > MIN_WORD_SHARE * words.max()
    closeness = None
    if cosines is not None:
        floor = similarity_floor(fingerprint, query)
        closeness = (cosines - floor) / (1 - floor)
        eligible |= closeness >= MIN_CLOSENESS
    scores = fuse(words, closeness, VECTOR_WEIGHT).astype(float)
    if asked is not None:
        scores[asked] = math.inf
        eligible[asked] = True
    return [_hit(passages[position], scores[position]) for position in best(scores, top_k, eligible)]


def _hit(passage: Passage, score: float) -> JsonObject:
    return {
        "id": passage.item_id,
        "text": passage.text,
        "source": passage.source,
        "score": 1.0 if score == math.inf else min(round(0.5 + math.atan(score) / math.pi, 4), 0.9999),
        "metadata": json.loads(passage.metadata),
    }
