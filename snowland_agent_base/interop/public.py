"""`GraphAgent.build()`: the agent as a graph for callers from LangGraph."""

from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, interrupt

from ..core.errors import ApprovalError, InputError
from .chunks import interrupts
from .nodes import Graph, Node, Position, State, steps_graph

_RESUME = "snowland_resume"


class OuterState(State, total=False):
    thread_id: str
    approvals: list[dict[str, Any]]


class _PublicGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """On its own it has no checkpointer to resume from, so a `Command(resume=…)` goes to the agent's."""

    def _addressed(self, input: Any, config: Any) -> tuple[Any, Any]:
        if self.checkpointer or not isinstance(input, Command) or input.resume is None:
            return input, config
        given = (config or {}).get("configurable", {})
        return {"input": ""}, {**(config or {}), "configurable": {**given, _RESUME: [input.resume]}}

    def stream(self, input: Any, config: Any = None, **options: Any) -> Any:
        return super().stream(*self._addressed(input, config), **options)

    def astream(self, input: Any, config: Any = None, **options: Any) -> Any:
        return super().astream(*self._addressed(input, config), **options)


async def _resumed(agent: Any, thread_id: Any, resume: Any) -> Any:
    """`resume` is a decision or, as in LangGraph, a decision for each interrupt's id."""
    by_id = isinstance(resume, dict) and resume and not resume.keys() & {"approved", "tool_input", "reason"}
    for approval_id, decision in resume.items() if by_id else [(None, resume)]:
        stream = await agent.aresume(decision, thread_id, approval_id=approval_id)
    return stream.output


async def _awaited(agent: Any, thread_id: str, approval: dict[str, Any]) -> Any:
    """LangGraph hands a node every earlier answer again, so raising at a bad one would block for ever."""
    asked = approval
    while True:
        decision = interrupt(asked)
        try:
            return (await agent.aresume(decision, thread_id, approval_id=approval["id"])).output
        except InputError as error:
            asked = approval | {"error": str(error)}
        except ApprovalError as error:
            if error.status not in ("approved", "rejected", "expired"):
                raise
            # It was closed elsewhere: go on with what came of it.
            return await agent.ainvoke(None, thread_id)


def public_graph(agent: Any) -> Graph:
    """The five steps, behind two nodes for callers from LangGraph: one holds the thread and walks the
    steps, the other turns each approval into an interrupt."""

    def onward(result: dict[str, Any]) -> Command[Any]:
        update = {key: result[key] for key in OuterState.__annotations__ if key in result}
        return Command(update=update, goto="wait" if result["interrupted"] else END)

    async def converse(state: Any, config: Any) -> Command[Any]:
        given = config.get("configurable", {})
        thread_id = given.get("thread_id")
        if thread_id is not None and "|" in given.get("checkpoint_ns", ""):
            thread_id = f"{thread_id}/{agent.name or 'agent'}"  # The outer graph has that thread to itself.
        if _RESUME in given and "|" not in given.get("checkpoint_ns", ""):
            return onward(await _resumed(agent, thread_id, given[_RESUME][0]))
        text = state.get("input", "")
        return onward(await agent.ainvoke(text, thread_id, user_id=given.get("user_id")))

    async def wait(state: Any, config: Any) -> Command[Any]:
        if config["configurable"].get("__pregel_checkpointer") is None:
            # On its own: all the approvals show at once, under their own ids.
            raise GraphInterrupt(interrupts(state["approvals"]))
        return onward(await _awaited(agent, state["thread_id"], state["approvals"][0]))

    builder: Any = StateGraph(OuterState)
    builder.add_node("converse", Node(converse), destinations=("wait", END))
    builder.add_node("wait", Node(wait), destinations=("wait", END))
    builder.add_edge(START, "converse")
    graph = builder.compile(name=agent.name or "agent")
    graph.nodes["converse"].subgraphs = [
        steps_graph(Position)
    ]  # So that a drawing can show the steps inside it.
    graph.__class__ = _PublicGraph
    graph.snowland_agent = agent
    compiled: Graph = graph
    return compiled
