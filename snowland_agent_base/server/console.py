"""The files of the console and the widget. They hold no data, so they are the only open pages."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from .errors import not_found
from .routing import ANYONE, router_for
from .service import Service

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Trusted Types make the browser refuse any string that a script would set as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


@cache
def _files() -> dict[str, bytes]:
    found = (files(__package__) / "static").iterdir()
    return {file.name: file.read_bytes() for file in found if file.name.rpartition(".")[2] in _TYPES}


def _file(request: Request, name: str) -> Response:
    if (body := _files().get(name)) is None:
        raise not_found("file")
    headers = {
        "Content-Type": f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8",
        "Content-Security-Policy": _POLICY,
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
        "ETag": f'"{hashlib.sha256(body).hexdigest()[:16]}"',
    }
    is_unchanged = request.headers.get("if-none-match") == headers["ETag"]
    return Response(b"", 304, headers) if is_unchanged else Response(body, 200, headers)


async def page(request: Request) -> Response:
    return _file(request, request.path_params.get("name", "index.html"))


async def widget(request: Request) -> Response:
    return _file(request, "widget.js")


async def widget_part(request: Request, name: str) -> Response:
    if not name.endswith((".js", ".css")):  # With `console=False`, its page must not be here either.
        raise not_found("file")
    return _file(request, name)


async def to_console() -> Response:
    """Relative, so that it holds under any prefix."""
    return RedirectResponse("console/")


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANYONE)
    routes.get("/console", include_in_schema=False)(to_console)
    routes.get("/console/", include_in_schema=False)(page)
    routes.get("/console/{name}", include_in_schema=False)(page)
    return routes


def widget_router(service: Service) -> APIRouter:
    routes = router_for(service, ANYONE)
    routes.get("/widget.js", include_in_schema=False)(widget)
    routes.get("/widget/{name}", include_in_schema=False)(widget_part)
    return routes
