"""A server's events as LangChain's messages. Arguments count only when they are one whole JSON object."""

import json
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AIMessageChunk, InvalidToolCall, ToolCall, UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call, tool_call_chunk

from . import errors
from .endings import AFTER_CALLS, is_good
from .request import REPLAY, Replay, Wire, own_names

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
class StreamedCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra_content: object = None


class Assembly:
    """Collects one reply, whether it comes whole or in deltas."""

    def __init__(self, model: str, tools: Sequence[Wire], history: Sequence[Wire] = ()) -> None:
        self.finish_reason: str | None = None
        self._model = model
        self._tools = tools
        self._history = history
        self._replay = Replay(
            model=model, reasoning_field="reasoning_content", reasoning_details=[], extra_content={}
        )
        self._id: str | None = None
        self._streamed = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[tuple[int, StreamedCall]] = []
        self._latest: dict[int, StreamedCall] = {}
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
        if reasoning and not part.get("reasoning_content"):
            self._replay["reasoning_field"] = "reasoning"
        for detail in part.get("reasoning_details") or ():
            _add_detail(self._replay["reasoning_details"], detail, whole)
        self._text.append(text)
        self._reasoning.append(reasoning)
        return text, reasoning

    def _add_call(self, delta: Wire, index: int | None) -> None:
        function = delta.get("function") or {}
        call_id = str(delta.get("id") or "")
        name = _text(function.get("name"))
        given = function.get("arguments")
        arguments = given if isinstance(given, str | None) else json.dumps(given)
        if index is None:
            known = (at for at, call in self._calls if call.id == call_id)
            index = next(known, self._calls[-1][0] if self._calls else 0)
            self._latest.update({at: call for at, call in self._calls if call_id and call.id == call_id})
        call = self._latest.get(index := int(index))
        if call is None or begins_another(call, StreamedCall(call_id, name)):
            if len(self._calls) >= MAX_CALLS:
                raise errors.malformed(f"more than {MAX_CALLS} tool calls")
            call = self._latest[index] = StreamedCall()
            self._calls.append((index, call))
        call.id = call.id or call_id
        call.name = name if name.startswith(call.name) else call.name + name
        call.arguments += arguments or ""
        call.extra_content = delta.get("extra_content") or call.extra_content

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
        chunk = closing_chunk(calls, invalid, self._usage, self._metadata(), self._id)
        chunk.additional_kwargs |= self._to_replay()
        return chunk

    def message(self) -> AIMessage:
        if self.finish_reason is None:
            raise errors.incomplete() if self._streamed else errors.malformed("a reply without a message")
        calls, invalid = self._sorted_calls()
        reasoning = "".join(self._reasoning)
        extras = {"reasoning_content": reasoning} if reasoning else {}
        return AIMessage(
            content="".join(self._text),
            additional_kwargs=extras | self._to_replay(),
            tool_calls=calls,
            invalid_tool_calls=invalid,
            usage_metadata=self._usage,
            response_metadata=self._metadata(),
            id=self._id,
        )

    def _to_replay(self) -> Wire:
        replay = self._replay
        is_needed = (
            replay["reasoning_field"] == "reasoning" or replay["reasoning_details"] or replay["extra_content"]
        )
        return {REPLAY: replay} if is_needed else {}

    def _may_go_without_arguments(self, name: str) -> bool:
        """No text at all means {} only if the model was not stopped before it could write more."""
        reason = str(self.finish_reason).lower()
        if reason in AFTER_CALLS:
            return True
        functions = [tool["function"] for tool in self._tools if "function" in tool]
        takes_some = any(
            each["name"] == name and each.get("parameters", {}).get("properties") for each in functions
        )
        return is_good(reason) and not takes_some

    def _metadata(self) -> Wire:
        return {"finish_reason": self.finish_reason, "model_name": self._model}

    def _sorted_calls(self) -> tuple[list[ToolCall], list[InvalidToolCall]]:
        calls: list[ToolCall] = []
        invalid: list[InvalidToolCall] = []
        names = own_names(self._tools) if self._calls else {}
        ended = is_good(str(self.finish_reason).lower())
        ids = {""}
        if any(call.extra_content for _, call in self._calls):  # It is found again by its call's id.
            ids.update(message.get("tool_call_id", "") for message in self._history)
        for call in without_echoes([call for _, call in sorted(self._calls, key=lambda pair: pair[0])]):
            call_id = new_call_id() if call.id in ids else call.id
            ids.add(call_id)
            name = names.get(call.name, call.name)
            if call.extra_content:
                self._replay["extra_content"][call_id] = call.extra_content
            is_bare = not call.arguments.strip() and self._may_go_without_arguments(name)
            arguments = {} if is_bare else parse_arguments(call.arguments)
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


def begins_another(call: StreamedCall, piece: StreamedCall) -> bool:
    """Whether a piece with the index of `call` starts a new call. Some servers number every call 0."""
    if not piece.name or (piece.id and piece.id == call.id):
        return False
    if piece.id and call.id and not call.arguments:
        return piece.name != call.name  # Otherwise it may be a server that makes up an id for each piece.
    return parse_arguments(call.arguments) is not None


def without_echoes(calls: list[StreamedCall]) -> list[StreamedCall]:
    """Some servers repeat a call's name on every piece, even on an empty one after its last argument."""
    return [
        call
        for position, call in enumerate(calls)
        if call.id or call.arguments or position == 0 or call.name != calls[position - 1].name
    ]


def _add_detail(details: list[Wire], piece: Wire, whole: bool) -> None:
    """A stream brings each of OpenRouter's reasoning details in pieces."""
    last = details[-1] if details else {}
    key = "text" if "text" in last else "summary"
    if whole or key not in last or any(last.get(name) != piece.get(name) for name in ("type", "index")):
        details.append(dict(piece))
        return
    text = (last[key] or "") + (piece.get(key) or "")
    last.update({name: value for name, value in piece.items() if value} | {key: text})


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


def _text(content: str | list[Wire] | None) -> str:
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
