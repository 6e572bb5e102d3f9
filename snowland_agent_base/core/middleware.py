"""Middleware wraps the input, a model call, a tool call or the answer."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from ..messages import Message
from . import waiting
from .errors import ConfigurationError
from .run import Run

Proceed = Callable[[Any], Awaitable[Any]]
HOOKS = ("input", "model", "tool", "answer")


@dataclass(slots=True)
class ModelRequest:
    """What is about to be sent. Changing it changes this one call, never the stored conversation."""

    model: Any
    system: str
    messages: list[Message]
    tools: Sequence[Any] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)


@dataclass(slots=True)
class ToolCall:
    """A call on its way to a tool. Once `approved`, its arguments are frozen: changes are ignored."""

    name: str
    tool_input: dict[str, Any]
    id: str = ""
    effect: str | None = None
    approved: bool = False

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)


class Middleware:
    """Override any of the four methods. Each returns `await proceed(value)`, or a result of its own.

    The middleware added first is outermost. One that raises stops the run.
    """

    # True where the methods wait only through `proceed` and the run, so a sync run needs no event loop.
    _loopless: ClassVar[bool] = False

    async def input(self, run: Run, text: str, proceed: Proceed) -> Any:
        """Return the text to work on, or an `AgentAction` that settles the turn without a decision."""
        return await proceed(text)

    async def model(self, run: Run, request: ModelRequest, proceed: Proceed) -> Any:
        """Return the model's `AIMessage`, or text in its place."""
        return await proceed(request)

    async def tool(self, run: Run, call: ToolCall, proceed: Proceed) -> Any:
        """Return the observation dict, or any other value as the call's successful result."""
        return await proceed(call)

    async def answer(self, run: Run, text: str, proceed: Proceed) -> Any:
        """Return the text that the user gets."""
        return await proceed(text)


class Chain:
    """The middleware methods of one hook, outermost first."""

    __slots__ = ("hook", "loopless", "methods")

    def __init__(self, hook: str) -> None:
        self.hook = hook
        self.methods: tuple[Callable[..., Awaitable[Any]], ...] = ()
        self.loopless = True

    def add(self, middleware: object) -> None:
        method = getattr(middleware, self.hook, None)
        if method is None or getattr(method, "__func__", None) is getattr(Middleware, self.hook):
            return
        if not inspect.iscoroutinefunction(method):
            raise ConfigurationError(f"{type(middleware).__name__}.{self.hook} must be an `async def`.")
        self.methods += (method,)
        # Not inherited: a user's subclass of a built-in middleware may await anything.
        self.loopless &= bool(vars(type(middleware)).get("_loopless"))

    def __call__(
        self, run: Run, value: Any, inner: Callable[[Any], Coroutine[Any, Any, Any]]
    ) -> Awaitable[Any]:
        if not self.methods:
            return inner(value)
        if self.loopless or not waiting.blocking():
            return self._wrap(run, inner)(value)
        # Users' middleware may await real I/O, so it runs on the background loop. What it wraps goes back
        # to blocking, on a worker, so that one run cannot hold up the others.
        wrapped = self._wrap(run, lambda passed: waiting.call(waiting.finish, inner(passed)))
        return waiting.wait(wrapped(value))

    def _wrap(self, run: Run, proceed: Proceed) -> Proceed:
        for method in reversed(self.methods):
            proceed = _link(method, run, proceed)
        return proceed


def _link(method: Callable[..., Awaitable[Any]], run: Run, proceed: Proceed) -> Proceed:
    return lambda value: method(run, value, proceed)
