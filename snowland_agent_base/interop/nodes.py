"""The five steps as the nodes of a LangGraph graph."""

from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, TypedDict, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import NodeBuilder, Pregel
from langgraph.types import Command

from ..core import waiting
from ..core.plain import JsonObject
from ..decision.direct import is_observed
from ..loop import steps
from ..loop.channel import snapshot
from ..loop.steps import STEPS, advance
from ..state.run import Run, active_run
from ..state.turn import Step
from .chunks import Chunks

_FOLLOWERS = {
    "perceive": ("decide", "act", "respond"),
    "decide": ("act", "respond"),
    "approve": ("act", "respond", END),
    "act": ("act", "approve", "decide", "respond"),
    "respond": (END,),
}


class Position(TypedDict, total=False):
    """Enough for a walk whose state nobody reads. Each further channel costs time at every step."""

    next: str


class State(Position, total=False):
    """What the graph shows of a turn. The agent stores the turn itself: see `store.checkpoints`."""

    input: str
    answer: str | None
    success: bool
    route: str | None
    perception: JsonObject | None
    skills: list[str]
    steps: list[JsonObject]
    messages: list[JsonObject]


class Node(Runnable[Any, object]):
    """One coroutine as a node of both sync and async graph runs."""

    def __init__(
        self, work: Callable[[JsonObject, RunnableConfig], Coroutine[object, object, object]]
    ) -> None:
        self._work = work
        self.name = work.__name__

    def invoke(self, input: JsonObject, config: RunnableConfig | None = None, **kwargs: object) -> object:
        return waiting.finish(self._work(input, config or {}))

    async def ainvoke(
        self, input: JsonObject, config: RunnableConfig | None = None, **kwargs: object
    ) -> object:
        return await self._work(input, config or {})


def running() -> Run:
    """The nodes take their run from the context, so that all agents can share one compiled graph."""
    run = active_run.get()
    assert run is not None
    return run


async def _step(state: JsonObject, config: RunnableConfig) -> Command[str]:
    run = running()
    await advance(run)
    following = run.turn.next
    update = snapshot(run) if isinstance(run.watcher, Chunks) else None
    return Command(update=update, goto=following if following in STEPS else END)


def steps_builder(state: type[Position], first: Step) -> StateGraph[Position]:
    """A turn that goes on starts at another step. A fixed edge costs less than one that chooses."""
    builder = StateGraph(state)
    for name in STEPS:
        builder.add_node(name, Node(_step), destinations=_FOLLOWERS[name])
    builder.add_edge(START, first)
    return builder


@cache
def steps_graph(state: type[Position], first: Step) -> CompiledStateGraph[Position]:
    return steps_builder(state, first).compile(checkpointer=False, name="agent")


async def _all_steps(state: JsonObject, config: RunnableConfig) -> None:
    await steps.walk(running())


@cache
def _one_node_graph() -> Pregel[Position]:
    """Going from node to node is half of a turn's cost. In one node, tools still have LangGraph's runtime."""
    return Pregel(
        nodes={"steps": NodeBuilder().subscribe_only(START).do(Node(_all_steps))},
        channels={START: EphemeralValue(dict)},
        input_channels=START,
        output_channels=[],
        checkpointer=False,
        name="agent",
    )


def _shows_its_nodes(run: Run) -> bool:
    """Whether an outer runnable, a callback or a tracer could see the walk go from node to node."""
    return var_child_runnable_config.get() is not None or is_observed(run)


async def walk(run: Run) -> None:
    config: RunnableConfig = {"configurable": {"thread_id": run.thread_id}, "recursion_limit": 1_000_000}
    first = cast(Step, run.turn.next)
    if isinstance(chunks := run.watcher, Chunks):
        chunks.relay_events(run)
        state = cast(State, snapshot(run))
        chunks.relay(steps_graph(State, first).stream(state, config, stream_mode=chunks.graph_modes))
        chunks.show_pause(run, snapshot(run))
        return
    graph = steps_graph(Position, first) if _shows_its_nodes(run) else _one_node_graph()
    # With no mode it yields nothing, which costs less than the values that `invoke` would gather.
    if waiting.blocking():
        list(graph.stream({}, config, stream_mode=[]))
    else:
        async for _ in graph.astream({}, config, stream_mode=[]):
            pass
