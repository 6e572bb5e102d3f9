"""The FastAPI application as a Flask blueprint. a2wsgi runs it on an event loop of its own."""

import asyncio
import atexit
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from io import BytesIO
from typing import cast
from wsgiref.types import WSGIApplication, WSGIEnvironment

import flask
from a2wsgi import ASGIMiddleware
from a2wsgi.asgi_typing import ASGIApp
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send
from werkzeug.test import run_wsgi_app

from ..core import waiting
from .app import build_app, routers_of
from .service import Service

_TASK = "snowland.task"


class AgentBlueprint(flask.Blueprint):
    def __init__(self, service: Service, origins: Sequence[str]) -> None:
        super().__init__("snowland", __name__)
        routers = routers_of(service, origins)
        self._service = service
        self._app = build_app(service, routers, origins)
        self._adapter = ASGIMiddleware(cast(ASGIApp, self._serve))
        routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
        for number, route in enumerate(routes):
            rule = re.sub(r"\{(\w+)\}", r"<\1>", re.sub(r"\{(\w+):path\}", r"<path:\1>", route.path))
            view = partial(self._respond, rule)
            methods = [*(route.methods or ()), "OPTIONS"]
            self.add_url_rule(rule, f"{route.name}_{number}", view, methods=methods, merge_slashes=False)
        self.record_once(lambda state: self._start())

    def drain(self) -> None:
        """Take no more runs, and wait for those under way. It is called when the process exits."""
        atexit.unregister(self.drain)
        waiting.finish(self._service.drain())

    def _start(self) -> None:
        atexit.register(self.drain)
        self._adapter.loop.call_soon_threadsafe(self._service.start)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["wsgi_environ"][_TASK] = asyncio.current_task()
        await self._app(scope, receive, send)

    def _respond(self, rule: str, /, **parameters: str) -> flask.Response:
        request = flask.request
        environ = dict(request.environ)
        for _ in range(str(request.url_rule).count("/") - rule.count("/")):  # The blueprint's prefix.
            _shift(environ)
        if request.content_length is None:  # The adapter would take a chunked body for an empty one.
            settings = self._service.settings
            body = request.stream.read(max(settings.max_body_bytes, settings.max_upload_bytes) + 1)
            environ |= {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}

        def application(_: WSGIEnvironment, start_response: object) -> Iterable[bytes]:
            return cast(WSGIApplication, self._adapter)(environ, start_response)  # type: ignore[arg-type]

        chunks, status, headers = run_wsgi_app(application, environ)
        return flask.Response(_until_closed(chunks, environ), status, headers)


def _shift(environ: WSGIEnvironment) -> None:
    """Move one segment from the path to the script's name, and leave the rest exactly as it was sent."""
    _, segment, rest = environ["PATH_INFO"].split("/", 2)
    environ["SCRIPT_NAME"] = f"{environ.get('SCRIPT_NAME', '')}/{segment}"
    environ["PATH_INFO"] = f"/{rest}"


def _until_closed(chunks: Iterable[bytes], environ: WSGIEnvironment) -> Iterator[bytes]:
    """The adapter does not tell the application that a client has gone, so its stream is cancelled here."""
    try:
        yield from chunks
    finally:
        task = environ[_TASK]
        task.get_loop().call_soon_threadsafe(task.cancel)
