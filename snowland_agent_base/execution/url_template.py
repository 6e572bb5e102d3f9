"""A URL with `{placeholders}` whose values stay values: they cannot change what is around them."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from ..core.errors import ConfigurationError, ToolError
from ..core.plain import as_text

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class UrlTemplate:
    def __init__(self, url: str, fixed_query: Mapping[str, object]) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, AttributeError):
            valid = False
        if not valid or "{" in parts.netloc:  # The URL is not quoted: it may hold a key.
            raise ConfigurationError("The URL must begin with http:// or https:// and a fixed, valid host.")
        self.host = parts.netloc.rpartition("@")[2]
        self.origin = f"{parts.scheme}://{self.host}"
        self._path = parts.path
        self._query = parse_qsl(parts.query, keep_blank_values=True)
        self._fixed = dict(fixed_query)
        self.path_names = _PLACEHOLDER.findall(parts.path)
        in_query = [name for _, value in self._query for name in _PLACEHOLDER.findall(value)]
        self.names = list(dict.fromkeys(self.path_names + in_query))
        self.query_keys = {*dict(self._query), *self._fixed}

    def fill(self, values: Mapping[str, object], more_query: Mapping[str, object]) -> str:
        if taken := self.query_keys & more_query.keys():
            raise ToolError(f"The argument {min(taken)!r} cannot be set.")
        path = _PLACEHOLDER.sub(lambda found: _segment(found[1], values.get(found[1])), self._path)
        pairs: list[tuple[str, object]] = []
        for key, template in self._query:
            names = _PLACEHOLDER.findall(template)
            if names and template == f"{{{names[0]}}}":
                pairs.append((key, values.get(names[0])))
            elif all(values.get(name) is not None for name in names):
                pairs.append((key, _PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), template)))
        flat = [
            (key, as_text(item))
            for key, value in (*pairs, *self._fixed.items(), *more_query.items())
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        return self.origin + path + (f"?{urlencode(flat, quote_via=quote)}" if flat else "")


def _segment(name: str, value: object) -> str:
    text = "" if value is None else as_text(value)
    # Escaping is not enough for these: dots need none, and some proxies unescape before they resolve "..".
    if not text.strip() or any(part in (".", "..") for part in re.split(r"[/\\;]", text)):
        raise ToolError(f"The argument {name!r} goes into a URL's path, so it cannot be empty, '.' or '..'.")
    return quote(text, safe="")
