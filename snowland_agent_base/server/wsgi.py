"""The service on Flask. The same coroutines run here, blocking a thread each instead of sharing a loop."""

import atexit
from collections.abc import Iterator
from functools import partial

import flask
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge

from ..core import waiting
from .following import HEARTBEAT, Follower
from .protocol import Headers, Incoming, Refusal, Route
from .service import Service


class AgentBlueprint(flask.Blueprint):
    def __init__(self, service: Service) -> None:
        super().__init__("snowland", __name__)
        self._service = service
        for number, route in enumerate([*service.routes, *service.pages]):
            rule = route.path.replace("{id:path}", "<path:id>").replace("{id}", "<id>")
            name, view = f"{route.handler.__name__}_{number}", partial(self._respond, route)
            self.add_url_rule(rule, name, view, methods=[route.method], merge_slashes=False)
        self.record_once(lambda state: self._start())

    def drain(self) -> None:
        """Take no more runs, and wait for those under way. It is called when the process exits."""
        atexit.unregister(self.drain)
        waiting.finish(self._service.drain())

    def _start(self) -> None:
        atexit.register(self.drain)
        waiting.finish(self._watch())

    async def _watch(self) -> None:
        self._service.recovery.start()

    def _respond(self, route: Route, id: str = "") -> flask.Response:
        waiting.finish(self._watch())  # Again, for a worker that was forked after the start.
        incoming = Incoming(Headers(flask.request.headers.items()), id, flask.request.args.to_dict(), _read)
        response = waiting.finish(self._service.handle(route, incoming))
        if response.events is None:
            return flask.Response(response.body, response.status, response.headers)
        streamed = flask.Response(_chunks(response.events), response.status, response.headers)
        streamed.call_on_close(response.events.close)
        return streamed


async def _read(limit: int) -> bytes:
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := flask.request.stream.read(65_536)):
            body += chunk
    except RequestEntityTooLarge:
        raise Refusal(413, "too_large", "The body is too large for this application.") from None
    except (ClientDisconnected, OSError):
        raise Refusal(400, "malformed", "The connection closed before the body was complete.") from None
    return bytes(body)


def _chunks(follower: Follower) -> Iterator[bytes]:
    try:
        yield HEARTBEAT  # A WSGI server holds the headers back until there is a body.
        while (chunk := waiting.finish(follower.next())) is not None:
            yield chunk
    finally:
        follower.close()  # Werkzeug's server does not close a response whose client reset the connection.
