"""Middleware wraps the input, a model call, a tool call or the answer."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, TypedDict, TypeVar, Unpack

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.plain import JsonObject
from ..messages import Message
from ..tools import Effect, Tool
from .run import Run

T = TypeVar("T")
Proceed = Callable[[Any], Awaitable[Any]]
Hook = Literal["input", "model", "tool", "answer"]


class _RequestFields(TypedDict, total=False):
    model: object
    system: str
    messages: list[Message]
    tools: Sequence[Tool]
    options: JsonObject


class _CallFields(TypedDict, total=False):
    name: str
    tool_input: JsonObject
    id: str
    effect: Effect | None
    approved: bool


@dataclass(slots=True)
class ModelRequest:
    """What is about to be sent. Changing it changes this one call, never the stored conversation."""

    model: Any
    system: str
    messages: list[Message]
    tools: Sequence[Tool] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def replace(self, **changes: Unpack[_RequestFields]) -> Self:
        """A copy with these fields changed."""
        return replace(self, **changes)


@dataclass(slots=True)
class ToolCall:
    """A call on its way to a tool. Once it is `approved`, its arguments are final: changes are ignored."""

    name: str
    tool_input: JsonObject
    id: str = ""
    effect: Effect | None = None
    approved: bool = False

    def replace(self, **changes: Unpack[_CallFields]) -> Self:
        """A copy with these fields changed."""
        return replace(self, **changes)


class Middleware:
    """Override any of the four methods. Each returns `await proceed(value)`, or a result of its own.

    The middleware added first is outermost. One that raises stops the run.
    """

    # A class declares these for itself. They are not inherited, since a subclass may do anything.
    #: False if its methods wait only through `proceed` and the run, so that a sync run needs no event loop.
    needs_event_loop: ClassVar[bool] = True
    #: False if it adds nothing of one user's to a prompt or a result, or says so in `run.facts` when it does.
    may_add_personal_data: ClassVar[bool] = True

    async def input(self, run: Run, text: str, proceed: Proceed) -> object:
        """Return the text to work on, or an `AgentAction` that settles the turn without a decision."""
        return await proceed(text)

    async def model(self, run: Run, request: ModelRequest, proceed: Proceed) -> object:
        """Return the model's `AIMessage`, or text in its place."""
        return await proceed(request)

    async def tool(self, run: Run, call: ToolCall, proceed: Proceed) -> object:
        """Return the observation dict, or any other value as the call's successful result."""
        return await proceed(call)

    async def answer(self, run: Run, text: str, proceed: Proceed) -> object:
        """Return the text that the user gets."""
        return await proceed(text)


@dataclass(frozen=True, slots=True)
class Chain:
    """The middleware methods of one hook, outermost first. It is false while it has none."""

    hook: Hook
    methods: tuple[Callable[..., Awaitable[object]], ...] = ()
    needs_event_loop: bool = False
    may_add_personal_data: bool = False

    def __bool__(self) -> bool:
        return bool(self.methods)

    def extended(self, middleware: object) -> "Chain":
        method = getattr(middleware, self.hook, None)
        if method is None or getattr(method, "__func__", None) is getattr(Middleware, self.hook):
            return self
        if not inspect.iscoroutinefunction(method):
            raise ConfigurationError(f"{type(middleware).__name__}.{self.hook} must be an `async def`.")
        declared = vars(type(middleware))
        return Chain(
            self.hook,
            (*self.methods, method),
            self.needs_event_loop or declared.get("needs_event_loop", True),
            self.may_add_personal_data or declared.get("may_add_personal_data", True),
        )

    def __call__(
        self, run: Run, value: T, inner: Callable[[T], Coroutine[None, None, object]]
    ) -> Awaitable[object]:
        """Pass `value` through the methods to `inner`."""
        if not self.methods:
            return inner(value)
        if self.may_add_personal_data and self.hook in ("model", "tool"):
            run.facts.used_personal_data = True
        if not (self.needs_event_loop and waiting.blocking()):
            return self._wrap(run, inner)(value)
        # Users' middleware may await real I/O, so it runs on the background loop. What it wraps goes back
        # to blocking, on a worker, so that one run cannot hold up the others.
        wrapped = self._wrap(run, lambda passed: waiting.call(waiting.finish, inner(passed)))
        return waiting.wait(wrapped(value))

    def _wrap(self, run: Run, proceed: Proceed) -> Proceed:
        for method in reversed(self.methods):
            proceed = _link(method, run, proceed)
        return proceed


def _link(method: Callable[..., Awaitable[object]], run: Run, proceed: Proceed) -> Proceed:
    return lambda value: method(run, value, proceed)


@dataclass(frozen=True, slots=True)
class Hooks:
    """An agent's middleware, by the point that it wraps."""

    input: Chain = Chain("input")
    model: Chain = Chain("model")
    tool: Chain = Chain("tool")
    answer: Chain = Chain("answer")

    def extended(self, middleware: object) -> "Hooks":
        chains = (self.input, self.model, self.tool, self.answer)
        if isinstance(middleware, type) or not any(hasattr(middleware, chain.hook) for chain in chains):
            raise ConfigurationError(f"Expected an instance of Middleware; got {middleware!r}.")
        return Hooks(*(chain.extended(middleware) for chain in chains))
