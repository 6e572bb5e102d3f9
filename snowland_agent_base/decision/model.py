"""One call to a chat model: tools bound once, middleware around it, tokens out of it, usage counted."""

import time
from collections.abc import Coroutine, Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage

from ..core import waiting
from ..core.errors import Aborted, ConfigurationError, ScriptError, describe
from ..core.plain import JsonObject, to_json
from ..core.redacting import vault_in_force
from ..llm import errors
from ..llm.endings import check_ending, finish_reason, is_good
from ..llm.fallbacks import FallbackChatModel
from ..state.middleware import ModelRequest
from ..state.run import Run
from ..tools import Tool
from . import direct
from .binding import Binding
from .chunks import join_chunks
from .concealing import RevealedStream, concealed, revealed
from .deadline import DeadlineError, Deadlines, call_within, wait_within
from .prompt import render
from .reply import text_of
from .tokens import TokenGate

_MAX_BINDINGS = 64


class ModelCallError(Exception):
    """The model failed. Set apart from a middleware's own errors, which must stop the run."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(describe(cause))
        self.cause = cause


class ModelCaller:
    def __init__(self, max_prompt_tokens: int | None = None, deadlines: Deadlines | None = None) -> None:
        self.max_prompt_tokens = max_prompt_tokens
        self._deadlines = deadlines or Deadlines()
        self._bindings: dict[tuple[object, ...], Binding] = {}

    def binding(self, llm: object, tools: Sequence[Tool]) -> Binding:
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
        binding = self.binding(request.model, request.tools)
        if not chain:
            return await self._send(run, request, binding, shrink), binding
        failures: list[Exception] = []

        async def send(passed: ModelRequest) -> AIMessage:
            nonlocal binding
            binding = self.binding(passed.model, passed.tools)
            try:
                return await self._send(run, passed, binding, shrink)
            except ModelCallError as error:
                failures.append(error.cause)
                raise error.cause from None  # Middleware sees the model's own error.

        copies = [message.copy() for message in request.messages]
        try:
            reply = await chain(
                run, ModelRequest(request.model, request.system, copies, list(request.tools)), send
            )
        except Exception as error:
            if error in failures:
                raise ModelCallError(error) from error
            raise
        return _as_reply(reply, binding), binding

    async def complete(self, run: Run, request: ModelRequest) -> str:
        """A side call for plain text, such as triage or a summary: counted, but not streamed or wrapped."""
        reply = await self._send(run, request, self.binding(request.model, ()), 1, is_side_call=True)
        if not is_good(finish_reason(reply)):
            raise ModelCallError(errors.incomplete())
        return text_of(reply.content)

    async def _send(
        self, run: Run, request: ModelRequest, binding: Binding, shrink: int, is_side_call: bool = False
    ) -> AIMessage:
        vault = vault_in_force.get()
        if vault is not None:
            request = concealed(request, vault)
        whole = (self.max_prompt_tokens or binding.budget) // shrink
        # However many tools there are, the conversation keeps a third.
        budget = max(whole - binding.tool_tokens * binding.native, whole // 3, 200)
        if is_side_call:
            messages = render(request, "plain", budget, {})
        else:
            messages = render(request, binding.style, budget, run.thread.rendered)
        options = binding.options | request.options if request.options else binding.options
        if direct.is_tapped() and any(map(_checks_its_answer, run.lineage())):
            options = options | {"config": {"tags": ["nostream"]}}  # LangGraph would show the text unchecked.
        try:
            seconds = self._deadlines.seconds_for(run, binding.timeout)
        except DeadlineError as error:
            raise ModelCallError(error) from error
        call = _Call(run, binding, messages, options, seconds)
        run.usage["model_calls"] += 1
        if binding.rebinds and len(self._bindings) > 1:
            call.model.bind_tools(binding.rebinds)
        is_watched = run.watcher is not None and run.watcher.wants_tokens
        streamed = is_watched and not is_side_call and not run.config.middleware.answer
        joined = streamed or (request.tools and binding.native and direct.streams_anyway(binding.bare))
        gate = None
        if joined and not direct.is_cached(binding.bare):
            gate = TokenGate(run, binding.native, binding.names, muted=not streamed)
        reply = await call.reply(gate)
        return (
            reply if vault is None else revealed(reply, vault, is_json=not (binding.native or is_side_call))
        )


def _as_reply(given: object, binding: Binding) -> AIMessage:
    """What `model` middleware returned: a message, text, or a list of content blocks."""
    if isinstance(given, AIMessage):
        return given
    if isinstance(given, list) and all(isinstance(block, str | dict) for block in given):
        given = text_of(given)
    if not isinstance(given, str):
        raise ConfigurationError(f"`model` middleware returned {type(given).__name__}, not an AIMessage.")
    return AIMessage(content=given if binding.native else to_json({"final_answer": given}))


class _Call:
    """One call, whole or streamed, which ends within `seconds`."""

    def __init__(
        self, run: Run, binding: Binding, messages: list[BaseMessage], options: JsonObject, seconds: float
    ) -> None:
        self.model: Any = binding.target  # Whatever has LangChain's methods will do.
        self._run = run
        self._binding = binding
        self._messages = messages
        self._options = options
        self._seconds = seconds
        self._is_over = False

    async def reply(self, gate: TokenGate | None) -> AIMessage:
        run = self._run
        binding = self._binding
        started = time.perf_counter()
        work = (
            self._with_fallback_deadline(gate)
            if isinstance(binding.bare, FallbackChatModel)
            else self._ask(gate)
        )
        try:
            reply: AIMessage = await (
                run.tracer.model(run, work, binding.name, binding.llm, self._messages) if run.tracer else work
            )
        except ScriptError:
            raise
        except Exception as error:
            run.emit(
                "model", model=binding.name, seconds=time.perf_counter() - started, error=describe(error)
            )
            raise ModelCallError(error) from error
        self._count(reply, started)
        try:
            check_ending(reply)
        except errors.ProviderError as error:
            raise ModelCallError(error) from error
        return reply

    async def _with_fallback_deadline(self, gate: TokenGate | None) -> AIMessage:
        """A model that misses the deadline counts as down, and the agent is made to ask again."""
        models = self._binding.bare
        assert isinstance(models, FallbackChatModel)
        asked = models.order()[0]
        try:
            return await self._ask(gate)
        except DeadlineError as error:
            models.rest(asked)
            raise errors.IncompleteStreamError(str(error), error.code) from error

    def _ask(self, gate: TokenGate | None) -> Coroutine[None, None, AIMessage]:
        return self._stream(gate) if gate else self._invoke()

    async def _invoke(self) -> AIMessage:
        model = self.model
        skip = direct.can_skip_invoke(model, self._options) and not direct.is_observed(self._run)
        # `_generate` is the method that LangChain documents for every chat model to implement.
        if waiting.blocking() or not direct.is_async(model.__class__, False):
            method = model._generate if skip else model.invoke  # noqa: SLF001
            reply = await call_within(
                self._run, partial(method, self._messages, **self._options), self._seconds
            )
        else:
            method = model._agenerate if skip else model.ainvoke  # noqa: SLF001
            reply = await wait_within(self._run, method(self._messages, **self._options), self._seconds)
        return _as_message(direct.message_of(reply) if skip else reply)

    async def _stream(self, gate: TokenGate) -> AIMessage:
        chunks: list[AIMessage] = []
        options = self._options
        if self._binding.style == "tongyi":  # Its cumulative chunks lose repeated text.
            options = options | {"incremental_output": True}

        vault = vault_in_force.get()
        shown = RevealedStream(vault, is_json=not self._binding.native).feed if vault else str

        def take_text(text: str, calls_a_tool: bool = False) -> None:
            if self._is_over or self._run.is_aborted:
                raise Aborted
            gate.feed(shown(text), calls_a_tool)

        def take(piece: object) -> None:
            chunk = _as_message(piece)
            chunks.append(chunk)
            take_text(
                text_of(chunk.content), bool(chunk.tool_calls or getattr(chunk, "tool_call_chunks", None))
            )

        def read() -> None:
            with closing(self.model.stream(self._messages, **options)) as pieces:
                for piece in pieces:
                    take(piece)

        async def aread() -> None:
            model: object = self.model
            if direct.can_skip_stream(model, options) and not direct.is_observed(self._run):
                whole = await model.astream_text(self._messages, take_text, **options)
                chunks.append(whole)
                take_text("", bool(whole.tool_calls or whole.invalid_tool_calls))
                return
            async with aclosing(self.model.astream(self._messages, **options)) as pieces:
                async for piece in pieces:
                    take(piece)

        try:
            if waiting.blocking() or not direct.is_async(self.model.__class__, True):
                await call_within(self._run, read, self._seconds)
            else:
                await wait_within(self._run, aread(), self._seconds)
            reply = join_chunks(chunks, self._binding.without_parameters)
            if is_good(finish_reason(reply)):
                gate.release()
        finally:
            self._is_over = True
            gate.shut()
        return reply

    def _count(self, reply: AIMessage, started: float) -> None:
        given = reply.usage_metadata or reply.response_metadata.get("token_usage") or {}
        self._run.count_tokens(given.get("input_tokens"), given.get("output_tokens"))
        if self._run.listeners:
            is_of_several = isinstance(self._binding.bare, FallbackChatModel)
            answered = reply.response_metadata.get("model_name") if is_of_several else None
            self._run.emit(
                "model",
                model=answered or self._binding.name,
                seconds=time.perf_counter() - started,
                input_tokens=given.get("input_tokens"),
                output_tokens=given.get("output_tokens"),
                finish_reason=finish_reason(reply),
            )


def _as_message(reply: object) -> AIMessage:
    """A completion model gives text."""
    return AIMessage(content=reply) if isinstance(reply, str) else cast(AIMessage, reply)


def _checks_its_answer(run: Run) -> bool:
    """With tools, the model may write a call as text, or claim a write that was not made."""
    return bool(run.config.middleware.answer or run.config.tools.everything())
