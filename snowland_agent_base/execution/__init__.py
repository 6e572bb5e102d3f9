"""The execution layer: tools, and the executor that runs them."""

from .executor import Executor, ToolExecutor
from .expression import ExpressionError, calculator, evaluate_expression
from .tools import Tool, ToolContext, tool

__all__ = [
    "Executor",
    "ExpressionError",
    "Tool",
    "ToolContext",
    "ToolExecutor",
    "calculator",
    "evaluate_expression",
    "tool",
]
