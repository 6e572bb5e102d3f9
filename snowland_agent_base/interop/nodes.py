"""The five steps as the nodes of a LangGraph graph."""

from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, TypedDict

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from ..core import waiting
from ..core.plain import JsonObject
from ..loop.channel import snapshot
from ..loop.steps import STEPS, advance
from ..state.run import Run, active_run
from .chunks import Chunks

Graph = CompiledStateGraph[Any, Any, Any, Any]

_FOLLOWERS = {
    "perceive": ("decide", "act", "respond"),
    "decide": ("act", "respond"),
    "approve": ("act", "respond", END),
    "act": ("act", "approve", "decide", "respond"),
    "respond": (END,),
}


class State(TypedDict, total=False):
    """What the graph shows of a turn. The agent stores the turn itself: see `store.checkpoints`."""

    input: str
    next: str
    answer: str | None
    success: bool
    route: str | None
    perception: dict[str, Any] | None
    skills: list[str]
    steps: list[dict[str, Any]]
    messages: list[Any]


class Position(TypedDict, total=False):
    """Enough for a walk that nobody watches. Each further channel costs time at every step."""

    next: str


class Node(Runnable[Any, Any]):
    """One coroutine as a node of both sync and async graph runs."""

    def __init__(self, work: Callable[[JsonObject, RunnableConfig], Coroutine[Any, Any, object]]) -> None:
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
    update = snapshot(run) if isinstance(run.watcher, Chunks) else {"next": following}
    return Command(update=update, goto=following if following in STEPS else END)


async def _entry(state: JsonObject, config: RunnableConfig) -> object:
    return state["next"]


@cache
def steps_graph(state: type) -> Graph:
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(state)
    for name in STEPS:
        builder.add_node(name, Node(_step), destinations=_FOLLOWERS[name])
    builder.add_conditional_edges(START, Node(_entry), list(STEPS))
    return builder.compile(checkpointer=False, name="agent")


async def walk(run: Run) -> None:
    config: RunnableConfig = {"configurable": {"thread_id": run.thread_id}, "recursion_limit": 1_000_000}
    if isinstance(run.watcher, Chunks):
        _walk_watched(run, run.watcher, config)
    elif waiting.blocking():
        steps_graph(Position).invoke({"next": run.turn.next}, config)
    else:
        await steps_graph(Position).ainvoke({"next": run.turn.next}, config)


def _walk_watched(run: Run, chunks: Chunks, config: RunnableConfig) -> None:
    chunks.relay_events(run)
    for mode, chunk in steps_graph(State).stream(snapshot(run), config, stream_mode=chunks.graph_modes):
        chunks.add(mode, chunk)
    chunks.show_pause(run, snapshot(run))
