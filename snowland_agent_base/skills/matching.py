"""Which skills a message is about: an order for searching, and a judgement for activating."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..core.text import normalize, phrase_pattern
from ..retrieval import WordIndex, best, fuse
from .definition import Skill
from .meaning import Closeness
from .vocabulary import FRAMING, TOPICAL, carrier_phrases, fragments, spelled_out, topic_terms, weight

if TYPE_CHECKING:
    from ..retrieval.ranking import Scores

MAX_MATCHES = 3
# Evidence is counted in topical words: one that a single description holds, once, is worth about 1.
_WEAK_EVIDENCE = 0.5  # The most that all other words add up to: less than any threshold.
_WHOLE_NAME = 0.4
_SHARED_PHRASE = 0.5
_SHARE_OF_BEST = 0.6
_FRAGMENT = 0.05
# Closeness is in standard deviations. Chance reaches about 3 among hundreds of skills.
CLOSENESS_THRESHOLD = 5.0
_ABOVE_CHANCE = 3.0
_VECTOR_WEIGHT = 0.75
_DOUBTFUL_VECTOR_WEIGHT = 0.25

_EXCLUSION = re.compile(
    r"(?:\b(?:do not|don't|never) (?:use|trigger)|(?:^|(?<=[.;] ))not for)\b.*?(?:[.;](?:\s|$)|$)"
    r"|(?:不适用|不用于|不要用于)[^。；]*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Candidate:
    """A skill's standing for one message."""

    skill: Skill
    score: float = 0.0  # The evidence of its words, to compare with the ranking's threshold.
    closeness: float | None = None  # In meaning; None without an embedding.
    terms: list[str] = field(default_factory=list)  # The stems that it shares with the message.
    reason: str | None = None  # `forced`, `keyword`, `words` or `meaning`; None if it does not activate.


@dataclass(frozen=True)
class Ranking:
    """The candidates, best first, and the score or the closeness that one needs to activate."""

    candidates: list[Candidate]
    threshold: float
    closeness_threshold: float | None = None
    error: str | None = None  # Why the embedding was left out.

    @property
    def matches(self) -> list[Skill]:
        return [candidate.skill for candidate in self.candidates if candidate.reason]

    def to_dict(self) -> dict[str, Any]:
        """As JSON, each skill by its name."""
        return {**vars(self), "candidates": [{**vars(c), "skill": c.skill.name} for c in self.candidates]}


def threshold_for(skills: int) -> float:
    """Among a few skills one topical word is enough. Among hundreds, some description holds any word."""
    return min(max(0.3 + 0.16 * math.log(skills or 1), 0.55), 1.15)


def _lead_for(skills: int) -> float:
    """Likewise, the more skills there are, the likelier that one is nearer to a chat than small talk is."""
    return min(0.5 + 0.5 * math.log(skills), 3.0)


def _summary(skill: Skill) -> str:
    """What a skill is matched on. What its description says it is not for is left out."""
    description = _EXCLUSION.sub("", " ".join(skill.description.split()))
    return f"{spelled_out(skill.name)}: {description} {', '.join(skill.keywords)}".strip()


class Matcher:
    """An index of skills that does not change, so any number of runs can ask it at once."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self.skills = skills
        self.summaries = [_summary(skill) for skill in skills]
        self._threshold = threshold_for(len(skills))
        self._terms = [topic_terms(text) for text in self.summaries]
        self._phrases = [carrier_phrases(text) for text in self.summaries]
        self._names: dict[str, list[tuple[int, set[str]]]] = {}  # Under one of their terms.
        for position, skill in enumerate(skills):
            name = {term for term in topic_terms(spelled_out(skill.name)) if weight(term) > FRAMING}
            self._terms[position].update(name)  # A name's words count twice.
            if name:
                self._names.setdefault(max(name), []).append((position, name))
        self._words = WordIndex((list(counts.elements()) for counts in self._terms), b=0.3)
        self._fragments = WordIndex(fragments(counts.elements()) for counts in self._terms)
        self._keywords = [(p, normalize(word)) for p, skill in enumerate(skills) for word in skill.keywords]

    def rank(
        self, text: str, closeness: Closeness | None = None, top_k: int = 0, limit: int = MAX_MATCHES
    ) -> Ranking:
        """The `top_k` best skills, and up to `limit` that activate."""
        query = topic_terms(text)
        evidence, order = self._word_scores(query)
        if phrases := carrier_phrases(text):
            evidence += [_SHARED_PHRASE * bool(phrases & own) for own in self._phrases]
        keyed = self._keyword_holders(text)
        order[keyed] += TOPICAL
        # A fragment or two in common is chance.
        related = (evidence > 0) | (order > 2.5 * _FRAGMENT) if closeness is None else None
        if closeness is not None:
            # When no skill stands out, the vectors may mean nothing, and only break ties.
            stands_out = closeness.deviations.max() >= _ABOVE_CHANCE
            order = fuse(order, closeness.cosines, _VECTOR_WEIGHT if stands_out else _DOUBTFUL_VECTOR_WEIGHT)
        reasons = self._reasons(evidence, order, keyed, closeness, limit)
        candidates = [
            Candidate(
                self.skills[position],
                float(evidence[position]),
                None if closeness is None else float(closeness.deviations[position]),
                [term for term in query if term in self._terms[position]],
                reasons.get(position),
            )
            for position in sorted({*reasons, *best(order, top_k, related)}, key=lambda p: (-order[p], p))
        ]
        return Ranking(candidates, self._threshold, None if closeness is None else CLOSENESS_THRESHOLD)

    def _word_scores(self, query: Counter[str]) -> tuple[Scores, Scores]:
        """For each skill, the evidence for activating it, and a finer score for ordering."""
        import numpy as np

        topical, weak = np.zeros((2, len(self.skills)))
        for term in query:
            if holders := self._words.frequency(term):
                # Unlike idf, this stays near 1 for a word that two skills of three share.
                rarity = 1 - math.log(holders) / math.log(len(self.skills) + 20)
                total = topical if weight(term) == TOPICAL else weak
                total += self._words.scores([term]) * (weight(term) * rarity / self._words.idf(term))
        evidence = topical + np.minimum(weak, _WEAK_EVIDENCE)
        for term in query:
            for position, name in self._names.get(term, ()):
                if name <= query.keys():
                    evidence[position] += _WHOLE_NAME
        rarest = math.log(1 + (len(self.skills) - 0.5) / 1.5)  # The idf of a fragment with one holder.
        similar = self._fragments.scores(fragments(query)) * (_FRAGMENT / rarest)
        return evidence, topical + weak + similar

    def _keyword_holders(self, text: str) -> list[int]:
        text = normalize(text)
        return [p for p, word in self._keywords if word in text and phrase_pattern(word).search(text)]

    def _reasons(
        self, evidence: Scores, order: Scores, keyed: list[int], closeness: Closeness | None, limit: int
    ) -> dict[int, str]:
        """The skills that activate, and why. Words do so with any embedding as they do with none."""
        # Beside a much better match, a skill needs twice the evidence: a second request has that.
        beside_best = min(_SHARE_OF_BEST * evidence.max(), 2 * self._threshold)
        enough = evidence >= max(self._threshold, beside_best)
        reasons = dict.fromkeys(sorted(keyed, key=lambda position: -order[position]), "keyword")
        if closeness is not None:
            nearest = int(closeness.cosines.argmax())
            if (
                not enough[nearest]
                and closeness.deviations[nearest] >= CLOSENESS_THRESHOLD
                and closeness.lead[nearest] >= _lead_for(len(self.skills))
            ):
                reasons.setdefault(nearest, "meaning")
        for position in best(order, limit, enough):
            reasons.setdefault(position, "words")
        return dict(list(reasons.items())[:limit])
