"""A lesson is what the apprentice keeps of one turn."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

from ..decision.coverage import actions_named
from ..perception.features import Array, terms
from .arguments import Pattern
from .scorer import Sample, sample_of

#: The decision of a turn that no routine could make: an answer, a write, or an unexplained call.
OTHER = ""
#: How many different customers must have led to a routine, a constant or a template before it is used.
MIN_CUSTOMERS = 5


class Phrasing(TypedDict):
    """An answer with placeholders for the values that it quoted, and digests of those that it did not."""

    language: str
    template: str
    unquoted: dict[str, str]


@dataclass(eq=False)
class Lesson:
    #: The message, and the agent's question before it, without their identifiers.
    text: str
    asked: str
    #: Facts about the turn's situation, such as `opening` or `after:verify_identity`.
    marks: list[str]
    #: The turn's decisions in order, each a list of patterns as JSON. `OTHER` or a failed call ends them.
    decisions: list[str]
    #: A digest of the model, the persona and the tools.
    setting: str
    #: Whether a constant in its calls may have been copied from what this customer said.
    echoes: bool = False
    #: How many of the decisions the apprentice took. Each saved a call of the model.
    taken: int = 0
    #: What the apprentice expected before the model decided, and how sure it was.
    guess: str = OTHER
    chance: float = 0.0
    phrasing: Phrasing | None = None
    customer: str = ""
    vector: Array | None = field(default=None, repr=False)
    #: What routines have said of its text, which takes a while to work out and never changes.
    objections: dict[object, str | None] = field(default_factory=dict, repr=False)

    @property
    def label(self) -> str:
        return self.decisions[0]

    @cached_property
    def actions(self) -> frozenset[int]:
        return frozenset(actions_named(self.text))

    @cached_property
    def words(self) -> set[str]:
        return terms(self.text)[0]

    @cached_property
    def sample(self) -> Sample:
        return sample_of(self.text, self.asked, self.marks)


def patterns_of(decision: str) -> list[Pattern]:
    patterns: list[Pattern] = json.loads(decision) if decision else []
    return patterns


def short_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def count_customers(lessons: list[Lesson]) -> int:
    return len({lesson.customer for lesson in lessons})
