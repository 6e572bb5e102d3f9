"""The chat model for DashScope and every other OpenAI-compatible server."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from functools import cached_property
from typing import Any, Self

from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import ConfigDict, Field, SecretStr, field_validator, model_validator

from . import errors
from .endpoint import Endpoint
from .providers import clean_url, find_key, provider_at
from .request import Wire, renamed, tool_options, wire_messages
from .response import Assembly

_ALWAYS_THINKS = re.compile(r"qwq|qvq|thinking|deepseek-r1", re.I)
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
    extra_body: dict[str, Any] = Field(default_factory=dict)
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
        return Endpoint(f"{self.base_url}/chat/completions", key, self.timeout, self.max_retries, headers)

    def model_copy(self, **options: Any) -> Self:
        copy = super().model_copy(**options)
        copy.__dict__.pop("_endpoint", None)  # The copy may have another URL, key or timeout.
        return copy

    @property
    def _llm_type(self) -> str:
        return "snowland-compatible"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"base_url": self.base_url, **self._settings()}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        params = super()._get_ls_params(stop or self.stop, **kwargs)
        params["ls_provider"] = self.provider
        return params

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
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
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        body, reply = self._prepare(messages, stop, kwargs, stream=False)
        with closing(self._endpoint.post(body)) as events:
            for event in events:
                reply.add(event)
        return ChatResult(generations=[ChatGeneration(message=reply.message())])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        body, reply = self._prepare(messages, stop, kwargs, stream=False)
        async with aclosing(self._endpoint.apost(body)) as events:
            async for event in events:
                reply.add(event)
        return ChatResult(generations=[ChatGeneration(message=reply.message())])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        body, reply = self._prepare(messages, stop, kwargs, stream=True)
        try:
            with closing(self._endpoint.post(body)) as events:
                for event in events:
                    if (chunk := reply.delta(event)) is not None:
                        yield ChatGenerationChunk(message=chunk)
        except _BROKEN_OFF:
            if reply.finish_reason is None:  # After it, only the usage can be lost.
                raise
        yield ChatGenerationChunk(message=reply.last_chunk())

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        body, reply = self._prepare(messages, stop, kwargs, stream=True)
        try:
            async with aclosing(self._endpoint.apost(body)) as events:
                async for event in events:
                    if (chunk := reply.delta(event)) is not None:
                        yield ChatGenerationChunk(message=chunk)
        except _BROKEN_OFF:
            if reply.finish_reason is None:
                raise
        yield ChatGenerationChunk(message=reply.last_chunk())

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

    def _prepare(
        self, messages: list[BaseMessage], stop: list[str] | None, options: Wire, *, stream: bool
    ) -> tuple[Wire, Assembly]:
        extra = options.pop("extra_body", None) or {}
        given = {**self._settings(), **options, **extra, "stream": None}
        body = {name: value for name, value in given.items() if value is not None}
        body["messages"] = wire_messages(messages, reasoning=self.provider != "openai")
        if stop:
            body["stop"] = stop
        if tools := body.pop("tools", ()):
            body["tools"] = [renamed(tool) for tool in tools]
            if isinstance(body.get("tool_choice"), dict):
                body["tool_choice"] = renamed(body["tool_choice"])
        else:
            body.pop("tool_choice", None)
            body.pop("parallel_tool_calls", None)
        if self.provider == "dashscope":
            _suit_dashscope(body)
            # Some of its models think only in a stream.
            stream = stream or body.get("enable_thinking", True)
        elif self.provider != "compatible":
            body.pop("enable_thinking", None)
        if self.provider == "openai" and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if stream:
            body["stream"] = True
            if "stream_options" not in given:
                body["stream_options"] = {"include_usage": True}
        return body, Assembly(body["model"], tools)


def _suit_dashscope(body: Wire) -> None:
    """It refuses a forced call while thinking, and models that always think refuse to be told not to."""
    forced = body.get("tool_choice", "auto") not in ("auto", "none")
    if _ALWAYS_THINKS.search(body["model"]):
        body.pop("enable_thinking", None)
        if forced:
            body["tool_choice"] = "auto"
    else:
        body["enable_thinking"] = body.get("enable_thinking", False) and not forced
    if "tools" in body:
        body.setdefault("parallel_tool_calls", True)
