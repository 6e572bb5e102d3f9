"""A flow's decision layer: visit the node that is due.

A function runs at once. A tool or an agent becomes an ordinary call, which passes through `approve` and `act`
like any other, and its outcome is taken up at the next visit. The turn's `plan` holds the position.
"""

from collections.abc import Callable, Mapping

from ..core.errors import ConfigurationError, ScriptError, describe
from ..core.plain import as_text, plain, to_json
from ..decision.briefing import Briefing
from ..decision.layer import Chooser
from ..state.choices import AgentAction, Choice, FlowPlan
from ..state.records import FlowReport
from ..state.replies import Reason, built_in_reply
from ..state.run import Run, log
from ..tools import Tool
from ..writes.outcomes import capped
from . import payload as payloads
from .chart import DEFAULT, ERROR, REJECTED, Chart
from .functions import FlowNode, Functions, NodeFailure, Outcome
from .members import Member, Returned
from .payload import Payload

Inputs = Mapping[str, Callable[[Payload], object]]


class Navigator(Chooser):
    takes_steering = False

    def __init__(self, chart: Chart, nodes: dict[str, FlowNode], inputs: Inputs) -> None:
        self.chart = chart
        self.nodes = nodes
        self.inputs = inputs
        self._functions = Functions(chart, nodes)

    def due(self, run: Run) -> str | None:
        """The node that the turn is at; None once the flow has ended."""
        plan = run.turn.plan
        return plan.node if isinstance(plan, FlowPlan) else self.chart.start

    async def choose(self, run: Run, briefing: Briefing) -> Choice:
        plan = run.turn.plan
        report = run.turn.report or payloads.new_report({"input": run.input})
        name = self.due(run)
        if name is None:  # The run died between the last node and the answer.
            return _finished(run, report)
        if plan is None:
            report = {**report, "payload": payloads.as_heard(run, report["payload"])}
        if name not in self.nodes:
            cause = f"The run stopped at {name!r}, and the flow no longer has that node."
            return _given_up(run, report, "fallback", cause)
        if len(report["path"]) >= run.agent.max_steps:
            cause = f"Stopped before {name!r}, at the limit of {run.agent.max_steps} steps."
            return _given_up(run, report, "step_limit", cause)
        node = self.nodes[name]
        try:
            if isinstance(plan, FlowPlan) and plan.called:
                action, payload = _outcome(run, name, node, report["payload"])
            else:
                run.emit("node_start", node=name)
                if isinstance(node, Tool):
                    call = self._call(name, node, report["payload"])
                    return Choice([call], plan=FlowPlan(name, called=True), report=report)
                action, payload = await self._functions.apply(run, name, report)
            following = self.chart.following(name, action)
        except ScriptError:
            raise
        except Exception as error:
            return self._after_failure(run, report, name, error)
        return _onward(run, _passed(run, report, name, action, payload), following)

    def _call(self, name: str, node: Tool, payload: Payload) -> AgentAction:
        arguments: object
        if name in self.inputs:
            arguments = self.inputs[name](plain(payload))
        elif isinstance(node, Member):
            arguments = payloads.as_message(payload) if node.is_flow else payloads.request_of(payload)
        else:
            arguments = {key: payload[key] for key in node.parameters.get("properties", ()) if key in payload}
        if isinstance(node, Member):
            if not isinstance(arguments, str) or not arguments.strip():
                raise ConfigurationError(
                    f"An agent's input is text that is not empty; got {arguments!r:.100}."
                )
            arguments = {"input": arguments}
        if not isinstance(arguments, Mapping):
            raise ConfigurationError(f"A tool's input is a dict of its arguments; got {arguments!r:.100}.")
        return AgentAction(tool=node.name, tool_input=dict(arguments))

    def _after_failure(self, run: Run, report: FlowReport, name: str, error: Exception) -> Choice:
        """Take the node's edge for failures, or else end the flow."""
        log.debug("Node %r failed.", name, exc_info=error)
        failure = error if isinstance(error, NodeFailure) else NodeFailure(describe(error))
        exits = self.chart.edges[name]
        handled = failure.action if failure.action in exits else ERROR
        if exits.get(handled):
            payload = report["payload"] | {"error": plain(str(failure))}
            return _onward(run, _passed(run, report, name, handled, payload), exits[handled])
        report = _passed(run, report, name, failure.action, report["payload"])
        reason: Reason = "declined" if failure.action == REJECTED else "fallback"
        return _given_up(run, report, reason, f"Node {name!r} failed. {failure}")


def _outcome(run: Run, name: str, node: FlowNode, payload: Payload) -> Outcome:
    """What came of the node's call."""
    observation = run.steps[-1]["observation"]
    assert observation is not None
    inner, whole_answer = run.local(Returned).take()
    action = inner["action"] if inner else None
    if not observation["success"]:
        is_refused = observation.get("status") in _REFUSALS or action == REJECTED
        cause = (inner and inner["payload"].get("error")) or observation["error"]
        raise NodeFailure(as_text(cause), REJECTED if is_refused else ERROR)
    result = observation["result"]
    if whole_answer is not None and result == capped(whole_answer):  # So no middleware has changed it.
        result = whole_answer
    changes = {name: result}
    if isinstance(node, Member):
        changes = {name: result, "answer": result} if result or not node.is_flow else {}
    return action or DEFAULT, payloads.checked((inner["payload"] if inner else payload) | changes)


_REFUSALS = ("rejected", "expired", "withdrawn", "declined")


def _passed(run: Run, report: FlowReport, name: str, action: str, payload: Payload) -> FlowReport:
    run.emit("node_end", node=name, action=action)
    return {"payload": payload, "path": [*report["path"], name], "action": action}


def _onward(run: Run, report: FlowReport, following: str | None) -> Choice:
    choice = _finished(run, report) if following is None else Choice(plan=FlowPlan(following), report=report)
    choice.checkpoint = run.session.store.can_pause
    return choice


def _finished(run: Run, report: FlowReport) -> Choice:
    answer = report["payload"].get("answer")
    if answer is None:  # A model that asked must learn something, but a customer is not shown the payload.
        asked_by_a_model = run.parent is not None and run.parent.turn.report is None
        answer = to_json(report["payload"]) if asked_by_a_model else ""
    choice = Choice(answer=as_text(answer), plan=FlowPlan(None), report=report)
    choice.route = "model" if run.usage["model_calls"] else "rule"
    return choice


def _given_up(run: Run, report: FlowReport, reason: Reason, cause: str) -> Choice:
    if reason != "declined":  # A person's "no" is no fault.
        run.degrade("flow", cause)
    report = {**report, "payload": report["payload"] | {"error": plain(cause)}}
    answer = built_in_reply(run, reason)
    return Choice(answer=answer, success=False, route="fallback", plan=FlowPlan(None), report=report)
