"""For load balancers and process managers."""

from fastapi import APIRouter, Response

from ...routing import ANYONE, Serving, json_response, router_for
from ...service import Service
from . import answers


async def health(service: Serving) -> Response:
    """Whether this worker takes requests: it is not shutting down, and its database answers."""
    if service.work.closing.done():
        return json_response({"status": "draining"}, 503)
    if not await service.storage_answers():
        return json_response({"status": "storage"}, 503)
    return json_response({"status": "ok"})


async def alive() -> Response:
    """A restart does not mend a database, so this one does not try it."""
    return json_response({"status": "ok"})


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANYONE)
    routes.get("/health", response_model=answers.Health, responses={503: {"model": answers.Health}})(health)
    routes.get("/health/live", include_in_schema=False)(alive)
    return routes
