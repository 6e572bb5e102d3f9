"""A customer's conversations."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from ....agent import BaseAgent
from ....core import waiting
from ....core.plain import JsonObject
from ....graph import GraphAgent
from ....store.directory import ThreadCursor
from ....wiring.runs import ThreadState
from ...errors import Refusal, not_found
from ...feeds import tab_feed, thread_feed
from ...ids import path_id, public_run_id
from ...routing import ANY_PRINCIPAL, Authenticated, json_response, page_response, router_for
from ...service import Caller, Service
from ...streams import EVENT_STREAM, EventStream, check_room, frames, position_from
from ...visibility import View
from . import answers, schemas
from .endings import endings


async def threads(
    caller: Authenticated, request: Request, page: Annotated[schemas.Paged, Query()]
) -> Response:
    """Your conversations, the latest first."""
    after = None if page.after is None else _thread_cursor(page.after)
    found = await waiting.call(lambda: caller.agent.threads(caller.user_id, page.limit + 1, after=after))
    records = found[: page.limit]
    following = None
    if len(found) > page.limit:
        following = f"{records[-1]['updated_at']!r} {records[-1]['thread_id']}"
    return page_response(request, records, following)


def _thread_cursor(text: str) -> ThreadCursor:
    updated_at, _, thread_id = text.partition(" ")
    try:
        return {"updated_at": float(updated_at), "thread_id": path_id(thread_id, "page")}
    except ValueError:
        raise Refusal(422, "invalid", "`after`: Take it from the `Link` of an earlier page.") from None


def conversation(agent: BaseAgent, view: View, thread_id: str) -> tuple[ThreadState, JsonObject]:
    """Blocking. A thread as it stands, and as it is shown."""
    cursor = agent.events.cursor()  # It is read first, so that a stream from here on misses nothing.
    state = agent.read_thread(thread_id)
    if state is None:
        raise not_found("thread")
    pending = agent.pending_approvals(thread_id) if isinstance(agent, GraphAgent) else []
    return state, {
        "thread_id": thread_id,
        "status": state["status"],
        "handler": state["handler"],
        "messages": view.messages(state["messages"]),
        "confirmation": state["confirmation"],
        "approvals": [view.approval(record) for record in pending],
        "writes": [view.write(thread_id, record) for record in agent.writes(thread_id)],
        "runs": [run | {"run_id": public_run_id(thread_id, run["run_id"])} for run in state["runs"]],
        "endings": endings(agent, view, state),
        "cursor": cursor,
    }


async def thread(caller: Authenticated, id: str) -> Response:
    """A conversation of yours, with what it waits for, its writes and its latest runs."""
    state, shown = await waiting.call(conversation, caller.agent, caller.view, path_id(id, "thread"))
    if state["user_id"] != caller.user_id:
        raise not_found("thread")
    return json_response(shown)


async def _own_thread(caller: Caller, id: str) -> str:
    state = await waiting.call(caller.agent.read_thread, path_id(id, "thread"))
    if state is None or state["user_id"] != caller.user_id:
        raise not_found("thread")
    return state["thread_id"]


async def thread_events(
    caller: Authenticated, id: str, last_event_id: Annotated[str | None, Header()] = None
) -> Response:
    """A conversation's stored events after `Last-Event-ID`, or from its start, and then as they come."""
    after = position_from(last_event_id) or 0
    check_room(caller)
    feed = thread_feed(caller, caller.view, await _own_thread(caller, id), caller.user_id, after)
    return EventStream(caller, frames(feed))


async def events(caller: Authenticated, last_event_id: Annotated[str | None, Header()] = None) -> Response:
    """The events of all your conversations, and the changes to your roles' queues, from now on."""
    check_room(caller)
    return EventStream(caller, frames(await tab_feed(caller, position_from(last_event_id))))


async def ask_for_a_person(caller: Authenticated, id: str, body: schemas.Handoff) -> Response:
    """Hand a conversation of yours to staff, if the agent was made with `handoff=True`."""
    thread_id = await _own_thread(caller, id)
    agent = caller.agent
    if not agent.handoff:
        raise Refusal(409, "not_supported", "This agent does not hand conversations to staff.")
    record = await caller.service.work.complete(
        lambda: agent.ahand_off(thread_id, body.reason, by="customer"), caller.user_id
    )
    return json_response({"thread_id": thread_id, "status": record["status"], "since": record["since"]})


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL)
    routes.get("/v1/events", responses={200: EVENT_STREAM})(events)
    routes.get("/v1/threads", response_model=list[answers.ThreadSummary])(threads)
    routes.get("/v1/threads/{id:path}/events", responses={200: EVENT_STREAM})(thread_events)
    routes.post("/v1/threads/{id:path}/handoff")(ask_for_a_person)
    routes.get("/v1/threads/{id:path}", response_model=answers.Conversation)(thread)
    return routes
