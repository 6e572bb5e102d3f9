"""What the agent's apprentice has learned, for an admin to watch over."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Response

from ....core import waiting
from ....learning import Apprentice, RoutineRecord, UnknownRoutineError, apprentice_of
from ...errors import not_found, refusing_bad_input
from ...options import ADMIN
from ...routing import Authenticated, json_response, router_for
from ...service import Caller, Service
from .schemas import Body


class Switch(Body):
    enabled: bool


class Acceptance(Body):
    #: By language, the text that the admin read, since the proposal may change at any study. `{}` withdraws.
    template: dict[str, str]


async def routines(caller: Authenticated) -> Response:
    """The learned routines, with examples, coverage, agreement and calls saved."""
    apprentice = _found(caller)
    if apprentice is None:
        return json_response({"enabled": False, "precision": None, "routines": []})
    learned = await waiting.call(apprentice.routines)
    return json_response({"enabled": True, "precision": apprentice.precision, "routines": learned})


async def switch_routine(caller: Authenticated, routine_id: str, body: Switch) -> Response:
    """Turn a routine off, or on again, on every worker."""
    return await _changed(partial(_apprentice(caller).switch, routine_id, body.enabled))


async def accept_template(caller: Authenticated, routine_id: str, body: Acceptance) -> Response:
    """Let a routine answer with this template, and so with no model."""
    return await _changed(partial(_apprentice(caller).accept_template, routine_id, body.template))


def _found(caller: Caller) -> Apprentice | None:
    return apprentice_of(getattr(caller.agent.decision, "rules", ()))


def _apprentice(caller: Caller) -> Apprentice:
    apprentice = _found(caller)
    if apprentice is None:
        raise not_found("routine")
    return apprentice


async def _changed(change: Callable[[], RoutineRecord]) -> Response:
    with refusing_bad_input():
        try:
            return json_response(await waiting.call(change))
        except UnknownRoutineError:
            raise not_found("routine") from None


def router(service: Service) -> APIRouter:
    routes = router_for(service, ADMIN)
    routes.get("/admin/routines")(routines)
    routes.post("/admin/routines/{routine_id}/switch")(switch_routine)
    routes.post("/admin/routines/{routine_id}/template")(accept_template)
    return routes
