"""Credentials of outside tools: checked before they are sent, and removed from whatever comes back."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import overload
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from pydantic import SecretStr

from ..core.errors import ConfigurationError

HIDDEN = "[hidden]"
Values = Mapping[str, str | SecretStr]

_SECRET_NAME = re.compile("auth|key|token|secret|pass|cookie|sign|credential|session", re.IGNORECASE)
_PUBLIC_NAME = re.compile("accept|content-|user-agent", re.IGNORECASE)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Hiding every value would also blank "json" or "2024-06-01" in results.
_LONG_ENOUGH = 16
_TOO_SHORT = 4


def revealed(value: object) -> object:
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

    def __init__(self, url: str, *named: Mapping[str, object]) -> None:
        parts = urlsplit(url)
        pairs: list[tuple[str, object]] = [
            ("password", unquote(parts.password or "")),
            *url_login(url).items(),
        ]
        pairs += [pair for pair in parse_qsl(parts.query) if "{" not in pair[1]]
        pairs += [pair for values in named for pair in values.items()]
        found = {form for name, value in pairs if _is_secret(name, value) for form in _spellings(value)}
        self._spellings = sorted((form for form in found if len(form) >= _TOO_SHORT), key=len, reverse=True)

    @overload
    def hide(self, value: str) -> str: ...

    @overload
    def hide(self, value: object) -> object: ...

    def hide(self, value: object) -> object:
        """A text or JSON value without them."""
        if isinstance(value, str):
            text = value
            for spelling in self._spellings:
                text = text.replace(spelling, HIDDEN)
            return text
        if self._spellings and isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if self._spellings and isinstance(value, list):
            return [self.hide(item) for item in value]
        return value


def _is_secret(name: str, value: object) -> bool:
    if isinstance(value, SecretStr) or _SECRET_NAME.search(name):
        return True
    return isinstance(value, str) and len(value) >= _LONG_ENOUGH and not _PUBLIC_NAME.match(name)


def _spellings(value: object) -> Iterable[str]:
    whole = str(revealed(value)).strip()
    for text in (whole, whole.rpartition(" ")[2]):  # Also the token of "Bearer <token>".
        yield from (text, quote(text, safe=""), quote_plus(text), text.replace("/", "\\/"))
