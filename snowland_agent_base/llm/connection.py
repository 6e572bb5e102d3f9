"""An httpx transport for one HTTP/1.1 connection, directly on asyncio.

httpx's own goes through anyio, whose locks and cancel scopes double the cost of a request.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import h11
import httpx

IDLE_SECONDS = 30.0  # After longer, a gateway may have dropped the connection without a word.


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise httpx.TimeoutException("timed out") from error
    except OSError as error:
        raise httpx.NetworkError(str(error)) from error
    except h11.RemoteProtocolError as error:
        raise httpx.RemoteProtocolError("the server hung up or broke the protocol") from error


class AsyncConnection(httpx.AsyncBaseTransport):
    """Carries one request at a time, to one server, and connects again when it has to."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._writer: asyncio.StreamWriter | None = None
        self._idle_since = 0.0

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts = request.extensions["timeout"]
        self._timeout = timeouts["read"]
        try:
            with _as_httpx_errors():
                writer = self._writer
                if writer is None or writer.is_closing() or self._is_stale():
                    writer = await self._connect(request.url, timeouts["connect"])
                head = h11.Request(
                    method=request.method, target=request.url.raw_path, headers=request.headers.raw
                )
                events = (head, h11.Data(request.content), h11.EndOfMessage())
                writer.write(b"".join(self._http.send(event) or b"" for event in events))
                while not isinstance(event := await self._next_event(), h11.Response):
                    pass  # An interim response, such as 100 Continue.
        except BaseException:
            await self.aclose()
            raise
        return httpx.Response(event.status_code, headers=event.headers.raw_items(), stream=_Body(self))

    def _is_stale(self) -> bool:
        return self._reader.at_eof() or time.monotonic() - self._idle_since > IDLE_SECONDS

    async def _connect(self, url: httpx.URL, timeout: float) -> asyncio.StreamWriter:
        await self.aclose()
        host, port = url.raw_host.decode(), url.port or (443 if self._tls else 80)
        # Racing a name's addresses keeps a broken IPv6 route from using up the timeout.
        # Only asyncio's own loops can: uvloop, which uvicorn prefers, refuses the keyword.
        can_race = isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)
        named = not host.replace(".", "").isdigit()
        race: dict[str, Any] = {"happy_eyeballs_delay": 0.25} if can_race and named else {}
        async with asyncio.timeout(timeout):
            self._reader, self._writer = await asyncio.open_connection(host, port, ssl=self._tls, **race)
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=100 * 1024)
        return self._writer

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(self._timeout):
                self._http.receive_data(await self._reader.read(2**16))
        return event

    async def read_body(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while isinstance(event := await self._next_event(), h11.Data):
                yield bytes(event.data)

    async def end_response(self) -> None:
        """Keep the connection only if the response was read to its end, and nothing follows it."""
        if self._http.our_state is self._http.their_state is h11.DONE and not self._http.trailing_data[0]:
            self._http.start_next_cycle()
            self._idle_since = time.monotonic()
        else:
            await self.aclose()

    async def aclose(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.transport.abort()


class _Body(httpx.AsyncByteStream):
    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._connection.read_body()

    async def aclose(self) -> None:
        await self._connection.end_response()
