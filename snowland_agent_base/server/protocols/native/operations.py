"""The operator's daily work: unknown outcomes, failing notifications, and users' data."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from ....core import waiting
from ....core.errors import InputError
from ...errors import Refusal, not_found, refusing_bad_input
from ...ids import path_id
from ...options import ADMIN
from ...routing import Authenticated, json_response, page_response, router_for
from ...service import Service
from . import answers, schemas


async def effects(
    caller: Authenticated, request: Request, wanted: Annotated[schemas.EffectFilter, Query()]
) -> Response:
    """Writes that may or may not have happened, the oldest first."""
    unknown = await waiting.call(caller.agent.unknown_effects, wanted.thread_id)
    filters = wanted.model_dump(include={"user_id", "tool"}, exclude_none=True).items()
    places = {f"{record['created_at']:020.6f} {record['id']}": record for record in unknown}
    found = [
        place for place in sorted(places) if place > (wanted.after or "") and filters <= places[place].items()
    ]
    page = found[: wanted.limit]
    return page_response(request, [places[place] for place in page], page[-1] if page != found else None)


async def settle(caller: Authenticated, id: str, body: schemas.Settlement) -> Response:
    """Record what became of an unknown outcome."""
    agent = caller.agent
    effect_id = path_id(id, "effect")
    if await waiting.call(agent.get_effect, effect_id) is None:
        raise not_found("effect")
    try:
        await waiting.call(
            lambda: agent.settle_effect(
                effect_id, happened=body.happened, result=body.result, by=caller.user_id
            )
        )
    except InputError as error:
        raise Refusal(409, "cannot_settle", str(error)) from None
    return json_response({"id": effect_id, "happened": body.happened})


async def settlements(
    caller: Authenticated, request: Request, page: Annotated[schemas.Paged, Query()]
) -> Response:
    """The unknown outcomes that have been closed, the latest first, each with who closed it."""
    with refusing_bad_input():
        found = await waiting.call(lambda: caller.agent.settlements(limit=page.limit, after=page.after))
    return page_response(request, found, found.next)


async def notifications(
    caller: Authenticated, request: Request, page: Annotated[schemas.Paged, Query()]
) -> Response:
    """The notifications that keep failing, the latest first."""
    with refusing_bad_input():
        found = await waiting.call(
            lambda: caller.agent.failed_notifications(limit=page.limit, after=page.after)
        )
    return page_response(request, found, found.next)


async def resend(caller: Authenticated, id: str) -> Response:
    """Try an undelivered notification again, under the same id."""
    try:
        await waiting.call(caller.agent.resend_notification, id)
    except InputError:
        raise not_found("notification") from None
    return json_response({"id": id, "resent": True})


async def export_user(caller: Authenticated, id: str) -> Response:
    """All that the agent keeps of a user."""
    return json_response(await waiting.call(caller.agent.export_user, path_id(id, "user")))


async def erase_user(caller: Authenticated, id: str) -> Response:
    """Erase all that a user said and was told. The audit keeps that each write was made."""
    user_id = path_id(id, "user")
    thread_ids = await caller.service.work.complete(lambda: waiting.call(caller.agent.erase_user, user_id))
    return json_response({"user_id": user_id, "threads": thread_ids})


def router(service: Service) -> APIRouter:
    routes = router_for(service, ADMIN)
    routes.get("/admin/effects", response_model=list[answers.Effect])(effects)
    routes.post("/admin/effects/{id}")(settle)
    routes.get("/admin/settlements", response_model=list[answers.Effect])(settlements)
    routes.get("/admin/notifications", response_model=list[answers.Answer])(notifications)
    routes.post("/admin/notifications/{id}/resend")(resend)
    routes.get("/admin/users/{id:path}/export")(export_user)
    routes.delete("/admin/users/{id:path}")(erase_user)
    return routes
