"""A flow's `decide` step: visit the node that is due.

A function runs at once. A tool or an agent becomes an ordinary call, which passes through `approve` and `act`
like any other, and its outcome is taken up at the next visit. The turn's `plan` holds the position.
"""

from collections.abc import Mapping
from typing import Any

from ..core.errors import ConfigurationError, ScriptError, describe
from ..core.plain import as_text, plain, to_json
from ..core.replies import give_up
from ..core.run import Run, log
from ..decision import AgentAction
from ..execution import Tool
from ..runtime import turns
from ..runtime.results import capped
from ..steps import STEPS
from . import payload as payloads
from .chart import DEFAULT, ERROR, REJECTED
from .functions import NodeFailure, Outcome, apply
from .members import Member
from .payload import Payload


def due(run: Run) -> str | None:
    """The node that the turn is at; None once the flow has ended."""
    plan = run._turn["plan"]
    name: str | None = run.agent._chart.start if plan is None else plan["node"]
    return name


async def visit(run: Run) -> str:
    turn, flow, name = run._turn, run.agent, due(run)
    report, plan = turn["report"], turn["plan"]
    if run._session.quiet:
        return "respond"
    if name is None:  # The run died between the last node and the answer.
        return _finish(run)
    if plan is None:
        plan = turn["plan"] = {"node": name}
        report["payload"] = payloads.as_heard(run, report["payload"])
    if name not in flow._nodes:
        return _give_up(
            run, "fallback", f"The run stopped at {name!r}, and the flow no longer has that node."
        )
    if len(report["path"]) >= flow.max_steps:
        return _give_up(
            run, "step_limit", f"Stopped before {name!r}, at the limit of {flow.max_steps} steps."
        )
    node = flow._nodes[name]
    try:
        if "called" in plan:
            action, payload = _outcome(run, name, node, plan)
        else:
            run.emit("node_start", node=name)
            if isinstance(node, Tool):
                return _call(run, name, node, plan)
            action, payload = await apply(run, name)
        following = flow._chart.following(name, action)
    except ScriptError:
        raise
    except Exception as error:
        return await _recover(run, name, error)
    return await _leave(run, name, action, payload, following)


FLOW_STEPS = STEPS | {"decide": visit}


def _call(run: Run, name: str, node: Tool, plan: dict[str, Any]) -> str:
    payload, given = run._turn["report"]["payload"], run.agent._inputs.get(name)
    if given is not None:
        arguments = given(plain(payload))
    elif isinstance(node, Member):
        arguments = payloads.as_message(payload) if node.is_flow else payloads.request_of(payload)
    else:
        arguments = {key: payload[key] for key in node.parameters.get("properties", ()) if key in payload}
    if isinstance(node, Member):
        if not isinstance(arguments, str) or not arguments.strip():
            raise ConfigurationError(f"An agent's input is text that is not empty; got {arguments!r:.100}.")
        arguments = {"input": arguments}
    elif not isinstance(arguments, Mapping):
        raise ConfigurationError(f"A tool's input is a dict of its arguments; got {arguments!r:.100}.")
    plan["called"] = True
    return turns.take(run, [AgentAction(tool=node.name, tool_input=dict(arguments))])


def _outcome(run: Run, name: str, node: Tool, plan: dict[str, Any]) -> Outcome:
    observation, returned = run.steps[-1]["observation"], plan.get("returned", {})
    if not observation["success"]:
        refused = observation.get("status") in ("rejected", "expired") or returned.get("action") == REJECTED
        cause = returned.get("payload", {}).get("error") or observation["error"]
        raise NodeFailure(as_text(cause), REJECTED if refused else ERROR)
    payload, result = returned.get("payload", run._turn["report"]["payload"]), observation["result"]
    if "answer" in returned and result == capped(returned["answer"]):  # So no middleware has changed it.
        result = returned["answer"]
    if not isinstance(node, Member):
        changes = {name: result}
    else:
        changes = {name: result, "answer": result} if result or not node.is_flow else {}
    return returned.get("action") or DEFAULT, payloads.checked(payload | changes)


async def _recover(run: Run, name: str, error: Exception) -> str:
    """Take the node's edge for failures, or else end the flow."""
    report, exits = run._turn["report"], run.agent._chart.edges[name]
    action, cause = (error.action, str(error)) if isinstance(error, NodeFailure) else (ERROR, describe(error))
    log.debug("Node %r failed.", name, exc_info=error)
    handled = action if action in exits else ERROR
    if exits.get(handled):
        return await _leave(run, name, handled, report["payload"] | {"error": plain(cause)}, exits[handled])
    _passed(run, name, action)
    return _give_up(run, "declined" if action == REJECTED else "fallback", f"Node {name!r} failed. {cause}")


def _passed(run: Run, name: str, action: str) -> None:
    report = run._turn["report"]
    report["path"].append(name)
    report["action"] = action
    run.emit("node_end", node=name, action=action)


async def _leave(run: Run, name: str, action: str, payload: Payload, following: str | None) -> str:
    turn = run._turn
    turn["report"]["payload"], turn["plan"] = payload, {"node": following}
    _passed(run, name, action)
    if run._session.can_pause:
        await run._session.save()
    return _finish(run) if following is None else "decide"


def _finish(run: Run) -> str:
    turn = run._turn
    payload = turn["report"]["payload"]
    answer = payload.get("answer")
    if answer is None:  # A model that asked must learn something; a customer is not shown the payload.
        asked_by_a_model = run.parent is not None and not hasattr(run.parent.agent, "_chart")
        answer = to_json(payload) if asked_by_a_model else ""
    turn["answer"], turn["route"] = as_text(answer), "model" if run.usage["model_calls"] else "rule"
    return "respond"


def _give_up(run: Run, reason: str, cause: str) -> str:
    turn = run._turn
    turn["report"]["payload"]["error"] = plain(cause)
    turn["plan"], turn["route"] = {"node": None}, "fallback"
    if reason != "declined":  # A person's "no" is no fault.
        run._degrade("flow", cause)
    give_up(run, reason)
    return "respond"
