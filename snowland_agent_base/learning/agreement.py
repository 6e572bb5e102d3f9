"""From scores to the chance that the model would decide the same, and to the chance that is enough."""

import math
from typing import NamedTuple

import numpy as np

from ..perception.features import Array

# A good average must not carry guesses: nothing is taken at over this many times the allowed disagreement.
_WORST_RISK = 8
# How far one routine's odds may stray from the others', before its own evidence has to show it.
_ROUTINE_SPREAD = 0.26
_STANDARD_ERRORS = 0.4
_CAUTION_WHILE_RELEARNING = 3
# A lead of this size means that the message is nearly one of the lessons.
_CLEAR_LEAD = 0.7


class Guesses(NamedTuple):
    """For some messages: the best routine, its score, and its lead over every other decision."""

    routine: Array
    score: Array
    lead: Array

    @classmethod
    def of(cls, scores: Array) -> "Guesses":
        """The last two columns of `scores` are for decisions that are no routine, and for placeholders."""
        best = scores[:, :-2].argmax(1)
        rows = np.arange(len(scores))
        rivals = scores[:, :-1].copy()
        rivals[rows, best] = 0
        # The placeholders' share may belong to any decision, so it goes to the strongest rival.
        rival = rivals.max(1) + scores[:, -1].clip(0)
        return cls(best, scores[rows, best], scores[rows, best] - rival)

    def only(self, rows: Array) -> "Guesses":
        return Guesses(self.routine[rows], self.score[rows], self.lead[rows])


class Odds:
    """A logistic regression, fitted to guesses that were made without the lesson that they are judged by."""

    def __init__(self, guesses: Guesses, agreed: Array, routine_count: int) -> None:
        from sklearn.linear_model import LogisticRegression

        self._count = routine_count
        self._least_lead = min(float(guesses.lead[agreed].min(initial=1)), _CLEAR_LEAD)
        seen = self._features(guesses)
        # A short run without a disagreement proves little, so one is added to those seen. The other three
        # rows say that a message which is like no lesson may go either way.
        assumed = np.zeros((4, seen.shape[1]))
        assumed[0, :2] = seen[:, :2].mean(0)
        outcomes = [*agreed, False, False, False, True]
        fitted = LogisticRegression(C=30, solver="newton-cholesky").fit(np.vstack([seen, assumed]), outcomes)
        self._slopes = fitted.coef_[0]
        self._offset = float(fitted.intercept_[0])

    def chances(self, guesses: Guesses) -> Array:
        """It is 0 for a lead that is smaller than any that has been seen to be right."""
        odds = self._features(guesses) @ self._slopes + self._offset
        return np.where(guesses.lead >= max(self._least_lead, 0), 1 / (1 + np.exp(-odds)), 0)

    def _features(self, guesses: Guesses) -> Array:
        features = np.zeros((len(guesses.routine), 2 + self._count))
        features[:, 0] = guesses.lead.clip(-1, 1)
        features[:, 1] = guesses.score.clip(0, 1)
        features[np.arange(len(features)), 2 + guesses.routine] = _ROUTINE_SPREAD
        return features


def least_evidence(precision: float) -> int:
    """With fewer checks than this, even a perfect record does not show `precision`."""
    return math.ceil(round(precision / (1 - precision), 6))


def while_relearning(precision: float, share_outdated: float) -> float:
    """The precision to aim for while this share of the lessons are placeholders.

    They keep similar routines off most of their messages, but not off all, and no check shows those misses.
    """
    return precision + (1 - precision) * min(_CAUTION_WHILE_RELEARNING * share_outdated, 0.5)


def overall_bar(traffic: Array, checked: Array, routine_count: int, precision: float) -> float:
    """The lowest chance at which all that is taken of `traffic` keeps `precision`, with a margin for luck.

    The model mostly sees the hard messages, so a plain count of its verdicts would understate agreement.
    The chances that were fitted to those verdicts are averaged over all recent messages instead.
    """
    chances, means = _running_means(traffic)
    evidence = len(checked) - np.searchsorted(np.sort(checked), chances)
    margin = _STANDARD_ERRORS * np.sqrt(precision * (1 - precision) / np.maximum(evidence, 1))
    # Each routine's odds were fitted to these same checks, which flatters them while there are few for each.
    margin += (1 - precision) * (routine_count - 1) / np.maximum(evidence, 1)
    needed = np.minimum(precision + margin, (2 + precision) / 3)
    return _lowest(chances[(means >= needed) & (evidence >= least_evidence(precision))], precision)


def own_bar(traffic: Array, precision: float) -> float:
    """The lowest chance at which one routine keeps `precision`, so that good routines carry no bad one."""
    chances, means = _running_means(traffic)
    return _lowest(chances[means >= precision], precision)


def _running_means(traffic: Array) -> tuple[Array, Array]:
    chances = np.sort(traffic)[::-1]
    return chances, np.cumsum(chances) / np.arange(1, len(chances) + 1)


def _lowest(enough: Array, precision: float) -> float:
    if not len(enough):
        return math.inf
    # No message is turned away that would keep the precision by itself.
    return max(min(float(enough.min()), precision), 1 - _WORST_RISK * (1 - precision), 0.5)
