"""Stock HTTP clients for one server, shared by any number of threads and event loops."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TypeVar

import httpx2

IDLE_SECONDS = 30.0  # After longer, a gateway may have dropped the connection without a word.

# A call never waits for a connection, and a burst's connections are kept for the next burst.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=IDLE_SECONDS)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Client = TypeVar("Client", httpx2.Client, httpx2.AsyncClient)

# A client logs each whole URL, and a tool's URL may hold a key or what a customer said.
_url_is_private = ContextVar("snowland_url_is_private", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _url_is_private.get())


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Clients:
    """Sends requests and returns their responses unread. It keeps no cookies and follows no redirect.

    An async client belongs to the loop that first used it, so each loop has its own.
    """

    def __init__(self, url: httpx2.URL) -> None:
        self._may_use_proxy = url.host not in _LOOPBACK
        self._by_process: dict[int, httpx2.Client] = {}  # A forked child must not use its parent's sockets.
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, object]] = {}

    def send(self, request: httpx2.Request) -> httpx2.Response:
        client = self._by_process.get(os.getpid())
        if client is None:
            client = self._by_process.setdefault(os.getpid(), self._new(httpx2.Client))
        token = _url_is_private.set(True)
        try:
            return client.send(request, stream=True)
        finally:
            _url_is_private.reset(token)

    async def asend(self, request: httpx2.Request) -> httpx2.Response:
        loop = asyncio.get_running_loop()
        entry = self._by_loop.get(loop)
        if entry is None:
            for ended in [other for other in list(self._by_loop) if other.is_closed()]:
                self._by_loop.pop(ended, None)
            client = self._new(httpx2.AsyncClient)
            closer = _close_with_loop(client)
            entry = self._by_loop[loop] = (client, closer)
            await anext(closer)
        return await entry[0].send(request, stream=True)

    def close(self) -> None:
        """Close the connections. A later request opens new ones."""
        if client := self._by_process.pop(os.getpid(), None):
            client.close()
        self._by_loop.clear()

    __del__ = close

    def _new(self, kind: type[Client]) -> Client:
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
        return kind(verify=_tls(), limits=_LIMITS, cookies=no_cookies, trust_env=self._may_use_proxy)


async def _close_with_loop(client: httpx2.AsyncClient) -> AsyncGenerator[None, None]:
    """A loop closes a suspended generator when it shuts down, or when the generator is dropped."""
    try:
        yield
    finally:
        await client.aclose()
