"""What a tool's error, or a result that reports one, says about whether its work was done.

Libraries' errors are told by their names and attributes, so that none has to be imported.
"""

import json
import re
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import suppress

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

_VERDICTS = ("status", "result", "code", "returncode", "resultcode")
_FAILED = ("fail", "failed", "failure", "error", "失败")
_REFUSED = ("declined", "rejected", "denied", "refused", "拒绝", "已拒绝", "被拒绝")
_EMPTY = ("", "none", "false", "0", "[]", "{}")
_OPENS_WITH_AN_ERROR = re.compile(r"\s*(?:error|failed|错误|失败)\s*(?:[:：]|- )", re.IGNORECASE)
_OPENS_WITH_A_REFUSAL = re.compile(
    r"\s*(?:sorry, |抱歉，)?(?:(?:[a-z]+ ){0,2}failed\s*(?:[:.,(-]|to |for |because |$)"
    r"|(?:unable to|cannot|could not) "
    r"|[^\W\d]{0,6}失败|无法|<Response \[[45]\d\d)",
    re.IGNORECASE,
)
_BAD_ENDING = re.compile(r"[45]\d\d|unknown|timeout")
_TELLS_OF_SUCCESS = re.compile(r"\b(?:but|succe\w+|done|completed|issued)\b|成功|但", re.IGNORECASE)
_REFUSES_BY_DESIGN = re.compile(
    "reject|declin|deny|refus|review|decide|respond|status|拒|驳|审", re.IGNORECASE
)
_NAMES_A_RECEIPT = re.compile("^id$|receipt|reference|slip|transaction|confirmation")

_SOUNDS_UNDECIDED = re.compile(
    r"timed? ?out|unknown (?:outcome|result)|\"unknown\"|gateway|(?:server|internal|system)[ _]?error"
    r"|(?:http|status|code|response|error)\W{1,4}(?:5\d\d|408|409)\b(?![.,]\d)"
    r"|connection (?:was )?(?:reset|aborted|closed|lost)|disconnected|broken pipe|no response"
    r"|超时|中断|未知|(?:系统|网络|服务器?|内部)(?:繁忙|异常|错误)",
    re.IGNORECASE,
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
    fields = _fields_of(result)
    if not fields:
        return isinstance(result, str) and _OPENS_WITH_AN_ERROR.match(result) is not None
    for name in ("success", "ok"):
        if fields.get(name) in ("true", "1", "false", "0"):
            return fields[name] in ("false", "0")
    if any(fields.get(name) in _FAILED for name in _VERDICTS) or fields.get("iserror") == "true":
        return True
    if re.fullmatch(r"-?[1-9]\d*", fields.get("errcode", "")):  # WeChat and DingTalk give 0 for a success.
        return True
    return _has_an_error(fields) and set(fields) <= {"error", "errors", "code", "message", "detail"}


def write_reports_failure(tool: str, result: object) -> bool:
    """A write has more ways to say no. From a look-up, "declined" or False would be a plain fact."""
    flag = result[0] if isinstance(result, list | tuple) and len(result) == 2 else result
    if flag is False or reports_failure(result):
        return True
    fields = _fields_of(result)
    if not fields:
        text = result if isinstance(result, str) else ""
        return _OPENS_WITH_A_REFUSAL.match(text) is not None and not _TELLS_OF_SUCCESS.search(text)
    if "success" in fields or "ok" in fields:
        return False
    verdicts = [fields[name] for name in _VERDICTS if name in fields]
    if any(_BAD_ENDING.fullmatch(fields.get(name, "")) for name in ("status", "statuscode", "httpstatus")):
        return True
    if any(each in _REFUSED for each in verdicts):
        return not _REFUSES_BY_DESIGN.search(tool)
    verb = re.split(r"[_.-]|(?<=[a-z])(?=[A-Z])", tool)[0].lower()
    if any(fields.get(verb + ending) == "false" for ending in ("d", "ed", "led", "red")):
        return True
    # An error beside a receipt may be about something else, such as the email that should have followed.
    has_a_receipt = any(verb in name or _NAMES_A_RECEIPT.search(name) for name in fields)
    return _has_an_error(fields) and not (verdicts or has_a_receipt or "true" in fields.values())


def _fields_of(result: object) -> dict[str, str]:
    """An object's fields in one spelling. MCP servers and many clients give the object as JSON text."""
    if isinstance(result, str) and result.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    if not isinstance(result, Mapping):
        return {}
    return {str(name).lower().replace("_", ""): str(value).lower() for name, value in result.items()}


def _has_an_error(fields: Mapping[str, str]) -> bool:
    return any(fields.get(name, "") not in _EMPTY for name in ("error", "errors"))


def sounds_undecided(failure: str) -> bool:
    """Whether a failure that a tool returned leaves open that its work was done."""
    return _SOUNDS_UNDECIDED.search(failure) is not None
