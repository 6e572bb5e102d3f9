"""Notices that the model has changed its mind, by a cumulative sum of surprise for each routine."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from .lessons import OTHER, Lesson

_AGREEMENT_AFTER_A_CHANGE = 0.1
# The surprise is a log of odds. One firm guess that fails raises a doubt, and about three prove a change.
_DOUBT = 1.5
_PROOF = 9.5
# A change seldom comes alone. For this many messages after one, less proves the next.
_WAVE = 1_000
_PROOF_IN_A_WAVE = 3.5
_SUREST = 0.97
_FIRM = 0.5
# A routine that inherits another's messages is right about those, which can hide that it has lost its own.
# So this many of its agreements earn it no credit, and until then it is doubted.
_CHECKS_OF_A_SUCCESSOR = 8
_MOST_PLACEHOLDERS = 60
_LESSONS_FOR_A_PLACEHOLDER = 2


class Drift(NamedTuple):
    #: The lessons that still hold.
    lessons: list[Lesson]
    #: Outdated lessons. They only mark the messages about which the model's present mind is not known.
    placeholders: list[Lesson]
    #: Routines whose messages all go to the model, until it has agreed again.
    doubted: set[str]


class _Change(NamedTuple):
    #: The position of the first lesson that showed it.
    position: int
    #: What the model mostly decided instead.
    successor: str


def find_drift(lessons: Sequence[Lesson]) -> Drift:
    """`lessons` are in the order of time."""
    surprise: dict[str, float] = defaultdict(float)
    failures: dict[str, list[int]] = defaultdict(list)
    checks_owed: Counter[str] = Counter()
    changes: dict[str, _Change] = {}
    last_agreed: dict[str, int] = {}
    wave_began = -1
    for position, lesson in enumerate(lessons):
        guess = lesson.guess
        if lesson.taken or guess == OTHER or lesson.chance < _FIRM:
            continue
        if lesson.label != guess:
            failures[guess].append(position)
        elif checks_owed[guess]:
            checks_owed[guess] -= 1
            continue
        else:
            last_agreed[guess] = position
        surprise[guess] = max(0.0, surprise[guess] + surprise_at(lesson.chance, lesson.label == guess))
        is_in_a_wave = wave_began >= 0 and position - wave_began < _WAVE
        if surprise[guess] >= (_PROOF_IN_A_WAVE if is_in_a_wave else _PROOF):
            successor = mode(lessons[failure].label for failure in failures[guess])
            began = failures[guess][0]
            is_news = guess not in changes or changes[guess].successor != successor
            if is_news and any(each.label == successor for each in lessons[:began]):
                checks_owed[successor] = _CHECKS_OF_A_SUCCESSOR
            changes[guess] = _Change(began, successor)
            if not is_in_a_wave:
                wave_began = position
            surprise[guess] = 0.0
        if not surprise[guess]:
            failures[guess].clear()
    doubted = {guess for guess, level in surprise.items() if level >= _DOUBT}
    doubted |= {label for label, count in checks_owed.items() if count}
    # Audits would be slow to find the other changes of a wave, so each routine is checked once.
    doubted |= {each.label for each in lessons if last_agreed.get(each.label, -1) < wave_began}
    kept = [
        each
        for position, each in enumerate(lessons)
        if each.label not in changes or position >= changes[each.label].position
    ]
    held = [each for label, change in changes.items() for each in _placeholders(lessons, label, change)]
    return Drift(kept, held, doubted)


def _placeholders(lessons: Sequence[Lesson], label: str, change: _Change) -> list[Lesson]:
    """A routine's outdated lessons, as messages to leave to the model, until new lessons have replaced them.

    If they simply went, similar routines would have no rival for those messages. They would take them, so the
    model would never be asked, and the mistake would last.
    """
    outdated = [each for each in lessons[: change.position] if each.label == label and not each.taken]
    since = Counter(each.label for each in lessons[change.position :] if not each.taken)
    replaced = max(since[label], since[change.successor]) // _LESSONS_FOR_A_PLACEHOLDER
    return outdated[-_MOST_PLACEHOLDERS:][replaced:]


def surprise_at(chance: float, agreed: bool) -> float:
    """How much likelier this verdict is if the model has changed its mind than if it has not."""
    chance = min(chance, _SUREST)
    if agreed:
        return math.log(_AGREEMENT_AFTER_A_CHANGE / chance)
    return math.log((1 - _AGREEMENT_AFTER_A_CHANGE) / (1 - chance))


def raises_doubt(chance: float) -> bool:
    """Whether one failed guess of this chance is enough to send its routine back to the model."""
    return surprise_at(chance, agreed=False) >= _DOUBT
