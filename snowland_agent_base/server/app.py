"""The protocols' routes as one FastAPI router, and as a whole application."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import urlsplit

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from .. import __version__
from ..core.errors import ConfigurationError
from ..core.plain import as_list, new_id
from . import console, protocols
from .errors import Refusal
from .routing import ANY_PRINCIPAL, ANYONE, error_response, json_response, router_for, stamped
from .service import Service


def routers_of(service: Service, origins: Sequence[str] = ()) -> list[APIRouter]:
    routers = protocols.routers(service)
    if service.settings.console:
        routers.append(console.router(service))
    if service.settings.console or origins:
        routers.append(console.widget_router(service))
    return routers


def _close_streams_on_signals(service: Service) -> None:
    """Uvicorn waits for open responses before it tells the application, and a stream that waits for an
    approval would never end. So the signal is heard here too, and passed on."""
    loop = asyncio.get_running_loop()

    def hear(theirs: Callable[..., object], *signalled: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(service.work.refuse_more)
        theirs(*signalled)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(theirs := signal.getsignal(number)):
                signal.signal(number, partial(hear, theirs))


def joined(service: Service, routers: Sequence[APIRouter]) -> APIRouter:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        _close_streams_on_signals(service)
        service.start()
        try:
            yield
        finally:
            await service.drain()
            service.work.reopen()

    router = APIRouter(lifespan=lifespan)
    for each in routers:
        router.include_router(each)
    return router


def build_app(service: Service, routers: Sequence[APIRouter], origins: Sequence[str] = ()) -> FastAPI:
    app = FastAPI(
        title=service.agent.name or "Snowland agent",
        version=__version__,
        openapi_url=None,  # FastAPI's own pages are open to all, and load scripts from other hosts.
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.include_router(joined(service, routers))

    async def document() -> Response:
        return json_response(app.openapi())

    closed = router_for(service, ANY_PRINCIPAL)
    closed.get("/openapi.json", include_in_schema=False)(document)
    app.include_router(closed)
    if service.settings.console:
        front = router_for(service, ANYONE)
        front.get("/", include_in_schema=False)(console.to_console)
        app.include_router(front)
    app.add_exception_handler(HTTPException, _unrouted)
    if allowed := [_checked_origin(origin) for origin in as_list(origins)]:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=allowed,
            allow_credentials="*" not in allowed,  # Otherwise any site could act with a visitor's cookies.
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Link", "Retry-After", "X-Request-Id", "X-Run-Id", "X-Thread-Id"],
        )
    return app


def _checked_origin(origin: object) -> str:
    """A browser sends only a scheme and a host, so anything more would silently match nothing."""
    if origin == "*":
        return "*"
    parts = urlsplit(str(origin).lower())
    if not parts.scheme or not parts.netloc or "*" in parts.netloc or parts.path.strip("/"):
        raise ConfigurationError(f"An origin is like https://shop.example, or is *; got {origin!r}.")
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


async def _unrouted(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    request_id = new_id()
    code = {404: "not_found", 405: "wrong_method"}.get(error.status_code, "error")
    response = error_response(Refusal(error.status_code, code, f"{error.detail}."), request_id)
    response.headers.update(error.headers or {})
    return stamped(response, request_id)
