"""What a tool's error, or a result that reports one, says about whether its work was done.

Libraries' errors are told by their names and attributes, so that none has to be imported.
"""

import re
import socket
import ssl
from collections.abc import Iterator, Mapping

from ..core.errors import OutcomeUnknownError, ToolError

_LOST_REPLY = ("Timeout", "ReadError", "WriteError", "RemoteProtocolError", "Disconnected", "IncompleteRead")
_NEVER_SENT = {
    "ConnectError",
    "ConnectTimeout",
    "ConnectTimeoutError",
    "PoolTimeout",
    "NewConnectionError",
    "ClientConnectorError",
    "UnsupportedProtocol",
}
# A timeout, a conflict with a request in progress, and a proxy that gave up: none says how it ended.
_UNDECIDED_STATUSES = (408, 409, 425, 499)
# These come before a service looks at the request, so they say nothing of an earlier one with its key.
_TURNED_AWAY_STATUSES = (401, 407, 429)
_MAX_CAUSES = 8

_SOUNDS_UNDECIDED = re.compile(
    r"timed? ?out|unknown (?:outcome|result)|gateway|HTTP 5\d\d|超时", re.IGNORECASE
)


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and those that it stands for. One that was merely being handled at the time is not."""
    cause: object = error
    for _ in range(_MAX_CAUSES):
        if not isinstance(cause, BaseException):
            return
        yield cause
        # `requests` and `urllib` wrap their causes in these two ways.
        wrapped = (cause.__cause__, getattr(cause, "reason", None), *cause.args[:1])
        cause = next((each for each in wrapped if isinstance(each, BaseException)), None)


def _status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "http_status", "status"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 300 <= status < 600:
                return status
    return None


def _was_never_sent(error: BaseException) -> bool:
    if isinstance(error, ConnectionRefusedError | socket.gaierror | ssl.SSLCertVerificationError):
        return True
    return any(kind.__name__ in _NEVER_SENT for kind in type(error).__mro__)


def is_refusal(error: BaseException) -> bool:
    """Whether the tool, or the service behind it, looked at the call and said no."""
    if isinstance(error, BaseExceptionGroup):
        return all(isinstance(each, ToolError) for each in error.exceptions)
    if isinstance(error, OutcomeUnknownError):
        return False
    if isinstance(error, ToolError) or type(error).__name__ == "ToolException":  # The latter is LangChain's.
        return True
    status = next(filter(None, map(_status, _causes(error))), 0)
    return 400 <= status < 500 and status not in _UNDECIDED_STATUSES + _TURNED_AWAY_STATUSES


def shows_nothing_happened(error: BaseException) -> bool:
    """A write that raises has an unknown outcome, unless this holds."""
    if isinstance(error, OutcomeUnknownError):
        return False
    causes = list(_causes(error))
    is_turned_away = any(_status(cause) in _TURNED_AWAY_STATUSES for cause in causes)
    return is_refusal(error) or is_turned_away or any(map(_was_never_sent, causes))


def may_have_acted(error: BaseException) -> bool:
    """Whether an error is of the kind that follows work done: a timeout, a lost reply or a server's error."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(may_have_acted, error.exceptions))
    if shows_nothing_happened(error):
        return False
    for cause in _causes(error):
        if isinstance(cause, OutcomeUnknownError | TimeoutError | ConnectionResetError | BrokenPipeError):
            return True
        is_lost = any(part in kind.__name__ for kind in type(cause).__mro__ for part in _LOST_REPLY)
        if is_lost or (_status(cause) or 0) >= 500:
            return True
    handled = None if error.__suppress_context__ else error.__context__
    return handled is not None and may_have_acted(handled)


def reports_failure(result: object) -> bool:
    """Whether a tool returned its failure instead of raising it, as in `{"success": False}`."""
    if isinstance(result, str):
        return re.match(r"\s*(?:error|failed|错误|失败)\s*[:：]", result, re.IGNORECASE) is not None
    if not isinstance(result, Mapping):
        return False
    flags = [result[name] for name in ("success", "ok") if isinstance(result.get(name), bool)]
    if flags:
        return not flags[0]
    status = result.get("status")
    if isinstance(status, str) and status.lower() in ("failed", "failure", "error", "失败"):
        return True
    return bool(result.get("error")) and set(result) <= {"error", "code", "message", "detail"}


def sounds_undecided(failure: str) -> bool:
    """Whether a failure that a tool returned leaves open that its work was done."""
    return _SOUNDS_UNDECIDED.search(failure) is not None
