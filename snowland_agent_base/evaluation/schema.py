"""What a case may say. An unknown key is refused: a misspelt expectation would otherwise always pass."""

import difflib
import re
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..core.inputs import checked_context, checked_id, checked_text
from ..core.plain import JsonObject
from ..state.records import Route

MAX_TURNS = 1000
T = TypeVar("T")


class UnknownKeyError(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        near = difflib.get_close_matches(key[:100], known, 1)
        advice = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(known)}"
        super().__init__(f"unknown key {key[:100]!r}; {advice}")
        self.key = key


def _regex(pattern: str) -> str:
    _filled(pattern)  # Not stripped: a space at either end is part of it.
    if "\b" in pattern:
        raise ValueError(r"\b was read as a backspace; write the regex in single quotes, or in JSON as \\b")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a valid regex ({error})") from None
    return pattern


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it has no value")
    return text.strip()


Text = Annotated[str, AfterValidator(_filled)]
Several = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)
    _shorthand: ClassVar[str | None] = None  # The key that a bare value stands for.

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return {cls._shorthand: given} if cls._shorthand else given
        for key in given:
            if key not in cls.model_fields:
                raise UnknownKeyError(key, list(cls.model_fields))
        return given


class Answer(_Part):
    _shorthand = "contains"

    contains: Several[Text] = []
    contains_any: Several[Text] = []
    excludes: Several[Text] = []
    equals: Text | None = None
    matches: Annotated[str, AfterValidator(_regex)] | None = None
    language: Literal["en", "zh"] | None = None


class Call(_Part):
    _shorthand = "tool"

    tool: Text
    tool_input: JsonObject = {}
    outcome: Literal["succeeded", "failed", "rejected"] | None = None


class Expectation(_Part):
    route: Several[Route] = []
    skills: Several[Text] | None = None
    calls: Several[Call] | None = None
    may_call: Several[Text] = []
    answer: Answer = Answer()
    success: bool | None = None
    max_model_calls: int | None = Field(default=None, ge=0)


class Decision(_Part):
    _shorthand = "approved"

    approved: bool
    tool_input: JsonObject | None = None
    reason: str | None = None


class Turn(_Part):
    _shorthand = "user"

    user: Annotated[str, AfterValidator(checked_text)]
    new_thread: bool = False
    approve: Several[Decision] = []
    expect: Expectation = Expectation()


class Case(_Part):
    """One conversation. `load_cases` makes these."""

    name: Text
    turns: Several[Turn] = Field(min_length=1, max_length=MAX_TURNS)
    user_id: Annotated[str, AfterValidator(lambda value: checked_id(value, "user_id"))] | None = None
    context: Annotated[JsonObject, AfterValidator(checked_context)] = {}
    _file: str = ""
    _line: int = 1

    def locate(self, file: str, line: int) -> None:
        """Note where it was read. These are no fields, so that a file cannot set them."""
        self._file = file
        self._line = line

    @property
    def file(self) -> str:
        return self._file

    @property
    def line(self) -> int:
        return self._line

    @property
    def where(self) -> str:
        return f"{self._file}, line {self._line}"
