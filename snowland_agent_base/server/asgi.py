"""The service on FastAPI."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import fastapi
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from .. import __version__
from ..core.plain import new_id
from . import console, openapi
from .following import Follower
from .protocol import OPEN, Headers, Incoming, Refusal, Request, Response, Route
from .service import Service, stamped


class _EventStream(fastapi.Response):
    def __init__(self, follower: Follower, headers: dict[str, str]) -> None:
        super().__init__(headers=headers)
        del self.headers["content-length"]
        self._follower = follower

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending, leaving = asyncio.create_task(self._send(send)), asyncio.create_task(_disconnect(receive))
        try:
            await asyncio.wait((sending, leaving), return_when=asyncio.FIRST_COMPLETED)
            if sending.done() and not isinstance(sending.exception(), OSError):
                sending.result()
        finally:
            self._follower.close()
            sending.cancel()
            leaving.cancel()

    async def _send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while (chunk := await self._follower.next()) is not None:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _read(request: fastapi.Request, limit: int) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                break
    except ClientDisconnect:
        raise Refusal(400, "malformed", "The connection closed before the body was complete.") from None
    return bytes(body)


def _sent(response: Response) -> fastapi.Response:
    if response.events is not None:
        return _EventStream(response.events, response.headers)
    return fastapi.Response(response.body, response.status, response.headers)


def _endpoint(service: Service, route: Route) -> Callable[[fastapi.Request], Awaitable[fastapi.Response]]:
    async def endpoint(request: fastapi.Request) -> fastapi.Response:
        service.recovery.start()  # An application that is mounted in another gets no lifespan.
        headers, path_id = Headers(request.headers.items()), request.path_params.get("id", "")
        incoming = Incoming(headers, path_id, request.query_params, partial(_read, request))
        return _sent(await service.handle(route, incoming))

    return endpoint


def _drain_on_signals(service: Service) -> None:
    """Uvicorn waits for open responses before it tells the application, and a stream that waits for an
    approval would never end. So the signal is heard here too, and passed on."""

    def hear(theirs: Callable[..., Any], *signalled: Any) -> None:
        service.runs.refuse_more()
        theirs(*signalled)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(theirs := signal.getsignal(number)):
                signal.signal(number, partial(hear, theirs))


def build_router(service: Service) -> fastapi.APIRouter:
    @asynccontextmanager
    async def lifespan(app: Any) -> AsyncIterator[None]:
        _drain_on_signals(service)
        service.recovery.start()
        try:
            yield
        finally:
            await service.drain()
            service.runs.draining_since = None  # The application may be served again, as tests do.

    router = fastapi.APIRouter(lifespan=lifespan)
    for route in service.routes:
        router.add_api_route(
            route.path, _endpoint(service, route), methods=[route.method], **openapi.described(route)
        )
    for route in service.pages:
        router.add_api_route(route.path, _endpoint(service, route), include_in_schema=False)
    return router


def build_app(service: Service) -> fastapi.FastAPI:
    # FastAPI's own pages are open to all and load scripts from other hosts.
    app = fastapi.FastAPI(
        title=service.agent.name or "Snowland agent",
        version=__version__,
        openapi_url=None,
        redirect_slashes=False,
    )
    app.include_router(build_router(service))

    async def document(request: Request) -> Any:
        return app.openapi()

    extras = [Route("GET", "/openapi.json", document)]
    extras += [Route("GET", "/", console.to_console, OPEN)] if service.pages else []
    for route in extras:
        app.add_api_route(route.path, _endpoint(service, route), include_in_schema=False)
    app.add_exception_handler(HTTPException, _unrouted)
    return app


async def _unrouted(request: fastapi.Request, error: Any) -> fastapi.Response:
    request_id, code = new_id(), {404: "not_found", 405: "wrong_method"}.get(error.status_code, "error")
    response = Refusal(error.status_code, code, f"{error.detail}.").response(request_id)
    response.headers |= error.headers or {}
    return _sent(stamped(response, request_id))
