"""Calling a chat model without LangChain's bookkeeping, when nothing would see that bookkeeping.

Most of the time of `invoke` goes into preparing callbacks and traces. With no callback, tracer, cache or
rate limiter in play, it comes down to `_generate`, the one method that every chat model implements.
"""

import inspect
from contextvars import copy_context
from functools import cache
from typing import Any

from langchain_core.callbacks import CallbackManager
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import var_child_runnable_config

_WAY_IN = ("invoke", "ainvoke", "generate", "agenerate", "generate_prompt", "agenerate_prompt")
_INVOKE = BaseChatModel.invoke
_SETTINGS = ("callbacks", "verbose", "cache", "rate_limiter", "streaming", "invoke", "ainvoke")


def _overrides(kind: Any, *names: str) -> bool:
    return any(getattr(kind, name, None) is not getattr(BaseChatModel, name, None) for name in names)


@cache
def is_async(kind: Any, streaming: bool) -> bool:
    """Otherwise LangChain would run it in the loop's small default pool, where calls queue."""
    if not issubclass(kind, BaseChatModel):
        return hasattr(kind, "ainvoke")
    if streaming and _overrides(kind, "_stream", "_astream", "stream", "astream"):
        return _overrides(kind, "_astream", "astream")
    return _overrides(kind, "_agenerate", "ainvoke")


@cache
def _is_ordinary(kind: Any) -> bool:
    return (
        issubclass(kind, BaseChatModel)
        and not _overrides(kind, *_WAY_IN, "_generate_with_cache", "_agenerate_with_cache", "_should_stream")
        and all(_takes_usual_arguments(getattr(kind, name)) for name in ("_generate", "_agenerate"))
    )


def _takes_usual_arguments(method: Any) -> bool:
    manager = inspect.signature(method).parameters.get("run_manager")
    return manager is None or manager.default is None


def is_observed(scratch: dict[str, Any]) -> bool:
    """Whether LangChain has a callback, a tracer or a cache in force. They are set through context
    variables, so the answer holds for a run until one of those changes."""
    values = list(map(id, copy_context().values()))
    known, observed = scratch.get("observed", (None, False))
    if known != values:
        callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
        observed = bool(CallbackManager.configure(callbacks).handlers) or get_llm_cache() is not None
        scratch["observed"] = (values, observed)
    return bool(observed)


def can_skip_invoke(model: Any, options: dict[str, Any]) -> bool:
    kind = type(model)
    return (
        _is_ordinary(kind)
        and kind.invoke is _INVOKE
        and not any(map(vars(model).get, _SETTINGS))
        and model.output_version != "v1"
        and "stream" not in options
        and "config" not in options
    )


def message_of(result: Any) -> Any:
    """The reply in a `ChatResult`, with the metadata that `invoke` would have given it."""
    generation = result.generations[0]
    message = generation.message
    if result.llm_output or generation.generation_info:
        given = {**(result.llm_output or {}), **(generation.generation_info or {})}
        message.response_metadata = given | message.response_metadata
    return message
