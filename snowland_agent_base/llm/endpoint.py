"""Posting JSON to a model server and reading its JSON or event stream. The only layer that retries."""

import asyncio
import json
import random
import time
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from ..core.errors import ConfigurationError
from . import errors
from .pool import Pool

MAX_RESPONSE_BYTES = 64 * 2**20
MAX_RETRY_AFTER = 60.0
CONNECT_TIMEOUT = 10.0

Event = dict[str, Any]
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def retry_delay(error: errors.ProviderError, attempt: int, max_retries: int) -> float:
    """Seconds to wait after failed attempt number `attempt` (from 0). Raises the error if it is final."""
    if not error.is_retryable or attempt >= max_retries or (error.retry_after or 0) > MAX_RETRY_AFTER:
        error._was_retried = attempt > 0
        raise error
    if error.retry_after is not None:
        return error.retry_after * random.uniform(1, 1.2)
    return min(0.5 * 2.0 ** min(attempt, 4), 8) * random.uniform(0.5, 1)


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        return max(0.0, float(value))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        except (ValueError, OverflowError):
            return None


class Endpoint:
    """One URL. A plain response is one event and a stream is many; nothing is retried after the first."""

    def __init__(
        self, url: str, key: str | None, timeout: float, max_retries: int, headers: Mapping[str, str]
    ) -> None:
        self._arguments = (url, key, timeout, max_retries, headers)
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise ConfigurationError(f"base_url is not a valid URL: {error}.") from None
        self.host = self._url.netloc.decode()
        self.key, self.timeout, self._max_retries = key, timeout, max_retries
        merged = httpx.Headers({"Content-Type": "application/json", "User-Agent": "snowland-agent-base"})
        merged.update({"Authorization": f"Bearer {key}"} if key else {})
        merged.update(headers)
        self._headers = merged
        limits = httpx.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT))
        self._extensions = {"timeout": limits.as_dict()}
        self._pool = Pool(self._url)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no connections."""
        return Endpoint, self._arguments

    def post(self, body: dict[str, Any]) -> Generator[Event, None, None]:
        request, attempt = self._request(body), 0
        while True:
            reader = _Reader(self)
            transport = self._pool.take()
            try:
                response = transport.handle_request(request)
                try:
                    reader.begin(response)
                    for data in response.iter_bytes():
                        yield from reader.feed(data)
                finally:
                    response.close()
                yield from reader.end()
                return
            except (httpx.RequestError, errors.ProviderError) as error:
                delay = self._recover(error, reader, attempt)
            finally:
                self._pool.put(transport)
            time.sleep(delay)
            attempt += 1

    async def apost(self, body: dict[str, Any]) -> AsyncGenerator[Event, None]:
        request, attempt = self._request(body), 0
        while True:
            reader = _Reader(self)
            transport = await self._pool.atake()
            try:
                response = await transport.handle_async_request(request)
                try:
                    reader.begin(response)
                    async for data in response.aiter_bytes():
                        for event in reader.feed(data):
                            yield event
                finally:
                    await response.aclose()
                for event in reader.end():
                    yield event
                return
            except (httpx.RequestError, errors.ProviderError) as error:
                delay = self._recover(error, reader, attempt)
            finally:
                await self._pool.aput(transport)
            await asyncio.sleep(delay)
            attempt += 1

    def close(self) -> None:
        self._pool.close()

    def _request(self, body: dict[str, Any]) -> httpx.Request:
        content = _encode(body).encode("utf-8", "replace")  # Servers refuse lone surrogates.
        return httpx.Request(
            "POST", self._url, headers=self._headers, content=content, extensions=self._extensions
        )

    def _recover(self, error: Exception, reader: "_Reader", attempt: int) -> float:
        if isinstance(error, errors.ProviderError):
            failure = error
        elif isinstance(error, httpx.TimeoutException):
            failure = errors.timed_out(self.host, self.timeout)
        elif reader.events:
            failure = errors.incomplete()
        else:
            failure = errors.unreachable(self.host, error)
        return retry_delay(failure, attempt, 0 if reader.events else self._max_retries)


class _Reader:
    """Turns the bytes of one response into events, without I/O."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.events = 0
        self._endpoint = endpoint
        self._buffer = bytearray()
        self._data = b""
        self._size = 0
        self._deadline = time.monotonic() + endpoint.timeout

    def begin(self, response: httpx.Response) -> None:
        self._status, self._headers = response.status_code, response.headers
        self._streamed = self._status == 200 and "event-stream" in self._headers.get("content-type", "")

    def feed(self, data: bytes) -> Iterator[Event]:
        self._size += len(data)
        if self._size > MAX_RESPONSE_BYTES:
            raise errors.ProviderError("The model server's response is larger than 64 MB.", "too_large")
        self._buffer += data
        before = self.events
        if self._streamed and b"\n" in data:
            *lines, self._buffer = self._buffer.split(b"\n")
            yield from self._read(lines)
        # A busy server sends blank lines to keep the socket's own timeout from ever firing.
        if self.events > before:
            self._deadline = time.monotonic() + self._endpoint.timeout
        elif time.monotonic() > self._deadline:
            raise errors.timed_out(self._endpoint.host, self._endpoint.timeout)

    def end(self) -> Iterator[Event]:
        if self._streamed:
            yield from self._read([self._buffer])
            if not self.events:
                raise errors.incomplete()
            return
        body = _parse(self._buffer)
        if not 200 <= self._status < 300:
            raise self._refusal(body or self._buffer[:2000].decode(errors="replace"))
        yield self._accept(body)

    def _read(self, lines: list[bytearray]) -> Iterator[Event]:
        for line in lines:
            line = line.removeprefix(b"\xef\xbb\xbf").strip()
            if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                self._data += line[5:]
                if (event := _parse(self._data)) is not None:  # Else it may go on in the next line.
                    self._data = b""
                    yield self._accept(event)
            elif not line and self._data:  # To skip it could drop digits from an amount.
                raise errors.incomplete()

    def _accept(self, body: Any) -> Event:
        if not isinstance(body, dict):
            raise errors.malformed("something that is not a JSON object")
        if body.get("error") or (body.get("code") and body.get("message") and "choices" not in body):
            raise self._refusal(body)
        self.events += 1
        return body

    def _refusal(self, body: Any) -> errors.ProviderError:
        error = errors.refusal(self._endpoint.host, self._status, body, self._endpoint.key)
        error.retry_after = retry_after(self._headers)
        return error


def _parse(data: bytes | bytearray) -> Any:
    try:
        return json.loads(data.decode("utf-8", "replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
