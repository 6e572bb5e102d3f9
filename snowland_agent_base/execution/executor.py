"""The executor runs one call: with a timeout, and with retries where its effect allows them."""

import asyncio
import inspect
import random
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, Protocol, Unpack, cast

from ..core import waiting
from ..core.errors import ConfigurationError, OutcomeUnknownError, ToolError, describe, without_secrets
from ..core.plain import new_id
from ..core.workers import spawn
from ..messages import Message
from ..state.records import Observation, as_observation, failed, succeeded
from ..state.run import current_run
from ..tools import (
    WRITING,
    Arguments,
    Invocation,
    Tool,
    ToolContext,
    ToolOptions,
    as_tool,
    is_refusal,
    may_have_acted,
    shows_nothing_happened,
)
from ..tools.json_schema import ArgumentError
from ..tools.langchain import expected_by_tool
from .attachments import attached_files

MAX_BACKOFF = 30.0
MAX_YIELDED = 100_000


class Executor(Protocol):
    """What an agent needs of an executor."""

    def register(self, name: str, func: Callable[..., Any], /) -> object: ...

    def list_tools(self) -> list[str]: ...

    def execute(self, name: str, /, **kwargs: Any) -> Any: ...


def tool_context(invocation: Invocation) -> ToolContext:
    run = current_run()
    if run is None:
        return ToolContext(idempotency_key=invocation.key)
    return ToolContext(
        run.user_id, run.thread_id, run.context, invocation.key, run.variables, attached_files(run)
    )


def _conversation() -> list[Message]:
    run = current_run()
    return run.messages if run else []


# Carries an agent's invocation through a subclass's `execute` to ours.
_invocation: ContextVar[Invocation | None] = ContextVar("snowland_invocation", default=None)


class ToolExecutor:
    """`max_retries` counts attempts. The wait between them starts at `retry_interval` and doubles."""

    def __init__(self, timeout: float = 30.0, max_retries: int = 3, retry_interval: float = 1.0) -> None:
        if not isinstance(timeout, int | float) or not timeout > 0 or max_retries < 0 or retry_interval < 0:
            raise ConfigurationError("`timeout` must be above 0, and the retry settings at least 0.")
        self.timeout = timeout
        self.max_retries = max_retries
        self.retry_interval = retry_interval
        self._tools: dict[str, Tool] = {}

    def register(self, name: str, func: object, **options: Unpack[ToolOptions]) -> Tool:
        """Add a tool, or replace the one of that name."""
        made = as_tool(func, name, **options)
        self._tools = {**self._tools, name: made}  # A new dict: runs in progress keep a consistent view.
        return made

    def unregister(self, name: str) -> None:
        self._tools = {key: value for key, value in self._tools.items() if key != name}

    def list_tools(self) -> list[str]:
        """The names of the registered tools."""
        return list(self._tools)

    def registered_tools(self) -> Mapping[str, Tool]:
        """The registered tools by name."""
        return self._tools

    def execute(self, name: str, /, **kwargs: object) -> Observation:
        """Validate and run one call. A failure is an observation, never an exception."""
        return waiting.finish(self.aexecute(name, **kwargs))

    async def aexecute(self, name: str, /, **kwargs: object) -> Observation:
        invocation = _invocation.get()
        _invocation.set(None)
        if invocation is None or invocation.tool.name != name:
            if name not in self._tools:
                return failed(name, f"Unknown tool {name!r}. The tools are: {', '.join(self._tools)}.")
            invocation = Invocation(self._tools[name], Arguments({}, {}), self._tools[name].effect, new_id())
        try:
            invocation.arguments = invocation.tool.validate(kwargs)
        except ArgumentError as error:
            return failed(name, str(error))
        return await self.run_invocation(invocation)

    async def run_invocation(self, invocation: Invocation) -> Observation:
        """Run a call that has been validated."""
        tool = invocation.tool
        allowed = self.max_retries if tool.retries is None else tool.retries
        attempts = 1 if invocation.effect == "write" else max(allowed, 1)
        is_in_doubt = invocation.is_in_doubt
        for attempt in range(attempts):
            if attempt:
                pause = min(self.retry_interval * 2 ** min(attempt - 1, 20), MAX_BACKOFF)
                await waiting.sleep(pause * random.uniform(1.0, 1.25), invocation.abort)
            try:
                with expected_by_tool(invocation.replies, _conversation):
                    return succeeded(tool.name, await self._attempt(invocation))
            except Exception as error:
                reason = describe(error)
                if invocation.writes and is_refusal(error):
                    # A service that honours the key would have given an earlier success again.
                    is_in_doubt = any(not each.done() for each in invocation.unfinished)
                    break
                is_in_doubt = is_in_doubt or not shows_nothing_happened(error)
                if isinstance(error, ToolError) or (invocation.effect is None and may_have_acted(error)):
                    break
        return failed(tool.name, reason, "unknown" if is_in_doubt and invocation.writes else None)

    async def _attempt(self, invocation: Invocation) -> Any:
        tool = invocation.tool
        function = tool.bind(invocation.arguments.keywords, partial(tool_context, invocation))
        job = waiting.start(function()) if tool.is_async else spawn(function)
        value = await self._await(job, invocation)
        if inspect.isawaitable(value):  # A lambda or a decorator around an async function.
            value = await self._await(waiting.start(value), invocation)
        if inspect.isgenerator(value):  # Its body has yet to run, and may fail or hang like any other.
            value = await self._await(spawn(list, islice(value, MAX_YIELDED)), invocation)
        return value

    async def _await(self, job: Future[Any], invocation: Invocation) -> Any:
        timeout = invocation.tool.timeout or self.timeout
        try:
            if not await waiting.wait_for(job, timeout, invocation.abort):
                raise TimeoutError(f"{invocation.tool.name} timed out after {timeout:g} s")
        except BaseException:
            # Cancelling a write halfway would lose its result without undoing it.
            if invocation.effect in WRITING:
                invocation.unfinished.append(job)
            else:
                job.cancel()
            raise
        if isinstance(job.exception(), asyncio.CancelledError):
            raise OutcomeUnknownError(f"{invocation.tool.name} was cancelled")
        return job.result()


async def perform(executor: Executor, invocation: Invocation) -> Observation:
    """Run an agent's call on any executor."""
    if getattr(executor.execute, "__func__", None) is ToolExecutor.execute:
        return await cast(ToolExecutor, executor).run_invocation(invocation)
    name, arguments = invocation.tool.name, invocation.arguments.json
    if not isinstance(executor, ToolExecutor):  # It holds bare functions, and only the registered ones.
        if name not in executor.list_tools():
            return await ToolExecutor().run_invocation(invocation)
        contexts = dict.fromkeys(invocation.tool.context_names, tool_context(invocation))
        arguments = invocation.arguments.keywords | contexts

    def execute() -> Any:
        _invocation.set(invocation)
        return executor.execute(name, **arguments)

    try:
        with expected_by_tool(invocation.replies, _conversation):
            outcome = await waiting.join(spawn(execute), invocation.abort)
            if inspect.isawaitable(outcome):
                outcome = await waiting.wait(outcome, invocation.abort)
            observation = as_observation(name, outcome)
            if inspect.isawaitable(observation["result"]):  # An async tool, called as if it were not.
                observation["result"] = await waiting.wait(observation["result"], invocation.abort)
    except Exception as error:
        is_unknown = invocation.writes and (invocation.is_in_doubt or not shows_nothing_happened(error))
        return failed(name, describe(error), "unknown" if is_unknown else None)
    if not observation["success"]:
        observation["error"] = without_secrets(str(observation["error"]))
        # Another executor gives only the error's text, which cannot show that nothing happened.
        if (
            invocation.writes
            and not isinstance(executor, ToolExecutor)
            and "ToolError" not in str(observation["error"])
        ):
            observation.setdefault("status", "unknown")
    return observation
