"""The executor runs one call: with a timeout, and with retries where its effect allows them."""

import asyncio
import inspect
import random
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol, cast

from ..core import waiting
from ..core.errors import ConfigurationError, OutcomeUnknownError, ToolError, describe
from ..core.plain import new_id
from ..core.run import current_run
from ..core.state import Observation, failed, succeeded
from ..core.workers import Signal, spawn
from .json_schema import ArgumentError
from .tools import WRITING, Arguments, Effect, Tool, ToolContext, as_tool

MAX_BACKOFF = 30.0
MAX_YIELDED = 100_000
# Raised when a request may have reached its service. By name, so that no HTTP library is imported.
_LOST_REPLY = ("Timeout", "ReadError", "WriteError", "RemoteProtocolError", "Disconnected", "IncompleteRead")
_NEVER_SENT = ("ConnectTimeout", "PoolTimeout")


class Executor(Protocol):
    """What an agent needs of an executor."""

    def register(self, name: str, func: Callable[..., Any], /) -> object: ...

    def list_tools(self) -> list[str]: ...

    def execute(self, name: str, /, **kwargs: Any) -> Any: ...


@dataclass(slots=True)
class Order:
    """One validated call, as it is handed to the executor."""

    tool: Tool
    arguments: Arguments
    effect: Effect | None
    key: str
    abort: Signal | None = None
    # Attempts at a write that were still running when we stopped waiting for them.
    stragglers: list[Future[Any]] = field(default_factory=list)

    def context(self) -> ToolContext:
        run = current_run()
        if run is None:
            return ToolContext(idempotency_key=self.key)
        return ToolContext(run.user_id, run.thread_id, run.context, self.key, run.variables)


# Carries an agent's order through a subclass's `execute` to ours.
_order: ContextVar[Order | None] = ContextVar("snowland_order", default=None)


class ToolExecutor:
    """`max_retries` counts attempts. The wait between them starts at `retry_interval` and doubles."""

    def __init__(self, timeout: float = 30.0, max_retries: int = 3, retry_interval: float = 1.0) -> None:
        if not isinstance(timeout, int | float) or not timeout > 0 or max_retries < 0 or retry_interval < 0:
            raise ConfigurationError("`timeout` must be above 0, and the retry settings at least 0.")
        self.timeout, self.max_retries, self.retry_interval = timeout, max_retries, retry_interval
        self._tools: dict[str, Tool] = {}

    def register(self, name: str, func: Any, **options: Any) -> Tool:
        made = as_tool(func, name, **options)
        self._tools = {**self._tools, name: made}  # A new dict: runs in progress keep a consistent view.
        return made

    def unregister(self, name: str) -> None:
        self._tools = {key: value for key, value in self._tools.items() if key != name}

    def list_tools(self) -> list[str]:
        return list(self._tools)

    def execute(self, name: str, /, **kwargs: Any) -> Observation:
        """Validate and run one call. A failure is an observation, never an exception."""
        return waiting.finish(self.aexecute(name, **kwargs))

    async def aexecute(self, name: str, /, **kwargs: Any) -> Observation:
        order = _order.get()
        _order.set(None)
        if order is None or order.tool.name != name:
            if name not in self._tools:
                return failed(name, f"Unknown tool {name!r}. The tools are: {', '.join(self._tools)}.")
            order = Order(self._tools[name], Arguments({}, {}), self._tools[name].effect, new_id())
        try:
            order.arguments = order.tool.validate(kwargs)
        except ArgumentError as error:
            return failed(name, str(error))
        return await self._perform(order)

    async def _perform(self, order: Order) -> Observation:
        tool = order.tool
        allowed = self.max_retries if tool.retries is None else tool.retries
        attempts = 1 if order.effect == "write" else max(allowed, 1)
        uncertain = False
        for attempt in range(attempts):
            if attempt:
                pause = min(self.retry_interval * 2 ** min(attempt - 1, 20), MAX_BACKOFF)
                await waiting.sleep(pause * random.uniform(1.0, 1.25), order.abort)
            try:
                return succeeded(tool.name, await self._attempt(order))
            except Exception as error:
                reason = describe(error)
                uncertain = uncertain or may_have_happened(error)
                if isinstance(error, ToolError):
                    break
        return failed(tool.name, reason, "unknown" if uncertain and order.effect in WRITING else None)

    async def _attempt(self, order: Order) -> Any:
        tool = order.tool
        function = tool._bind(order.arguments.keywords, order.context)
        job = waiting.start(function()) if tool._is_async else spawn(function)
        value = await self._await(job, order)
        if inspect.isawaitable(value):  # A lambda or a decorator around an async function.
            value = await self._await(waiting.start(value), order)
        if inspect.isgenerator(value):  # Its body has yet to run, and may fail or hang like any other.
            value = await self._await(spawn(list, islice(value, MAX_YIELDED)), order)
        return value

    async def _await(self, job: Future[Any], order: Order) -> Any:
        timeout = order.tool.timeout or self.timeout
        try:
            if not await waiting.wait_for(job, timeout, order.abort):
                raise TimeoutError(f"{order.tool.name} timed out after {timeout:g} s")
        except BaseException:
            # Cancelling a write halfway would lose its result without undoing it.
            if order.effect in WRITING:
                order.stragglers.append(job)
            else:
                job.cancel()
            raise
        if isinstance(job.exception(), asyncio.CancelledError):
            raise OutcomeUnknownError(f"{order.tool.name} was cancelled")
        return job.result()


def may_have_happened(error: BaseException) -> bool:
    """Whether an error leaves open that the call did its work: a timeout, or a reply that was lost."""
    cause: BaseException | None = error
    for _ in range(8):
        if cause is None or type(cause).__name__ in _NEVER_SENT:
            return False
        if isinstance(cause, OutcomeUnknownError | TimeoutError | ConnectionResetError | BrokenPipeError):
            return True
        if any(part in kind.__name__ for kind in type(cause).__mro__ for part in _LOST_REPLY):
            return True
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return not isinstance(error, Exception)


async def perform(executor: Executor, order: Order) -> Observation:
    """Run an agent's call on any executor."""
    if getattr(executor.execute, "__func__", None) is ToolExecutor.execute:
        return await cast(ToolExecutor, executor)._perform(order)
    name, arguments = order.tool.name, order.arguments.json
    if not isinstance(executor, ToolExecutor):  # It holds bare functions, and only the registered ones.
        if name not in executor.list_tools():
            return await ToolExecutor()._perform(order)
        contexts = dict.fromkeys(order.tool._signature.context_names, order.context())
        arguments = order.arguments.keywords | contexts

    def execute() -> Any:
        _order.set(order)
        return executor.execute(name, **arguments)

    try:
        outcome = await waiting.join(spawn(execute), order.abort)
        if inspect.isawaitable(outcome):
            outcome = await waiting.wait(outcome, order.abort)
        observation = as_observation(name, outcome)
        if inspect.isawaitable(observation["result"]):  # An async tool, called as if it were not.
            observation["result"] = await waiting.wait(observation["result"], order.abort)
    except Exception as error:
        return failed(name, describe(error), "unknown" if order.effect in WRITING else None)
    return observation


def as_observation(name: str, outcome: Any) -> Observation:
    """What a user's executor or middleware returned, as an observation."""
    if isinstance(outcome, dict) and "success" in outcome and ("result" in outcome or "error" in outcome):
        return cast(Observation, {"name": name, "result": None, "error": None, **outcome})
    return succeeded(name, outcome)
