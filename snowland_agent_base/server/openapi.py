"""A route's entry in the OpenAPI document. The service reads requests itself, so FastAPI must be told."""

from typing import Any

from fastapi import Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from .protocol import OPEN, USER, Route
from .schemas import Failure
from .visibility import Json

_BEARER = Security(HTTPBearer(auto_error=False, description="Or whatever else `authenticate` reads."))
_FRAME = {name: {"type": "string"} for name in ("id", "event", "data")}
_EVENTS = {"text/event-stream": {"schema": {"type": "object", "properties": _FRAME}}}


def _schema(model: type[BaseModel]) -> Json:
    """With its definitions in place, since they would not be found among the document's."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(value: Any) -> Any:
        if isinstance(value, dict):
            value = definitions[value["$ref"].rpartition("/")[2]] if "$ref" in value else value
            return {key: inlined(item) for key, item in value.items()}
        return [inlined(item) for item in value] if isinstance(value, list) else value

    return dict(inlined(schema))


def _parameters(route: Route) -> list[Json]:
    text = {"type": "string"}
    found: list[Json] = []
    if "{id" in route.path:
        found.append({"name": "id", "in": "path", "required": True, "schema": text})
    if route.header:
        found.append({"name": route.header, "in": "header", "schema": text})
    for name, schema in _schema(route.query)["properties"].items() if route.query else ():
        found.append({"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]})
    return found


def described(route: Route) -> Json:
    """Keyword arguments for `add_api_route`."""
    summary, role = route.handler.__doc__ or "", route.access not in (OPEN, USER)
    success: Json = {"content": _EVENTS} if route.streams else {}
    responses: dict[Any, Any] = {200: success | {"model": route.returns or Json}}
    if route.streams and route.returns is None:
        responses = {200: success, 204: {"description": "The run has ended, and nothing was missed."}}
    if route.access == OPEN:
        responses[503] = {"model": Json, "description": "The worker is shutting down."}
    else:
        responses["4XX"] = {"model": Failure, "description": "Refused; the message names the cause."}
        responses["5XX"] = {"model": Failure, "description": "Failed; the log has the cause."}
    extra: Json = {"parameters": _parameters(route)}
    if route.body is not None:
        schema = _schema(route.body)
        content = {"application/json": {"schema": schema}}
        extra["requestBody"] = {"required": "required" in schema, "content": content}
    return {
        "name": route.handler.__name__,
        "operation_id": route.handler.__name__,
        "description": f"{summary} Needs the role `{route.access}`." if role else summary,
        "tags": [route.path.split("/")[2 if route.path.startswith("/v1") else 1]],
        "dependencies": [] if route.access == OPEN else [_BEARER],
        "responses": responses,
        "openapi_extra": extra,
    }
