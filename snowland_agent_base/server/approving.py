"""The approver's routes. An approver sees the exact call and the whole conversation behind it."""

from ..core import waiting
from ..core.errors import ApprovalError, InputError
from ..graph import GraphAgent
from . import schemas, stored
from .ids import path_id
from .options import APPROVER
from .protocol import Refusal, Request, Route, invalid, not_found
from .visibility import Json, View


def _view(request: Request) -> View:
    return View(details=True, debug=request.service.settings.debug)


async def _record(request: Request) -> Json:
    approval_id = path_id(request.id, "approval")
    record = await waiting.call(stored.read_approval, request.service.agent, approval_id)
    if record is None:
        raise not_found("approval")
    return record


async def approvals(request: Request) -> list[Json]:
    """Pending requests, the oldest first; or past decisions, the latest first."""
    agent, asked = request.service.agent, request.data
    if not isinstance(agent, GraphAgent):
        return []
    if asked.status == "pending":
        records = await waiting.call(agent.pending_approvals, asked.thread_id)
    else:
        records = await waiting.call(agent.past_approvals, asked.thread_id, asked.limit)
    return [_view(request).approval(record) for record in records[: asked.limit]]


async def approval(request: Request) -> Json:
    """One request, with its conversation and the schema that an edit must fit."""
    record, view = await _record(request), _view(request)
    thread = await request.service.runs.thread(record["thread_id"])
    tool = request.service.agent.wiring.tools.everything().get(record["tool"])
    return view.approval(record) | {
        "messages": view.messages(thread.transcript()) if thread else [],
        "description": tool and tool.description,
        "parameters": tool and tool.parameters,
    }


async def decide(request: Request) -> Json:
    """Approve, edit or reject a call, and go on with its run. The first decision wins."""
    agent, record, view = request.service.agent, await _record(request), _view(request)
    if record["status"] != "pending" or not isinstance(agent, GraphAgent):
        raise ApprovalError.not_open(record["id"], record)
    decision = request.data.model_dump(exclude_unset=True)
    address = {"approval_id": record["id"], "approver": request.principal.user_id}
    job = request.service.runs.launch(lambda: agent.aresume(decision, record["thread_id"], **address))
    await waiting.wait_for(job)
    decided = view.approval(await _record(request))
    if decided["status"] == "pending":  # So the fault is the decision's, and the request stays open.
        error = job.exception()
        if isinstance(error, InputError):
            raise invalid(error)
        if isinstance(error, ApprovalError):
            raise Refusal(409, "cannot_decide", str(error))
    return view.result(await job.result().output, decided["run_id"]) | {"approval": decided}


ROUTES = [
    Route(
        "GET",
        "/v1/approvals",
        approvals,
        APPROVER,
        query=schemas.ApprovalFilter,
        returns=list[schemas.Approval],
    ),
    Route("GET", "/v1/approvals/{id}", approval, APPROVER, returns=schemas.ApprovalCase),
    Route("POST", "/v1/approvals/{id}", decide, APPROVER, body=schemas.Decision, returns=schemas.Decided),
]
