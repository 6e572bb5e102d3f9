"""The errors that callers can catch. Each message names the cause and, where there is one, the remedy."""

import importlib
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Self


class SnowlandError(Exception):
    """Base of this package's errors. The command line prints these without a traceback."""


class ConfigurationError(SnowlandError, ValueError):
    """The agent, a model or a tool is set up in a way that cannot work."""


class InputError(SnowlandError, ValueError):
    """A message, history or file is empty, too large or malformed."""


class InputTypeError(InputError, TypeError):
    """A value is of the wrong type."""


class MissingExtraError(SnowlandError, ImportError):
    """An optional dependency is not installed."""


class ThreadAccessError(SnowlandError, PermissionError):
    """The thread belongs to another user."""


class ThreadBusyError(SnowlandError, TimeoutError):
    """Another run holds the thread, or took it over from this one."""


class ApprovalError(SnowlandError):
    """The request cannot be decided, or not by this person. `status` says why.

    Of the request: unknown, ambiguous, approved, rejected, expired, withdrawn, or changed by an edit.
    Of the person: own_request, wrong_role, already_voted or needs_name.
    """

    def __init__(self, message: str, status: str = "unknown") -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def not_open(cls, approval_id: str, record: Mapping[str, object] | None) -> Self:
        """The error for a request that does not exist, or has been decided."""
        if record is None:
            return cls(f"There is no approval {approval_id!r} here.")
        if record["status"] == "expired":
            return cls(f"Approval {approval_id} has expired; it must be requested again.", "expired")
        by = f" by {record['approver']}" if record["approver"] else ""
        return cls(f"Approval {approval_id} was already {record['status']}{by}.", str(record["status"]))

    @classmethod
    def changed(cls, approval_id: str) -> Self:
        """The error for a vote on arguments that have been edited since the voter saw them."""
        return cls(f"Approval {approval_id} was changed by someone else; look at it again.", "changed")


class HandoffError(SnowlandError):
    """Another member of staff has taken the conversation."""


class LedgerError(SnowlandError):
    """The ledger or the checkpointer cannot be read or written, so the run stopped."""


class FormatVersionError(LedgerError):
    """Stored data was written by a newer release. It has been left as it was."""


class OutcomeUnknownError(SnowlandError):
    """Raised by a writing tool that cannot tell whether its effect happened."""


class ScriptError(AssertionError):
    """A scripted model was asked more, or less, than its script says. An agent never falls back on this."""


class ToolError(SnowlandError):
    """Raised by a tool whose call certainly failed and would fail again, so it is not retried."""


class Aborted(BaseException):
    """Unwinds an aborted run. Not an `Exception`, so that retry loops and middleware let it pass."""


class Pause(BaseException):
    """Unwinds a call that must wait for approval. Not an `Exception`, for the same reason."""


_SECRET_NAME = r"[\w-]{0,40}(?:key|token|secret|passw(?:or)?d|pwd|sig(?:n|nature)?|credential|auth|session)"
_SECRETS = re.compile(
    rf"([?&;]{_SECRET_NAME}[\w-]{{0,20}}=)[^&\s'\"]+"
    r"|(://[^/\s:@]{0,200}:)[^/\s@]+(?=@)"
    r"|(\b(?:bearer|authorization\W{1,4}basic) )[\w.~+/=-]{8,}"
    r"|((?:api[_-]?key|[_-]token|secret|password)['\"]?(?:=|: )['\"]?)[\w.~+/=-]{8,}",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    """HTTP libraries quote the URL or the headers of a request that failed, credentials included."""
    return _SECRETS.sub(lambda found: f"{found[found.lastindex or 0]}[hidden]", text)


def describe(error: BaseException) -> str:
    """One bounded line about an error, for results and logs."""
    text = without_secrets(str(error).strip()[:4000])
    return (f"{type(error).__name__}: {text}" if text else type(error).__name__)[:2000]


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra ({module} is missing): "
            f'run pip install ".[{extra}]" in the snowland-agent-base checkout.'
        ) from error
