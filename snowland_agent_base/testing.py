"""Stand-ins for a chat model and an embedding, for your own tests. They need no network and no key."""

import asyncio
import hashlib
import json
import math
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import PrivateAttr

from .core.errors import ScriptError
from .core.plain import JsonObject, as_list
from .core.text import HAN, estimate_tokens, normalize

__all__ = ["FakeChatModel", "FakeEmbeddings", "ScriptError", "tool_call"]


def tool_call(tool: str, /, **arguments: object) -> JsonObject:
    """A scripted call. Put several in a list to make them in one reply."""
    return {"tool": tool, "tool_input": arguments}


class _Request(NamedTuple):
    messages: list[BaseMessage]
    tool_names: list[str]


class FakeChatModel(BaseChatModel):
    """Gives its `replies` in order, and raises `ScriptError` when asked for one more.

    A reply is text, a `tool_call(...)`, a list of those, an `AIMessage`, an exception to raise, or a
    function of the messages that returns any of these. One function in place of the list answers every
    request. One reply may stand for a list of one. With `native_tools=False` it has no tool calling and
    speaks the JSON protocol.
    """

    native_tools: bool = True
    delay: float = 0.0
    _script: Callable[[list[BaseMessage]], object] | list[object] = PrivateAttr()
    _requests: list[_Request] = PrivateAttr(default_factory=list)
    _lock: AbstractContextManager[object] = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, replies: object = (), **fields: Any) -> None:
        replies = fields.pop("responses", replies)  # LangChain's own fakes call them so.
        super().__init__(**fields)
        self._script = replies if callable(replies) else as_list(replies)

    @property
    def _llm_type(self) -> str:
        return "snowland-fake"

    @property
    def requests(self) -> list[list[BaseMessage]]:
        """The messages of each request so far."""
        return [request.messages for request in self._requests]

    @property
    def offered_tools(self) -> list[list[str]]:
        """The names of the tools that came with each request."""
        return [request.tool_names for request in self._requests]

    def assert_done(self) -> None:
        """Raise `ScriptError` if a scripted reply was never asked for."""
        if not callable(self._script) and self._script:
            raise ScriptError(f"{len(self._script)} scripted replies were never asked for: {self._script!r}")

    def bind_tools(self, tools: Sequence[Any], **kwargs: object) -> Runnable[LanguageModelInput, AIMessage]:
        from langchain_core.utils.function_calling import convert_to_openai_tool

        if not self.native_tools:
            raise NotImplementedError
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _reply(self, messages: list[BaseMessage], options: JsonObject) -> AIMessage:
        with self._lock:
            names = [tool["function"]["name"] for tool in options.get("tools", ())]
            self._requests.append(_Request(messages, names))
            number = len(self._requests)
            if not self._script:
                raise ScriptError(f"Request {number} has no scripted reply. It ends with: {messages[-1]!r}")
            reply = self._script if callable(self._script) else self._script.pop(0)
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, AIMessage):
            return reply.model_copy()
        content, calls = self._parts(reply, number)
        read = sum(estimate_tokens(str(message.content)) for message in messages)
        written = estimate_tokens(content + str(calls or ""))
        return AIMessage(
            content=content,
            tool_calls=calls,
            response_metadata={"finish_reason": "tool_calls" if calls else "stop"},
            usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
        )

    def _parts(self, reply: object, number: int) -> tuple[str, list[ToolCall]]:
        if isinstance(reply, str):
            return reply, []
        calls = as_list(reply)
        if not self.native_tools or not calls[0].get("tool"):
            return json.dumps(calls[0], ensure_ascii=False), []
        return calls[0].get("thought", ""), [
            {"name": call["tool"], "args": call.get("tool_input", {}), "id": f"call_{number}_{index}"}
            for index, call in enumerate(calls)
        ]

    def _generate(
        self, messages: list[BaseMessage], stop: object = None, run_manager: object = None, **kwargs: object
    ) -> ChatResult:
        if self.delay:
            time.sleep(self.delay)
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, kwargs))])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: object = None, run_manager: object = None, **kwargs: object
    ) -> ChatResult:
        await asyncio.sleep(self.delay)
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, kwargs))])

    def _stream(
        self, messages: list[BaseMessage], stop: object = None, run_manager: object = None, **kwargs: object
    ) -> Iterator[ChatGenerationChunk]:
        time.sleep(self.delay)
        yield from _chunks(self._reply(messages, kwargs))

    async def _astream(
        self, messages: list[BaseMessage], stop: object = None, run_manager: object = None, **kwargs: object
    ) -> AsyncIterator[ChatGenerationChunk]:
        await asyncio.sleep(self.delay)
        for chunk in _chunks(self._reply(messages, kwargs)):
            yield chunk


def _chunks(reply: AIMessage) -> Iterator[ChatGenerationChunk]:
    for piece in re.findall(rf"\s*(?:[{HAN}]|[^\s{HAN}]{{1,12}})|\s+", reply.text):
        yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
    calls: list[tuple[str | None, str | None, str | None]] = [
        *((call["name"], json.dumps(call["args"]), call["id"]) for call in reply.tool_calls),
        *((call["name"], call["args"], call["id"]) for call in reply.invalid_tool_calls),
    ]
    pieces = [
        tool_call_chunk(name=name, args=arguments, id=call_id, index=index)
        for index, (name, arguments, call_id) in enumerate(calls)
    ]
    yield ChatGenerationChunk(
        message=AIMessageChunk(
            content="",
            tool_call_chunks=pieces,
            additional_kwargs=reply.additional_kwargs,
            response_metadata=reply.response_metadata,
            usage_metadata=reply.usage_metadata,
            chunk_position="last",
        )
    )


class FakeEmbeddings(Embeddings):
    """Hashed words and Chinese characters: stable across processes, and near for texts that share some."""

    def __init__(self, size: int = 256) -> None:
        self.size = size
        self.model = f"fake-{size}"

    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * self.size
        for word in re.findall(rf"[{HAN}]|[^\W{HAN}]+", normalize(text)) or [""]:
            digest = hashlib.blake2b(word.encode(errors="replace"), digest_size=4).digest()
            vector[int.from_bytes(digest) % self.size] += 1.0
        length = math.hypot(*vector)
        return [value / length for value in vector]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]
