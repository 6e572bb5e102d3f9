"""The passages of a knowledge base, held in the process and ready to be ranked."""

from __future__ import annotations

import json
import math
import sqlite3
from typing import TYPE_CHECKING, Any

from ...retrieval import WordIndex, best, fuse, terms
from ...retrieval.embedder import similarity_floor
from .questions import Questions, wordings

if TYPE_CHECKING:
    from ...retrieval.ranking import Scores

VECTOR_WEIGHT = 0.5
MIN_WORD_SHARE = 0.2  # Of the best passage's score by words.
MIN_CLOSENESS = 0.2  # From 0, for unrelated texts under the model in use, to 1.


class Passages:
    def __init__(self) -> None:
        self.fingerprint = ""
        self._revision = -1
        self._reset()

    def _reset(self) -> None:
        self._rows: list[tuple[str, str, str, str]] = []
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
            self._rows.append(row[3:])
            if row[2] is not None and row[3] not in self._faqs:
                self._faqs[row[3]] = position
                self._questions.add(row[3], wordings(row[2], row[6]))
        if rows and fingerprint:
            vectors = np.frombuffer(b"".join(row[1] for row in rows), "<f4").reshape(len(rows), -1)
            self._vectors = vectors if self._vectors is None else np.concatenate([self._vectors, vectors])
        self._last = rows[-1][0] if rows else self._last
        self._revision, self.fingerprint = revision, fingerprint

    def search(self, query: str, vector: Scores | None, top_k: int) -> list[dict[str, Any]]:
        words = self._words.scores(terms(query))
        eligible, closeness = words > MIN_WORD_SHARE * words.max(), None
        if vector is not None and self._vectors is not None:
            floor = similarity_floor(self.fingerprint, query)
            closeness = (self._vectors @ vector - floor) / (1 - floor)
            eligible |= closeness >= MIN_CLOSENESS
        scores = fuse(words, closeness, VECTOR_WEIGHT).astype(float)
        if (asked := self._questions.find(query)) is not None:
            scores[self._faqs[asked]] = math.inf
            eligible[self._faqs[asked]] = True
        return [self._hit(position, scores[position]) for position in best(scores, top_k, eligible)]

    def _hit(self, position: int, score: float) -> dict[str, Any]:
        key, text, source, metadata = self._rows[position]
        score = 1.0 if score == math.inf else min(round(0.5 + math.atan(score) / math.pi, 4), 0.9999)
        return {"id": key, "text": text, "source": source, "score": score, "metadata": json.loads(metadata)}
