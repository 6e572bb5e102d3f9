"""How an MCP server is reached: a child process's pipes, or streamable HTTP."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TextIO, cast

import anyio
import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from ..core.errors import ConfigurationError, describe
from .secrets import Secrets, Values, checked_headers, revealed
from .url_template import UrlTemplate

CONNECT_SECONDS = 10.0


@dataclass(slots=True)
class Post:
    """What became of the latest POST. The SDK reports 401 and 502 alike, though only one leaves doubt."""

    status: int = 200
    named_a_session: bool = False
    error: httpx2.RequestError | None = None

    @property
    def was_never_sent(self) -> bool:
        return isinstance(self.error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)

    @property
    def problem(self) -> str | None:
        if self.error is not None:
            return describe(self.error)
        return f"HTTP {self.status}" if self.status >= 400 else None


#: The SDK sends each request in its caller's context, so the caller can leave its own record here.
latest_post: ContextVar[Post] = ContextVar("snowland_mcp_post")


class _Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        post = latest_post.get(Post())
        post.named_a_session = "mcp-session-id" in request.headers
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            # Raised, it would end the session, and leave every other call on it in doubt.
            post.error = error
            response = httpx2.Response(502, request=request)
        post.status = response.status_code
        return response


_in_urls: weakref.WeakSet[Secrets] = weakref.WeakSet()


def _hide_urls(record: logging.LogRecord) -> bool:
    """These libraries log whole URLs, and hosted servers often take their key in the query."""
    for secrets in list(_in_urls):
        if (hidden := secrets.hide(record.getMessage())) != record.getMessage():
            record.msg = hidden
            record.args = None
    return True


for _name in ("httpx2", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(_hide_urls)


class Server:
    def __init__(
        self,
        target: str | Sequence[str | os.PathLike[str]],
        env: Values | None,
        cwd: str | os.PathLike[str] | None,
        headers: Values | None,
    ) -> None:
        self._url = target if isinstance(target, str) and "://" in target.partition(" ")[0] else ""
        if (env or cwd) if self._url else headers:
            raise ConfigurationError("`headers` go with a URL; `env` and `cwd` go with a command.")
        self._headers = checked_headers(headers or {})
        # A long path is common in an environment, and no secret.
        named = {key: value for key, value in (env or {}).items() if not os.path.exists(str(value))}
        self.secrets = Secrets(self._url, headers or {}, named)
        if self._url:
            self.name = UrlTemplate(self._url, {}).host
            _in_urls.add(self.secrets)
        else:
            command, *arguments = _words(target)
            self.name = os.path.basename(command)  # Arguments can hold keys.
            self._process = StdioServerParameters(
                command=command,
                args=arguments,
                env={key: str(revealed(value)) for key, value in (env or {}).items()},
                cwd=os.fspath(cwd) if cwd else None,
            )

    @asynccontextmanager
    async def transport(self, on_end: Callable[[], object]) -> AsyncIterator[Any]:
        """The SDK's streams. It tells of a server's death only by failing the next call, too late to know
        that the call was never sent; so messages are relayed, and `on_end` is called when they end."""
        async with self._streams() as (incoming, outgoing), anyio.create_task_group() as tasks:
            sender, receiver = anyio.create_memory_object_stream[SessionMessage | Exception]()

            async def relay() -> None:
                with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await sender.send(message)
                on_end()

            tasks.start_soon(relay)
            with receiver:
                yield receiver, outgoing
            tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        if not self._url:
            # Not `sys.stderr`, which has no file descriptor in a notebook.
            errors = cast(TextIO, sys.__stderr__ or subprocess.DEVNULL)
            async with stdio_client(self._process, errors) as streams:
                yield streams
            return
        client = _Client(headers=self._headers, timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS))
        async with client, streamable_http_client(self._url, http_client=client) as streams:
            yield streams


def _words(command: str | Sequence[str | os.PathLike[str]]) -> list[str]:
    try:
        if isinstance(command, str | os.PathLike):
            command = [command] if shutil.which(command) else shlex.split(os.fspath(command))
        if words := [os.fspath(word) for word in command]:
            return words
    except (TypeError, ValueError):
        pass
    raise ConfigurationError("An MCP server is a URL, or a command and its arguments as a list of text.")
