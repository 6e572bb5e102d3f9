"""An OpenAPI description as tools: `document` reads it, `operation` makes a tool of each operation."""

from collections.abc import Callable, Iterable, Mapping

from ...core.errors import ConfigurationError
from ...core.plain import as_list
from ...tools import Effect, Tool, ToolContext
from ..http import http_tool
from ..secrets import Values
from .document import Document, Spec
from .operation import Operation, operations_in

__all__ = ["openapi_tools"]


def openapi_tools(
    spec: Spec,
    *,
    base_url: str | None = None,
    include: Iterable[str] | None = None,
    headers: Values | Callable[[ToolContext], Values] | None = None,
    query: Mapping[str, object] | None = None,
    effects: Mapping[str, Effect] | None = None,
) -> list[Tool]:
    """An `http_tool` for each operation of an OpenAPI 3.0 or 3.1 description, named by its `operationId`.

        tools = openapi_tools("shop.yaml", include=["getOrder", "refund"], headers={"X-API-Key": key})

    `spec` is a path, a URL, a dict, or JSON or YAML text. `base_url` replaces its servers, and `include`
    names the operations to take. GET, HEAD and OPTIONS read and the rest write, unless `effects` says
    otherwise. Credentials go in `headers` and `query`, which the model neither sees nor sets.
    """
    document = Document(spec)
    operations = operations_in(document)
    wanted = None if include is None else as_list(include)
    _check_names([*(wanted or ()), *(effects or ())], operations)
    chosen = [operation for operation in operations if wanted is None or operation.name in wanted]
    fixed_headers = () if callable(headers) else headers or ()
    fixed = {
        *(("header", name.lower()) for name in fixed_headers),
        *(("query", name) for name in query or ()),
    }
    tools: dict[str, Tool] = {}
    for operation in chosen:
        try:
            if operation.name in tools:
                raise ConfigurationError("Another operation has the same operationId.")
            form = operation.form(fixed)
            tools[operation.name] = http_tool(
                operation.name,
                (base_url or operation.server()).rstrip("/") + form.path,
                method=operation.method,
                description=operation.description,
                parameters=form.schema,
                encode=form.encode,
                headers=headers,
                query=query,
                effect=(effects or {}).get(operation.name),
            )
        except ConfigurationError as error:
            raise ConfigurationError(f"{document.name}, {operation}: {error}") from None
        except (AttributeError, KeyError, TypeError, RecursionError) as error:
            problem = f"{type(error).__name__}: {error}"
            raise ConfigurationError(
                f"{document.name}, {operation}: not valid OpenAPI ({problem})."
            ) from error
    return list(tools.values())


def _check_names(names: list[str], operations: list[Operation]) -> None:
    known = [operation.name for operation in operations]
    for name in names:
        if name not in known:
            raise ConfigurationError(f"There is no operation {name!r}; there are: {', '.join(known)[:2000]}.")
