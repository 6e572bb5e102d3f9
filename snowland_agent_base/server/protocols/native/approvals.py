"""The approver's routes. An approver sees the exact call and the whole conversation behind it."""

from typing import Annotated, cast

from fastapi import APIRouter, Query, Request, Response

from ....core import waiting
from ....core.errors import ApprovalError, InputError
from ....core.plain import JsonObject
from ....graph import GraphAgent
from ....state.records import ApprovalRecord, Decision
from ...errors import invalid, not_found, refusing_bad_input
from ...ids import path_id
from ...options import APPROVER
from ...routing import Authenticated, json_response, page_response, router_for
from ...service import Caller, Service
from . import answers, schemas


async def _record(caller: Caller, id: str) -> tuple[GraphAgent, ApprovalRecord]:
    agent = caller.agent
    if not isinstance(agent, GraphAgent):
        raise not_found("approval")
    record = await waiting.call(agent.get_approval, path_id(id, "approval"))
    if record is None:
        raise not_found("approval")
    return agent, record


def _shown(caller: Caller, records: list[ApprovalRecord]) -> list[JsonObject]:
    titles = {tool.name: tool.title for tool in caller.agent.list_tools()}
    return [caller.staff_view.approval(record) | {"title": titles.get(record["tool"])} for record in records]


async def approvals(
    caller: Authenticated, request: Request, wanted: Annotated[schemas.ApprovalFilter, Query()]
) -> Response:
    """Pending requests, the oldest first; or closed ones, the latest first."""
    agent = caller.agent
    if not isinstance(agent, GraphAgent):
        return json_response([])
    status = "past" if wanted.status == "decided" else wanted.status
    roles = caller.principal.roles if wanted.mine else None
    filters = wanted.model_dump(exclude={"status", "mine"})
    with refusing_bad_input():
        page = await waiting.call(lambda: agent.find_approvals(status, roles=roles, **filters))
    return page_response(request, _shown(caller, page), page.next)


async def approval(caller: Authenticated, id: str) -> Response:
    """One request, with its conversation, the schema that an edit must fit, and the same write's past."""
    agent, record = await _record(caller, id)
    thread = await waiting.call(agent.read_thread, record["thread_id"])
    tool = next((tool for tool in agent.list_tools() if tool.name == record["tool"]), None)
    case = {
        "messages": caller.staff_view.messages(thread["messages"]) if thread else [],
        "description": tool and tool.description,
        "parameters": tool and tool.parameters,
        "earlier_writes": await waiting.call(agent.earlier_writes, record["id"]),
    }
    return json_response(_shown(caller, [record])[0] | case)


async def decide(caller: Authenticated, id: str, body: schemas.Decision) -> Response:
    """Approve, edit or reject a call. Once it has its votes, its run goes on."""
    agent, record = await _record(caller, id)
    if record["status"] != "pending":
        raise ApprovalError.not_open(record["id"], record)
    decision = cast(Decision, body.model_dump(exclude_unset=True, exclude={"version"}))
    # A vote is for the arguments that the approver read, or at the latest for those that this request found.
    version = record["version"] if body.version is None else body.version
    job = caller.service.work.launch(
        lambda: agent.aresume(
            decision,
            record["thread_id"],
            approval_id=record["id"],
            approver=caller.user_id,
            roles=caller.principal.roles,
            version=version,
        )
    )
    await waiting.wait_for(job)
    _, decided = await _record(caller, id)
    error = job.exception()
    if isinstance(error, InputError) and decided["status"] == "pending":  # So the fault is the decision's.
        raise invalid(error)
    result = caller.staff_view.result(await job.result().output)
    return json_response(result | {"approval": _shown(caller, [decided])[0]})


def router(service: Service) -> APIRouter:
    routes = router_for(service, APPROVER)
    routes.get("/v1/approvals", response_model=list[answers.Approval])(approvals)
    routes.get("/v1/approvals/{id}", response_model=answers.ApprovalCase)(approval)
    routes.post("/v1/approvals/{id}", response_model=answers.Decided)(decide)
    return routes
