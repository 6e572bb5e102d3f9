"""A model with one set of tools, through whatever wrappers LangChain has put around it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import (
    DynamicRunnable,
    RunnableConfigurableAlternatives,
    RunnableConfigurableFields,
)

from ..core.plain import JsonObject, to_json
from ..core.text import estimate_tokens
from ..llm.fallbacks import FallbackChatModel
from ..llm.names import wire_name
from ..tools import Tool

DEFAULT_PROMPT_TOKENS = 24_000

#: `native` has tool calls, `tongyi` the same as ChatTongyi wants them, `json` our protocol, `plain` none.
Style = Literal["native", "tongyi", "json", "plain"]

_THINKS_ONLY_IF_ASKED = re.compile(r"claude-(instant|[23]|[a-z]+-4)")
_THINKING_BETA = "thinking-binding-controls-2026-08-01"


class Binding:
    """All that can be worked out about a model and its tools in advance."""

    def __init__(self, llm: object, tools: Sequence[Tool]) -> None:
        self.llm = llm
        self.bare = _innermost(llm)
        self.names = {wire_name(t.name): t.name for t in tools} | {t.name: t.name for t in tools}
        self.without_parameters = {wire_name(t.name) for t in tools if not t.parameters.get("properties")}
        schemas = [{"type": "function", "function": {**t.schema, "name": wire_name(t.name)}} for t in tools]
        self.tool_tokens = estimate_tokens(to_json(schemas))
        self.native = _takes_tools(self.bare)
        self.target = llm
        try:
            self.target = _prepared(llm, schemas if self.native else [])
        except NotImplementedError:
            self.native = False
        # Some models keep their tools on themselves, where the next binding overwrites them.
        self.rebinds = schemas if tools and self.native and self.target is llm else None
        self.options: JsonObject = {}
        bound = self.target
        if isinstance(bound, RunnableBinding) and not bound.config and not bound.config_factories:
            self.target = bound.bound  # The wrapper only costs time.
            self.options = dict(bound.kwargs)
        self.style: Style = "native" if self.native else "json"
        if self.native and getattr(self.bare, "_llm_type", "") == "tongyi":
            self.style = "tongyi"
        first = _innermost(self.bare.models[0]) if isinstance(self.bare, FallbackChatModel) else self.bare
        self.name = str(
            getattr(first, "model_name", None) or getattr(first, "model", None) or type(first).__name__
        )
        window = (getattr(first, "profile", None) or {}).get("max_input_tokens")
        self.budget = min(window * 3 // 4, DEFAULT_PROMPT_TOKENS) if window else DEFAULT_PROMPT_TOKENS
        timeouts = (
            getattr(first, name, None) for name in ("timeout", "request_timeout", "default_request_timeout")
        )
        #: The model's own limit on one wait, if it has one.
        self.timeout = next(
            (float(each) for each in timeouts if isinstance(each, int | float) and each), None
        )


def _innermost(llm: object) -> object:
    if isinstance(llm, RunnableBindingBase):
        return _innermost(llm.bound)
    if isinstance(llm, RunnableWithFallbacks):
        return _innermost(llm.runnable)
    return _innermost(llm.default) if isinstance(llm, DynamicRunnable) else llm


def _takes_tools(model: object) -> bool:
    if isinstance(model, FallbackChatModel):
        return all(_takes_tools(_innermost(each)) for each in model.models)
    binds = getattr(type(model), "bind_tools", BaseChatModel.bind_tools) is not BaseChatModel.bind_tools
    return binds and getattr(model, "native_tools", True) is not False


def _prepared(llm: Any, schemas: list[JsonObject]) -> Any:
    """`bind_tools` inside a model's wrappers. Called on a wrapper, it drops that wrapper's settings."""
    if isinstance(llm, RunnableBindingBase):
        return llm.model_copy(update={"bound": _prepared(llm.bound, schemas)})
    if isinstance(llm, RunnableWithFallbacks):
        first, *others = (_prepared(each, schemas) for each in llm.runnables)
        return llm.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(llm, FallbackChatModel):
        return llm.with_models(lambda each: _prepared(each, schemas))
    if isinstance(llm, RunnableConfigurableAlternatives):
        others_by_name = {key: _alternative(each, schemas) for key, each in llm.alternatives.items()}
        return llm.model_copy(
            update={"default": _prepared(llm.default, schemas), "alternatives": others_by_name}
        )
    if isinstance(llm, RunnableConfigurableFields):
        # Its fields are those of the bare model, so the tools are bound around it.
        inner = _prepared(llm.default, schemas)
        if isinstance(inner, RunnableBinding):
            return llm.model_copy(update={"default": inner.bound}).bind(**inner.kwargs)
        return llm.model_copy(update={"default": inner})
    if isinstance(llm, BaseChatModel) and getattr(llm, "_llm_type", "") == "anthropic-chat":
        llm = _with_lenient_thinking(llm)
    return llm.bind_tools(schemas) if schemas else llm


def _alternative(given: object, schemas: list[JsonObject]) -> object | Callable[[], object]:
    return (lambda: _prepared(given(), schemas)) if callable(given) else _prepared(given, schemas)


def _with_lenient_thinking(claude: BaseChatModel) -> BaseChatModel:
    """Claude binds its thinking to all that came before, and by default refuses it once that has changed.

    A newly active skill, a pause or a trimmed history does change it, so Claude is told to drop it.
    """
    settings = vars(claude)
    thinking = settings.get("thinking")
    if thinking is None and not _THINKS_ONLY_IF_ASKED.search(settings["model"]):
        thinking = {"type": "adaptive"}
    if thinking is None or thinking.get("type") not in ("enabled", "adaptive"):
        return claude
    return claude.model_copy(
        update={
            "thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}} | thinking,
            "betas": list(dict.fromkeys([*(settings.get("betas") or ()), _THINKING_BETA])),
        }
    )
