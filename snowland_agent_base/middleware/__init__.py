"""Middleware, and the kinds that come with the package."""

from ..state.middleware import Middleware, ModelRequest, ToolCall
from .identifiers import IdentifierGuard
from .limits import RunLimits
from .redact import Redact
from .window import SlidingWindow, TokenBudget

__all__ = [
    "IdentifierGuard",
    "Middleware",
    "ModelRequest",
    "Redact",
    "RunLimits",
    "SlidingWindow",
    "TokenBudget",
    "ToolCall",
]
