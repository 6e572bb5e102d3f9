"""Studying: from lessons to routines, each with the bar that a message must clear to be taken over."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..decision.coverage import actions_named, why_not_covered
from ..perception.features import Array
from . import templates
from .agreement import Guesses, Odds, least_evidence, overall_bar, own_bar, while_relearning
from .arguments import Pattern, constants
from .drift import Drift, find_drift
from .lessons import MIN_CUSTOMERS, OTHER, Lesson, count_customers, patterns_of, short_digest
from .scorer import Sample, Scorer

MAX_ROUTINES = 300
_RECENT_MESSAGES = 3_000
_RECENT_SEQUELS = 200
_RECENT_CONTINUATIONS = 1_000
_EXAMPLES = 3
# "What do I do if my card is lost?" asks about a case, and sets no condition on anything being done.
_ABOUT_A_CASE = re.compile(
    r"(?:(?:what|how|am|are|is|do|does|will|can i|should i)\b[^.?!,;]* if [^.?!,;]*"
    r"|if [^.?!,;]*, (?:what|how|am i|is|do i|will|can i|should i)\b[^.?!,;]*)\??",
    re.IGNORECASE,
)
# These ask for help with what has just been said, and for nothing besides.
_PLEA = re.compile(
    r"(?<=[.?!] )(?:what (?:should|can|do) i do(?: now)?|why(?: is| was|'s)? (?:that|this)(?: happening)?"
    r"|what(?: is|'s) (?:wrong|the (?:problem|issue)))\W*$",
    re.IGNORECASE,
)


@dataclass(eq=False)
class Routine:
    """A first decision that the model keeps making, and the lookups that always follow it."""

    decisions: list[str]
    lesson_count: int
    #: The marks that it has hardly ever been seen without, such as `after:verify_identity`.
    requires: frozenset[str]
    #: Its tools and constants, and the actions that its lessons name.
    about: tuple[str, ...]
    actions: frozenset[int]
    #: Whether its constants are nobody's own words. If not, it serves only a message that holds them.
    is_impersonal: bool
    proposed: dict[str, templates.Wording]
    #: The latest lessons in which the model went on from these calls.
    continued: list[Lesson]
    is_doubted: bool
    examples: list[str]
    bar: float = math.inf
    checks: int = 0
    agreement: float | None = None
    coverage: float = 0.0

    @property
    def id(self) -> str:
        return short_digest(self.decisions[0])

    @property
    def patterns(self) -> list[Pattern]:
        return [pattern for decision in self.decisions for pattern in patterns_of(decision)]

    def could_take(self, lesson: Lesson) -> bool:
        key = (self.about, self.actions)
        if key not in lesson.objections:
            lesson.objections[key] = self._objection(lesson.text)
        return self.requires.issubset(lesson.marks) and not lesson.objections[key]

    def why_not(self, text: str, marks: Sequence[str]) -> str | None:
        """Why this routine leaves a message to the model, however likely it is."""
        if missing := sorted(self.requires.difference(marks)):
            return f"it was never seen without {', '.join(missing)}"
        return self._objection(text)

    def _objection(self, text: str) -> str | None:
        for action, word in actions_named(text).items():
            if action not in self.actions:
                return f"it was never seen for a message that says {word!r}"
        # The model still reads these whole when it words the answer. A template is held to the plain test.
        if _ABOUT_A_CASE.fullmatch(text):
            text = re.sub(r"(?i)\bif ", "", text, count=1)
        return why_not_covered(_PLEA.sub("", text), self.about)


class Guess(NamedTuple):
    routine: Routine
    chance: float


class Syllabus:
    """All that has been learned for one setting. It never changes; studying again makes a new one."""

    def __init__(self, lessons: Sequence[Lesson], setting: str, precision: float) -> None:
        self.setting = setting
        drift = find_drift(lessons)
        by_label: dict[str, list[Lesson]] = defaultdict(list)
        for lesson in drift.lessons:
            by_label[lesson.label].append(lesson)
        by_label.pop(OTHER, None)
        common = sorted(by_label.values(), key=len, reverse=True)
        groups = [group for group in common if count_customers(_taught(group)) >= MIN_CUSTOMERS]
        self.routines = [
            _routine(group, setting, precision, is_doubted=group[0].label in drift.doubted)
            for group in groups[:MAX_ROUTINES]
        ]
        self.by_id = {routine.id: routine for routine in self.routines}
        self._fitted: tuple[Scorer, Odds] | None = None
        if self.routines:
            self._measure(drift, precision)
        self.takes_any = any(routine.bar <= 1 for routine in self.routines)

    def guess(self, sample: Sample, vector: Array | None) -> Guess | None:
        """The likeliest routine for a message, and the chance that the model would choose it."""
        if self._fitted is None:
            return None
        scorer, odds = self._fitted
        guesses = Guesses.of(scorer.scores([sample], None if vector is None else vector[None]))
        return Guess(self.routines[guesses.routine[0]], float(odds.chances(guesses)[0]))

    def _measure(self, drift: Drift, precision: float) -> None:
        lessons = drift.lessons
        taught = _without_repeats(_taught(lessons))
        numbers = {routine.decisions[0]: number for number, routine in enumerate(self.routines)}
        labels = np.array([numbers.get(lesson.label, len(numbers)) for lesson in taught])
        columns = [*labels, *[len(numbers) + 1] * len(drift.placeholders)]
        targets = np.eye(len(numbers) + 2, dtype=np.float32)[columns]
        fitted = [*taught, *drift.placeholders]
        scorer = Scorer([lesson.sample for lesson in fitted], _vectors(fitted), targets)
        held_out = scorer.held_out[: len(taught)]
        guesses = Guesses.of(held_out)
        # Lessons of another model, persona or set of tools still teach, but they prove nothing.
        is_check = self._could_take(taught, guesses)
        if not is_check.any():
            return
        checks = guesses.only(is_check)
        agreed = checks.routine == labels[is_check]
        odds = Odds(checks, agreed, len(numbers))
        self._fitted = (scorer, odds)

        recent = [lesson for lesson in lessons if lesson.setting == self.setting][-_RECENT_MESSAGES:]
        scores = dict(zip(taught, held_out, strict=True))
        if rest := [lesson for lesson in recent if lesson not in scores]:
            scores.update(
                zip(rest, scorer.scores([each.sample for each in rest], _vectors(rest)), strict=True)
            )
        traffic = Guesses.of(np.array([scores[lesson] for lesson in recent]))
        chances = np.where(self._could_take(recent, traffic), odds.chances(traffic), 0)
        check_chances = odds.chances(checks)
        aim = while_relearning(precision, len(drift.placeholders) / len(fitted))
        bar = overall_bar(chances, check_chances, len(numbers), aim)
        for number, routine in enumerate(self.routines):
            own = chances[traffic.routine == number]
            verdicts = agreed[(checks.routine == number) & (checks.lead > 0)]
            routine.checks = len(verdicts)
            if verdicts.sum() >= MIN_CUSTOMERS:
                routine.bar = max(bar, own_bar(own, aim))
            taken = own[own >= routine.bar]
            routine.coverage = len(taken) / len(recent)
            if len(taken):
                routine.agreement = float(taken.mean())
            else:
                routine.bar = math.inf
                routine.agreement = float(verdicts.mean()) if len(verdicts) else None

    def _could_take(self, lessons: list[Lesson], guesses: Guesses) -> Array:
        return np.array(
            [
                lesson.setting == self.setting and self.routines[number].could_take(lesson)
                for lesson, number in zip(lessons, guesses.routine, strict=True)
            ]
        )


def _taught(lessons: Sequence[Lesson]) -> list[Lesson]:
    """The apprentice never learns a decision from itself."""
    return [lesson for lesson in lessons if not lesson.taken]


def _without_repeats(lessons: list[Lesson]) -> list[Lesson]:
    """A customer who says one thing many times would vouch for themselves, so only their latest counts."""
    return list({(each.customer, each.text, each.asked, *each.marks): each for each in lessons}.values())


def _vectors(lessons: list[Lesson]) -> Array | None:
    vectors = [lesson.vector for lesson in lessons if lesson.vector is not None]
    return np.array(vectors, np.float32) if vectors else None


def _routine(lessons: list[Lesson], setting: str, precision: float, *, is_doubted: bool) -> Routine:
    taught = _taught(lessons)
    current = [lesson for lesson in lessons if lesson.setting == setting]
    decisions = [lessons[0].label]
    while sequel := _sequel(current, decisions, precision):
        decisions.append(sequel)
    worded = [lesson for lesson in current if lesson.decisions == [*decisions, OTHER] and lesson.phrasing]
    depth = len(decisions)
    continued = [each for each in current if len(each.decisions) > depth >= each.taken]
    first = patterns_of(decisions[0])
    marks = Counter(mark for lesson in taught for mark in lesson.marks)
    return Routine(
        decisions=decisions,
        lesson_count=len(taught),
        requires=frozenset(
            mark
            for mark, count in marks.items()
            if count > len(taught) / 2 and len(taught) - count < MIN_CUSTOMERS
        ),
        about=(*(pattern["tool"] for pattern in first), *constants(first)),
        actions=frozenset(action for lesson in taught for action in lesson.actions),
        is_impersonal=count_customers([each for each in taught if not each.echoes]) >= MIN_CUSTOMERS,
        proposed=templates.proposed(worded),
        continued=continued[-_RECENT_CONTINUATIONS:],
        is_doubted=is_doubted,
        examples=list(dict.fromkeys(lesson.text for lesson in reversed(taught)))[:_EXAMPLES],
    )


def _sequel(lessons: list[Lesson], decisions: list[str], precision: float) -> str:
    """The lookups that the model always goes on to after `decisions`; `OTHER` if there are none."""
    depth = len(decisions)
    reached = [
        lesson
        for lesson in lessons
        if lesson.decisions[:depth] == decisions and len(lesson.decisions) > depth >= lesson.taken
    ][-_RECENT_SEQUELS:]
    if len(reached) < least_evidence(precision):
        return OTHER
    sequel, count = Counter(lesson.decisions[depth] for lesson in reached).most_common(1)[0]
    impersonal = [each for each in reached if each.decisions[depth] == sequel and not each.echoes]
    has_stopped = all(lesson.decisions[depth] != sequel for lesson in reached[-2:])
    is_reliable = count >= precision * (len(reached) + 1) - 1e-9 and not has_stopped
    return sequel if is_reliable and count_customers(impersonal) >= MIN_CUSTOMERS else OTHER
