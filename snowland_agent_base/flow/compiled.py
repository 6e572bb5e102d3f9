"""A flow on LangGraph: one graph node for each of its own, with `GraphAgent`'s threads and approvals."""

from copy import copy
from functools import cached_property
from typing import Any, TypedDict, cast

from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Interrupt

from ..core import waiting
from ..core.plain import plain
from ..core.run import Run, active_run
from ..graph import GraphAgent
from ..nodes import Node
from ..steps import advance
from .inline import Flow
from .visits import FLOW_STEPS, due

_SETTINGS = ("decision", "executor", "max_steps", "approval_tools", "require_approval", "approver", "name")


class _State(TypedDict, total=False):
    """What `stream` shows. The turn itself is stored by the session: see `runtime.checkpoints`."""

    payload: dict[str, Any]
    action: str | None


class CompiledFlow(Flow, GraphAgent):
    """Made by `Flow.compile`, with the middleware, listeners and gates that the flow has by then."""

    def __init__(self, flow: Flow, **storage: Any) -> None:
        options = {key: getattr(flow, key) for key in _SETTINGS}
        GraphAgent.__init__(self, None, use_perception=False, **options, **storage)
        self._chart, self._nodes, self._inputs = flow._chart, flow._nodes, flow._inputs
        self._chains = {hook: copy(chain) for hook, chain in flow._chains.items()}
        self._listeners, self._tracer = flow._listeners, getattr(flow, "_tracer", None)
        self._toolbox._described |= flow._toolbox._described

    @cached_property
    def _graph(self) -> Any:
        builder: Any = StateGraph(_State)
        for name, exits in self._chart.edges.items():
            followers = tuple(dict.fromkeys(map(_graph_name, (*exits.values(), None))))
            builder.add_node(_graph_name(name), Node(_visit), destinations=followers)
        builder.add_conditional_edges(START, Node(_entry), [*map(_graph_name, self._nodes)])
        return builder.compile(checkpointer=False, name=self.name or "flow")

    async def _visit_all(self, run: Run) -> None:
        if run.parent is None and _is_going(run):  # A nested flow's nodes are part of its caller's node.
            state = {"payload": plain(run._turn["report"]["payload"])}
            config = {"configurable": {"thread_id": run.thread_id}, "recursion_limit": self.max_steps + 10}
            if run._stream is not None and run._stream._chunk_mode is not None:
                return await self._visit_watched(run, state, config)
            if waiting.blocking():
                self._graph.invoke(state, config)
            else:
                await self._graph.ainvoke(state, config)
        await super()._visit_all(run)

    async def _visit_watched(self, run: Run, state: Any, config: Any) -> None:
        asked = run._stream._chunk_mode
        modes = [asked] if isinstance(asked, str) else list(asked)

        def show(mode: str, chunk: Any) -> None:
            if mode in modes:
                run._stream._chunks.add(chunk if isinstance(asked, str) else (mode, chunk))

        run._listeners = (*run._listeners, lambda event: show("custom", event))
        for mode, chunk in self._graph.stream(state, config, stream_mode=modes):
            show(mode, chunk)
        await super()._visit_all(run)
        if waits := tuple(Interrupt(value=a, id=a["id"]) for a in run._scratch.get("approvals", ())):
            show("updates", {"__interrupt__": waits})
            show("values", {"payload": plain(run._turn["report"]["payload"]), "__interrupt__": waits})


def _graph_name(name: str | None) -> str:
    """LangGraph keeps two characters, and names such as `__end__`, for itself."""
    if name is None:
        return END
    name = name.replace("%", "%25").replace(":", "%3A").replace("|", "%7C")
    return f"%5F{name[1:]}" if name.startswith("__") else name


def _is_going(run: Run) -> bool:
    return run._turn["next"] in ("perceive", "decide", "approve", "act") and due(run) in run.agent._nodes


async def _entry(state: Any, config: Any) -> str:
    return _graph_name(due(cast(Run, active_run.get())))


async def _visit(state: Any, config: Any) -> Command[Any]:
    """Take steps until the flow has passed one more node, or stops."""
    run = cast(Run, active_run.get())
    report = run._turn["report"]
    passed = len(report["path"])
    while len(report["path"]) == passed and _is_going(run):
        await advance(run, FLOW_STEPS)
    update = {"payload": plain(report["payload"]), "action": report["action"]}
    following = _graph_name(due(run) if _is_going(run) else None)
    return Command(update=update if len(report["path"]) > passed else None, goto=following)
