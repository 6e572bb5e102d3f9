"""What a client is told when a request fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..core.errors import (
    ApprovalError,
    HandoffError,
    InputError,
    LedgerError,
    ThreadAccessError,
    ThreadBusyError,
    describe,
)
from ..state.run import log

_CLOSED = ("approved", "rejected", "expired", "withdrawn")
_NOT_YOURS = ("own_request", "wrong_role", "needs_name")


class Refusal(Exception):
    """An error whose message is meant for the client."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message

    def to_dict(self, request_id: str) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "request_id": request_id}

    @property
    def headers(self) -> dict[str, str]:
        if self.status in (429, 503):
            return {"Retry-After": "1"}
        return {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}


def not_found(what: str) -> Refusal:
    """The same words for what is someone else's as for what does not exist."""
    return Refusal(404, "not_found", f"There is no such {what}.")


def invalid(error: InputError) -> Refusal:
    return Refusal(422, "invalid", str(error))


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """For calls in which an `InputError` can only be the request's fault, so that its text may be shown."""
    try:
        yield
    except InputError as error:
        raise invalid(error) from None


def shutting_down() -> Refusal:
    return Refusal(503, "shutting_down", "This worker is shutting down; send the request again.")


def refusal_for(error: BaseException, request_id: str, debug: bool) -> Refusal:
    """What a client may know of an error. The rest goes to the log, under the request's id."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ThreadAccessError):
        return not_found("thread")
    if isinstance(error, ThreadBusyError):
        return Refusal(429, "thread_busy", "Another run holds this thread; try again when it has ended.")
    if isinstance(error, HandoffError):
        return Refusal(409, "taken", str(error))
    if isinstance(error, ApprovalError):
        return _refused_decision(error)
    log.error("Request %s failed.", request_id, exc_info=error)
    cause = f" {describe(error)}" if debug else ""
    if isinstance(error, LedgerError):
        return Refusal(503, "storage", f"The service cannot use its storage at the moment.{cause}")
    return Refusal(
        500, "internal", f"The service failed; its log has the cause under this request id.{cause}"
    )


def _refused_decision(error: ApprovalError) -> Refusal:
    if error.status in _CLOSED:
        return Refusal(409, f"already_{error.status}", str(error))
    if error.status in _NOT_YOURS:
        return Refusal(403, error.status, str(error))
    code = error.status if error.status in ("already_voted", "changed") else "cannot_decide"
    return Refusal(409, code, str(error))
