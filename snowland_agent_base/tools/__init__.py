"""What a tool is: a function, the schema of its arguments, and what calling it does to the world."""

from .failures import (
    is_refusal,
    may_have_acted,
    reports_failure,
    shows_nothing_happened,
    sounds_undecided,
    write_reports_failure,
)
from .identity import identity
from .invocation import Invocation
from .json_schema import ArgumentError
from .signature import ToolContext
from .tool import WRITING, Arguments, Effect, Tool, ToolOptions, WritingEffect, as_tool, tool

__all__ = [
    "WRITING",
    "ArgumentError",
    "Arguments",
    "Effect",
    "Invocation",
    "Tool",
    "ToolContext",
    "ToolOptions",
    "WritingEffect",
    "as_tool",
    "identity",
    "is_refusal",
    "may_have_acted",
    "reports_failure",
    "shows_nothing_happened",
    "sounds_undecided",
    "tool",
    "write_reports_failure",
]
