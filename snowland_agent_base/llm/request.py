"""LangChain's messages and tools in the form that the strictest OpenAI-compatible server accepts."""

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    convert_to_openai_data_block,
    is_data_content_block,
)
from langchain_core.utils.function_calling import convert_to_openai_tool

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject
from .names import wire_name

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    ToolSpec = JsonObject | type | Callable[..., object] | BaseTool

Wire = JsonObject
ToolChoice = JsonObject | str | bool | None

#: The key in a message's `additional_kwargs` for its `Replay`.
REPLAY = "replay"

_ROLES = {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}
_MEDIA = ("image", "image_url", "audio", "input_audio", "video", "video_url", "file")


class Replay(TypedDict):
    """What a model wants to see again beside its reply. Another model would refuse it."""

    model: str
    #: The field in which it gave its reasoning.
    reasoning_field: str
    reasoning_details: list[JsonObject]
    #: By call id. Gemini's thought signatures are here.
    extra_content: dict[str, object]


def tool_options(tools: Sequence["ToolSpec"], tool_choice: ToolChoice) -> Wire:
    """What `bind_tools` binds: OpenAI's `tools` and `tool_choice`, still under the tools' own names."""
    options: Wire = {"tools": [convert_to_openai_tool(tool) for tool in tools]}
    if tool_choice in (None, False):
        return options
    if tool_choice in (True, "any"):
        tool_choice = "required"
    elif isinstance(tool_choice, str) and tool_choice not in ("auto", "none", "required"):
        if tool_choice not in own_names(options["tools"]).values():
            raise ConfigurationError(f"tool_choice names {tool_choice!r}, which is not among the tools.")
        tool_choice = {"type": "function", "function": {"name": tool_choice}}
    return options | {"tool_choice": tool_choice}


def own_names(tools: Sequence[Wire]) -> dict[str, str]:
    """Each tool's own name, by its name on the wire."""
    return {
        wire_name(tool["function"]["name"]): tool["function"]["name"] for tool in tools if "function" in tool
    }


def renamed(tool: Wire) -> Wire:
    """A tool, or the choice of one, under its name on the wire."""
    function = tool.get("function")
    if function is None or (name := wire_name(function["name"])) == function["name"]:
        return tool
    return {**tool, "function": {**function, "name": name}}


def wire_messages(messages: Sequence[BaseMessage], model: str = "") -> list[Wire]:
    """One system message, first; content on every message; each call directly followed by its result."""
    system: list[str] = []
    wire: list[Wire] = []
    waiting: list[str] = []
    for position, message in enumerate(messages):
        role = _role(message)
        content = _content(message, role)
        if role == "system":
            system.append(str(content))
        elif role == "tool":
            call_id = getattr(message, "tool_call_id", "")
            if call_id in waiting:
                waiting.remove(call_id)
            else:
                _close_calls(wire, waiting)
                call_id = f"call_restored_{position}"
                call = _call(call_id, message.name, {})
                wire.append({"role": "assistant", "content": "", "tool_calls": [call]})
            wire.append({"role": "tool", "tool_call_id": call_id, "content": content})
        else:
            _close_calls(wire, waiting)
            entry: Wire = {"role": role, "content": content}
            if isinstance(message, AIMessage):
                if calls := _calls(message, position):
                    entry["tool_calls"] = calls
                    waiting += [call["id"] for call in calls]
                _add_reasoning(entry, message, model)
            wire.append(entry)
    _close_calls(wire, waiting)
    if text := "\n\n".join(filter(None, system)):
        wire.insert(0, {"role": "system", "content": text})
    return wire


def _add_reasoning(entry: Wire, message: AIMessage, model: str) -> None:
    thought = message.additional_kwargs.get("reasoning_content")
    replay = cast(Replay | None, message.additional_kwargs.get(REPLAY))
    if replay is None:
        if thought:
            entry["reasoning_content"] = thought
    elif replay["model"] == model:
        if thought:
            entry[replay["reasoning_field"]] = thought
        if replay["reasoning_details"]:
            entry["reasoning_details"] = replay["reasoning_details"]
        for call in entry.get("tool_calls", ()):
            if call["id"] in replay["extra_content"]:
                call["extra_content"] = replay["extra_content"][call["id"]]


def _role(message: BaseMessage) -> str:
    kind = message.type.removesuffix("MessageChunk").lower()
    if kind == "chat":
        kind = getattr(message, "role", "user")
    return _ROLES.get(kind, kind)


def _content(message: BaseMessage, role: str) -> str | list[Wire]:
    """Text, unless the user attached media: text-only models refuse a list."""
    content = message.content
    if isinstance(content, str):
        return content
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    if role == "user" and any(block.get("type") in _MEDIA for block in blocks):
        return [convert_to_openai_data_block(b) if is_data_content_block(b) else b for b in blocks]
    if role == "tool":
        return "\n".join(b.get("text") or json.dumps(b, ensure_ascii=False, default=str) for b in blocks)
    return "".join(block.get("text", "") for block in blocks)


def _calls(message: AIMessage, position: int) -> list[Wire]:
    calls: dict[str, Wire] = {}
    # Servers parse the arguments in a history too, so broken ones would spoil every later request.
    broken: list[tuple[str | None, str | None, Wire]]
    broken = [(call["id"], call["name"], {}) for call in message.invalid_tool_calls]
    whole = [(call["id"], call["name"], call["args"]) for call in message.tool_calls]
    for given_id, name, arguments in [*whole, *broken]:
        call_id = given_id if given_id and given_id not in calls else f"call_{position}_{len(calls)}"
        calls[call_id] = _call(call_id, name, arguments)
    return list(calls.values())


def _call(call_id: str, name: str | None, arguments: Wire) -> Wire:
    text = json.dumps(arguments, ensure_ascii=False, default=str)
    return {
        "id": call_id,
        "type": "function",
        "function": {"name": wire_name(name or "tool"), "arguments": text},
    }


def _close_calls(wire: list[Wire], waiting: list[str]) -> None:
    while waiting:
        wire.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": "No result was recorded."})
