"""Requests, responses and routes, as the service sees them under either web framework."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..core.errors import (
    ApprovalError,
    InputError,
    LedgerError,
    ThreadAccessError,
    ThreadBusyError,
    describe,
)
from ..core.plain import to_json
from ..state.run import log
from .options import Principal

if TYPE_CHECKING:
    from .following import Follower
    from .service import Service


class Headers(Mapping[str, str]):
    """Names match in any case."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values = {name.lower(): value for name, value in pairs}

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass
class Incoming:
    """What a framework hands over. `read(limit)` stops as soon as it has more than `limit` bytes."""

    headers: Headers
    id: str
    query: Mapping[str, str]
    read: Callable[[int], Awaitable[bytes]]


@dataclass
class Request:
    """A request that has passed its route's checks. `id` is the path's, and `data` the body or query."""

    service: "Service"
    request_id: str
    headers: Headers
    id: str
    data: Any = None
    _principal: Principal | None = None

    @property
    def principal(self) -> Principal:
        assert self._principal is not None, "This route is open, so nobody was authenticated."
        return self._principal


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    events: "Follower | None" = None  # Sent in place of the body. The framework must close it.


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    body = to_json(value).encode(errors="replace")
    return Response(status, body, {"Content-Type": "application/json", **(headers or {})})


Handler = Callable[[Request], Awaitable[Any]]
OPEN, USER = "open", "user"


@dataclass(frozen=True)
class Route:
    method: str
    path: str  # With `{id}`, or `{id:path}` where an id may hold slashes.
    handler: Handler  # Returns a `Response`, or a JSON value.
    access: str = USER  # `OPEN`, `USER` or a role.
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    returns: Any = None
    streams: bool = False
    header: str | None = None  # One that it reads, for the OpenAPI document.


class Refusal(Exception):
    """An error whose message is meant for the client."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    def to_dict(self, request_id: str) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "request_id": request_id}

    def response(self, request_id: str) -> Response:
        headers = {"Retry-After": "1"} if self.status in (429, 503) else {}
        headers |= {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        return json_response({"error": self.to_dict(request_id)}, self.status, headers)


def not_found(what: str) -> Refusal:
    """The same words for what is someone else's as for what does not exist."""
    return Refusal(404, "not_found", f"There is no such {what}.")


def invalid(error: InputError) -> Refusal:
    return Refusal(422, "invalid", str(error))


def refusal_for(error: BaseException, request_id: str, debug: bool) -> Refusal:
    """What a client may know of an error. The rest goes to the log, under the request's id."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ThreadAccessError):
        return not_found("thread")
    if isinstance(error, ThreadBusyError):
        return Refusal(429, "thread_busy", "Another run holds this thread; try again when it has ended.")
    if isinstance(error, ApprovalError) and error.status in ("approved", "rejected", "expired"):
        return Refusal(409, f"already_{error.status}", str(error))
    log.error("Request %s failed.", request_id, exc_info=error)
    cause = f" {describe(error)}" if debug else ""
    if isinstance(error, LedgerError):
        return Refusal(503, "storage", f"The service cannot use its storage at the moment.{cause}")
    return Refusal(
        500, "internal", f"The service failed; its log has the cause under this request id.{cause}"
    )
