"""What a tool written for LangChain expects: its `ToolRuntime`, and an `interrupt()` that pauses."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args, get_origin

from ..core import unofficial
from ..core.errors import ConfigurationError
from ..core.plain import Json, JsonObject, plain
from ..messages import Message
from .signature import ToolContext

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from langgraph.store.base import BaseStore


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the LangGraph graph around the agent offers to tools."""

    context: object
    store: "BaseStore | None"
    stream_writer: Callable[[object], None]


surroundings: ContextVar[Surroundings | None] = ContextVar("snowland_surroundings", default=None)
_conversation: ContextVar[Callable[[], list[Message]]] = ContextVar("snowland_conversation")


class Interrupted(BaseException):
    """Unwinds a tool that called `interrupt()`. Not an `Exception`, so that nothing retries it."""

    def __init__(self, question: Json) -> None:
        self.question = question


@contextmanager
def expected_by_tool(replies: Sequence[Json], messages: Callable[[], list[Message]]) -> Iterator[None]:
    """A tool that is started in here gets `replies` from `interrupt()`, and never those of an outer graph."""
    if "langgraph.types" not in sys.modules:  # No tool can then ask for either.
        yield
        return
    from langchain_core.runnables.config import var_child_runnable_config
    from langgraph.errors import GraphInterrupt

    config = var_child_runnable_config.get() or {}
    configurable = {"checkpoint_ns": ""} | config.get("configurable", {}) | unofficial.answering(replies)
    outer_config = var_child_runnable_config.set({**config, "configurable": configurable})
    outer_conversation = _conversation.set(messages)
    try:
        yield
    except GraphInterrupt as error:
        raise Interrupted(plain(error.args[0][0].value if error.args[0] else None)) from None
    finally:
        _conversation.reset(outer_conversation)
        var_child_runnable_config.reset(outer_config)


def function_of(source: "BaseTool") -> Callable[..., object]:
    """A LangChain tool as a function of the model's arguments."""
    injected = _injected(source)

    def call(**arguments: object) -> object:
        return _result(source.invoke(arguments))

    async def acall(**arguments: object) -> object:
        return _result(await source.ainvoke(arguments))

    def call_in_context(snowland_context: ToolContext, **arguments: object) -> object:
        return _result(source.invoke(_tool_call(source, injected, snowland_context, arguments)))

    async def acall_in_context(snowland_context: ToolContext, **arguments: object) -> object:
        return _result(await source.ainvoke(_tool_call(source, injected, snowland_context, arguments)))

    if getattr(source, "coroutine", None) and not getattr(source, "func", None):
        return acall_in_context if injected else acall
    return call_in_context if injected else call


def _injected(source: "BaseTool") -> dict[str, str]:
    """The parameters that the model does not fill, each with the name of its kind."""
    from langchain_core.tools import InjectedToolArg
    from langchain_core.tools.base import get_all_basemodel_annotations

    function = getattr(source, "func", None) or getattr(source, "coroutine", None)
    hints: dict[str, object] = dict(get_all_basemodel_annotations(source.get_input_schema()))
    if function is not None:
        hints |= _annotations(function)
    if _name_of(hints.pop("return", None)) == "Command":
        raise ConfigurationError(
            f"Tool {source.name!r} returns a Command, but an agent's tools cannot steer a graph or change "
            "its state. Return a value, and keep state in ToolContext.variables."
        )
    injected = {}
    for parameter, hint in hints.items():
        kinds = [mark if isinstance(mark, type) else type(mark) for mark in getattr(hint, "__metadata__", ())]
        marks = [kind.__name__ for kind in kinds if issubclass(kind, InjectedToolArg)]
        if "ToolRuntime" in map(_name_of, (hint, *get_args(hint))):
            injected[parameter] = "ToolRuntime"
        elif marks == ["InjectedToolCallId"]:
            injected[parameter] = marks[0]
        elif marks and not _has_default(function, parameter):
            raise ConfigurationError(
                f"Tool {source.name!r} has the {marks[0]} parameter {parameter!r}, which nothing would fill. "
                "Take a ToolRuntime instead."
            )
    return injected


def _annotations(function: Callable[..., object]) -> dict[str, object]:
    try:
        return inspect.get_annotations(function, eval_str=True)
    except (NameError, TypeError):  # Its schema, which LangChain has resolved, still tells most.
        return {}


def _has_default(function: Callable[..., object] | None, parameter: str) -> bool:
    found = inspect.signature(function).parameters.get(parameter) if function else None
    return found is not None and found.default is not found.empty


def _name_of(hint: object) -> str:
    return getattr(get_origin(hint) or hint, "__name__", "")


def _tool_call(
    source: "BaseTool", injected: Mapping[str, str], context: ToolContext, arguments: JsonObject
) -> JsonObject:
    """LangChain itself fills in the call's id. For a write, that id is the idempotency key."""
    runtimes = {name: _runtime(context) for name, kind in injected.items() if kind == "ToolRuntime"}
    return {
        "type": "tool_call",
        "id": context.idempotency_key,
        "name": source.name,
        "args": arguments | runtimes,
    }


def _runtime(context: ToolContext) -> object:
    from langchain_core.runnables.config import ensure_config
    from langgraph.prebuilt import ToolRuntime

    from ..core.conversion import to_langchain

    around = surroundings.get() or Surroundings(None, None, lambda chunk: None)
    config = ensure_config()
    config["configurable"] |= {"thread_id": context.thread_id, "user_id": context.user_id}
    return ToolRuntime(
        state=context.variables | {"messages": to_langchain(_conversation.get(list)())},
        context=context.context if around.context is None else around.context,
        config=config,
        stream_writer=around.stream_writer,
        tool_call_id=context.idempotency_key,
        store=around.store,
    )


def _result(returned: object) -> object:
    """A tool that is given a whole call answers with a message."""
    from langchain_core.messages import ToolMessage

    if not isinstance(returned, ToolMessage):
        return returned
    if returned.status == "error":
        raise RuntimeError(returned.text)  # It does not say that nothing happened, as a `ToolError` would.
    return returned.content
