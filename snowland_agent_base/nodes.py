"""The five steps as a LangGraph graph. This is the only module that builds one for an agent."""

from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, TypedDict

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Interrupt, StateSnapshot, interrupt

from .core import waiting
from .core.run import Run, active_run
from .runtime.checkpoints import Log
from .runtime.stream import snapshot
from .steps import STEPS, advance

_FOLLOWERS = {
    "perceive": ("decide", "act", "respond"),
    "decide": ("act", "respond"),
    "approve": ("act", "respond", END),
    "act": ("act", "approve", "decide", "respond"),
    "respond": (END,),
}


class State(TypedDict, total=False):
    """What the graph shows of a turn. The agent stores the turn itself: see `runtime.checkpoints`."""

    input: str
    next: str
    answer: str | None
    success: bool
    route: str | None
    perception: dict[str, Any] | None
    skills: list[str]
    steps: list[dict[str, Any]]
    messages: list[Any]


class OuterState(State, total=False):
    thread_id: str
    approvals: list[dict[str, Any]]


class _Position(TypedDict, total=False):
    """Enough for a walk that nobody watches; each further channel costs time at every step."""

    next: str


class Node(Runnable[Any, Any]):
    """One coroutine as a node of both sync and async graph runs."""

    def __init__(self, work: Callable[[Any, Any], Coroutine[Any, Any, Any]]) -> None:
        self._work, self.name = work, work.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return waiting.finish(self._work(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._work(input, config)


def _watched(run: Run) -> bool:
    return run._stream is not None and run._stream._chunk_mode is not None


async def _step(state: Any, config: Any) -> Command[Any]:
    run = active_run.get()
    assert run is not None
    await advance(run)
    following = run._turn["next"]
    update = snapshot(run) if _watched(run) else {"next": following}
    return Command(update=update, goto=following if following in STEPS else END)


def _builder(state: Any) -> Any:
    builder = StateGraph(state)
    for name in STEPS:
        builder.add_node(name, Node(_step), destinations=_FOLLOWERS[name])
    return builder


@cache
def _graph(state: Any) -> Any:
    """The nodes take their agent from the run, so all agents share one compiled graph."""
    builder = _builder(state)
    builder.add_conditional_edges(START, Node(_entry), list(STEPS))
    return builder.compile(checkpointer=False, name="agent")


async def _entry(state: Any, config: Any) -> Any:
    return state["next"]


async def walk(run: Run) -> None:
    config = {"configurable": {"thread_id": run.thread_id}, "recursion_limit": 1_000_000}
    if _watched(run):
        _walk_watched(run, config)
    elif waiting.blocking():
        _graph(_Position).invoke({"next": run._turn["next"]}, config)
    else:
        await _graph(_Position).ainvoke({"next": run._turn["next"]}, config)


def _walk_watched(run: Run, config: dict[str, Any]) -> None:
    chunks, mode = run._stream._chunks, run._stream._chunk_mode
    modes = [mode] if isinstance(mode, str) else list(mode)

    def add(kind: str, chunk: Any) -> None:
        if kind in modes:
            chunks.add(chunk if isinstance(mode, str) else (kind, chunk))

    run._listeners = (*run._listeners, lambda event: add("custom", event))
    for kind, chunk in _graph(State).stream(snapshot(run), config, stream_mode=modes):
        add(kind, chunk)
    if waits := _interrupts(run._scratch.get("approvals", ())):
        add("updates", {"__interrupt__": waits})
        add("values", {**snapshot(run), "__interrupt__": waits})


def _interrupts(approvals: Any) -> tuple[Interrupt, ...]:
    return tuple(Interrupt(value=approval, id=approval["id"]) for approval in approvals)


def public_graph(agent: Any) -> Any:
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
        text = state.get("input", "")
        return onward(await agent.ainvoke(text, thread_id, user_id=given.get("user_id")))

    async def wait(state: Any, config: Any) -> Command[Any]:
        approval = state["approvals"][0]
        stream = await agent.aresume(interrupt(approval), state["thread_id"], approval_id=approval["id"])
        return onward(stream.output)

    builder = _builder(OuterState)
    builder.add_node("converse", Node(converse), destinations=("wait", END))
    builder.add_node("wait", Node(wait), destinations=("wait", END))
    builder.add_conditional_edges(START, lambda state: "converse", ["converse", "perceive"])
    graph = builder.compile(name=agent.name or "agent")
    graph._snowland_agent = agent
    return graph


def state_snapshot(stored: Log, approvals: list[dict[str, Any]]) -> StateSnapshot:
    thread = stored.thread
    unjoined = [
        {k: v for k, v in m.items() if k[0] != "_"} for turn in thread.turns for m in turn["messages"]
    ]
    values = {
        "messages": thread.messages + unjoined,
        "user_id": thread.user_id,
        "variables": thread.variables,
        "approvals": approvals,
    }
    return StateSnapshot(
        values=values if stored.head else {},
        next=tuple(dict.fromkeys("approve" if t["next"] == "paused" else t["next"] for t in thread.turns)),
        config={"configurable": {"thread_id": thread.id, "checkpoint_id": stored.head}},
        metadata=None,
        created_at=stored.saved_at or None,
        parent_config=None,
        tasks=(),
        interrupts=_interrupts(approvals),
    )
