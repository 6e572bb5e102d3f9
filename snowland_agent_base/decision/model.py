"""One call to a chat model: tools bound once, middleware around it, tokens out of it, usage counted."""

import time
from collections.abc import Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableBinding

from ..core import waiting
from ..core.errors import Aborted, ConfigurationError, ScriptError, describe
from ..core.plain import to_json
from ..core.text import estimate_tokens
from ..llm.names import wire_name
from ..state.middleware import ModelRequest
from ..state.run import Run
from . import direct
from .chunks import join_chunks
from .prompt import render
from .reply import finish_reason, text_of
from .tokens import TokenGate

DEFAULT_PROMPT_TOKENS = 24_000
_MAX_BINDINGS = 64


class ModelCallError(Exception):
    """The model failed. Set apart from a middleware's own errors, which must stop the run."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(describe(cause))
        self.cause = cause


class Binding:
    """A model with one set of tools, and all that can be worked out about the two in advance."""

    def __init__(self, llm: Any, tools: Sequence[Any]) -> None:
        self.llm, self.target, self.options = llm, llm, {}
        self.names = {wire_name(t.name): t.name for t in tools} | {t.name: t.name for t in tools}
        schemas = [{"type": "function", "function": {**t.schema, "name": wire_name(t.name)}} for t in tools]
        self.tool_tokens = estimate_tokens(to_json(schemas))
        bare = llm
        while not isinstance(bare, BaseChatModel) and (hasattr(bare, "bound") or hasattr(bare, "runnable")):
            bare = getattr(bare, "bound", None) or bare.runnable
        self.native = (
            getattr(type(bare), "bind_tools", BaseChatModel.bind_tools) is not BaseChatModel.bind_tools
        )
        self.native = self.native and getattr(bare, "native_tools", True) is not False
        try:
            self.target = direct.with_tools(llm, schemas) if tools and self.native else llm
        except NotImplementedError:
            self.native = False
        # Some models keep their tools on themselves, where the next binding overwrites them.
        self.rebinds = schemas if tools and self.native and self.target is llm else None
        bound = self.target
        if isinstance(bound, RunnableBinding) and not bound.config and not bound.config_factories:
            self.target, self.options = bound.bound, dict(bound.kwargs)  # The wrapper only costs time.
        self.bare = bare
        tongyi = getattr(bare, "_llm_type", "") == "tongyi"
        self.style = ("tongyi" if tongyi else "native") if self.native else "json"
        self.name = str(
            getattr(bare, "model_name", None) or getattr(bare, "model", None) or type(bare).__name__
        )
        window = (getattr(bare, "profile", None) or {}).get("max_input_tokens")
        self.budget = min(window * 3 // 4, DEFAULT_PROMPT_TOKENS) if window else DEFAULT_PROMPT_TOKENS


class ModelCaller:
    def __init__(self, max_prompt_tokens: int | None = None) -> None:
        self.max_prompt_tokens = max_prompt_tokens
        self._bindings: dict[tuple[Any, ...], Binding] = {}

    def binding(self, llm: Any, tools: Sequence[Any]) -> Binding:
        key = (id(llm), *tools)  # The binding holds the model, so its id is not reused.
        found = self._bindings.get(key)
        if found is None:
            if len(self._bindings) >= _MAX_BINDINGS:
                self._bindings.clear()
            found = self._bindings[key] = Binding(llm, tools)
        return found

    async def decide(self, run: Run, request: ModelRequest, shrink: int = 1) -> tuple[AIMessage, Binding]:
        """The main model's reply, through the agent's middleware, and the binding that it answered."""
        chain = run.config.middleware.model
        if not chain:
            binding = self.binding(request.model, request.tools)
            return await self._send(run, request, binding, binding.style, shrink, True), binding
        used = [self.binding(request.model, request.tools)]

        async def send(passed: ModelRequest) -> AIMessage:
            used[0] = binding = self.binding(passed.model, passed.tools)
            try:
                return await self._send(run, passed, binding, binding.style, shrink, True)
            except ModelCallError as error:
                failures.append(error.cause)
                raise error.cause from None  # Middleware sees the model's own error.

        failures: list[Exception] = []
        copies: list[Any] = [message.copy() for message in request.messages]
        try:
            reply = await chain(
                run, ModelRequest(request.model, request.system, copies, list(request.tools)), send
            )
        except Exception as error:
            if error in failures:
                raise ModelCallError(error) from error
            raise
        if isinstance(reply, str):
            reply = AIMessage(content=reply if used[0].native else to_json({"final_answer": reply}))
        if not isinstance(reply, AIMessage):
            raise ConfigurationError(f"`model` middleware returned {type(reply).__name__}, not an AIMessage.")
        return reply, used[0]

    async def complete(self, run: Run, request: ModelRequest) -> str:
        """A side call for plain text, such as triage or a summary: counted, but not streamed or wrapped."""
        reply = await self._send(run, request, self.binding(request.model, ()), "plain", 1, False)
        return text_of(reply.content)

    async def _send(
        self, run: Run, request: ModelRequest, binding: Binding, style: str, shrink: int, answers: bool
    ) -> AIMessage:
        budget = (self.max_prompt_tokens or binding.budget) // shrink - binding.tool_tokens * binding.native
        messages = render(request, style, max(budget, 200), run.thread.rendered if answers else {})
        options = binding.options | request.options if request.options else binding.options
        if direct.is_tapped() and any(each.config.middleware.answer for each in run.lineage()):
            options = options | {"config": {"tags": ["nostream"]}}  # LangGraph would show the text unchecked.
        model, started = binding.target, time.perf_counter()
        run.usage["model_calls"] += 1
        if binding.rebinds and len(self._bindings) > 1:
            model.bind_tools(binding.rebinds)
        try:
            is_watched = run.watcher is not None and run.watcher.wants_tokens
            streamed = answers and is_watched and not run.config.middleware.answer
            joined = streamed or (request.tools and binding.native and direct.streams_anyway(binding.bare))
            if joined and not direct.is_cached(binding.bare):
                if style == "tongyi":  # Its cumulative chunks lose repeated text.
                    options = options | {"incremental_output": True}
                gate = TokenGate(run, binding.native, hold=bool(request.tools), muted=not streamed)
                work = _stream(run, model, messages, options, gate)
            else:
                work = _invoke(run, model, messages, options)
            reply = await (
                run.tracer.model(run, work, binding.name, binding.llm, messages) if run.tracer else work
            )
        except ScriptError:
            raise
        except Exception as error:
            run.emit(
                "model", model=binding.name, seconds=time.perf_counter() - started, error=describe(error)
            )
            raise ModelCallError(error) from error
        message: AIMessage = AIMessage(content=reply) if isinstance(reply, str) else reply
        _count(run, message, binding, started)
        return message


async def _invoke(run: Run, model: Any, messages: list[Any], options: dict[str, Any]) -> Any:
    skip = direct.can_skip_invoke(model, options) and not direct.is_observed(run)
    if waiting.blocking() or not direct.is_async(model.__class__, False):
        reply = await run.call(partial(model._generate if skip else model.invoke, messages, **options))
    else:
        reply = await run.wait((model._agenerate if skip else model.ainvoke)(messages, **options))
    return direct.message_of(reply) if skip else reply


async def _stream(run: Run, model: Any, messages: list[Any], options: dict[str, Any], gate: TokenGate) -> Any:
    chunks: list[Any] = []

    def take(chunk: Any) -> None:
        if run.is_aborted:
            raise Aborted
        chunks.append(chunk := AIMessage(content=chunk) if isinstance(chunk, str) else chunk)
        gate.feed(text_of(chunk.content), bool(chunk.tool_calls or getattr(chunk, "tool_call_chunks", None)))

    def read() -> None:
        with closing(model.stream(messages, **options)) as pieces:
            for chunk in pieces:
                take(chunk)

    async def aread() -> None:
        async with aclosing(model.astream(messages, **options)) as pieces:
            async for chunk in pieces:
                take(chunk)

    try:
        await (
            run.wait(aread())
            if not waiting.blocking() and direct.is_async(model.__class__, True)
            else run.call(read)
        )
        gate.release()
    finally:
        gate.shut()
    return join_chunks(chunks)


def _count(run: Run, reply: AIMessage, binding: Binding, started: float) -> None:
    given: Any = reply.usage_metadata or reply.response_metadata.get("token_usage") or {}
    run.count_tokens(given.get("input_tokens"), given.get("output_tokens"))
    if run.listeners:
        run.emit(
            "model",
            model=binding.name,
            seconds=time.perf_counter() - started,
            input_tokens=given.get("input_tokens"),
            output_tokens=given.get("output_tokens"),
            finish_reason=finish_reason(reply),
        )
