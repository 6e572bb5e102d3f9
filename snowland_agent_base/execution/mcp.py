"""An MCP server's tools as ours."""

import json
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from ..core import waiting
from ..core.errors import ConfigurationError, OutcomeUnknownError, ToolError, require
from ..core.plain import as_list
from ..core.workers import background_loop, spawn_on
from ..state.run import current_run, log
from ..tools import Effect, Tool, ToolContext
from .secrets import Values

if TYPE_CHECKING:
    from mcp import types

    from .mcp_connection import Connection


class McpTools(list[Tool]):
    """A server's tools, which share one connection. Closing ends it, and the server's process, for good."""

    def __init__(self, handle: "_Handle") -> None:
        self._handle = handle

    def close(self) -> None:
        self._handle.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _Handle:
    """Held by the tools and not by the connection's own tasks, so dropping the last tool stops the server."""

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection
        weakref.finalize(self, connection.abandon).atexit = False


def mcp_tools(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Values | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Values | None = None,
    include: Iterable[str] | None = None,
    effects: Mapping[str, Effect] | None = None,
    prefix: str = "",
    timeout: float | None = None,
    connect_timeout: float = 30.0,
) -> McpTools:
    """Connect to a server, given as a URL or as a command and its arguments, and list its tools.

    A tool writes unless the server marks it read-only or `effects` says otherwise. `include` and `effects`
    use the server's names; the agent knows each tool as `prefix` + name.
    """
    require("mcp", "mcp")
    from .mcp_connection import Connection
    from .mcp_transport import Server

    handle = _Handle(Connection(Server(server, env, cwd, headers), connect_timeout))
    tools = McpTools(handle)
    effects = effects or {}
    wanted = None if include is None else set(as_list(include))
    try:
        listed = handle.connection.list_tools()
        if missing := sorted({*(wanted or ()), *effects} - listed.keys()):
            raise ConfigurationError(f"The MCP server has no tool {missing[0]!r}, only {', '.join(listed)}.")
        for name in (name for name in listed if wanted is None or name in wanted):
            try:
                tools.append(_tool(handle, listed[name], prefix, effects.get(name), timeout))
            except ConfigurationError as error:
                if wanted or name in effects or not (timeout is None or timeout > 0):
                    raise
                log.warning("The MCP tool %r is left out: %s", name, str(error))
    except BaseException:
        tools.close()
        raise
    return tools


def _tool(
    handle: _Handle, listed: "types.Tool", prefix: str, effect: Effect | None, timeout: float | None
) -> Tool:
    effect = effect or ("read" if listed.annotations and listed.annotations.read_only_hint else "write")

    async def call(*, _tool_context: ToolContext | None = None, **arguments: object) -> object:
        connection = handle.connection
        if run := current_run():
            connection.agents.add(run.root.agent)
        key = _tool_context.idempotency_key if _tool_context and effect != "read" else ""
        job = spawn_on(background_loop(), connection.call(listed.name, arguments, key, timeout))
        try:
            reply = await waiting.join(job)
        except ConnectionRefusedError as error:
            if effect == "write":
                raise ToolError(str(error)) from None
            raise
        if reply.is_error:
            # The stock server reports every exception so, also one that came after the payment.
            failure = ToolError if effect == "read" else OutcomeUnknownError
            said = _text(reply.content) or str(reply.structured_content or "The tool reported a failure.")
            raise failure(connection.server.secrets.hide(said))
        return connection.server.secrets.hide(_result(reply))

    call.snowland_release = handle.connection.release  # type: ignore[attr-defined]
    return Tool(
        prefix + listed.name,
        call,
        description=listed.description or listed.title,
        parameters=listed.input_schema,
        effect=effect,
        timeout=timeout,
    )


def _result(reply: "types.CallToolResult") -> object:
    data = reply.structured_content
    if data is None:
        return _parsed(_text(reply.content))
    # Python servers wrap any value that is not an object.
    value = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    # Servers also give the data as text, and a list as one block for each item.
    echoes = [data, value, *(value if isinstance(value, list) else ())]
    more = [text for text in map(_block_text, reply.content) if not _is_echo(text, echoes)]
    return {"data": value, "text": "\n".join(more)} if more else value


def _is_echo(text: str, values: list[object]) -> bool:
    with suppress(ValueError, RecursionError):
        if json.loads(text) in values:
            return True
    return not text or text in values


def _parsed(text: str) -> object:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _text(blocks: "Sequence[types.ContentBlock]") -> str:
    return "\n".join(map(_block_text, blocks))


def _block_text(block: "types.ContentBlock") -> str:
    """Media are named, not included: base64 would only fill the model's window."""
    item = getattr(block, "resource", block)
    if isinstance(text := getattr(item, "text", None), str):
        return text
    return f"[{block.type}: {getattr(item, 'uri', None) or getattr(item, 'mime_type', '')}]"
