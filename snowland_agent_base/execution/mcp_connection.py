"""One live connection to an MCP server. It lives on the background loop, so it outlasts any caller's loop."""

import asyncio
import atexit
import contextvars
import os
import weakref
from collections.abc import Coroutine
from contextlib import suppress
from typing import cast

import anyio
from mcp import Client, types
from mcp.shared.exceptions import MCPError

from ..core import waiting
from ..core.errors import ConfigurationError, OutcomeUnknownError, ToolError, describe
from ..core.plain import JsonObject, plain
from ..core.workers import background_loop, running_loop, spawn_on
from .mcp_transport import Post, Server, latest_post

MAX_TOOLS = 10_000
MAX_PAGES = 1_000
# A write is listened to for this long even after its timeout, so that a late reply can still be recorded.
LATE_SECONDS = 300.0
DRAIN_SECONDS = 5.0
STOP_SECONDS = 20.0
KEY_FIELD = "snowland/idempotency-key"

_REFUSALS = (-32601, -32602)  # JSON-RPC's "no such method" and "invalid parameters".


async def _accept_any(name: str, result: types.CallToolResult) -> None:
    """Results are not checked against their schema: a write that ran must not look failed."""


class _Session:
    """One process or HTTP session, from its start to its end. The SDK needs both to happen in one task."""

    client: Client  # Set once it is `ready`, unless it has `ended`.

    def __init__(self, server: Server, seconds: float) -> None:
        self.failure = "it closed the connection"
        self.stopping = False
        self.ready = asyncio.Event()
        self.ended = asyncio.Event()
        self.calls: set[asyncio.Task[object]] = set()
        self.pid = os.getpid()
        self._scope = anyio.CancelScope()
        # An empty context: the session must not keep the run, or the span, that happened to start it.
        self.task = asyncio.create_task(self._hold(server, seconds), context=contextvars.Context())
        _sessions.add(self)

    async def _hold(self, server: Server, seconds: float) -> None:
        latest_post.set(post := Post())
        try:
            with self._scope:
                self._scope.deadline = anyio.current_time() + seconds
                transport = server.transport(self.ended.set)
                async with Client(transport, cache=None) as self.client:
                    # Releases before 2.4 have no option for this.
                    self.client.session.validate_tool_result = _accept_any  # type: ignore[method-assign]
                    self._scope.deadline = float("inf")
                    latest_post.set(Post())
                    self.ready.set()
                    await self.ended.wait()
                    self._scope.deadline = anyio.current_time() + DRAIN_SECONDS
            if self._scope.cancelled_caught and not self.ended.is_set():
                self.failure = f"it did not answer within {seconds:g} s"
        except Exception as error:
            self.failure = post.problem or describe(_first(error))
        finally:
            self.ready.set()
            self.ended.set()
            _sessions.discard(self)

    async def stop(self, drain: float) -> None:
        self.stopping = True
        if self.calls and drain:
            await asyncio.wait(self.calls, timeout=drain)
        self.ended.set()
        if not self.ready.is_set():
            self._scope.cancel()
        await asyncio.wait([self.task])


_sessions: set[_Session] = set()


class Connection:
    """A session that has died is replaced at the next call. A call that was sent is never sent again."""

    def __init__(self, server: Server, connect_timeout: float) -> None:
        if not connect_timeout > 0:
            raise ConfigurationError("`connect_timeout` must be above 0 seconds.")
        self.server = server
        self._seconds = connect_timeout
        self._sessions: list[_Session] = []  # The current one last; others may still be stopping.
        self._closed = False
        self.agents: weakref.WeakSet[object] = (
            weakref.WeakSet()
        )  # Those that have called, and are not closed.

    async def _live(self) -> _Session:
        if self._closed:
            raise ToolError(f"The connection to the MCP server {self.server.name} has been closed.")
        sessions = self._sessions = self._own()
        if not sessions or sessions[-1].stopping or sessions[-1].ended.is_set():
            sessions.append(_Session(self.server, self._seconds))
        session = sessions[-1]
        await session.ready.wait()
        if session.ended.is_set():
            raise ConnectionRefusedError(self._worded("cannot be reached", session.failure))
        return session

    def _own(self) -> list[_Session]:
        """A forked process must not use, or stop, its parent's sessions."""
        return [each for each in self._sessions if each.pid == os.getpid() and not each.task.done()]

    def _worded(self, what: str, detail: str) -> str:
        return f"The MCP server {self.server.name} {what}: {self.server.secrets.hide(detail)}"

    def list_tools(self) -> dict[str, types.Tool]:
        try:
            return waiting.finish(waiting.join(spawn_on(_other_loop(), self._list_tools())))
        except ConnectionError as error:
            raise ConfigurationError(str(error)) from None
        except Exception as error:
            raise ConfigurationError(self._worded("did not list its tools", describe(error))) from None

    async def _list_tools(self) -> dict[str, types.Tool]:
        session = await self._live()
        cursor = None
        tools: dict[str, types.Tool] = {}
        async with asyncio.timeout(self._seconds):
            for _ in range(MAX_PAGES):
                page = await session.client.list_tools(cursor=cursor)
                tools.update((tool.name, tool) for tool in page.tools)
                if len(tools) > MAX_TOOLS or (page.next_cursor and page.next_cursor == cursor):
                    break
                if not (cursor := page.next_cursor):
                    return tools
        raise ValueError(f"the list does not end within {MAX_PAGES:,} pages and {MAX_TOOLS:,} tools")

    async def call(
        self, name: str, arguments: JsonObject, key: str, timeout: float | None
    ) -> types.CallToolResult:
        """Raises `ConnectionRefusedError` or `ToolError` only if the server has certainly done nothing."""
        meta = cast(types.RequestParamsMeta, {KEY_FIELD: key}) if key else None
        seconds = max(timeout or 0, LATE_SECONDS)
        task = asyncio.current_task()
        assert task is not None
        for _ in range(2):
            session = await self._live()
            session.calls.add(task)
            latest_post.set(post := Post())
            try:
                return await session.client.call_tool(name, plain(arguments), seconds, meta=meta)
            except Exception as error:
                failure = self._failure(error, post)
            finally:
                session.calls.discard(task)
            if post.status != 404 or not post.named_a_session:
                break
            session.ended.set()  # The server has restarted, and turned the call away unread.
        raise failure

    def _failure(self, error: Exception, post: Post) -> Exception:
        detail = ", ".join(filter(None, (post.problem, str(error) or describe(error))))
        if post.was_never_sent or post.status in (408, 429):
            return ConnectionRefusedError(self._worded("cannot be reached", post.problem or detail))
        if 400 <= post.status < 500 or (isinstance(error, MCPError) and error.code in _REFUSALS):
            return ToolError(self._worded("refused the call", detail))
        return OutcomeUnknownError(self._worded("gave no result", detail))

    def release(self, agent: object) -> None:
        """An agent has closed. If no other uses the session, it ends; a later call starts another."""
        self.agents.discard(agent)
        if not self.agents:
            self._end()

    def close(self) -> None:
        self._closed = True
        self._end()

    def _end(self) -> None:
        if sessions := self._own():
            _wait(_stop(sessions, DRAIN_SECONDS))

    def abandon(self) -> None:
        """As `close`, for the garbage collector, which must neither wait nor take a lock."""
        for session in self._own():
            session.task.get_loop().call_soon_threadsafe(session.ended.set)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _other_loop() -> asyncio.AbstractEventLoop:
    if background_loop() is running_loop():
        raise RuntimeError("mcp_tools() blocks, so an async tool must call it through asyncio.to_thread")
    return background_loop()


async def _stop(sessions: list[_Session], drain: float) -> None:
    await asyncio.gather(*(session.stop(drain) for session in sessions))


def _wait(stopping: Coroutine[None, None, None]) -> None:
    job = spawn_on(background_loop(), stopping)
    with suppress(RuntimeError):  # On the background loop itself, it can only be started.
        _other_loop()
        waiting.finish(waiting.wait_for(job, STOP_SECONDS))


@atexit.register
def _stop_all() -> None:
    if sessions := [session for session in list(_sessions) if session.pid == os.getpid()]:
        _wait(_stop(sessions, 0))
