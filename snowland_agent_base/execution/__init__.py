"""The execution layer: tools, and the executor that runs them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .executor import Executor, ToolExecutor
from .expression import ExpressionError, calculator, evaluate_expression
from .tools import Tool, ToolContext, tool

if TYPE_CHECKING:
    from .http import http_tool
    from .mcp import mcp_tools

__all__ = [
    "Executor",
    "ExpressionError",
    "Tool",
    "ToolContext",
    "ToolExecutor",
    "calculator",
    "evaluate_expression",
    "http_tool",
    "mcp_tools",
    "tool",
]
_ON_FIRST_USE = {"http_tool": ".http", "mcp_tools": ".mcp"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name], __name__), name)
