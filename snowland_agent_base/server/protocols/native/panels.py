"""A user's saved tables."""

from fastapi import APIRouter, Response

from ....core import waiting
from ....core.errors import ToolError
from ....core.plain import plain
from ....state.run import log
from ...errors import Refusal, not_found
from ...ids import path_id
from ...routing import ANY_PRINCIPAL, Authenticated, json_response, router_for
from ...service import Service
from . import answers


async def panels(caller: Authenticated) -> Response:
    """Your saved panels."""
    saved = caller.agent.panels
    listed = [] if saved is None else await waiting.call(saved.list, caller.user_id)
    return json_response(plain([caller.view.panel(each) for each in listed]))


async def panel(caller: Authenticated, id: str) -> Response:
    """One of your panels, computed afresh."""
    saved = caller.agent.panels
    if saved is None:
        raise not_found("panel")
    try:
        return json_response(plain(await waiting.call(saved.compute, path_id(id, "panel"), caller.user_id)))
    except LookupError:
        raise not_found("panel") from None
    except ToolError as error:
        log.warning("Request %s: a panel could not be computed: %s", caller.request_id, error)
        cause = f" {error}" if caller.view.details else ""
        raise Refusal(424, "panel_failed", f"This panel's data could not be read.{cause}") from None


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL)
    routes.get("/v1/panels", response_model=list[answers.PanelSummary])(panels)
    routes.get("/v1/panels/{id}", response_model=answers.Panel)(panel)
    return routes
