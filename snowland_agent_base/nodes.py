"""The five steps as a LangGraph graph. This is the only module that builds one for an agent."""

from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, TypedDict

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Interrupt, StateSnapshot, interrupt

from .core import waiting
from .core.errors import ApprovalError, InputError
from .core.plain import new_id
from .core.run import Event, Run, active_run
from .runtime.checkpoints import Log
from .runtime.stream import snapshot
from .steps import STEPS, advance

_RESUME = "snowland_resume"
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


@cache
def _graph(state: Any) -> Any:
    """The nodes take their agent from the run, so all agents share one compiled graph."""
    builder: Any = StateGraph(state)
    for name in STEPS:
        builder.add_node(name, Node(_step), destinations=_FOLLOWERS[name])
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
    message_id = new_id()

    def add(kind: str, chunk: Any) -> None:
        if kind in modes:
            chunks.add(chunk if isinstance(mode, str) else (kind, chunk))

    def listen(event: Event) -> None:
        nonlocal message_id
        add("custom", event)
        if event["type"] == "retract":
            message_id = new_id()
        elif event["type"] == "token":
            where = {"langgraph_node": run._turn["next"], "thread_id": run.thread_id}
            add("messages", (AIMessageChunk(content=event["text"], id=message_id), where))

    run._listeners = (*run._listeners, listen)
    # LangGraph's own `messages` are the model's raw chunks, JSON and reasoning included.
    theirs = [each for each in modes if each != "messages"] or ["custom"]
    for kind, chunk in _graph(State).stream(snapshot(run), config, stream_mode=theirs):
        add(kind, chunk)
    if waits := _interrupts(run._scratch.get("approvals", ())):
        add("updates", {"__interrupt__": waits})
        add("values", {**snapshot(run), "__interrupt__": waits})


def _interrupts(approvals: Any) -> tuple[Interrupt, ...]:
    return tuple(Interrupt(value=approval, id=approval["id"]) for approval in approvals)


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
        if _RESUME in given and "|" not in given.get("checkpoint_ns", ""):
            return onward(await _resumed(agent, thread_id, given[_RESUME][0]))
        text = state.get("input", "")
        return onward(await agent.ainvoke(text, thread_id, user_id=given.get("user_id")))

    async def wait(state: Any, config: Any) -> Command[Any]:
        if config["configurable"].get("__pregel_checkpointer") is None:
            # On its own: all the approvals show at once, under their own ids.
            raise GraphInterrupt(_interrupts(state["approvals"]))
        return onward(await _awaited(agent, state["thread_id"], state["approvals"][0]))

    builder: Any = StateGraph(OuterState)
    builder.add_node("converse", Node(converse), destinations=("wait", END))
    builder.add_node("wait", Node(wait), destinations=("wait", END))
    builder.add_edge(START, "converse")
    graph = builder.compile(name=agent.name or "agent")
    graph.nodes["converse"].subgraphs = [_graph(_Position)]  # So that a drawing can show the steps inside it.
    graph.__class__, graph._snowland_agent = _PublicGraph, agent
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
