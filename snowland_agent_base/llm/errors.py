"""A provider's failures as LangChain's `ModelError` family, each with a `code` and one clear sentence."""

import re

from langchain_core import exceptions as standard

from ..core.errors import SnowlandError
from ..core.text import printable

MODERATED = "data_inspection_failed"

_MODERATION_CODES = {MODERATED, "content_filter", "content_policy_violation"}
_UNPAID_CODES = {"arrearage", "commodity_not_purchased", "prepaid_bill_overdue", "postpaid_bill_overdue"}
_OVERFLOW = re.compile(
    r"range of input length|context[ _](length|window|size)|prompt is too long|maximum model length"
    r"|input is too long|input token count.{0,40}exceeds|exceeded model token limit",
    re.I,
)
_MODERATION = re.compile(
    r"data_?inspection_?failed|content_filter|content_policy_violation|ResponsibleAIPolicyViolation"
    r"|content management policy|content filter|Content Exists Risk",
    re.I,
)


class ProviderError(standard.ModelError, SnowlandError):
    """`code` is the provider's, in snake case, or one of ours. `status` is the HTTP status, if one came."""

    def __init__(self, message: str, code: str = "", status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after: float | None = None
        self.was_retried = False  # So that the agent does not begin the retries again.


class AuthenticationError(ProviderError, standard.ModelAuthenticationError): ...


class PermissionDeniedError(ProviderError, standard.ModelPermissionDeniedError): ...


class InvalidRequestError(ProviderError, standard.ModelInvalidRequestError): ...


class NotFoundError(ProviderError, standard.ModelNotFoundError): ...


class RateLimitError(ProviderError, standard.ModelRateLimitError): ...


class ServerError(ProviderError, standard.ModelAPIError): ...


class UnreachableError(ProviderError, standard.ModelConnectionError): ...


class TimedOutError(ProviderError, standard.ModelTimeoutError): ...


class ContextOverflowError(ProviderError, standard.ContextOverflowError): ...


class IncompleteStreamError(ProviderError, standard.IncompleteStreamError): ...


_BY_STATUS: dict[int, tuple[type[ProviderError], str]] = {
    401: (AuthenticationError, "refused the API key, which is missing, wrong or from another region"),
    402: (PermissionDeniedError, "wants the account paid"),
    403: (PermissionDeniedError, "denied access"),
    404: (NotFoundError, "knows no such model or path, so check the model's name and base_url"),
    408: (TimedOutError, "timed out"),
    429: (RateLimitError, "is limiting requests"),
}


def refusal(host: str, status: int, body: object, key: str | None = None) -> ProviderError:
    """The error for a failure that a server declared, in OpenAI's shape, DashScope's, or plain text."""
    given, detail = _code_and_detail(body)
    if key:
        given = given.replace(key, "***")
        detail = detail.replace(key, "***")
    given = printable(given[:80])
    detail = printable(" ".join(detail[:2000].split())[:300]).rstrip(".")
    code = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", given).lower()
    # An error inside a stream comes with status 200, and sometimes has the real one as its code.
    meant = int(code) if status == 200 and re.fullmatch("[45][0-9][0-9]", code) else status
    if code in _MODERATION_CODES or "Content Exists Risk" in detail:
        kind: type[ProviderError] = InvalidRequestError
        what = "refused the content in moderation"
        code = MODERATED
    else:
        kind, what = _classify(meant, code, detail)
    label = f"HTTP {status}, {given}" if given else f"HTTP {status}"
    said = f": {detail}" if detail else ""
    error = kind(f"{host} {what} ({label}){said}.", code or f"http_{status}", status)
    if _is_unpaid(host, code, detail):
        error.is_retryable = False
    return error


def _code_and_detail(body: object) -> tuple[str, str]:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return "", str(body or "")
    inner = body.get("error") or body
    if not isinstance(inner, dict):
        return "", str(inner)
    code = inner.get("code") or inner.get("type") or ""
    detail = inner.get("message") or inner.get("detail") or ""
    return str(code), str(detail)


def _classify(status: int, code: str, detail: str) -> tuple[type[ProviderError], str]:
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if _OVERFLOW.search(f"{code} {detail}"):
        return ContextOverflowError, "found the prompt too long for the model"
    if code in _UNPAID_CODES:
        return _BY_STATUS[402]
    if 300 <= status < 400:
        return InvalidRequestError, "redirected the request, which is not followed, so correct base_url"
    if 400 <= status < 500 or code.startswith("invalid"):
        return InvalidRequestError, "refused the request"
    return ServerError, "failed"


def _is_unpaid(host: str, code: str, detail: str) -> bool:
    """Waiting does not mend these. `insufficient_quota` is money at OpenAI, but a rate at DashScope."""
    if code == "insufficient_quota" and host.endswith("openai.com"):
        return True
    return code in _UNPAID_CODES or ("quota" in code and re.search(r"\bfree\b", detail, re.I) is not None)


def is_moderated(error: Exception) -> bool:
    """Whether a provider's moderation raised this error, through whichever client."""
    return _MODERATION.search(f"{getattr(error, 'code', '')} {error}") is not None


def is_overflow(error: Exception) -> bool:
    """Whether the prompt was too long. Not every LangChain package has the standard error for that."""
    if isinstance(error, standard.ContextOverflowError):
        return True
    return not isinstance(error, ProviderError) and _OVERFLOW.search(str(error)) is not None


def malformed(what: str) -> ServerError:
    return ServerError(f"The model server sent {what}; is base_url an OpenAI-compatible API?", "bad_response")


def incomplete() -> IncompleteStreamError:
    return IncompleteStreamError(
        "The model's stream ended before its reply was finished.", "incomplete_stream"
    )


def timed_out(host: str, timeout: float) -> TimedOutError:
    return TimedOutError(f"{host} did not answer in time (timeout={timeout:g}).", "timeout")


def unreachable(host: str, error: Exception) -> UnreachableError:
    cause = str(error).rstrip(".") or type(error).__name__
    return UnreachableError(f"The connection to {host} failed: {cause}.", "connection_failed")
