"""The service core: each request is authenticated, authorised, read and checked, in that order."""

import codecs
import os
import socket
import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from ..agent import BaseAgent
from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.plain import new_id
from ..graph import GraphAgent
from ..journal import writer as journal_writer
from . import admin, approving, chatting, console
from .following import Follower
from .options import ADMIN, Authenticate, Principal, causes, settings_from
from .protocol import OPEN, USER, Incoming, Refusal, Request, Response, Route, json_response, refusal_for
from .recovering import Recovery
from .runs import Runs
from .stats import Stats
from .visibility import View

_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Service:
    def __init__(self, agent: BaseAgent, authenticate: Authenticate, options: Mapping[str, Any]) -> None:
        if not isinstance(agent, BaseAgent):
            raise ConfigurationError(f"Expected a BaseAgent or GraphAgent; got {type(agent).__name__}.")
        if not callable(authenticate):
            raise ConfigurationError(
                "`authenticate` must be a function of the headers: nothing is served without."
            )
        self.agent, self.settings, self._authenticate = agent, settings_from(options), authenticate
        agent.wiring.check()  # A mistake in its set-up should stop the start, not the first customer.
        self.durable = isinstance(agent, GraphAgent)
        self.runs = Runs(agent, self.settings)
        self.recovery = Recovery(self.runs)
        self.stats = agent.on(Stats())
        self.streams: set[Follower] = set()
        self.started_at = time.time()
        self.routes: list[Route] = [*chatting.ROUTES, *approving.ROUTES, *admin.ROUTES]
        self.pages: list[Route] = console.ROUTES if self.settings.console else []

    @property
    def worker(self) -> str:
        return f"{socket.gethostname()}:{os.getpid()}"

    def view(self, principal: Principal) -> View:
        return View(self.settings.details or ADMIN in principal.roles, self.settings.debug)

    async def drain(self) -> None:
        self.recovery.stop()
        await self.runs.drain()
        await waiting.call(self._flush)

    def _flush(self) -> None:
        """Uvicorn ends its process by signal, so the exit hooks that store these would never run."""
        if self.agent.wiring.recall is not None:
            self.agent.wiring.recall.flush()
        journal_writer._flush_all()

    async def handle(self, route: Route, incoming: Incoming) -> Response:
        request = Request(self, new_id(), incoming.headers, incoming.id)
        try:
            if route.access != OPEN:
                request._principal = await self._authorised(route, incoming)
            if route.body is not None:
                request.data = _checked(route.body, await self._body(incoming))
            elif route.query is not None:
                request.data = _checked(route.query, dict(incoming.query))
            answer = await route.handler(request)
            response = answer if isinstance(answer, Response) else json_response(answer)
        except Exception as error:
            refusal = refusal_for(error, request.request_id, self.settings.debug)
            response = refusal.response(request.request_id)
        return stamped(response, request.request_id)

    async def _authorised(self, route: Route, incoming: Incoming) -> Principal:
        principal = await waiting.call_either(self._authenticate, incoming.headers)
        if principal is None:
            raise Refusal(401, "unauthenticated", "This needs credentials that the service accepts.")
        if not isinstance(principal, Principal):
            raise ConfigurationError(f"`authenticate` returned {type(principal).__name__}, not a Principal.")
        if route.access not in (USER, *principal.roles):
            raise Refusal(403, "forbidden", f"This needs the role `{route.access}`.")
        return principal

    async def _body(self, incoming: Incoming) -> dict[str, Any]:
        limit, length = self.settings.max_body_bytes, incoming.headers.get("content-length", "")
        announced = int(length[:20]) if length.isascii() and length.isdigit() else 0
        body = b"" if announced > limit else await incoming.read(limit)
        if max(announced, len(body)) > limit:
            raise Refusal(413, "too_large", f"The body is too large: the limit is {limit:,} bytes.")
        if not body:
            return {}
        # A page on another site can post a form with the user's cookies, but not with this type.
        if incoming.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refusal(415, "not_json", "Send JSON, with the header Content-Type: application/json.")
        try:
            value = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings="keys")
        except ValueError as error:
            raise Refusal(400, "malformed", f"The body is not valid JSON in UTF-8: {error}.") from None
        if not isinstance(value, dict):
            raise Refusal(422, "invalid", "The body must be a JSON object.")
        return value


def stamped(response: Response, request_id: str) -> Response:
    response.headers = _ALWAYS | {"X-Request-Id": request_id} | response.headers
    return response


def _checked(model: type[BaseModel], value: dict[str, Any]) -> BaseModel:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise Refusal(422, "invalid", causes(error)) from None
