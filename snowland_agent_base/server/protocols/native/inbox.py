"""Takeover, for the role `staff`. Staff open only threads that were handed over, or that hold a request."""

from collections.abc import Callable, Coroutine
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from ....core import waiting
from ...errors import not_found, refusing_bad_input
from ...feeds import thread_feed
from ...ids import path_id
from ...options import STAFF
from ...routing import Authenticated, json_response, page_response, router_for
from ...service import Caller, Service
from ...streams import EVENT_STREAM, EventStream, check_room, frames, position_from
from . import answers, schemas
from .threads import conversation


async def _opened(caller: Caller, id: str) -> str:
    thread_id = path_id(id, "thread")
    if not await waiting.call(caller.agent.staff_may_open, thread_id):
        raise not_found("thread")
    return thread_id


async def _change(
    caller: Caller, id: str, change: Callable[[str], Coroutine[object, None, object]]
) -> Response:
    """Make a change to a thread, and give its handoff as it then stands."""
    thread_id = await _opened(caller, id)
    with refusing_bad_input():
        await caller.service.work.complete(lambda: change(thread_id), caller.user_id)
    return json_response(await waiting.call(caller.agent.get_handoff, thread_id))


async def inbox(
    caller: Authenticated, request: Request, wanted: Annotated[schemas.InboxFilter, Query()]
) -> Response:
    """Conversations that were handed to staff: open ones, the oldest first; or closed, the latest first."""
    with refusing_bad_input():
        page = await waiting.call(lambda: caller.agent.handoffs(**wanted.model_dump()))
    return page_response(request, page, page.next)


async def handed_thread(caller: Authenticated, id: str) -> Response:
    """A customer's conversation, with its calls and its `handoff`."""
    thread_id = await _opened(caller, id)
    state, shown = await waiting.call(conversation, caller.agent, caller.staff_view, thread_id)
    handoff = await waiting.call(caller.agent.get_handoff, thread_id)
    return json_response(shown | {"user_id": state["user_id"], "handoff": handoff})


async def handed_thread_events(
    caller: Authenticated, id: str, last_event_id: Annotated[str | None, Header()] = None
) -> Response:
    """That conversation's stored events after `Last-Event-ID`, and then as they come."""
    after = position_from(last_event_id) or 0
    check_room(caller)
    state = await waiting.call(caller.agent.read_thread, await _opened(caller, id))
    if state is None:
        raise not_found("thread")
    feed = thread_feed(caller, caller.staff_view, state["thread_id"], state["user_id"], after)
    return EventStream(caller, frames(feed))


async def hand_off(caller: Authenticated, id: str, body: schemas.Handoff) -> Response:
    """Take the agent off a conversation that holds a request, or that was handed back."""
    return await _change(
        caller, id, lambda thread: caller.agent.ahand_off(thread, body.reason, by=caller.user_id)
    )


async def take(caller: Authenticated, id: str, body: schemas.Taking) -> Response:
    """Claim a conversation. One that a colleague has gets 409, unless you `force` it."""
    return await _change(
        caller, id, lambda thread: caller.agent.atake(thread, caller.user_id, force=body.force)
    )


async def post(caller: Authenticated, id: str, body: schemas.Steering) -> Response:
    """Write to the customer. The first to write in a waiting conversation takes it."""
    return await _change(
        caller, id, lambda thread: caller.agent.apost(thread, body.message, author=caller.user_id)
    )


async def hand_back(caller: Authenticated, id: str, body: schemas.HandBack) -> Response:
    """Let the agent answer again. It reads the `note`, and the customer does not."""
    return await _change(
        caller, id, lambda thread: caller.agent.ahand_back(thread, body.note, by=caller.user_id)
    )


def router(service: Service) -> APIRouter:
    routes = router_for(service, STAFF)
    routes.get("/v1/inbox", response_model=list[answers.Handoff])(inbox)
    routes.get("/v1/inbox/{id:path}/events", responses={200: EVENT_STREAM})(handed_thread_events)
    routes.post("/v1/inbox/{id:path}/handoff", response_model=answers.Handoff)(hand_off)
    routes.post("/v1/inbox/{id:path}/take", response_model=answers.Handoff)(take)
    routes.post("/v1/inbox/{id:path}/messages", response_model=answers.Handoff)(post)
    routes.post("/v1/inbox/{id:path}/hand-back", response_model=answers.Handoff)(hand_back)
    routes.get("/v1/inbox/{id:path}", response_model=answers.Conversation)(handed_thread)
    return routes
