"""The console's files. They hold no data, so they are the only open pages."""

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
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


@cache
def _files() -> dict[str, bytes]:
    found = (files(__package__) / "static").iterdir()
    return {file.name: file.read_bytes() for file in found if file.name.rpartition(".")[2] in _TYPES}


async def page(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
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


async def to_console() -> Response:
    """Relative, so that it holds under any prefix."""
    return RedirectResponse("console/")


def routers(service: Service) -> list[APIRouter]:
    router = router_for(service, ANYONE)
    router.get("/console", include_in_schema=False)(to_console)
    router.get("/console/", include_in_schema=False)(page)
    router.get("/console/{name}", include_in_schema=False)(page)
    return [router]
