"""Calling a chat model without LangChain's bookkeeping, when nothing would see that bookkeeping.

Most of the time of `invoke` goes into preparing callbacks and traces. With no callback, tracer, cache or
rate limiter in play, it comes down to `_generate`, the one method that every chat model implements.
"""

import inspect
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from operator import attrgetter, is_
from typing import TYPE_CHECKING, TypeGuard

from langchain_core.callbacks import CallbackManager
from langchain_core.globals import get_debug, get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.runnables.config import var_child_runnable_config

from ..state.run import Run

if TYPE_CHECKING:
    from ..llm.chat import CompatibleChatModel

_WAY_IN = ("invoke", "ainvoke", "generate", "agenerate", "generate_prompt", "agenerate_prompt")
_ways_in = attrgetter(*_WAY_IN)
# Some monitoring agents watch by wrapping these methods, before or after this module is imported.
_UNWRAPPED = [None if hasattr(method, "__wrapped__") else method for method in _ways_in(BaseChatModel)]
_SETTINGS = ("callbacks", "verbose", "rate_limiter", "streaming", "invoke", "ainvoke")


def _overrides(kind: type, *names: str) -> bool:
    return any(getattr(kind, name, None) is not getattr(BaseChatModel, name, None) for name in names)


@cache
def is_async(kind: type, streaming: bool) -> bool:
    """Otherwise LangChain would run it in the loop's small default pool, where calls queue."""
    if not issubclass(kind, BaseChatModel):
        return hasattr(kind, "ainvoke")
    if streaming and _overrides(kind, "_stream", "_astream", "stream", "astream"):
        return _overrides(kind, "_astream", "astream")
    return _overrides(kind, "_agenerate", "ainvoke")


@cache
def _is_ordinary(kind: type) -> bool:
    return (
        issubclass(kind, BaseChatModel)
        and not _overrides(kind, *_WAY_IN, "_generate_with_cache", "_agenerate_with_cache", "_should_stream")
        and all(_takes_usual_arguments(getattr(kind, name)) for name in ("_generate", "_agenerate"))
    )


def _takes_usual_arguments(method: Callable[..., object]) -> bool:
    parameters = inspect.signature(method).parameters
    return all(parameters[name].default is None for name in ("stop", "run_manager") if name in parameters)


def streams_anyway(model: object) -> bool:
    """Whether `invoke` would stream underneath, and so complete the arguments of a call that is cut off."""
    return vars(model).get("streaming") is True or is_tapped()


def is_tapped() -> bool:
    """Whether a callback passes a model's chunks on, as LangGraph's `messages` mode does."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    handlers = getattr(callbacks, "handlers", callbacks)
    return isinstance(handlers, list) and any(hasattr(each, "tap_output_iter") for each in handlers)


def is_cached(model: object) -> bool:
    """Whether LangChain would look in a cache, which it does for `invoke` and not for `stream`."""
    own = getattr(model, "cache", None)
    return get_llm_cache() is not None if own is None else own is not False


@dataclass(slots=True)
class _Observed:
    """Whether a callback was in force, while the context variables had the values with these ids."""

    context: list[int] | None = None
    answer: bool = False


def is_observed(run: Run) -> bool:
    """Whether LangChain has a callback or a tracer in force."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    if getattr(callbacks, "handlers", callbacks) or get_debug():
        return True
    # The rest are set through context variables, so the answer holds for a run until one of those changes.
    values = list(map(id, copy_context().values()))
    observed = run.local(_Observed)
    if observed.context != values:
        observed.answer = bool(CallbackManager.configure().handlers)
        observed.context = values
    return observed.answer


def can_skip_invoke(model: object, options: Mapping[str, object]) -> bool:
    kind: type = type(model)
    return (
        _is_ordinary(kind)
        and all(map(is_, _ways_in(kind), _UNWRAPPED))
        and not is_cached(model)
        and not any(map(vars(model).get, _SETTINGS))
        and getattr(model, "output_version", None) != "v1"
        and "stream" not in options
        and "config" not in options
    )


def can_skip_stream(model: object, options: Mapping[str, object]) -> TypeGuard["CompatibleChatModel"]:
    """Only our own client can stream without LangChain's chunks, and only while nothing wraps that way."""
    kind = type(model)
    return (
        "astream_text" in vars(kind)
        and can_skip_invoke(model, options)
        and not any(hasattr(getattr(model, name), "__wrapped__") for name in ("astream", "_astream"))
        and not any(map(vars(model).get, ("astream", "disable_streaming")))
        and "stop" not in options
    )


def message_of(result: ChatResult) -> BaseMessage:
    """The reply in a `ChatResult`, with the metadata that `invoke` would have given it."""
    generation = result.generations[0]
    message = generation.message
    if result.llm_output or generation.generation_info:
        given = {**(result.llm_output or {}), **(generation.generation_info or {})}
        message.response_metadata = given | message.response_metadata
    return message
