"""The execution layer: tools, and the executor that runs them."""

from typing import TYPE_CHECKING

import lazy_loader

from ..tools import Tool, ToolContext, tool
from .executor import Executor, ToolExecutor
from .expression import ExpressionError, calculator, evaluate_expression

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
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"http": ["http_tool"], "mcp": ["mcp_tools"]})
