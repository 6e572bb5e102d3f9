"""Stock HTTP clients for one server, shared by any number of threads and event loops."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TypeVar

import httpx2

IDLE_SECONDS = 30.0  # After longer, a gateway may have dropped the connection without a word.

# A call never waits for a connection, and a burst's connections are kept for the next burst.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=IDLE_SECONDS)
# A client looks through all its connections for each request, so a loop spreads its calls over several.
_CALLS_FOR_A_CLIENT = 32
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Client = TypeVar("Client", httpx2.Client, httpx2.AsyncClient)

# A client logs each whole URL, and a tool's URL may hold a key or what a customer said.
_url_is_private = ContextVar("snowland_url_is_private", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _url_is_private.get())


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


@dataclass(slots=True)
class _Lane:
    client: httpx2.AsyncClient
    calls: int = 0
    last_used: float = 0.0


class Clients:
    """Sends requests and returns their responses unread. It keeps no cookies and follows no redirect.

    An async client belongs to the loop that first used it, so each loop has its own.
    """

    def __init__(self, url: httpx2.URL) -> None:
        self._may_use_proxy = url.host not in _LOOPBACK
        self._by_process: dict[int, httpx2.Client] = {}  # A forked child must not use its parent's sockets.
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[list[_Lane], object]] = {}

    def send(self, request: httpx2.Request) -> httpx2.Response:
        client = self._by_process.get(os.getpid())
        if client is None:
            client = self._by_process.setdefault(os.getpid(), self._new(httpx2.Client))
        token = _url_is_private.set(True)
        try:
            return client.send(request, stream=True)
        finally:
            _url_is_private.reset(token)

    @asynccontextmanager
    async def asend(self, request: httpx2.Request) -> AsyncIterator[httpx2.Response]:
        lane = await self._free_lane()
        lane.calls += 1
        try:
            async with aclosing(await lane.client.send(request, stream=True)) as response:
                yield response
        finally:
            lane.calls -= 1
            lane.last_used = time.monotonic()

    async def _free_lane(self) -> _Lane:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for ended in [other for other in list(self._by_loop) if other.is_closed()]:
                self._by_loop.pop(ended, None)
            lanes: list[_Lane] = []
            closer = _close_with_loop(lanes)
            self._by_loop[loop] = (lanes, closer)
            await anext(closer)
        else:
            lanes = self._by_loop[loop][0]
        while lanes and not lanes[-1].calls and time.monotonic() - lanes[-1].last_used > IDLE_SECONDS:
            await lanes.pop().client.aclose()
        free = next((lane for lane in lanes if lane.calls < _CALLS_FOR_A_CLIENT), None)
        if free is None:
            lanes.append(free := _Lane(self._new(httpx2.AsyncClient)))
        return free

    def close(self) -> None:
        """Close the connections. A later request opens new ones."""
        if client := self._by_process.pop(os.getpid(), None):
            client.close()
        self._by_loop.clear()

    __del__ = close

    def _new(self, kind: type[Client]) -> Client:
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
        return kind(verify=_tls(), limits=_LIMITS, cookies=no_cookies, trust_env=self._may_use_proxy)


async def _close_with_loop(lanes: list[_Lane]) -> AsyncGenerator[None, None]:
    """A loop closes a suspended generator when it shuts down, or when the generator is dropped."""
    try:
        yield
    finally:
        while lanes:
            await lanes.pop().client.aclose()
