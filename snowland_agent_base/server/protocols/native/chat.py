"""A customer's messages, and the runs that answer them."""

from typing import Annotated

from fastapi import APIRouter, Header, Response

from ....core import waiting
from ....core.cache import digest
from ....core.errors import ApprovalError, InputError
from ....core.inputs import checked_text
from ....core.plain import plain
from ....graph import GraphAgent
from ...attachments import UploadRoute, customers_files
from ...errors import Refusal, invalid, not_found
from ...ids import address_of, path_id
from ...options import APPROVER
from ...routing import ANY_PRINCIPAL, Authenticated, json_response, router_for
from ...service import Caller, Service
from ...streams import EVENT_STREAM, EventStream, check_room, frames, position_from
from ...turns import RunEvents, confirm_turn, own_run, start_turn
from . import answers, schemas


async def identity(caller: Authenticated) -> Response:
    """Who the service takes you for, and what a client must know of it."""
    agent = caller.agent
    roles = list(caller.principal.roles)
    limits = agent.attachment_limits
    return json_response(
        {
            "user_id": caller.user_id,
            "roles": roles,
            "agent": agent.name,
            "handoff": agent.handoff,
            "titles": {tool.name: plain(tool.title) for tool in agent.list_tools() if tool.title},
            "approval_tools": sorted(agent.approval_tools) if APPROVER in roles else [],
            "attachments": {"max_bytes": limits.max_bytes, "max_files": limits.max_files},
            "heartbeat_seconds": caller.service.settings.heartbeat_seconds,
        }
    )


async def chat(
    caller: Authenticated, body: schemas.Chat, idempotency_key: Annotated[str | None, Header()] = None
) -> Response:
    """Answer a message, as a result or as events. Sent again with its `Idempotency-Key`, it runs once."""
    if body.stream:
        check_room(caller)
    blocks = [{"type": "file", "data": file.data, "name": file.name} for file in body.attachments]
    files = await customers_files(caller, blocks)
    key = idempotency_key or None
    if key and blocks:  # Under one key, another file makes another message, as another text does.
        key += (await waiting.call(digest, blocks)).hex()
    events = await start_turn(caller, body.message, thread_id=body.thread_id, key=key, attachments=files)
    headers = {"X-Run-Id": events.run_id}
    if not body.stream:
        return json_response(await events.result(), headers=headers)
    await events.open()
    return EventStream(caller, frames(events), headers)


async def confirm(caller: Authenticated, id: str, body: schemas.Confirmation) -> Response:
    """Say yes or no to a question of the agent's, as a button does."""
    result = await confirm_turn(caller, id, body.accepted)
    return json_response(result, headers={"X-Run-Id": result["run_id"]})


async def withdraw(caller: Authenticated, id: str) -> Response:
    """Take back a request of yours that waits for approval."""
    agent = caller.agent
    approval_id = path_id(id, "approval")
    if not isinstance(agent, GraphAgent):
        raise not_found("approval")
    work = caller.service.work
    try:
        record = await work.complete(
            lambda: agent.awithdraw(approval_id, user_id=caller.user_id), caller.user_id
        )
    except ApprovalError as error:
        if error.status == "unknown":
            raise not_found("approval") from None
        # The error's own text names the approver.
        raise Refusal(409, f"already_{error.status}", f"This request was already {error.status}.") from None
    return json_response(caller.view.approval(record))


async def run(caller: Authenticated, id: str) -> Response:
    """A run of yours, with its result once it has ended or paused."""
    record = await own_run(caller, id)
    result = record["result"] and caller.view.result(record["result"])
    return json_response(
        {"run_id": id, "thread_id": record["thread_id"], "status": record["status"], "result": result}
    )


async def run_events(
    caller: Authenticated, id: str, last_event_id: Annotated[str | None, Header()] = None
) -> Response:
    """A run's events after `Last-Event-ID`, through its pauses to its end. 204 if nothing is left."""
    seen = position_from(last_event_id) or 0
    check_room(caller)
    record = await own_run(caller, id)
    events = RunEvents(caller, record["thread_id"], record["run_id"], seen=seen)
    if not await events.open():
        return Response(status_code=204)  # This is what stops a browser's EventSource from reconnecting.
    return EventStream(caller, frames(events), {"X-Run-Id": id})


async def abort(caller: Authenticated, id: str) -> Response:
    """Stop a run of yours, on whichever worker it is. A write that is under way is not cut off."""
    await _check_may_command(caller, id)
    if not await waiting.call(caller.service.runs.abort, *address_of(id)):
        raise _not_running()
    return json_response({"aborted": True})


async def steer(caller: Authenticated, id: str, body: schemas.Steering) -> Response:
    """Add a message that the model reads before its next step."""
    try:
        text = checked_text(body.message)
    except InputError as error:
        raise invalid(error) from None
    await _check_may_command(caller, id)
    runs = caller.service.runs
    context = caller.principal.context
    try:
        is_taken = await waiting.call(lambda: runs.steer(*address_of(id), text, context=context))
    except InputError as error:
        raise Refusal(429, "too_many_messages", str(error)) from None
    if not is_taken:
        raise _not_running()
    return json_response({"steered": True})


async def _check_may_command(caller: Caller, id: str) -> None:
    """A run that queues on another worker is not stored yet, so then the thread's owner decides."""
    thread = await waiting.call(caller.agent.read_thread, address_of(id)[0])
    if thread is None or thread["user_id"] != caller.user_id or thread["status"] != "running":
        await own_run(caller, id)


def _not_running() -> Refusal:
    return Refusal(409, "not_running", "This run has ended, or waits for someone.")


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL)
    nothing_left = {"description": "The run has ended, and nothing was missed."}
    routes.get("/v1/me", response_model=answers.Identity)(identity)
    routes.post("/v1/confirmations/{id}", response_model=answers.Result)(confirm)
    routes.post("/v1/withdrawals/{id}", response_model=answers.ApprovalSummary)(withdraw)
    routes.get("/v1/runs/{id}", response_model=answers.RunState)(run)
    routes.get("/v1/runs/{id}/events", responses={200: EVENT_STREAM, 204: nothing_left})(run_events)
    routes.post("/v1/runs/{id}/abort")(abort)
    routes.post("/v1/runs/{id}/steer")(steer)
    return routes


def upload_router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL, UploadRoute)
    routes.post("/v1/chat", response_model=answers.Result, responses={200: EVENT_STREAM})(chat)
    return routes
