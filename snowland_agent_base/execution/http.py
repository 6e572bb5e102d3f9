"""An HTTP endpoint as a tool."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject, plain
from ..tools import Effect, Tool, ToolContext, as_tool
from ..tools.json_schema import check_shape, tidy
from .request_parts import Encoder
from .secrets import Values
from .url_template import UrlTemplate

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")

Parameters = JsonObject | type[BaseModel] | None


def http_tool(
    name: str,
    url: str,
    *,
    method: str = "GET",
    parameters: Parameters = None,
    headers: Values | Callable[[ToolContext], Values] | None = None,
    query: Mapping[str, object] | None = None,
    effect: Effect | None = None,
    idempotency_header: str | None = "Idempotency-Key",
    encode: Encoder | None = None,
    **options: Any,
) -> Tool:
    """A tool that calls one endpoint. GET and HEAD read; other methods write, unless `effect` says otherwise.

    Arguments fill the URL's `{placeholders}`. The others in `parameters` (a JSON Schema or a pydantic model)
    become the JSON body of a POST, PUT or PATCH, or else the query. The model never sees `headers` and
    `query`, which go with every request. `encode` places the arguments in another way.
    The other options are those of `Tool`.
    """
    from .http_endpoint import READING_METHODS, Endpoint  # It loads the HTTP library.

    method = str(method).upper()
    if method not in _METHODS:
        raise ConfigurationError(f"Tool {name!r} has the method {method!r}; use {', '.join(_METHODS)}.")
    effect = effect or ("read" if method in READING_METHODS else "write")
    endpoint = Endpoint(method, url, headers or {}, query or {}, effect, idempotency_header, encode)

    def request(*, _tool_context: ToolContext | None = None, **arguments: object) -> object:
        return endpoint.call(plain(arguments), _tool_context or ToolContext(), made.timeout)

    made = as_tool(request, name, parameters=_with_names(parameters, endpoint.url), effect=effect, **options)
    return made


def _with_names(parameters: Parameters, url: UrlTemplate) -> Parameters:
    """The parameters, with each placeholder that they leave out as required text."""
    if parameters is not None and not isinstance(parameters, dict):
        fields = {info.alias or key for key, info in getattr(parameters, "model_fields", {}).items()}
        if missing := [name for name in url.names if name not in fields]:
            raise ConfigurationError(f"The URL has {{{missing[0]}}}, but `parameters` has no such field.")
        return parameters
    check_shape(parameters or {})
    schema = tidy(parameters or {})
    listed = schema.get("properties", {})
    added = {name: {"type": "string"} for name in url.names if name not in listed}
    required = list(dict.fromkeys([*url.path_names, *added, *schema.get("required", ())]))
    if parameters and "properties" not in schema:
        schema.setdefault("additionalProperties", True)
    return {**schema, "properties": added | listed, **({"required": required} if required else {})}
