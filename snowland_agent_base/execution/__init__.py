"""The execution layer: tools, and the executor that runs them."""

from .executor import Executor, ToolExecutor
from .expression import ExpressionError, calculator, evaluate_expression
from .http import http_tool
from .mcp import mcp_tools
from .tools import Tool, ToolContext, tool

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
