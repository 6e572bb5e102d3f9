"""`GraphAgent.build()`: the agent as a graph for callers from LangGraph.

Under a parent's or a server's checkpointer it is an ordinary graph. Alone it has none, and the agent's own
thread stands in for one.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any, cast

from langchain_core.messages import AnyMessage, BaseMessage, MessageLikeRepresentation, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.graph import Graph as Drawing
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, GraphOutput, StateSnapshot

from ..core import waiting
from ..core.errors import InputError, ThreadAccessError
from ..core.plain import JsonObject, as_list
from .caller import Access, Caller, caller_of
from .ids import OURS, unnamed_id
from .nodes import Node, Position, steps_builder
from .timeline import Timeline
from .turn_nodes import VISIT, Input, Output, State, Visit, converse, node, wait

Config = RunnableConfig | None


class AgentGraph(CompiledStateGraph[State, None, Input, Output]):
    """LangGraph copies a graph by passing its attributes to the constructor, so ours are arguments too."""

    def __init__(self, *, snowland_agent: object, open_agent: Callable[[Caller], Access], **parts: Any):
        super().__init__(**parts)
        self.snowland_agent = snowland_agent
        self.open_agent = open_agent

    def _caller(self, config: Config) -> Caller:
        return caller_of([self.config, config], self.checkpointer)

    def _timeline(self, caller: Caller) -> Timeline:
        if caller.thread_id is None:
            raise InputError("This needs a `thread_id` in the config's `configurable`.")
        return Timeline(self.open_agent(caller), caller.thread_id, caller.user_id)

    def stream(self, input: object, config: Config = None, **options: Any) -> Iterator[Any]:
        return super().stream(*self._entering(input, config, self._caller(config)), **options)

    async def astream(self, input: object, config: Config = None, **options: Any) -> AsyncIterator[Any]:
        caller = self._caller(config)
        entering = partial(self._entering, input, config, caller)
        given, visiting = await waiting.call(entering) if caller.is_alone else entering()
        async with aclosing(
            cast(AsyncGenerator[object, None], super().astream(given, visiting, **options))
        ) as chunks:
            async for chunk in chunks:
                yield chunk

    def invoke(self, input: object, config: Config = None, **options: Any) -> Any:
        output = super().invoke(cast(Input, input), config, **options)
        return _with_new_messages(output, input) if self._caller(config).task else output

    async def ainvoke(self, input: object, config: Config = None, **options: Any) -> Any:
        output = await super().ainvoke(cast(Input, input), config, **options)
        return _with_new_messages(output, input) if self._caller(config).task else output

    def _entering(self, given: object, config: Config, caller: Caller) -> tuple[Input, RunnableConfig]:
        """The input and config with which LangGraph runs the two nodes."""
        visit = Visit(caller, self.open_agent)
        configurable = dict((config or {}).get("configurable", {}))
        if caller.is_alone:
            configurable.pop("checkpoint_id", None)
            given, visit = self._entering_alone(given, visit)
        elif caller.task and isinstance(given, Mapping):
            given = {**given, "messages": _named(given.get("messages"), caller.task)}
        elif isinstance(given, Mapping):
            given = {"input": None, **given}  # An earlier turn's `input` must not count again.
        return cast(Input, given), {**(config or {}), "configurable": configurable | {VISIT: visit}}

    def _entering_alone(self, given: object, visit: Visit) -> tuple[object, Visit]:
        """Put the thread's messages before the given ones, as a checkpointer would."""
        caller = visit.caller
        if caller.thread_id is None and isinstance(given, Mapping):
            return given, visit
        timeline = self._timeline(caller)
        stored = timeline.at(None)
        if isinstance(given, Command):
            if given.resume is None or given.update or given.goto:
                raise InputError("A Command for this graph takes `resume` alone; see update_state.")
            return {"messages": timeline.messages(stored.thread)}, replace(visit, resume=given.resume)
        if given is None:  # It brings no new message, so it runs as whoever sent the last.
            visit = replace(visit, caller=replace(caller, user_id=stored.thread.user_id))
        elif stored.thread.user_id != caller.user_id:
            raise ThreadAccessError(f"Thread {caller.thread_id!r} belongs to another user.")
        if caller.checkpoint_id not in (None, stored.head):
            stored = timeline.at(caller.checkpoint_id)
            visit = replace(visit, fork=stored.thread)
        earlier = timeline.messages(stored.thread)
        if given is None:
            return {"messages": earlier}, visit
        if not isinstance(given, Mapping):
            raise InputError(
                f'The graph takes {{"input": text}} or {{"messages": [...]}}; got {given!r:.100}.'
            )
        return {**given, "messages": earlier + _as_messages(given.get("messages"))}, visit

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        caller = self._caller(config)
        if not caller.is_alone:
            return super().get_state(config, subgraphs=subgraphs)
        timeline = self._timeline(caller)
        return timeline.snapshot(timeline.at(caller.checkpoint_id))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        if self._caller(config).is_alone:
            return await waiting.call(self.get_state, config)
        return await super().aget_state(config, subgraphs=subgraphs)

    def get_state_history(
        self,
        config: RunnableConfig,
        *,
        filter: JsonObject | None = None,
        before: Config = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        caller = self._caller(config)
        if not caller.is_alone:
            return super().get_state_history(config, filter=filter, before=before, limit=limit)
        end = (before or {}).get("configurable", {}).get("checkpoint_id")
        history = self._timeline(caller).history(caller.checkpoint_id, end)
        wanted = (filter or {}).items()
        return islice((each for each in history if wanted <= (each.metadata or {}).items()), limit)

    async def aget_state_history(
        self,
        config: RunnableConfig,
        *,
        filter: JsonObject | None = None,
        before: Config = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        if not self._caller(config).is_alone:
            async for each in super().aget_state_history(config, filter=filter, before=before, limit=limit):
                yield each
            return
        history = self.get_state_history(config, filter=filter, before=before, limit=limit)
        while (snapshot := await waiting.call(lambda: next(history, None))) is not None:
            yield snapshot

    def update_state(
        self, config: RunnableConfig, values: object, as_node: str | None = None, task_id: str | None = None
    ) -> RunnableConfig:
        caller = self._caller(config)
        if not caller.is_alone:
            return super().update_state(config, values, as_node, task_id)
        return self._timeline(caller).update(caller.checkpoint_id, values)

    async def aupdate_state(
        self, config: RunnableConfig, values: object, as_node: str | None = None, task_id: str | None = None
    ) -> RunnableConfig:
        if self._caller(config).is_alone:
            return await waiting.call(self.update_state, config, values)
        return await super().aupdate_state(config, values, as_node, task_id)

    def get_graph(self, config: Config = None, *, xray: int | bool = False) -> Drawing:
        """The five steps are drawn inside `converse`, with or without `xray`."""
        return _drawn().get_graph(xray=True)

    async def aget_graph(self, config: Config = None, *, xray: int | bool = False) -> Drawing:
        return await waiting.call(self.get_graph)


def _listed(given: object) -> list[MessageLikeRepresentation]:
    """As for `add_messages`, one message may stand for a list. A tuple is one: a role and a text."""
    listed = [given] if isinstance(given, tuple) else as_list(given)
    return [_with_call_id(each, index) for index, each in enumerate(listed)]


def _with_call_id(message: MessageLikeRepresentation, index: int) -> MessageLikeRepresentation:
    """A parent's checkpoints may hold our tool messages of format 1, which had none."""
    if isinstance(message, dict) and message.get("role") == "tool":
        return {"tool_call_id": f"call_{index}", **message}
    return message


def _as_messages(given: object) -> list[BaseMessage]:
    try:
        return convert_to_messages(_listed(given))
    except (ValueError, KeyError, NotImplementedError) as error:
        raise InputError(f"`messages` must be LangChain's messages, or their dicts: {error}") from None


def _named(given: object, task: str) -> list[BaseMessage]:
    """A message with no id gets one that is the same whenever this task is run again."""
    messages = _as_messages(given)
    for index, each in enumerate(_listed(given)):
        if not (each.get("id") if isinstance(each, Mapping) else getattr(each, "id", None)):
            messages[index] = messages[index].model_copy(update={"id": unnamed_id(f"{task} {index}")})
    return messages


def _with_new_messages(output: object, given: object) -> object:
    """A parent adds a node's messages to its own, so it gets back none that it gave."""
    state = output.value if isinstance(output, GraphOutput) else output
    if isinstance(state, dict) and isinstance(given, Mapping):
        known = {message.id for message in _as_messages(given.get("messages"))}
        messages: list[AnyMessage] = state.get("messages", [])
        state["messages"] = [
            each for each in messages if str(each.id).startswith(OURS) and each.id not in known
        ]
    return output


def _builder(talk: Runnable[State, object]) -> StateGraph[State, None, Input, Output]:
    builder = StateGraph(State, input_schema=Input, output_schema=Output)
    builder.add_node("converse", talk, destinations=("wait", END))
    builder.add_node("wait", Node(node(wait)), destinations=("wait", END))
    builder.add_edge(START, "converse")
    return builder


@cache
def _drawn() -> CompiledStateGraph[State, None, Input, Output]:
    """It never runs. As a real subgraph, the steps would be stored by LangGraph, outside the lease."""
    return _builder(cast(Runnable[State, object], steps_builder(Position, "perceive").compile())).compile()


def agent_graph(agent: object, name: str, open_agent: Callable[[Caller], Access]) -> AgentGraph:
    compiled = _builder(Node(node(converse))).compile(name=name)
    return AgentGraph(snowland_agent=agent, open_agent=open_agent, **vars(compiled))
