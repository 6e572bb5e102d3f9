"""The chat model for DashScope and every other OpenAI-compatible server."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from functools import cached_property
from typing import TYPE_CHECKING, Self

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import ConfigDict, Field, SecretStr, field_validator, model_validator

from . import errors
from .dialect import Dialect
from .endpoint import Endpoint
from .providers import clean_url, endpoint_url, find_key, provider_at
from .request import ToolChoice, Wire, renamed, tool_options, wire_messages
from .response import Assembly

if TYPE_CHECKING:
    from .request import ToolSpec

_BROKEN_OFF = (errors.IncompleteStreamError, errors.TimedOutError)


class CompatibleChatModel(BaseChatModel):
    """A model behind `/chat/completions`. `build_llm` finds the URL and key; this class reads no settings.

    One instance serves any number of threads and event loops. Keyword arguments of a call go into the body.
    """

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    model: str = Field(min_length=1)
    base_url: str
    api_key: SecretStr | None = None
    provider: str = ""
    """Whose dialect to speak; by default, that of the owner of `base_url`."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0)
    seed: int | None = None
    stop: list[str] | None = None
    enable_thinking: bool | None = None
    timeout: float = Field(default=120.0, gt=0, le=86400)
    """Seconds to wait for a whole reply, or for the next chunk of a stream."""
    max_retries: int = Field(default=2, ge=0)
    streaming: bool = False
    """Whether `invoke` streams underneath."""
    extra_body: Wire = Field(default_factory=dict)
    headers: dict[str, SecretStr] = Field(default_factory=dict)

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w-]+\n[!-~]([ -~]*[!-~])?", f"{name}\n{value.get_secret_value()}", re.A):
                raise ValueError("a header must be one line of ASCII")
        return headers

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        self.base_url = clean_url(self.base_url)
        self.provider = self.provider or provider_at(self.base_url)
        if self.provider == "dashscope" and self.temperature == 2:
            raise ValueError("DashScope needs a temperature below 2")
        return self

    @cached_property
    def _endpoint(self) -> Endpoint:
        key = find_key(self.api_key.get_secret_value() if self.api_key else None, None)
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        return Endpoint(
            endpoint_url(self.base_url, "chat/completions"), key, self.timeout, self.max_retries, headers
        )

    @cached_property
    def _dialect(self) -> Dialect:
        return Dialect.of(self.provider, self.base_url, self.model)

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        for derived in ("_endpoint", "_dialect"):  # The copy may have another URL, key or model.
            copy.__dict__.pop(derived, None)
        return copy

    @property
    def _llm_type(self) -> str:
        return "snowland-compatible"

    @property
    def _identifying_params(self) -> Wire:
        return {"base_url": self.base_url, **self._settings()}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: object) -> LangSmithParams:
        params = super()._get_ls_params(stop or self.stop, **kwargs)
        params["ls_provider"] = self.provider
        return params

    def bind_tools(
        self, tools: Sequence["ToolSpec"], *, tool_choice: ToolChoice = None, **kwargs: object
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Offer tools. `tool_choice` is `auto`, `none`, `any` (or `required`), or a tool's name."""
        kwargs.pop("strict", None)  # LangChain's agents pass it, but it is no field of the body.
        return self.bind(**tool_options(tools, tool_choice), **kwargs)

    def close(self) -> None:
        """Close idle connections. The model stays usable."""
        self._endpoint.close()

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> ChatResult:
        exchange = self._exchange(messages, stop, kwargs, stream=False)
        with closing(exchange.events()) as events:
            for event in events:
                exchange.reply.add(event)
        return ChatResult(generations=[ChatGeneration(message=exchange.reply.message())])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> ChatResult:
        exchange = self._exchange(messages, stop, kwargs, stream=False)
        async with aclosing(exchange.aevents()) as events:
            async for event in events:
                exchange.reply.add(event)
        return ChatResult(generations=[ChatGeneration(message=exchange.reply.message())])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> Iterator[ChatGenerationChunk]:
        exchange = self._exchange(messages, stop, kwargs, stream=True)
        with closing(exchange.events()) as events:
            for event in events:
                if (chunk := exchange.reply.delta(event)) is not None:
                    yield ChatGenerationChunk(message=chunk)
        yield ChatGenerationChunk(message=exchange.reply.last_chunk())

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> AsyncIterator[ChatGenerationChunk]:
        exchange = self._exchange(messages, stop, kwargs, stream=True)
        async with aclosing(exchange.aevents()) as events:
            async for event in events:
                if (chunk := exchange.reply.delta(event)) is not None:
                    yield ChatGenerationChunk(message=chunk)
        yield ChatGenerationChunk(message=exchange.reply.last_chunk())

    async def astream_text(
        self, messages: list[BaseMessage], take: Callable[[str], None], **options: object
    ) -> AIMessage:
        """Give each piece of text to `take`, and return the whole reply. No LangChain callback hears of it.

        Making a message of every token, and adding them up again, costs more than reading the reply does.
        """
        exchange = self._exchange(messages, None, options, stream=True)
        async with aclosing(exchange.aevents()) as events:
            async for event in events:
                take(exchange.reply.add(event)[0])
        return exchange.reply.message()

    def _settings(self) -> Wire:
        return {
            "model": self.model,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_tokens": self.max_tokens,
            "seed": self.seed,
            "stop": self.stop,
            "enable_thinking": self.enable_thinking,
            **self.extra_body,
        }

    def _exchange(
        self, messages: list[BaseMessage], stop: list[str] | None, options: Wire, *, stream: bool
    ) -> "_Exchange":
        extra = options.pop("extra_body", None) or {}
        given = {**self._settings(), **options, **extra, "stream": None}
        if stop:
            given["stop"] = stop
        return _Exchange(self._endpoint, self._dialect, messages, given, stream)


class _Exchange:
    """One request and its reply. If a refusal teaches the dialect something, it is sent once more."""

    def __init__(
        self, endpoint: Endpoint, dialect: Dialect, messages: list[BaseMessage], given: Wire, stream: bool
    ) -> None:
        self._endpoint = endpoint
        self._dialect = dialect
        self._messages = messages
        self._given = given
        self._stream = stream
        self._body = self._new_body()
        self.reply = Assembly(given["model"], given.get("tools") or (), self._body["messages"])

    def events(self) -> Generator[Wire, None, None]:
        for is_last in (False, True):
            try:
                yield from self._endpoint.post(self._body)
                return
            except errors.ProviderError as error:
                if not self._goes_again(error, is_last):
                    return

    async def aevents(self) -> AsyncGenerator[Wire, None]:
        for is_last in (False, True):
            try:
                async with aclosing(self._endpoint.apost(self._body)) as events:
                    async for event in events:
                        yield event
                return
            except errors.ProviderError as error:
                if not self._goes_again(error, is_last):
                    return

    def _goes_again(self, error: errors.ProviderError, is_last: bool) -> bool:
        """True to send the mended request, and False if the reply is whole anyway. Otherwise it raises."""
        if isinstance(error, _BROKEN_OFF) and self.reply.finish_reason is not None:
            return False  # Only the usage is lost.
        is_refusal = error.status in (400, 422) and isinstance(error, errors.InvalidRequestError)
        if is_last or not is_refusal or not self._dialect.learn(str(error), self._body):
            raise error
        self._body = self._new_body()
        return True

    def _new_body(self) -> Wire:
        body = {name: value for name, value in self._given.items() if value is not None}
        body["messages"] = wire_messages(self._messages, body["model"])
        if tools := body.pop("tools", ()):
            body["tools"] = [renamed(tool) for tool in tools]
            if isinstance(body.get("tool_choice"), dict):
                body["tool_choice"] = renamed(body["tool_choice"])
        else:
            body.pop("tool_choice", None)
            body.pop("parallel_tool_calls", None)
        self._dialect.suit(body)
        if self._stream or self._dialect.needs_a_stream(body):
            body["stream"] = True
            if "stream_options" not in self._given:
                body["stream_options"] = {"include_usage": True}
        return body
