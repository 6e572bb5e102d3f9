"""Posting JSON to a model server and reading its JSON or event stream. The only layer that retries."""

import asyncio
import json
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from contextlib import aclosing, closing
from email.utils import parsedate_to_datetime
from itertools import count

import httpx2

from ..core.clients import Clients
from ..core.errors import ConfigurationError
from ..core.plain import JsonObject
from . import errors

MAX_RESPONSE_BYTES = 64 * 2**20
MAX_RETRY_AFTER = 60.0
CONNECT_TIMEOUT = 10.0

_END_OF_EVENT = b"\n\n"  # Some servers leave it off their last event.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def retry_delay(error: errors.ProviderError, attempt: int, max_retries: int) -> float:
    """Seconds to wait after failed attempt number `attempt` (from 0). Raises the error if it is final."""
    if not error.is_retryable or attempt >= max_retries or (error.retry_after or 0) > MAX_RETRY_AFTER:
        error.was_retried = attempt > 0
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
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise ConfigurationError(f"base_url is not a valid URL: {error}.") from None
        self.host = self._url.netloc.decode()
        self.key = key
        self.timeout = timeout
        self._max_retries = max_retries
        self._headers = httpx2.Headers(
            {"Content-Type": "application/json", "User-Agent": "snowland-agent-base"}
        )
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
            if "api-version" in self._url.params:  # Azure's deployments take a key only in this header.
                self._headers["api-key"] = key
        self._headers.update(headers)
        limits = httpx2.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT))
        self._extensions = {"timeout": limits.as_dict()}
        self._clients = Clients(self._url)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts with no connections."""
        return Endpoint, self._arguments

    def post(self, body: JsonObject) -> Generator[JsonObject, None, None]:
        request = self._request(body)
        for attempt in count():
            reader = _Reader(self)
            try:
                with closing(self._clients.send(request)) as response:
                    yield from reader.read(response)
                return
            except (httpx2.RequestError, errors.ProviderError) as error:
                delay = self._recover(error, reader, attempt)
            time.sleep(delay)

    async def apost(self, body: JsonObject) -> AsyncGenerator[JsonObject, None]:
        request = self._request(body)
        for attempt in count():
            reader = _Reader(self)
            try:
                async with (
                    self._clients.asend(request) as response,
                    aclosing(reader.aread(response)) as events,
                ):
                    async for event in events:
                        yield event
                return
            except (httpx2.RequestError, errors.ProviderError) as error:
                delay = self._recover(error, reader, attempt)
            await asyncio.sleep(delay)

    def close(self) -> None:
        self._clients.close()

    def _request(self, body: JsonObject) -> httpx2.Request:
        content = _encode(body).encode("utf-8", "replace")  # Servers refuse lone surrogates.
        return httpx2.Request(
            "POST", self._url, headers=self._headers, content=content, extensions=self._extensions
        )

    def _recover(self, error: Exception, reader: "_Reader", attempt: int) -> float:
        if isinstance(error, errors.ProviderError):
            failure = error
        elif isinstance(error, httpx2.TimeoutException):
            failure = errors.timed_out(self.host, self.timeout)
        elif reader.events:
            failure = errors.incomplete()
        else:
            failure = errors.unreachable(self.host, error)
        return retry_delay(failure, attempt, 0 if reader.events else self._max_retries)


class _Reader:
    """Reads the events of one response, within the limits of size and time."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.events = 0
        self._endpoint = endpoint
        self._size = 0
        self._deadline = time.monotonic() + endpoint.timeout

    def read(self, response: httpx2.Response) -> Iterator[JsonObject]:
        if not _is_stream(response):
            yield self._whole(response, b"".join(self._bytes(response)))
            return
        for event in _event_source(response, self._bytes(response)):
            yield from self._streamed(response, event.data)
        if not self.events:
            raise errors.incomplete()

    async def aread(self, response: httpx2.Response) -> AsyncGenerator[JsonObject, None]:
        if not _is_stream(response):
            yield self._whole(response, b"".join([data async for data in self._abytes(response)]))
            return
        async for event in _event_source(response, self._abytes(response)):
            for body in self._streamed(response, event.data):
                yield body
        if not self.events:
            raise errors.incomplete()

    def _bytes(self, response: httpx2.Response) -> Iterator[bytes]:
        yield from map(self._within_limits, response.iter_bytes())
        yield _END_OF_EVENT

    async def _abytes(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        async for data in response.aiter_bytes():
            yield self._within_limits(data)
        yield _END_OF_EVENT

    def _within_limits(self, data: bytes) -> bytes:
        self._size += len(data)
        if self._size > MAX_RESPONSE_BYTES:
            raise errors.ProviderError("The model server's response is larger than 64 MB.", "too_large")
        # A busy server sends blank lines to keep the socket's own timeout from ever firing.
        if time.monotonic() > self._deadline:
            raise errors.timed_out(self._endpoint.host, self._endpoint.timeout)
        return data

    def _whole(self, response: httpx2.Response, content: bytes) -> JsonObject:
        text = content.decode("utf-8-sig", "replace")
        body = _parse(text)
        if not response.is_success:
            raise self._refusal(response, body or text[:2000])
        return self._accept(response, body)

    def _streamed(self, response: httpx2.Response, data: str) -> Iterator[JsonObject]:
        if data.strip() in ("", "[DONE]"):
            return
        body = _parse(data)
        if body is not None:
            yield self._accept(response, body)
            self._deadline = time.monotonic() + self._endpoint.timeout
        elif "\n" in data:  # Some servers put no blank line between events.
            for line in data.split("\n"):
                yield from self._streamed(response, line)
        else:  # To skip a damaged event could drop digits from an amount.
            raise errors.incomplete()

    def _accept(self, response: httpx2.Response, body: object) -> JsonObject:
        if not isinstance(body, dict):
            raise errors.malformed("something that is not a JSON object")
        if body.get("error") or (body.get("code") and body.get("message") and "choices" not in body):
            raise self._refusal(response, body)
        self.events += 1
        return body

    def _refusal(self, response: httpx2.Response, body: object) -> errors.ProviderError:
        error = errors.refusal(self._endpoint.host, response.status_code, body, self._endpoint.key)
        error.retry_after = retry_after(response.headers)
        return error


def _is_stream(response: httpx2.Response) -> bool:
    return response.status_code == 200 and "event-stream" in response.headers.get("content-type", "")


def _event_source(
    response: httpx2.Response, content: Iterator[bytes] | AsyncIterator[bytes]
) -> httpx2.EventSource:
    """The events in `content`. They are UTF-8, whatever charset the server has declared."""
    watched = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"},
        content=content,
        request=response.request,
        default_encoding="utf-8-sig",
    )
    return httpx2.EventSource(watched, max_event_size=MAX_RESPONSE_BYTES)


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
