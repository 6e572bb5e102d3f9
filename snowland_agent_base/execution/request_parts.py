"""The seam at which an `http_tool`'s arguments are placed in a request."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..core.plain import JsonObject
from ..tools import ToolContext


class RequestParts(NamedTuple):
    """What a call's arguments give to a request: the URL's placeholders, more query, headers and the body."""

    path: Mapping[str, object]
    query: Mapping[str, object]
    headers: dict[str, str]
    content: bytes | None


Encoder = Callable[[JsonObject, ToolContext], RequestParts]
