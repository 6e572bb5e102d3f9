"""An HTTP endpoint as a tool. It tells a call that failed from one that may have happened."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigurationError, OutcomeUnknownError, ToolError, describe
from ..core.plain import plain, to_json
from ..core.text import excerpt
from ..tools import WRITING, Effect, Tool, ToolContext, as_tool
from ..tools.json_schema import check_shape, tidy
from .secrets import Secrets, Values, checked_headers, revealed, url_login
from .url_template import UrlTemplate

if TYPE_CHECKING:
    import httpx

    from ..llm.pool import Pool

MAX_RESPONSE_BYTES = 10_000_000
MAX_REDIRECTS = 5
CONNECT_SECONDS = 10.0
# A write is listened to for this long even after its timeout, so that a late reply can still be recorded.
LATE_SECONDS = 300.0

_READING_METHODS = ("GET", "HEAD")
_BODY_METHODS = ("POST", "PUT", "PATCH")
_METHODS = (*_READING_METHODS, *_BODY_METHODS, "DELETE")
_TRY_LATER = (408, 425, 429)
_BINARY = ("image/", "audio/", "video/", "application/pdf", "application/zip", "application/octet-stream")


def http_tool(
    name: str,
    url: str,
    *,
    method: str = "GET",
    parameters: Any = None,
    headers: Values | Callable[[ToolContext], Values] | None = None,
    query: Mapping[str, Any] | None = None,
    effect: Effect | None = None,
    idempotency_header: str | None = "Idempotency-Key",
    **options: Any,
) -> Tool:
    """A tool that calls one endpoint. GET and HEAD read; other methods write, unless `effect` says otherwise.

    Arguments fill the URL's `{placeholders}`. The others in `parameters` (a JSON Schema or a pydantic model)
    become the JSON body of a POST, PUT or PATCH, or else the query. The model never sees `headers` and
    `query`, which go with every request. The other options are those of `Tool`.
    """
    method = str(method).upper()
    if method not in _METHODS:
        raise ConfigurationError(f"Tool {name!r} has the method {method!r}; use {', '.join(_METHODS)}.")
    effect = effect or ("read" if method in _READING_METHODS else "write")
    endpoint = _Endpoint(method, url, headers or {}, query or {}, effect in WRITING, idempotency_header)

    def request(*, _tool_context: ToolContext | None = None, **arguments: Any) -> Any:
        return endpoint.call(plain(arguments), _tool_context or ToolContext(), made.timeout)

    request.snowland_release = lambda agent: endpoint.pool.close()  # type: ignore[attr-defined]
    made = as_tool(request, name, parameters=_with_names(parameters, endpoint.url), effect=effect, **options)
    return made


def _with_names(parameters: Any, url: UrlTemplate) -> Any:
    """The parameters, with each placeholder that they leave out as required text."""
    if parameters is not None and not isinstance(parameters, dict):
        fields = {info.alias or key for key, info in getattr(parameters, "model_fields", {}).items()}
        if missing := [name for name in url.names if name not in fields]:
            raise ConfigurationError(f"The URL has {{{missing[0]}}}, but `parameters` has no such field.")
        return parameters
    check_shape(parameters or {})
    schema = tidy(parameters or {})
    listed = schema.get("properties", {})
    added = {name: {"type": "string"} for name in url.names if name not in listed}
    required = list(dict.fromkeys([*url.path_names, *added, *schema.get("required", ())]))
    if parameters and "properties" not in schema:
        schema.setdefault("additionalProperties", True)
    return {**schema, "properties": added | listed, **({"required": required} if required else {})}


@lru_cache(maxsize=256)
def _pool(origin: str) -> "Pool":
    """Bare transports, not a client: that would log URLs with their keys, and share cookies between users."""
    import httpx

    from ..llm.pool import Pool

    try:
        return Pool(httpx.URL(origin))
    except httpx.InvalidURL as error:
        raise ConfigurationError(f"The URL is invalid: {error}") from None


class _Endpoint:
    def __init__(
        self,
        method: str,
        url: str,
        headers: Values | Callable[[ToolContext], Values],
        query: Mapping[str, Any],
        writes: bool,
        key_header: str | None,
    ) -> None:
        self.url = UrlTemplate(url, {key: plain(revealed(value)) for key, value in query.items()})
        self.pool = _pool(self.url.origin)
        self._method, self._given_url, self._headers, self._query = method, url, headers, query
        self._writes, self._key_header = writes, key_header
        if not callable(headers):
            checked_headers(headers)

    def call(self, arguments: dict[str, Any], context: ToolContext, timeout: float | None) -> Any:
        import httpx

        headers = self._headers(context) if callable(self._headers) else self._headers
        secrets = Secrets(self._given_url, headers, self._query)
        patience = max(timeout or 0, LATE_SECONDS) if self._writes else timeout or LATE_SECONDS
        # Well inside the tool's timeout, so that an unreachable server is a failure, not an unknown.
        connect = min(CONNECT_SECONDS, (timeout or patience) / 2)
        request = self._request(arguments, checked_headers(headers), context.idempotency_key)
        request.extensions["timeout"] = httpx.Timeout(patience, connect=connect).as_dict()
        try:
            return self._exchange(request, time.monotonic() + patience, secrets)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            failure: Exception = ConnectionError(f"Cannot reach {self.url.host}: {secrets.hide(str(error))}")
        except httpx.HTTPError as error:
            failure = self._unsure(f"No whole reply from {self.url.host}: {secrets.hide(describe(error))}")
        raise failure  # Outside the handlers: the original holds the request, and with it the secrets.

    def _request(self, arguments: dict[str, Any], given: dict[str, str], key: str) -> "httpx.Request":
        import httpx

        rest = {name: value for name, value in arguments.items() if name not in self.url.names}
        headers = {"accept": "application/json, */*;q=0.8", "user-agent": "snowland-agent-base"}
        if self._writes and self._key_header and key:
            headers[self._key_header.lower()] = key
        has_body = self._method in _BODY_METHODS
        if has_body:
            headers["content-type"] = "application/json"
        try:
            return httpx.Request(
                self._method,
                self.url.fill(arguments, {} if has_body else rest),
                headers=headers | url_login(self._given_url) | given,
                content=to_json(rest).encode() if has_body else None,
            )
        except httpx.InvalidURL:
            raise ToolError("The arguments make a URL that is too long or invalid.") from None

    def _exchange(self, request: "httpx.Request", deadline: float, secrets: Secrets) -> Any:
        for _ in range(MAX_REDIRECTS + 1):
            transport = self.pool.take()
            try:
                with closing(transport.handle_request(request)) as response:
                    following = _redirected(request, response, self._writes)
                    if following is None:
                        return self._outcome(response, deadline, secrets)
            finally:
                self.pool.put(transport)
            request = following
        raise ToolError(f"{self.url.host} redirected more than {MAX_REDIRECTS} times.")

    def _outcome(self, response: "httpx.Response", deadline: float, secrets: Secrets) -> Any:
        import httpx

        status = response.status_code
        try:
            body = secrets.hide(_decoded(_read(response, deadline), response))
        except (httpx.HTTPError, ToolError) as error:
            if response.is_success and not self._writes:
                raise
            body = f"HTTP {status}; the reply could not be read: {secrets.hide(describe(error))}"
        if response.is_success:  # For a write the status is what counts, whatever became of the body.
            return {"status": status} if body == "" else body
        detail = excerpt(body if isinstance(body, str) else to_json(body), 1000)
        if response.is_redirect:
            detail = "This redirect is not followed; give the tool the final URL."
        message = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}: {detail}".rstrip(": ")
        # A server that broke, or a gateway that lost it, may have done the work. So may a form that moves on.
        if status >= 500 or (self._writes and status in (302, 303)):
            raise self._unsure(message)
        raise ConnectionError(message) if status in _TRY_LATER else ToolError(message)

    def _unsure(self, message: str) -> Exception:
        only_reads = self._method in _READING_METHODS and not self._writes
        return ConnectionError(message) if only_reads else OutcomeUnknownError(message)


def _redirected(request: "httpx.Request", response: "httpx.Response", writes: bool) -> "httpx.Request | None":
    """The request to send next: only to the same origin, and only where that cannot repeat a write."""
    import httpx

    repeatable = request.method in _READING_METHODS and not writes
    if not response.has_redirect_location or not (repeatable or response.status_code in (307, 308)):
        return None
    try:
        url = request.url.join(response.headers["location"])
    except (httpx.InvalidURL, ValueError):
        return None
    if (url.scheme, url.netloc) != (request.url.scheme, request.url.netloc):
        return None
    return httpx.Request(
        request.method, url, headers=request.headers, content=request.content, extensions=request.extensions
    )


def _read(response: "httpx.Response", deadline: float) -> bytes:
    import httpx

    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            raise ToolError(f"The reply is larger than {MAX_RESPONSE_BYTES:,} bytes.")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the reply is too slow")
    return bytes(content)


def _decoded(content: bytes, response: "httpx.Response") -> Any:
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
