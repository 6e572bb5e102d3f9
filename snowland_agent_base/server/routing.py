"""What every route has in common. A request is authenticated, authorised, read and checked, in that order.

This is a route class and not middleware, because the routes may join an application that is not ours.
"""

import codecs
from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, ClassVar
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from ..core.plain import new_id, to_json
from .errors import Refusal, refusal_for
from .options import causes
from .service import Caller, Service

#: Who may use a route, besides the holders of a role.
ANYONE = "anyone"
ANY_PRINCIPAL = "any principal"

_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_BEARER = Security(HTTPBearer(auto_error=False, description="Or whatever else `authenticate` reads."))


class Problem(BaseModel):
    code: str
    message: str
    request_id: str


class Failure(BaseModel):
    error: Problem


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.snowland_caller
    return caller


async def _service(request: Request) -> Service:
    service: Service = request.state.snowland_service
    return service


#: Parameter types by which a route gets its caller, or if it is open to anyone, the service.
Authenticated = Annotated[Caller, Depends(_caller)]
Serving = Annotated[Service, Depends(_service)]


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value).encode(errors="replace"), status, headers, "application/json")


def page_response(request: Request, records: object, after: str | None) -> Response:
    """A list, with its next page in a `Link`. The link is relative, so that it holds behind a proxy."""
    if after is None:
        return json_response(records)
    query = urlencode({**request.query_params, "after": after})
    return json_response(records, headers={"Link": f'<{request.url.path}?{query}>; rel="next"'})


def error_response(refusal: Refusal, request_id: str) -> Response:
    return json_response({"error": refusal.to_dict(request_id)}, refusal.status, refusal.headers)


def stamped(response: Response, request_id: str) -> Response:
    for name, value in (_ALWAYS | {"X-Request-Id": request_id}).items():
        response.headers.setdefault(name, value)
    return response


class _ReadRequest(Request):
    """A request whose body has been read within the limit, and parsed more strictly than FastAPI would."""

    def __init__(self, request: Request, value: object) -> None:
        super().__init__(request.scope, request.receive)
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"
        self._value = value

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> object:
        return self._value


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = Refusal(413, "too_large", f"The body is too large: the limit is {limit:,} bytes.")
    announced = request.headers.get("content-length", "")
    if announced.isascii() and announced.isdigit() and int(announced[:20]) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise Refusal(400, "malformed", "The connection closed before the body was complete.") from None
    return bytes(body)


def _parsed(body: bytes, content_type: str) -> object:
    if not body:
        return {}
    # A page on another site can post a form with the user's cookies, but not with this type.
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "not_json", "Send JSON, with the header Content-Type: application/json.")
    try:
        value = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, "malformed", f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(value, dict):
        raise Refusal(422, "invalid", "The body must be a JSON object.")
    return value


class ServiceRoute(APIRoute):
    """A protocol with errors of another shape overrides `refuse`."""

    service: ClassVar[Service]
    access: ClassVar[str]

    def refuse(self, refusal: Refusal, request_id: str) -> Response:
        return error_response(refusal, request_id)

    def body_limit(self) -> int:
        return self.service.settings.max_body_bytes

    def get_route_handler(self) -> Callable[[Request], Coroutine[object, None, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request_id = new_id()
            try:
                response = await handle(await self._admitted(request, request_id))
            except RequestValidationError as error:
                faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
                response = self.refuse(Refusal(422, "invalid", causes(faults)), request_id)
            except Exception as error:
                response = self.refuse(
                    refusal_for(error, request_id, self.service.settings.debug), request_id
                )
            return stamped(response, request_id)

        return guarded

    async def _admitted(self, request: Request, request_id: str) -> Request:
        service = self.service
        service.start()  # An application that is mounted in another gets no lifespan.
        request.state.snowland_service = service
        if self.access != ANYONE:
            principal = await service.principal(request.headers)
            if self.access != ANY_PRINCIPAL and self.access not in principal.roles:
                raise Refusal(403, "forbidden", f"This needs the role `{self.access}`.")
            request.state.snowland_caller = Caller(service, principal, request_id)
        if self.body_field is None:
            return request
        body = await _read_body(request, self.body_limit())
        return _ReadRequest(request, _parsed(body, request.headers.get("content-type", "")))


def router_for(service: Service, access: str, kind: type[ServiceRoute] = ServiceRoute) -> APIRouter:
    """An empty router whose routes are open to `ANYONE`, to `ANY_PRINCIPAL`, or to the holders of a role."""
    route_class = type(kind.__name__, (kind,), {"service": service, "access": access})
    if access == ANYONE:
        return APIRouter(route_class=route_class)
    return APIRouter(
        route_class=route_class,
        tags=[access],
        dependencies=[_BEARER],
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"model": Failure, "description": "Refused; the message names the cause."},
            "5XX": {"model": Failure, "description": "Failed; the log has the cause."},
        },
    )
