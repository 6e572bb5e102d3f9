"""Credentials of outside tools: checked before they are sent, and removed from whatever comes back."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from pydantic import SecretStr

from ..core.errors import ConfigurationError

HIDDEN = "[hidden]"
Values = Mapping[str, str | SecretStr]

_SECRET_NAME = re.compile("auth|key|token|secret|pass|cookie|sign|credential|session", re.IGNORECASE)
_PUBLIC_NAME = re.compile("accept|content-|user-agent", re.IGNORECASE)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Hiding every value would also blank "json" or "2024-06-01" in results.
_LONG_ENOUGH, _TOO_SHORT = 16, 4


def revealed(value: Any) -> Any:
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def checked_headers(headers: Values) -> dict[str, str]:
    """Checked here because an HTTP library's own error would quote the value."""
    checked = {}
    for name, given in headers.items():
        value = revealed(given)
        value = value.strip() if isinstance(value, str) else None
        if value is None or not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ConfigurationError(f"Header {name!r} needs a plain name and one line of ASCII text.")
        checked[name.lower()] = value
    return checked


def url_login(url: str) -> dict[str, str]:
    """The header for a URL's `user:password@`."""
    parts = urlsplit(url)
    if parts.username is None:
        return {}
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


class Secrets:
    """The secrets among a URL's settings and other named values, in the spellings that a server echoes."""

    def __init__(self, url: str, *named: Mapping[str, Any]) -> None:
        parts = urlsplit(url)
        pairs: list[tuple[str, Any]] = [("password", unquote(parts.password or "")), *url_login(url).items()]
        pairs += [pair for pair in parse_qsl(parts.query) if "{" not in pair[1]]
        pairs += [pair for values in named for pair in values.items()]
        found = {form for name, value in pairs if _is_secret(name, value) for form in _spellings(value)}
        self._spellings = sorted((form for form in found if len(form) >= _TOO_SHORT), key=len, reverse=True)

    def hide(self, value: Any) -> Any:
        """A text or JSON value without them."""
        if isinstance(value, str):
            for spelling in self._spellings:
                value = value.replace(spelling, HIDDEN)
        elif self._spellings and isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        elif self._spellings and isinstance(value, list):
            return [self.hide(item) for item in value]
        return value


def _is_secret(name: str, value: Any) -> bool:
    if isinstance(value, SecretStr) or _SECRET_NAME.search(name):
        return True
    return isinstance(value, str) and len(value) >= _LONG_ENOUGH and not _PUBLIC_NAME.match(name)


def _spellings(value: Any) -> Iterable[str]:
    whole = str(revealed(value)).strip()
    for text in (whole, whole.rpartition(" ")[2]):  # Also the token of "Bearer <token>".
        yield from (text, quote(text, safe=""), quote_plus(text), text.replace("/", "\\/"))
