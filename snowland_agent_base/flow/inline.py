"""Flow: an agent whose decisions are a chart of nodes instead of a model's."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ..agent import BaseAgent, as_agent
from ..core.errors import ConfigurationError, InputTypeError
from ..core.inputs import checked_context, checked_text
from ..execution import Executor
from ..state.config import Approver, Policy
from ..state.turn import Turn
from ..tools import Tool, as_tool
from ..wiring.approving import WEEK
from ..writes.delegation import SubAgent
from . import payload
from .chart import Chart, Edges, named
from .functions import FlowNode
from .members import Member
from .navigator import Inputs, Navigator

if TYPE_CHECKING:
    from ..graph import Location
    from ..store import Ledger
    from ..store.savers import Saver
    from .compiled import CompiledFlow


class Flow(BaseAgent):
    """Nodes that hand a JSON payload on. It is run, streamed and served like an agent, with text or a dict.

    `nodes` are functions of the payload, tools, agents, flows or compiled LangGraph graphs. `edges` gives a
    node's follower, or one for each action, with None for the end; without it, the nodes run in order.
    `inputs` gives, by node, a function of the payload that makes an agent's message or a tool's arguments.
    """

    def __init__(
        self,
        nodes: Mapping[str, object] | Iterable[object],
        edges: Edges | None = None,
        *,
        start: str | None = None,
        inputs: Inputs | None = None,
        max_steps: int = 50,
        approval_tools: Iterable[str] | None = (),
        require_approval: Policy | None = None,
        approver: Approver | None = None,
        executor: Executor | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(inputs, Mapping | None):
            raise ConfigurationError(f"`inputs` must be a dict of functions by node; got {inputs!r:.100}.")
        given = named(nodes)
        chart = Chart(list(given), edges, start)
        ready = {key: _node(chart, key, node) for key, node in given.items()}
        self.navigator = Navigator(chart, ready, dict(inputs or {}))
        super().__init__(
            None,
            decision=self.navigator,
            executor=executor,
            max_steps=max_steps,
            use_perception=False,
            approval_tools=approval_tools,
            require_approval=require_approval,
            approver=approver,
            name=name,
        )
        self._register_tools()
        for key, node in self.navigator.nodes.items():
            self._check_node(key, node)
        for key in self.navigator.inputs:
            self.navigator.chart.known(key, "`inputs`")

    def compile(
        self,
        checkpointer: "Saver | Location | None" = None,
        *,
        ledger: "Ledger | str | None" = None,
        approval_ttl: float | None = WEEK,
    ) -> "CompiledFlow":
        """This flow on LangGraph: a `GraphAgent` that stores each node's result and pauses for approvals."""
        from .compiled import CompiledFlow

        return CompiledFlow(self, checkpointer=checkpointer, ledger=ledger, approval_ttl=approval_ttl)

    def to_mermaid(self) -> str:
        """The flow as the text of a Mermaid diagram, with nested flows drawn inside their nodes."""
        return "\n  ".join(("flowchart TD", *self.mermaid_lines("n")))

    def mermaid_lines(self, prefix: str) -> list[str]:
        agents = {key: node.agent for key, node in self.navigator.nodes.items() if isinstance(node, Member)}
        flows = {key: agent for key, agent in agents.items() if isinstance(agent, Flow)}
        return self.navigator.chart.mermaid(prefix, flows)

    def _register_tools(self) -> None:
        """Under their own names, so that a gate on a tool binds whichever node calls it."""
        tools: dict[str, Tool] = {}
        for node in self.navigator.nodes.values():
            if isinstance(node, Tool) and tools.setdefault(node.name, node) is not node:
                raise ConfigurationError(
                    f"Two different tools or agents of this flow are named {node.name!r}."
                )
        for made in tools.values():
            self.wiring.tools.register(made)

    def _check_node(self, name: str, node: object) -> None:
        problem = None
        is_called = isinstance(node, Tool)
        if name in self.approval_tools and not (isinstance(node, Tool) and node.name == name):
            fix = (
                f"name its tool, {node.name!r}, instead"
                if isinstance(node, Tool)
                else 'use @tool(effect="write")'
            )
            problem = f"is in approval_tools, but only tools and agents can be gated: {fix}"
        elif name in self.navigator.inputs and (not is_called or _is_flow(node)):
            problem = "gets the whole payload, so it takes no entry in `inputs`"
        elif name in self.navigator.inputs and not callable(self.navigator.inputs[name]):
            problem = "needs a function of the payload in `inputs`"
        elif is_called and name in self.navigator.chart.branching and not _is_flow(node):
            problem = "has only the actions 'default', 'error' and 'rejected'; branch in a function after it"
        elif is_called and name in ("input", "error"):
            problem = f"would overwrite the payload's {name!r} with its result; give it another name"
        if problem:
            raise ConfigurationError(f"Node {name!r} {problem}.")

    def _new_turn(self, text: object, context: object) -> Turn:
        if isinstance(text, str):
            given = {"input": checked_text(text)}
        elif isinstance(text, Mapping):
            given = payload.checked(text)
        else:
            raise InputTypeError(f"A flow starts from text or a dict, not {type(text).__name__}.")
        return Turn(payload.as_message(given), checked_context(context), report=payload.new_report(given))


def _node(chart: Chart, name: str, given: object) -> FlowNode:
    if isinstance(given, SubAgent):
        given = given.config.agent
    if isinstance(given, Tool) or hasattr(given, "tool_call_schema") or hasattr(given, "tool_options"):
        return as_tool(given)
    if isinstance(given, type) or not (callable(given) or hasattr(given, "invoke") or _is_agent(given)):
        raise ConfigurationError(
            f"Node {name!r} must be a function, a tool, an agent, a flow or a compiled LangGraph graph; "
            f"got {given!r:.100}."
        )
    if callable(given):
        function: FlowNode = given
        return function
    agent = as_agent(name, given)
    is_last = not any(to for action, to in chart.edges[name].items() if action != "error")
    return Member(name, agent, is_flow=isinstance(agent, Flow), is_last=is_last)


def _is_agent(given: object) -> bool:
    return isinstance(given, BaseAgent) or hasattr(given, "add_node")  # The latter is told to compile.


def _is_flow(node: object) -> bool:
    return isinstance(node, Member) and node.is_flow
