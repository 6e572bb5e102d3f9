"""From the confidences of held-out messages to the threshold that keeps a precision."""

from dataclasses import dataclass

import numpy as np

from .features import Array

OUT_OF_SCOPE_SHARE = 0.2
# Guarding against near misses may leave this share of in-scope messages unanswered, and no more.
_NEAR_MISS_BUDGET = 0.18
# A good average must not carry guesses: no message is accepted at over this many times the allowed error.
_WORST_RISK = 6
# The built-in unrelated messages together count as much as this many of the user's own.
_BUILT_IN_WEIGHT = 100


@dataclass(frozen=True)
class Calibration:
    """The confidences that models gave to messages they had not been fitted on."""

    right: Array
    wrong: Array
    out_of_scope: Array  # The user's examples.
    unrelated: Array  # The built-in ones.
    near_misses: Array  # Examples of an intent that was left out altogether.

    def threshold(self, precision: float) -> tuple[float, bool]:
        """The lowest confidence that keeps `precision`, and whether there were enough examples to show it."""
        held_out = np.concatenate([self.right, self.wrong])
        if not len(held_out):
            return precision, False
        levels = np.union1d(held_out, np.linspace(0, 1, 101))
        own = len(self.out_of_scope)
        strays = own * _share(self.out_of_scope, levels) + _BUILT_IN_WEIGHT * _share(self.unrelated, levels)
        strays /= own + _BUILT_IN_WEIGHT
        # One error is added to those seen: a short run without any proves little.
        needed = self._lowest(levels, strays, precision, unseen_errors=1)
        if needed is None:
            # Ask of each message what could not be shown on average.
            return max(precision, self._lowest(levels, strays, precision, unseen_errors=0) or 1.0), False
        # Out-of-scope traffic may be much closer to the intents than any example of it.
        strict = self._lowest(levels, _share(self.near_misses, levels), precision, unseen_errors=1) or 1.0
        affordable = float(np.quantile(held_out, _NEAR_MISS_BUDGET))
        return max(needed, min(strict, affordable), 1 - _WORST_RISK * (1 - precision)), True

    def _lowest(self, levels: Array, strays: Array, precision: float, unseen_errors: int) -> float | None:
        weight = (1 - OUT_OF_SCOPE_SHARE) / (len(self.right) + len(self.wrong))
        good = weight * _count(self.right, levels)
        bad = weight * (_count(self.wrong, levels) + unseen_errors) + OUT_OF_SCOPE_SHARE * strays
        kept = levels[(good > 0) & (good >= precision * (good + bad))]
        return float(kept[0]) if len(kept) else None


def _count(confidences: Array, levels: Array) -> Array:
    return np.asarray(len(confidences) - np.searchsorted(np.sort(confidences), levels))


def _share(confidences: Array, levels: Array) -> Array:
    return _count(confidences, levels) / max(len(confidences), 1)
