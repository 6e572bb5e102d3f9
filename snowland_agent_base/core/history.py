"""Checking a caller's earlier messages: our own dicts, LangChain's messages, or OpenAI's dicts."""

import json
from collections.abc import Mapping
from typing import Literal

from ..messages import Attachment, Message
from .attachments import media_blocks
from .errors import InputError, InputTypeError
from .plain import JsonObject, as_list, plain
from .text import storable

MAX_HISTORY_MESSAGES = 100_000
NO_OUTCOME = "No outcome of this call was recorded."
_ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "tool": "tool",
}


def checked_history(history: object, *, every_id: bool = False) -> list[Message]:
    """Others keep a call in the assistant's message. Here it joins its result, in one tool message.

    LangChain makes up an id for a message that was given none. Only a graph has a use for those.
    """
    if not isinstance(history, list | tuple):
        raise InputTypeError(f"`history` must be a list of messages, not {type(history).__name__}.")
    if len(history) > MAX_HISTORY_MESSAGES:
        raise InputError(f"`history` has more than {MAX_HISTORY_MESSAGES:,} messages.")
    messages: list[Message] = []
    open_calls: dict[str, Message] = {}
    for index, each in enumerate(history):
        given = _as_mapping(each, index)
        message = _checked_message(given, index)
        if not every_id and message.get("id", "").startswith("lc_"):
            del message["id"]
        if message["role"] == "tool" and (call := open_calls.pop(message["tool_call_id"], None)):
            message["name"] = call["name"]
            call.update(message)
            continue
        calls = [_call(one, message, index) for one in as_list(given.get("tool_calls"))]
        if message["content"] or not calls:
            messages.append(message)
        messages += calls
        open_calls |= {call["tool_call_id"]: call for call in calls}
    return messages


def _as_mapping(given: object, index: int) -> Mapping[str, object]:
    if hasattr(given, "content") and hasattr(given, "type"):  # A LangChain message.
        fields = vars(given)
        # `convert_to_messages` puts those of our keys that it does not know into `additional_kwargs`.
        return {"role": given.type, **fields.get("additional_kwargs", {}), **fields}
    if not isinstance(given, Mapping):
        raise InputTypeError(f"history[{index}] must be a dict with `role` and `content`.")
    return given


def _checked_message(given: Mapping[str, object], index: int) -> Message:
    role = _ROLES.get(str(given.get("role")))
    content = given.get("content")
    blocks = media_blocks(content)
    if isinstance(content, list):
        content = text_in(content)
    if role is None:
        raise InputError(
            f"history[{index}] has role {given.get('role')!r}; use system, user, assistant or tool."
        )
    if content is None and given.get("tool_calls"):
        content = ""
    if not isinstance(content, str):
        raise InputTypeError(f"history[{index}] needs text as its `content`, not {type(content).__name__}.")
    message: Message = {"role": role, "content": storable(content)}
    if role == "tool":
        message["name"] = storable(str(given.get("name") or ""))
        message["tool_call_id"] = storable(str(given.get("tool_call_id") or f"call_{index}"))
        if isinstance(given.get("tool_input"), Mapping):
            message["tool_input"] = plain(given["tool_input"])
    if role == "user" and blocks:
        message["_blocks"] = blocks
    elif role == "user" and given.get("attachments"):
        message["attachments"] = [_checked_reference(each, index) for each in as_list(given["attachments"])]
    if role == "assistant" and isinstance(confirmation := given.get("confirmation"), str):
        message["confirmation"] = storable(confirmation)
    if given.get("id"):
        message["id"] = storable(str(given["id"]))
    if given.get("withheld"):
        message["withheld"] = True
    return message


def _call(given: object, maker: Message, index: int) -> Message:
    match given:
        case {"name": str(name), "args": dict(arguments)}:
            pass
        case {"function": {"name": str(name), "arguments": str(text)}}:
            arguments = _parsed(text)
        case _:
            raise InputTypeError(f"history[{index}] has a tool call with no name or no arguments.")
    assert isinstance(given, Mapping)
    call_id = storable(str(given.get("id") or f"call_{index}"))
    call: Message = {
        "role": "tool",
        "content": NO_OUTCOME,
        "name": storable(name),
        "tool_input": plain(arguments),
        "tool_call_id": call_id,
    }
    if "id" in maker:
        call["id"] = f"{maker['id']}-{call_id}"
    return call


def _parsed(text: str) -> JsonObject:
    """A model's malformed arguments are part of the history too, and must not make it unusable."""
    try:
        return dict(json.loads(text or "{}"))
    except (ValueError, TypeError, RecursionError):
        return {"arguments": text}


def text_in(blocks: list[object]) -> str:
    """The text in a list of content blocks."""
    texts = [block.get("text") if isinstance(block, Mapping) else block for block in blocks]
    return "".join(text for text in texts if isinstance(text, str))


def _checked_reference(given: object, index: int) -> Attachment:
    match given:
        case {"id": str(file_id), "name": str(name), "media_type": str(kind), "size": int(size)}:
            return Attachment(id=storable(file_id), name=storable(name), media_type=storable(kind), size=size)
    raise InputTypeError(f"history[{index}] has `attachments` that are not those of an earlier result.")
