"""One call of an `http_tool`. It tells a call that failed from one that may have happened."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from weakref import WeakValueDictionary

import httpx2

from ..core.clients import Clients
from ..core.errors import ConfigurationError, OutcomeUnknownError, ToolError, describe
from ..core.plain import JsonObject, as_text, plain, to_json
from ..core.text import excerpt
from ..tools import WRITING, Effect, ToolContext
from .request_parts import Encoder, RequestParts
from .secrets import Secrets, Values, checked_headers, revealed, url_login
from .url_template import UrlTemplate

MAX_RESPONSE_BYTES = 10_000_000
MAX_REDIRECTS = 5
CONNECT_SECONDS = 10.0
# A write is listened to for this long even after its timeout, so that a late reply can still be recorded.
LATE_SECONDS = 300.0

READING_METHODS = ("GET", "HEAD", "OPTIONS")
_BODY_METHODS = ("POST", "PUT", "PATCH")
_TRY_LATER = (408, 425, 429)
_BINARY = ("image/", "audio/", "video/", "application/pdf", "application/zip", "application/octet-stream")
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
# A 409 also refuses for good, as in "already shipped". One that gives no reason is taken to be of this kind.
_STILL_WORKING = re.compile(
    r"idempoten|(?<![a-z])key|progress|processing|pending|concurren|outstanding|in.?flight|in.?use|running"
    r"|(?<![a-z])lock|duplicate|retry|try again|幂等|处理中|进行中|正在|重复|稍后"
    r"|^\W*((error|message|detail|title|status|code|conflict|409)\W*)*$",
    re.IGNORECASE,
)
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html|head|body)", re.IGNORECASE)

# Tools on one server share its connections, which close when the last of those tools is dropped.
_clients: WeakValueDictionary[str, Clients] = WeakValueDictionary()


class Endpoint:
    def __init__(
        self,
        method: str,
        url: str,
        headers: Values | Callable[[ToolContext], Values],
        query: Mapping[str, object],
        effect: Effect,
        key_header: str | None,
        encode: Encoder | None = None,
    ) -> None:
        self.url = UrlTemplate(url, {key: plain(revealed(value)) for key, value in query.items()})
        try:
            self._clients = _clients.setdefault(self.url.origin, Clients(httpx2.URL(self.url.origin)))
        except httpx2.InvalidURL as error:
            raise ConfigurationError(f"The URL is invalid: {error}") from None
        self._method = method
        self._given_url = url
        self._headers = headers
        self._query = query
        self._effect = effect
        self._writes = effect in WRITING
        self._only_reads = method in READING_METHODS and not self._writes
        self._key_header = key_header
        self._encode = encode or self._as_json_or_query
        if not callable(headers):
            checked_headers(headers)

    def call(self, arguments: JsonObject, context: ToolContext, timeout: float | None) -> object:
        headers = self._headers(context) if callable(self._headers) else self._headers
        secrets = Secrets(self._given_url, headers, self._query)
        patience = max(timeout or 0, LATE_SECONDS) if self._writes else timeout or LATE_SECONDS
        # Well inside the tool's timeout, so that an unreachable server is a failure, not an unknown.
        connect = min(CONNECT_SECONDS, (timeout or patience) / 2)
        request = self._request(
            self._encode(arguments, context), checked_headers(headers), context.idempotency_key
        )
        request.extensions["timeout"] = httpx2.Timeout(patience, connect=connect).as_dict()
        try:
            return self._exchange(request, time.monotonic() + patience, secrets)
        except _NEVER_SENT as error:
            failure = self._turned_away(f"Cannot reach {self.url.host}: {secrets.hide(str(error))}")
        except httpx2.HTTPError as error:
            failure = self._unsure(f"No whole reply from {self.url.host}: {secrets.hide(describe(error))}")
        raise failure  # Outside the handlers: the original holds the request, and with it the secrets.

    def _as_json_or_query(self, arguments: JsonObject, context: ToolContext) -> RequestParts:
        rest = {name: value for name, value in arguments.items() if name not in self.url.names}
        if self._method in _BODY_METHODS:
            return RequestParts(arguments, {}, {"content-type": "application/json"}, to_json(rest).encode())
        return RequestParts(arguments, rest, {}, None)

    def _request(self, parts: RequestParts, given: dict[str, str], key: str) -> httpx2.Request:
        headers = {"accept": "application/json, */*;q=0.8", "user-agent": "snowland-agent-base"}
        if self._writes and self._key_header and key:
            headers[self._key_header.lower()] = key
        try:
            return httpx2.Request(
                self._method,
                self.url.fill(parts.path, parts.query),
                headers=headers | parts.headers | url_login(self._given_url) | given,
                content=parts.content,
            )
        except httpx2.InvalidURL:
            raise ToolError("The arguments make a URL that is too long or invalid.") from None

    def _exchange(self, request: httpx2.Request, deadline: float, secrets: Secrets) -> object:
        for _ in range(MAX_REDIRECTS + 1):
            with closing(self._clients.send(request)) as response:
                following = self._redirected(request, response)
                if following is None:
                    return self._outcome(response, deadline, secrets)
            request = following
        raise ToolError(f"{self.url.host} redirected more than {MAX_REDIRECTS} times.")

    def _redirected(self, request: httpx2.Request, response: httpx2.Response) -> httpx2.Request | None:
        """The request to send next: only to the same origin, and only where that cannot repeat a write."""
        if response.next_request is None or not (self._only_reads or response.status_code in (307, 308)):
            return None
        url = response.next_request.url
        if (url.scheme, url.netloc) != (request.url.scheme, request.url.netloc):
            return None
        return httpx2.Request(
            request.method,
            url,
            headers=request.headers,
            content=request.content,
            extensions=request.extensions,
        )

    def _outcome(self, response: httpx2.Response, deadline: float, secrets: Secrets) -> object:
        status = response.status_code
        try:
            body = secrets.hide(_decoded(_read(response, deadline), response))
        except (httpx2.HTTPError, ToolError) as error:
            if response.is_success and not self._writes:
                raise
            problem = f"the reply could not be read: {secrets.hide(describe(error))}"
            if response.is_success or status == 409:
                raise self._unsure(f"HTTP {status}, but {problem}") from None
            body = problem
        if not response.is_success:
            raise self._failure(response, excerpt(as_text(body), 1000))
        if self._writes and _is_no_receipt(body):
            raise OutcomeUnknownError(
                f"HTTP {status}, but the reply is unreadable: {excerpt(str(body), 200)}"
            )
        return {"status": status} if body == "" else body

    def _failure(self, response: httpx2.Response, detail: str) -> Exception:
        status = response.status_code
        if response.is_redirect:
            detail = "This redirect is not followed; give the tool the final URL."
        message = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}: {detail}".rstrip(": ")
        # A server that broke, or a gateway that lost it, may have done the work. So may a form that moves on.
        if status >= 500 or (self._writes and status in (302, 303)):
            return self._unsure(message)
        if (
            status == 409
            and self._writes
            and ("retry-after" in response.headers or _STILL_WORKING.search(detail))
        ):
            return self._unsure(message)
        return self._turned_away(message) if status in _TRY_LATER else ToolError(message)

    def _turned_away(self, message: str) -> Exception:
        """Nothing has happened. A call that is safe to repeat may try again."""
        return ToolError(message) if self._effect == "write" else ConnectionRefusedError(message)

    def _unsure(self, message: str) -> Exception:
        return ConnectionError(message) if self._only_reads else OutcomeUnknownError(message)


def _is_no_receipt(body: object) -> bool:
    """Whether a reply is broken JSON, or a web page such as a gateway sends in the service's place."""
    if not isinstance(body, str) or not body.strip():
        return False
    return body.lstrip().startswith(("{", '["', "[{")) or _WEB_PAGE.match(body) is not None


def _read(response: httpx2.Response, deadline: float) -> bytes:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            raise ToolError(f"The reply is larger than {MAX_RESPONSE_BYTES:,} bytes.")
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("the reply is too slow")
    return bytes(content)


def _decoded(content: bytes, response: httpx2.Response) -> object:
    """JSON where it is JSON, whatever its content type says; else text."""
    kind = response.headers.get("content-type", "").lower()
    if content and kind.startswith(_BINARY) and content[:1] not in b"{[":
        return f"[{kind}, {len(content):,} bytes]"
    text = _text(content, response.charset_encoding).removeprefix("\ufeff")
    if "json" in kind or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return plain(json.loads(text))
    return text


def _text(content: bytes, declared: str | None) -> str:
    for encoding in (declared or "utf-8", "utf-8", "gb18030"):
        with suppress(LookupError, ValueError):
            return content.decode(encoding)
    return content.decode(errors="replace")
