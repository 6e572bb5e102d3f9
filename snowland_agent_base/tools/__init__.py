"""What a tool is: a function, the schema of its arguments, and what calling it does to the world."""

from .failures import may_have_happened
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
    "may_have_happened",
    "tool",
]
