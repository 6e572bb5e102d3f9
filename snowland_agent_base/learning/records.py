"""A routine as its owner and the console see it."""

from typing import Literal, TypedDict

from ..store.lessons import RoutineState
from .arguments import described
from .syllabus import Routine

State = Literal["active", "learning", "checking", "off"]


class RoutineRecord(TypedDict):
    """One routine, from `Apprentice.routines()`.

    Only an `active` one takes decisions. One that is `learning` has not met the precision, one that is
    `checking` waits for the model to agree again, and staff have switched an `off` one off.
    """

    id: str
    state: State
    #: The tool of its first call, and all its calls for people to read.
    tool: str
    calls: list[str]
    #: A few of the messages that it was learned from, without their identifiers, and how many there are.
    examples: list[str]
    lessons: int
    #: The share of recent messages that clear its bar.
    coverage: float
    #: With the model, on messages that it did not train on: `checks` of them. None before the first.
    agreement: float | None
    checks: int
    calls_saved: int
    #: By language: the answer that the model gives most often, and the one that staff have accepted.
    proposed_template: dict[str, str]
    template: dict[str, str]
    #: The number of the latest lesson that was studied.
    version: int


def record_of(routine: Routine, stored: RoutineState, version: int, *, is_doubted: bool) -> RoutineRecord:
    state: State = "active"
    if not stored.is_enabled:
        state = "off"
    elif routine.bar > 1:
        state = "learning"
    elif is_doubted:
        state = "checking"
    return {
        "id": routine.id,
        "state": state,
        "tool": routine.patterns[0]["tool"],
        "calls": [described(pattern) for pattern in routine.patterns],
        "examples": list(routine.examples),
        "lessons": routine.lesson_count,
        "coverage": routine.coverage,
        "agreement": routine.agreement,
        "checks": routine.checks,
        "calls_saved": stored.calls_saved,
        "proposed_template": {language: wording["text"] for language, wording in routine.proposed.items()},
        "template": {language: wording["text"] for language, wording in stored.wordings.items()},
        "version": version,
    }
