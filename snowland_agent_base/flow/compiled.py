"""A flow on LangGraph: one graph node for each of its own, with `GraphAgent`'s threads and approvals."""

from functools import cached_property
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from ..core import waiting
from ..core.plain import JsonObject, plain
from ..graph import GraphAgent, Location
from ..interop.chunks import Chunks
from ..interop.nodes import Node, running
from ..loop import steps
from ..state.records import FlowReport
from ..state.run import Run
from ..store import Ledger
from ..store.savers import Saver
from .inline import Flow
from .payload import new_report

_SETTINGS = ("decision", "executor", "max_steps", "approval_tools", "require_approval", "approver", "name")


class _State(TypedDict, total=False):
    """What `stream` shows. The turn itself is stored by the session: see `store.checkpoints`."""

    payload: JsonObject
    action: str | None


class CompiledFlow(Flow, GraphAgent):
    """Made by `Flow.compile`, with the middleware, listeners and gates that the flow has by then."""

    def __init__(
        self,
        flow: Flow,
        checkpointer: "Saver | Location | None",
        ledger: Ledger | str | None,
        approval_ttl: float | None,
    ) -> None:
        options = {key: getattr(flow, key) for key in _SETTINGS}
        GraphAgent.__init__(
            self,
            None,
            use_perception=False,
            checkpointer=checkpointer,
            ledger=ledger,
            approval_ttl=approval_ttl,
            **options,
        )
        self.navigator = flow.navigator
        self._register_tools()
        self.wiring.middleware = flow.wiring.middleware
        self.wiring.listeners = flow.wiring.listeners
        self.wiring.tracer = flow.wiring.tracer

    @cached_property
    def _graph(self) -> CompiledStateGraph[_State]:
        builder = StateGraph(_State)
        for name, exits in self.navigator.chart.edges.items():
            followers = tuple(dict.fromkeys(map(_graph_name, (*exits.values(), None))))
            builder.add_node(_graph_name(name), Node(self._visit), destinations=followers)
        names = [_graph_name(name) for name in self.navigator.nodes]
        builder.add_conditional_edges(START, Node(self._entry), names)
        return builder.compile(checkpointer=False, name=self.name or "flow")

    async def _walk(self, run: Run) -> None:
        chunks = run.watcher if isinstance(run.watcher, Chunks) else None
        if chunks:
            chunks.relay_events(run)
        if run.parent is None and self._is_going(run):  # A nested flow's nodes are part of its caller's node.
            await self._visit_all(run, chunks)
        await steps.walk(run)
        if chunks:
            chunks.show_pause(run, {"payload": plain(_report(run)["payload"])})

    async def _visit_all(self, run: Run, chunks: Chunks | None) -> None:
        state: _State = {"payload": plain(_report(run)["payload"])}
        limit = self.max_steps + 10
        config: RunnableConfig = {"configurable": {"thread_id": run.thread_id}, "recursion_limit": limit}
        if chunks:
            chunks.relay(self._graph.stream(state, config, stream_mode=chunks.graph_modes))
        elif waiting.blocking():
            self._graph.invoke(state, config)
        else:
            await self._graph.ainvoke(state, config)

    def _is_going(self, run: Run) -> bool:
        is_before_the_answer = run.turn.next in ("perceive", "decide", "approve", "act")
        return is_before_the_answer and self.navigator.due(run) in self.navigator.nodes

    async def _entry(self, state: JsonObject, config: RunnableConfig) -> str:
        return _graph_name(self.navigator.due(running()))

    async def _visit(self, state: JsonObject, config: RunnableConfig) -> Command[str]:
        """Take steps until the flow has passed one more node, or stops."""
        run = running()
        passed = len(_report(run)["path"])
        while len(_report(run)["path"]) == passed and self._is_going(run):
            await steps.advance(run)
        report = _report(run)
        update = {"payload": plain(report["payload"]), "action": report["action"]}
        following = _graph_name(self.navigator.due(run) if self._is_going(run) else None)
        return Command(update=update if len(report["path"]) > passed else None, goto=following)


def _report(run: Run) -> FlowReport:
    return run.turn.report or new_report({"input": run.input})


def _graph_name(name: str | None) -> str:
    """LangGraph keeps two characters, and names such as `__end__`, for itself."""
    if name is None:
        return END
    name = name.replace("%", "%25").replace(":", "%3A").replace("|", "%7C")
    return f"%5F{name[1:]}" if name.startswith("__") else name
