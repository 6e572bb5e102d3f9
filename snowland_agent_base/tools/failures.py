"""What a tool's error says about whether its work was done."""

from ..core.errors import OutcomeUnknownError

# Raised when a request may have reached its service. By name, so that no HTTP library is imported.
_LOST_REPLY = ("Timeout", "ReadError", "WriteError", "RemoteProtocolError", "Disconnected", "IncompleteRead")
_NEVER_SENT = ("ConnectTimeout", "PoolTimeout")


def may_have_happened(error: BaseException) -> bool:
    """Whether an error leaves open that the call did its work: a timeout, or a reply that was lost."""
    if not isinstance(error, Exception):
        return True
    cause: BaseException | None = error
    for _ in range(8):
        if cause is None or type(cause).__name__ in _NEVER_SENT:
            return False
        if isinstance(cause, OutcomeUnknownError | TimeoutError | ConnectionResetError | BrokenPipeError):
            return True
        if any(part in kind.__name__ for kind in type(cause).__mro__ for part in _LOST_REPLY):
            return True
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return False
