"""Which skills a message is about: an order for searching, and a judgement for activating."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..core.text import phrase_pattern
from ..retrieval import WordIndex, best
from .definition import Skill
from .vocabulary import spelled_out, topic_terms, weight

if TYPE_CHECKING:
    from .meaning import Closeness

MAX_MATCHES = 3
P = dict(
    k1=0.8, b=0.3, name=2, stem=5, part=0.5, base=0.6, slope=0.1, share=0.6, vec=0.5, z=6.0, pad=20, rep=0.3
)
_EXCLUSION = re.compile(
    r"(?:\b(?:do not|don't|never) (?:use|trigger)|(?:^|(?<=[.;] ))not for)\b.*?(?:[.;](?:\s|$)|$)"
    r"|(?:不适用|不用于|不要用于)[^。；]*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Candidate:
    """A skill's standing for one message. `words` and `closeness` are what `score` is made of."""

    skill: Skill
    score: float
    words: float
    closeness: float | None
    terms: list[str]
    reason: str | None  # Why it activates: `forced`, `keyword`, `words` or `meaning`. None if it does not.


@dataclass(frozen=True)
class Ranking:
    """The candidates, best first, and the `words` or `closeness` that one needs to activate."""

    candidates: list[Candidate]
    threshold: float
    closeness_threshold: float | None = None
    error: str | None = None  # Why the embedding was left out.

    @property
    def matches(self) -> list[Skill]:
        return [candidate.skill for candidate in self.candidates if candidate.reason]


def summary(skill: Skill) -> str:
    """What a skill is matched on. What its description says it is not for is left out."""
    return f"{spelled_out(skill.name)}: {_EXCLUSION.sub('', skill.description)} {', '.join(skill.keywords)}".strip()


class Matcher:
    """An index of skills that does not change, so any number of runs can ask it at once."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self.skills = skills
        self.summaries = [summary(skill) for skill in skills]
        self._terms = [topic_terms(text) for text in self.summaries]
        for skill, counts in zip(skills, self._terms, strict=True):
            counts.update(dict.fromkeys(topic_terms(spelled_out(skill.name)), P["name"] - 1))
        self._index = WordIndex((list(counts.elements()) for counts in self._terms), k1=P["k1"], b=P["b"])
        self._keywords = [
            (position, phrase_pattern(phrase))
            for position, skill in enumerate(skills)
            for phrase in skill.keywords
        ]
        self.threshold = P["base"] + P["slope"] * math.log(max(len(skills), 1))

    def word_scores(self, query: Counter[str]) -> Any:
        import numpy as np

        total = np.zeros(len(self.skills))
        for term in query:
            if holders := self._index.frequency(term):
                rarity = 1 - math.log(holders) / math.log(len(self.skills) + P["pad"])
                total += self._index.scores([term]) * (weight(term) * rarity / self._index.idf(term))
        return total

    def rank(
        self, text: str, closeness: Closeness | None = None, top_k: int = 0, limit: int = MAX_MATCHES
    ) -> Ranking:
        query = topic_terms(text)
        words = self.word_scores(query)
        reasons = dict.fromkeys(best(words, limit, words >= max(self.threshold, P["share"] * words.max())), "words")
        order = best(words, max(top_k, len(reasons)), words > 0)
        return Ranking(
            [
                Candidate(
                    self.skills[p],
                    float(words[p]),
                    float(words[p]),
                    None,
                    [t for t in query if t in self._terms[p]],
                    reasons.get(p),
                )
                for p in order
            ],
            self.threshold,
        )
