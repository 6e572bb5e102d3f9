"""A chat model that runs in this process."""

import json
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import ConfigDict, Field, PrivateAttr

from ...core.plain import as_list
from .. import errors
from ..request import ToolChoice, Wire, own_names, renamed, tool_options, wire_messages
from ..response import closing_chunk, new_call_id
from .choosing import choose_call
from .conversation import Conversation
from .engine import Engine, Tally
from .loading import load
from .output import Output

if TYPE_CHECKING:
    from ..request import ToolSpec

_PROBE = {"type": "function", "function": {"name": "probe_tool", "description": "", "parameters": {}}}


class LocalChatModel(BaseChatModel):
    """An instruction-tuned model, by hub id or folder, loaded when this object is made.

    If its chat template takes tools, it is prompted through that. Otherwise one generation chooses a tool or
    none, and another words the answer: a small model cannot do both under one prompt.
    """

    model_config = ConfigDict(extra="forbid")

    model: str
    temperature: float = Field(default=0.0, ge=0, le=2)
    max_tokens: int = Field(default=256, gt=0)
    stop: list[str] | None = None
    enable_thinking: bool = False
    device: str | None = None

    _engine: Engine = PrivateAttr()
    _takes_tools: bool = PrivateAttr()

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        self._engine = load(self.model, "transformers", Engine, self.device)
        self._takes_tools = "probe_tool" in self._render([{"role": "user", "content": "Hi"}], [_PROBE])
        context = self._engine.context
        room = context - min(self.max_tokens, context // 2)
        self.profile = self.profile or {"max_input_tokens": room, "tool_calling": True}

    @property
    def _llm_type(self) -> str:
        return "snowland-local"

    @property
    def _identifying_params(self) -> Wire:
        return {"model": self.model, "temperature": self.temperature, "max_tokens": self.max_tokens}

    def bind_tools(
        self, tools: Sequence["ToolSpec"], *, tool_choice: ToolChoice = None, **kwargs: object
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(**tool_options(tools, tool_choice), **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, None, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> ChatResult:
        # Through the stream, so that cancelling the task stops the work.
        return await agenerate_from_stream(self._astream(messages, stop, None, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> Iterator[ChatGenerationChunk]:
        wire = self._plain(wire_messages(messages))
        tally = Tally()
        options: Wire = kwargs
        tools, forced = _offered(options.get("tools") or (), options.get("tool_choice"))
        output = Output(as_list(stop or self.stop))
        if self._takes_tools:
            prompt = self._render(_with_parsed_arguments(wire), tools)
            yield from self._write(prompt, output, tally, kwargs)
            written = output.calls()
        else:
            functions = [tool["function"] for tool in tools]
            conversation = Conversation(wire, functions)
            written = self._choose(conversation, functions, forced, tally)
            if not written:
                yield from self._write(self._render(conversation.for_answering()), output, tally, kwargs)
        yield ChatGenerationChunk(
            message=self._last_chunk(written, own_names(options.get("tools") or ()), tally)
        )

    def _choose(
        self, conversation: Conversation, tools: list[Wire], forced: bool, tally: Tally
    ) -> list[tuple[str, Wire | str]]:
        if not (tools := tools if forced else conversation.tools_worth_offering()):
            return []
        prompt = self._render(conversation.for_choosing(tools))
        call = choose_call(self._engine, prompt, conversation, tools, forced, tally)
        return [call] if call else []

    def _write(
        self, prompt: str, output: Output, tally: Tally, options: Wire
    ) -> Generator[ChatGenerationChunk, None, None]:
        limit = options.get("max_tokens") or self.max_tokens
        temperature = options.get("temperature", self.temperature)
        if limit < 1 or not 0 <= (temperature or 0) <= 2:
            raise errors.InvalidRequestError(
                "max_tokens must be positive, and temperature from 0 to 2.", "invalid_parameter"
            )
        output.thinking = prompt.rstrip().endswith("<think>")
        with closing(self._engine.generate(prompt, limit, temperature, tally)) as pieces:
            for text, reasoning in output.read(pieces):
                extra = {"reasoning_content": reasoning} if reasoning else {}
                yield ChatGenerationChunk(message=AIMessageChunk(content=text, additional_kwargs=extra))

    def _last_chunk(
        self, written: list[tuple[str, Wire | str]], names: dict[str, str], tally: Tally
    ) -> AIMessageChunk:
        calls = []
        invalid = []
        for name, arguments in written:
            own = names.get(name, name)
            if isinstance(arguments, dict):
                calls.append(tool_call(name=own, args=arguments, id=new_call_id()))
            else:
                invalid.append(invalid_tool_call(name=own, args=arguments, id=new_call_id()))
        usage = UsageMetadata(
            input_tokens=tally.read,
            output_tokens=tally.written,
            total_tokens=tally.read + tally.written,
            input_token_details={"cache_read": tally.cached},
        )
        reason = "tool_calls" if calls and tally.finish_reason == "stop" else tally.finish_reason
        return closing_chunk(calls, invalid, usage, {"finish_reason": reason, "model_name": self.model})

    def _render(self, messages: list[Wire], tools: list[Wire] | None = None) -> str:
        try:
            return self._engine.render(messages, tools=tools or None, enable_thinking=self.enable_thinking)
        except Exception as error:  # A template raises whatever its author chose.
            raise errors.InvalidRequestError(
                f"The model's chat template refused the conversation: {error}.", "chat_template"
            ) from error

    def _plain(self, messages: list[Wire]) -> list[Wire]:
        """Break up the model's control tokens, with which a customer's text could pose as the system's."""
        control = re.compile("|".join(map(re.escape, self._engine.control_tokens)) or "(?!)")

        def broken(text: str) -> str:
            text = text.encode("utf-8", "replace").decode()
            return control.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

        for message in messages:
            if not isinstance(message["content"], str):
                raise errors.InvalidRequestError("A local model reads only text.", "not_text")
            for key in message.keys() & {"content", "reasoning_content"}:
                message[key] = broken(message[key])
            for call in message.get("tool_calls", ()):  # A rule or a model copies the customer's words here.
                call["function"]["arguments"] = broken(call["function"]["arguments"])
        return messages


def _offered(tools: Sequence[Wire], choice: ToolChoice) -> tuple[list[Wire], bool]:
    """The tools that may be called, and whether one must be."""
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool["function"]["name"] == choice["function"]["name"]]
    return [renamed(tool) for tool in tools if choice != "none"], choice not in (None, "auto", "none")


def _with_parsed_arguments(messages: list[Wire]) -> list[Wire]:
    """Chat templates take arguments as objects, where servers take them as text."""
    for message in messages:
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages
