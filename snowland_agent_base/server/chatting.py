"""A user's own routes: chat, threads, runs and panels."""

from typing import Any

from ..core import waiting
from ..core.errors import InputError, ToolError
from ..core.inputs import checked_text
from ..core.plain import new_id, plain
from ..state.run import log as logger
from ..state.thread import Thread
from ..wiring.stream import Stream
from . import schemas, stored
from .events import RunLog
from .following import Follower, find_log
from .ids import derived_id, path_id, public_run_id
from .protocol import OPEN, Refusal, Request, Response, Route, invalid, json_response, not_found
from .visibility import Json

_STREAM_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


async def health(request: Request) -> Response:
    """Whether this worker takes requests."""
    draining = request.service.runs.draining
    return json_response({"status": "draining" if draining else "ok"}, 503 if draining else 200)


async def identity(request: Request) -> Json:
    """Who the service takes you for."""
    principal = request.principal
    return {"user_id": principal.user_id, "roles": list(principal.roles), "agent": request.service.agent.name}


async def chat(request: Request) -> Response:
    """Answer a message, as a result or as events. Sent again with its `Idempotency-Key`, it runs once."""
    service, asked, user_id = request.service, request.data, request.principal.user_id
    text, key = _text(asked.message), request.headers.get("idempotency-key")
    turn_id = derived_id(user_id, asked.thread_id, key, text) if key else new_id()
    thread_id = asked.thread_id or (derived_id(turn_id) if key else new_id())
    if asked.stream:
        _check_room(request)
    await _check_not_a_strangers(request, thread_id)
    view = service.view(request.principal)
    log = RunLog(thread_id, turn_id, user_id, view)
    ending = log.ending  # Taken first: a recovery or a decision may carry the run on before it is read.
    if not service.runs.start(log, text, request.request_id):
        request.id = log.id
        log = await find_log(request)
        ending = log.ending
    follower = Follower(service, log, 0, ending)
    if not asked.stream:
        return json_response(await follower.result(), headers={"X-Run-Id": log.id})
    # What fails before the run starts, such as a message to someone else's thread, gets its own status.
    changed = log.changed
    if not log.last:
        await waiting.wait_for(changed, service.settings.heartbeat_seconds)
    with log.lock:
        refusal = ending.result().refusal if ending.done() else None
    if refusal is not None and refusal.status < 500:
        raise refusal
    return _streamed(request, log, follower)


def _text(message: str) -> str:
    try:
        return checked_text(message)
    except InputError as error:
        raise invalid(error) from None


def _check_room(request: Request) -> None:
    most = request.service.settings.max_streams
    if len(request.service.streams) >= most:
        raise Refusal(429, "too_many_streams", f"Too many open streams: this worker takes {most}.")


async def _check_not_a_strangers(request: Request, thread_id: str) -> None:
    """The run checks the owner too, but only once it has the thread, and the wait would show it in use."""
    runs, user_id = request.service.runs, request.principal.user_id
    if any(log.user_id != user_id for log in runs.answering(thread_id)):
        found = await runs.thread(thread_id)
        if found is not None and found.user_id != user_id:
            raise not_found("thread")


def _streamed(request: Request, log: RunLog, follower: Follower) -> Response:
    request.service.streams.add(follower)
    return Response(headers=_STREAM_HEADERS | {"X-Run-Id": log.id}, events=follower)


async def thread(request: Request) -> Json:
    """A conversation of yours, with its pending approvals and its latest runs."""
    service, thread_id = request.service, path_id(request.id, "thread")
    user_id, view = request.principal.user_id, service.view(request.principal)
    starting = [log.turn_id for log in service.runs.answering(thread_id) if log.user_id == user_id]
    found = await service.runs.thread(thread_id) or (Thread(thread_id, user_id) if starting else None)
    if found is None or found.user_id != user_id:
        raise not_found("thread")
    statuses: dict[str, str] = {}
    if state := await waiting.call(service.agent.read_thread, thread_id):
        statuses = {each["run_id"]: "done" for each in state["runs"] if each["status"] == "done"}
    pending = []
    for turn in list(found.turns):
        requests = await waiting.call(stored.requests_of, service.agent, turn)
        pending += [record for record in requests if record and record["status"] == "pending"]
        going = "running" if service.durable or turn.id in starting else "failed"
        statuses[turn.id] = "waiting" if stored.is_waiting(requests) else going
    statuses |= {turn_id: "running" for turn_id in starting if turn_id not in statuses}
    return {
        "thread_id": thread_id,
        "status": next((each for each in ("running", "waiting") if each in statuses.values()), "idle"),
        "messages": view.messages(found.transcript()),
        "approvals": [view.approval(record) for record in pending],
        "runs": [{"run_id": public_run_id(thread_id, key), "status": it} for key, it in statuses.items()],
    }


async def run(request: Request) -> Json:
    """A run of yours, with its result once it has ended or paused."""
    log = await find_log(request)
    with log.lock:
        result = log.ending.result().result if log.ending.done() else None
        return {"run_id": log.id, "thread_id": log.thread_id, "status": log.status, "result": result}


async def events(request: Request) -> Response:
    """A run's events after `Last-Event-ID`, through its pauses to its end. 204 if nothing is left."""
    seen = request.headers.get("last-event-id", "").strip() or "0"
    if not (seen.isascii() and seen.isdigit() and len(seen) <= 18):
        raise Refusal(400, "malformed", "Last-Event-ID must be the number of an event.")
    _check_room(request)
    log = await find_log(request, int(seen))
    if log.is_over and int(seen) == log.last:
        return Response(204)  # This is what stops a browser's EventSource from reconnecting.
    return _streamed(request, log, Follower(request.service, log, int(seen), None))


async def _controls(request: Request) -> Stream:
    log = await find_log(request)
    if (stream := log.stream) is not None:
        return stream
    if log.status == "running":
        raise Refusal(409, "not_here", "Only the worker that took the message can stop or steer its run.")
    raise Refusal(409, "not_running", f"This run is not running: it is {log.status}.")


async def abort(request: Request) -> Json:
    """Stop a run of yours. A write that is under way is not cut off."""
    (await _controls(request)).abort()
    return {"aborted": True}


async def steer(request: Request) -> Json:
    """Add a message that the model sees at its next step."""
    text, stream = _text(request.data.message), await _controls(request)
    try:
        taken = stream.steer(text)
    except InputError as error:
        raise Refusal(429, "too_many_messages", str(error)) from None
    if not taken:
        raise Refusal(409, "not_running", "This run is not running: it has just ended.")
    return {"steered": True}


async def panels(request: Request) -> Any:
    """Your saved panels."""
    saved = getattr(request.service.agent, "panels", None)
    listed = [] if saved is None else await waiting.call(saved.list, request.principal.user_id)
    return plain([request.service.view(request.principal).panel(each) for each in listed])


async def panel(request: Request) -> Any:
    """One of your panels, computed afresh."""
    saved = getattr(request.service.agent, "panels", None)
    if saved is None:
        raise not_found("panel")
    try:
        return plain(
            await waiting.call(saved.compute, path_id(request.id, "panel"), request.principal.user_id)
        )
    except LookupError:
        raise not_found("panel") from None
    except ToolError as error:
        logger.warning("Request %s: a panel could not be computed: %s", request.request_id, error)
        cause = f" {error}" if request.service.view(request.principal).details else ""
        raise Refusal(424, "panel_failed", f"This panel's data could not be read.{cause}") from None


ROUTES = [
    Route("GET", "/health", health, OPEN),
    Route("GET", "/v1/me", identity, returns=schemas.Identity),
    Route(
        "POST",
        "/v1/chat",
        chat,
        body=schemas.Chat,
        returns=schemas.Result,
        streams=True,
        header="Idempotency-Key",
    ),
    Route("GET", "/v1/threads/{id:path}", thread, returns=schemas.Conversation),
    Route("GET", "/v1/runs/{id}", run, returns=schemas.RunState),
    Route("GET", "/v1/runs/{id}/events", events, streams=True, header="Last-Event-ID"),
    Route("POST", "/v1/runs/{id}/abort", abort),
    Route("POST", "/v1/runs/{id}/steer", steer, body=schemas.Steering),
    Route("GET", "/v1/panels", panels, returns=list[schemas.PanelSummary]),
    Route("GET", "/v1/panels/{id}", panel, returns=schemas.Panel),
]
