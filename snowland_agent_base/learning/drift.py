"""Notices that the model has changed its mind, by a cumulative sum of surprise for each routine."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .lessons import OTHER, Lesson

_AGREEMENT_AFTER_A_CHANGE = 0.1
# The surprise is a log of odds. One firm guess that fails raises a doubt, and about three prove a change.
_DOUBT = 1.5
_PROOF = 7.0
# A change seldom comes alone. For this many messages after one, less proves the next.
_WAVE = 1_000
_PROOF_IN_A_WAVE = 3.5
_SUREST = 0.97
_FIRM = 0.5


class Drift(NamedTuple):
    #: The lessons that still hold.
    lessons: list[Lesson]
    #: Routines whose messages all go to the model, until it has agreed again.
    doubted: set[str]


def find_drift(lessons: Sequence[Lesson]) -> Drift:
    """`lessons` are in the order of time."""
    surprise: dict[str, float] = defaultdict(float)
    surprised_since: dict[str, int] = {}
    outdated_before: dict[str, int] = {}
    last_agreed: dict[str, int] = {}
    wave_began = -1
    for position, lesson in enumerate(lessons):
        guess = lesson.guess
        if lesson.taken or guess == OTHER or lesson.chance < _FIRM:
            continue
        if lesson.label == guess:
            last_agreed[guess] = position
        if not surprise[guess]:
            surprised_since[guess] = position
        surprise[guess] = max(0.0, surprise[guess] + surprise_at(lesson.chance, lesson.label == guess))
        is_in_a_wave = wave_began >= 0 and position - wave_began < _WAVE
        if surprise[guess] >= (_PROOF_IN_A_WAVE if is_in_a_wave else _PROOF):
            outdated_before[guess] = surprised_since[guess]
            if not is_in_a_wave:
                wave_began = position
            surprise[guess] = 0.0
    doubted = {guess for guess, level in surprise.items() if level >= _DOUBT}
    # Audits would be slow to find the other changes of a wave, so each routine is checked once.
    doubted |= {each.label for each in lessons if last_agreed.get(each.label, -1) < wave_began}
    kept = [each for position, each in enumerate(lessons) if position >= outdated_before.get(each.label, 0)]
    return Drift(kept, doubted)


def surprise_at(chance: float, agreed: bool) -> float:
    """How much likelier this verdict is if the model has changed its mind than if it has not."""
    chance = min(chance, _SUREST)
    if agreed:
        return math.log(_AGREEMENT_AFTER_A_CHANGE / chance)
    return math.log((1 - _AGREEMENT_AFTER_A_CHANGE) / (1 - chance))


def raises_doubt(chance: float) -> bool:
    """Whether one failed guess of this chance is enough to send its routine back to the model."""
    return surprise_at(chance, agreed=False) >= _DOUBT
