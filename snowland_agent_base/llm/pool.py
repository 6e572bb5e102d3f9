"""Kept-alive connections to one server, for any number of threads and event loops.

httpcore's pool scans all of its connections, more than once, for each request. So each transport here holds
one connection, and idle transports wait on a stack: a request costs the same at any concurrency.
"""

import asyncio
import os
import ssl
import time
import urllib.request
from collections import deque
from collections.abc import AsyncGenerator
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

import httpx

from .connection import IDLE_SECONDS, AsyncConnection

T = TypeVar("T")

_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=IDLE_SECONDS)


@cache
def _tls(verified: bool) -> ssl.SSLContext:
    """Loading the certificates is slow, so it happens once, and not at all for plain HTTP."""
    return httpx.create_ssl_context() if verified else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy_for(url: httpx.URL) -> str | None:
    if url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


class _Idle(Generic[T]):
    """The newest is reused first, so that what a burst left behind grows old and is closed."""

    def __init__(self) -> None:
        self._stack: deque[tuple[float, T]] = deque()
        self.closed = False

    def take(self) -> T | None:
        try:
            return self._stack.pop()[1]
        except IndexError:
            return None

    def put(self, transport: T) -> T | None:
        """Keep a transport. Returns one that the caller must close, if any."""
        if self.closed:
            return transport
        now = time.monotonic()
        self._stack.append((now, transport))
        try:
            return self._stack.popleft()[1] if now - self._stack[0][0] > IDLE_SECONDS else None
        except IndexError:  # Other threads emptied it meanwhile.
            return None


_AsyncIdle = _Idle[httpx.AsyncBaseTransport]


async def _close_with_loop(idle: _AsyncIdle) -> AsyncGenerator[None, None]:
    """A loop closes a suspended generator when it shuts down, or when the generator is dropped."""
    try:
        yield
    finally:
        idle.closed = True
        while transport := idle.take():
            await transport.aclose()


class Pool:
    def __init__(self, url: httpx.URL) -> None:
        self._url = url
        self._process = os.getpid()
        self._idle: _Idle[httpx.HTTPTransport] = _Idle()
        self._loops: dict[asyncio.AbstractEventLoop, tuple[_AsyncIdle, object]] = {}

    @cached_property
    def _options(self) -> dict[str, Any]:
        return {
            "verify": _tls(self._url.scheme == "https"),
            "proxy": _proxy_for(self._url),
            "limits": _LIMITS,
        }

    def take(self) -> httpx.HTTPTransport:
        if self._process != os.getpid():  # A forked child must not talk on its parent's sockets.
            self._process = os.getpid()
            self._close_sync()
        return self._idle.take() or httpx.HTTPTransport(**self._options)

    def put(self, transport: httpx.HTTPTransport) -> None:
        if stale := self._idle.put(transport):
            stale.close()

    async def atake(self) -> httpx.AsyncBaseTransport:
        loop = asyncio.get_running_loop()
        entry = self._loops.get(loop)
        if entry is None:
            for ended in [other for other in list(self._loops) if other.is_closed()]:
                self._loops.pop(ended, None)
            idle = _AsyncIdle()
            closer = _close_with_loop(idle)
            entry = self._loops[loop] = (idle, closer)
            await anext(closer)
        return entry[0].take() or self._new_async()

    def _new_async(self) -> httpx.AsyncBaseTransport:
        if self._options["proxy"]:
            return httpx.AsyncHTTPTransport(**self._options)
        return AsyncConnection(self._options["verify"] if self._url.scheme == "https" else None)

    async def aput(self, transport: httpx.AsyncBaseTransport) -> None:
        entry = self._loops.get(asyncio.get_running_loop())
        if stale := (entry[0].put(transport) if entry else transport):
            await stale.aclose()

    def _close_sync(self) -> None:
        while transport := self._idle.take():
            transport.close()

    def close(self) -> None:
        """Close the idle connections. A later request opens new ones."""
        self._close_sync()
        self._loops.clear()

    __del__ = close
