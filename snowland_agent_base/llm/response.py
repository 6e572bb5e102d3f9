"""A server's events as LangChain's messages. Arguments count only when they are one whole JSON object."""

import json
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, InvalidToolCall, ToolCall, UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call, tool_call_chunk

from . import errors
from .request import Wire, own_names

MAX_CALLS = 1000

# Adding chunks together makes LangChain parse their arguments again, and it completes whatever was cut off:
# 12 where 1250 was meant. It gives up on text that begins with this unbalanced mark.
UNPARSABLE = "[invalid]] "


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


decoder = json.JSONDecoder(strict=False, parse_constant=_finite, parse_float=_finite)


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


class Assembly:
    """Collects one reply, whether it comes whole or in deltas."""

    def __init__(self, model: str, tools: Sequence[Wire]) -> None:
        self.finish_reason: str | None = None
        self._model, self._tools = model, tools
        self._id: str | None = None
        self._streamed = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[tuple[int, _Call]] = []
        self._latest: dict[int, _Call] = {}
        self._usage: UsageMetadata | None = None

    def add(self, event: Wire) -> tuple[str, str]:
        """Take in an event, and return its text and reasoning."""
        try:
            text, reasoning = self._add(event)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise errors.malformed("a reply of an unknown shape") from None
        if self.finish_reason == "content_filter":
            raise errors.InvalidRequestError(
                "The provider's moderation stopped the reply (content_filter).", errors.MODERATED
            )
        return text, reasoning

    def _add(self, event: Wire) -> tuple[str, str]:
        if isinstance(event.get("id"), str):
            self._id = self._id or event["id"]
        self._model = event.get("model") or self._model
        if usage := event.get("usage"):
            self._usage = _usage(usage) or self._usage
        choice = (event.get("choices") or [{}])[0]
        self._streamed = self._streamed or "delta" in choice
        whole = "delta" not in choice and "message" in choice
        part = choice["message"] if whole else choice.get("delta") or {}
        for position, call in enumerate(part.get("tool_calls") or ()):
            self._add_call(call, position if whole else call.get("index"))
        reason = choice.get("finish_reason")
        if reason and reason != "null":
            self.finish_reason = str(reason)
        elif whole:
            self.finish_reason = "tool_calls" if self._calls else "stop"
        text = _text(part.get("content") or part.get("refusal"))
        reasoning = _text(part.get("reasoning_content") or part.get("reasoning"))
        self._text.append(text)
        self._reasoning.append(reasoning)
        return text, reasoning

    def _add_call(self, delta: Wire, index: int | None) -> None:
        function = delta.get("function") or {}
        call_id, name = str(delta.get("id") or ""), _text(function.get("name"))
        if index is None:
            known = (at for at, call in self._calls if call.id == call_id)
            index = next(known, self._calls[-1][0] if self._calls else 0)
            self._latest.update({at: call for at, call in self._calls if call_id and call.id == call_id})
        call = self._latest.get(index := int(index))
        # Some servers number every call 0: then a new id with a name, after whole arguments, is a new call.
        if call is None or (name and call_id and call.id not in ("", call_id) and _is_whole(call.arguments)):
            if len(self._calls) >= MAX_CALLS:
                raise errors.malformed(f"more than {MAX_CALLS} tool calls")
            call = self._latest[index] = _Call()
            self._calls.append((index, call))
        call.id = call.id or call_id
        call.name = name if name.startswith(call.name) else call.name + name
        arguments = function.get("arguments")
        if arguments is not None:
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def delta(self, event: Wire) -> AIMessageChunk | None:
        """Take in an event, and return what can be shown of it now. Calls wait for `last_chunk`."""
        text, reasoning = self.add(event)
        if not (text or reasoning):
            return None
        extra = {"reasoning_content": reasoning} if reasoning else {}
        return AIMessageChunk(content=text, additional_kwargs=extra, id=self._id)

    def last_chunk(self) -> AIMessageChunk:
        if self.finish_reason is None:
            raise errors.incomplete()
        calls, invalid = self._sorted_calls()
        return closing_chunk(calls, invalid, self._usage, self._metadata(), self._id)

    def message(self) -> AIMessage:
        if self.finish_reason is None:
            raise errors.incomplete() if self._streamed else errors.malformed("a reply without a message")
        calls, invalid = self._sorted_calls()
        reasoning = "".join(self._reasoning)
        return AIMessage(
            content="".join(self._text),
            additional_kwargs={"reasoning_content": reasoning} if reasoning else {},
            tool_calls=calls,
            invalid_tool_calls=invalid,
            usage_metadata=self._usage,
            response_metadata=self._metadata(),
            id=self._id,
        )

    def _metadata(self) -> Wire:
        return {"finish_reason": self.finish_reason, "model_name": self._model}

    def _sorted_calls(self) -> tuple[list[ToolCall], list[InvalidToolCall]]:
        calls: list[ToolCall] = []
        invalid: list[InvalidToolCall] = []
        names = own_names(self._tools) if self._calls else {}
        ended = self.finish_reason in ("stop", "tool_calls", "function_call")
        ids = {""}
        for _, call in sorted(self._calls, key=lambda pair: pair[0]):
            call_id = new_call_id() if call.id in ids else call.id
            ids.add(call_id)
            name = names.get(call.name, call.name)
            # No arguments at all mean {} only if the model was not stopped before it could write them.
            arguments = {} if ended and not call.arguments.strip() else parse_arguments(call.arguments)
            if arguments is not None and name:
                calls.append(tool_call(name=name, args=arguments, id=call_id))
            else:
                error = "The arguments are not one JSON object." if ended else "The call was cut off."
                invalid.append(invalid_tool_call(name=name, args=call.arguments, id=call_id, error=error))
        return calls, invalid


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def parse_arguments(text: str) -> Wire | None:
    try:
        value = decoder.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _is_whole(arguments: str) -> bool:
    return parse_arguments(arguments) is not None


def closing_chunk(
    calls: list[ToolCall],
    invalid: list[InvalidToolCall],
    usage: UsageMetadata | None,
    metadata: Wire,
    message_id: str | None = None,
) -> AIMessageChunk:
    """The last chunk of a stream, which carries every call whole."""
    texts = [json.dumps(call["args"], ensure_ascii=False) for call in calls]
    texts += [UNPARSABLE + (call["args"] or "") for call in invalid]
    every: list[ToolCall | InvalidToolCall] = [*calls, *invalid]
    chunk = AIMessageChunk(
        content="",
        tool_call_chunks=[
            tool_call_chunk(name=call["name"], args=text, id=call["id"], index=index)
            for index, (call, text) in enumerate(zip(every, texts, strict=True))
        ],
        usage_metadata=usage,
        response_metadata=metadata,
        id=message_id,
        chunk_position="last",
    )
    chunk.invalid_tool_calls = invalid
    return chunk


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or "" for block in content or ())


def _usage(usage: Wire) -> UsageMetadata | None:
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    written = usage.get("completion_tokens", usage.get("output_tokens"))
    if not (isinstance(read, int) and isinstance(written, int)):
        return None
    counts = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
    if cached := (usage.get("prompt_tokens_details") or {}).get("cached_tokens"):
        counts["input_token_details"] = {"cache_read": int(cached)}
    if thought := (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"):
        counts["output_token_details"] = {"reasoning": int(thought)}
    return counts
