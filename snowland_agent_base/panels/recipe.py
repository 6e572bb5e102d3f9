"""What a panel is made of, and its limits."""

import re

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ..core.errors import ToolError
from ..core.plain import to_json
from ..execution.expression import parse_expression

MAX_COLUMNS = 30
MAX_TITLE_CHARACTERS = 200
MAX_ARGUMENT_CHARACTERS = 10_000

_WORDS = re.compile(r"\w[\w ]{0,99}")


class PanelError(ToolError):
    """A panel cannot be created or computed."""


class PanelNotFoundError(PanelError, LookupError):
    """The user has no such panel. One that is archived or someone else's looks the same."""


class _Titled(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    title: str = Field(min_length=1, max_length=MAX_TITLE_CHARACTERS)


class Column(_Titled):
    expr: str = Field(description="A field of the rows, or arithmetic over fields, such as price * shares.")

    @field_validator("expr")
    @classmethod
    def _is_allowed(cls, text: str) -> str:
        if not _WORDS.fullmatch(text):  # A field may be called "unit price" or "from".
            parse_expression(text)
        return text


class Recipe(_Titled):
    tool: str = Field(description="The read-only tool that gives the data.")
    arguments: dict[str, object] = Field(default={}, description="That tool's arguments.")
    transform: str = "rows"
    columns: list[Column] = Field(default=[], max_length=MAX_COLUMNS, description="By default, every field.")
    rows_key: str = Field(default="", description="Only if the result holds several lists: the one to use.")

    @field_validator("arguments")
    @classmethod
    def _is_small(cls, arguments: dict[str, object]) -> dict[str, object]:
        if len(to_json(arguments)) > MAX_ARGUMENT_CHARACTERS:
            raise ValueError(f"they are larger than {MAX_ARGUMENT_CHARACTERS:,} characters of JSON")
        return arguments

    @field_validator("columns")
    @classmethod
    def _are_distinct(cls, columns: list[Column]) -> list[Column]:
        if len({column.title for column in columns}) < len(columns):
            raise ValueError("two columns have the same title")
        return columns
