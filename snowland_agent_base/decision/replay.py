"""Calls and their results as a model is sent them again, with all that its provider attached to them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from ..core.plain import JsonObject, plain, to_json
from ..llm.names import wire_name
from ..messages import Message, Wire

_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_PIECES = ("tool_call_chunk", "input_json_delta")
# LangChain reads these to convert a reply's blocks back into its provider's.
_METADATA = ("model_provider", "output_version")


def wire_of(reply: AIMessage, text: str) -> Wire:
    """What must be kept of a reply that holds calls. `text` is its words, without reasoning or markup."""
    wire: Wire = {"content": text}
    if isinstance(reply.content, list):
        blocks = [each for each in reply.content if isinstance(each, str) or each.get("type") not in _PIECES]
        wire["content"] = plain(blocks)
        wire["metadata"] = {
            key: reply.response_metadata[key] for key in _METADATA if key in reply.response_metadata
        }
    if extras := reply.additional_kwargs:
        wire["extras"] = plain({k: v for k, v in extras.items() if k not in ("tool_calls", "function_call")})
    return wire


def are_of_one_reply(first: Message, other: Message) -> bool:
    if "_round" not in first or first["_round"] != other.get("_round"):
        return False
    return _reply_part(first) == _reply_part(other)


def _reply_part(result: Message) -> tuple[object, object]:
    wire = result.get("_wire", {})
    return wire.get("content"), wire.get("extras")


@dataclass(slots=True)
class Replayed:
    """What one request holds so far. Providers refuse an id, or reasoning, that comes twice."""

    ids: set[str] = field(default_factory=set)
    blocks: list[object] = field(default_factory=list)

    def messages(
        self, results: Sequence[Message], earlier: str, position: int, tongyi: bool
    ) -> list[BaseMessage]:
        """One reply's calls, and their results. `earlier` is an answer that came directly before them."""
        wire = results[0].get("_wire", {})
        calls = [self._call(result, position + offset) for offset, result in enumerate(results)]
        content = wire.get("content", "")
        extras = wire.get("extras", {})
        messages: list[BaseMessage] = []
        if isinstance(content, str):
            content = f"{earlier}\n\n{content}".strip() if earlier else content
        elif content in self.blocks:  # A pause has parted the calls of one reply.
            content = earlier
        else:
            self.blocks.append(content)
            content = _blocks_for(content, calls)
            messages = [AIMessage(content=earlier, id=None)] if earlier else []
        if tongyi:  # ChatTongyi sends only the calls that it finds here.
            extras = extras | {"tool_calls": list(map(_as_function, calls))}
        reply = AIMessage(content=content, tool_calls=calls, additional_kwargs=extras, id=None)
        if isinstance(content, list):
            reply.response_metadata = wire.get("metadata", {})
        messages.append(reply)
        for result, call in zip(results, calls, strict=True):
            messages.append(
                ToolMessage(content=result["content"], tool_call_id=call["id"], name=call["name"], id=None)
            )
        return messages

    def _call(self, result: Message, position: int) -> ToolCall:
        call_id = result.get("_wire", {}).get("id")
        if not call_id or call_id in self.ids:
            call_id = f"call{position:05d}"
        self.ids.add(call_id)
        name = wire_name(result.get("name") or "tool")
        return {"name": name, "args": result.get("tool_input", {}), "id": call_id, "type": "tool_call"}


def _blocks_for(blocks: list[str | JsonObject], calls: Sequence[ToolCall]) -> list[str | JsonObject]:
    """A reply's blocks in their order, less the calls that have no result here."""
    by_id = {call["id"]: call for call in calls}
    kept: list[str | JsonObject] = []
    for block in blocks:
        if isinstance(block, str) or block.get("type") not in _CALL_BLOCKS:
            kept.append(block)
        elif call := by_id.get(block.get("call_id") or block.get("id")):
            kept.append(_with_arguments(block, call["args"]))
    return kept


def _with_arguments(block: JsonObject, arguments: JsonObject) -> JsonObject:
    """The model must see the arguments that ran, which an approver may have edited."""
    if block["type"] == "tool_use":
        return {key: value for key, value in block.items() if key != "partial_json"} | {"input": arguments}
    if block["type"] == "tool_call":
        return block | {"args": arguments}
    with suppress(KeyError, TypeError, ValueError):
        if json.loads(block["arguments"]) == arguments:
            return block
    return block | {"arguments": to_json(arguments)}


def _as_function(call: ToolCall) -> JsonObject:
    function = {"name": call["name"], "arguments": to_json(call["args"])}
    return {"id": call["id"], "type": "function", "function": function}
