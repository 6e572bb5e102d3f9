"""Checking what a caller hands in, before anything runs or is stored."""

import json
from collections.abc import Mapping
from typing import Any, Literal
from uuid import UUID

from ..messages import Attachment, Message
from .attachments import media_blocks
from .errors import InputError, InputTypeError
from .plain import as_list, plain
from .text import storable

#: A thread's or a user's id. Numbers and UUIDs are taken as their text.
Id = str | int | UUID

MAX_INPUT_CHARACTERS = 100_000
MAX_ID_CHARACTERS = 256
MAX_CONTEXT_CHARACTERS = 1_000_000
MAX_HISTORY_MESSAGES = 100_000
_ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
}


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputTypeError(f"The message must be text, not {type(text).__name__}.")
    if len(text) > MAX_INPUT_CHARACTERS:
        raise InputError(
            f"The message is too long: {len(text):,} characters, and the limit is {MAX_INPUT_CHARACTERS:,}."
        )
    if not text or text.isspace():
        raise InputError("The message is empty.")
    return storable(text)


def checked_id(value: object, name: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, Id) or isinstance(value, bool):
        raise InputTypeError(f"`{name}` must be text, not {type(value).__name__}.")
    text = str(value)
    if not 0 < len(text) <= MAX_ID_CHARACTERS or storable(text) != text:
        raise InputError(f"`{name}` must be 1 to {MAX_ID_CHARACTERS} characters of valid text.")
    return text


def required_id(value: object, name: str) -> str:
    checked = checked_id(value, name)
    if checked is None:
        raise InputError(f"This needs a `{name}`.")
    return checked


def checked_context(context: object) -> dict[str, Any]:
    if context is None:
        return {}
    if not isinstance(context, Mapping):
        raise InputTypeError(f"`context` must be a dict, not {type(context).__name__}.")
    try:
        text = json.dumps(dict(context), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputTypeError(f"`context` must be JSON, so that it can outlast a pause: {error}.") from None
    if len(text) > MAX_CONTEXT_CHARACTERS:
        raise InputError(f"`context` is larger than {MAX_CONTEXT_CHARACTERS:,} characters of JSON.")
    copy: dict[str, Any] = plain(context)
    return copy


def checked_history(history: object) -> list[Message]:
    if not isinstance(history, list | tuple):
        raise InputTypeError(f"`history` must be a list of messages, not {type(history).__name__}.")
    if len(history) > MAX_HISTORY_MESSAGES:
        raise InputError(f"`history` has more than {MAX_HISTORY_MESSAGES:,} messages.")
    return [_checked_message(message, index) for index, message in enumerate(history)]


def _checked_message(given: Any, index: int) -> Message:
    if hasattr(given, "content") and hasattr(given, "type"):  # A LangChain message.
        given = {"role": given.type, "content": given.content, "name": given.name}
    if not isinstance(given, Mapping):
        raise InputTypeError(f"history[{index}] must be a dict with `role` and `content`.")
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
        if isinstance(given.get("tool_input"), Mapping):
            message["tool_input"] = plain(given["tool_input"])
    if role == "user" and blocks:
        message["_blocks"] = blocks
    elif role == "user" and given.get("attachments"):
        message["attachments"] = [_checked_reference(each, index) for each in as_list(given["attachments"])]
    if role == "assistant" and isinstance(given.get("confirmation"), str):
        message["confirmation"] = storable(given["confirmation"])
    if given.get("withheld"):
        message["withheld"] = True
    return message


def text_in(blocks: list[object]) -> str:
    """The text in a list of content blocks."""
    texts = [block.get("text") if isinstance(block, Mapping) else block for block in blocks]
    return "".join(text for text in texts if isinstance(text, str))


def _checked_reference(given: object, index: int) -> Attachment:
    match given:
        case {"id": str(file_id), "name": str(name), "media_type": str(kind), "size": int(size)}:
            return Attachment(id=storable(file_id), name=storable(name), media_type=storable(kind), size=size)
    raise InputTypeError(f"history[{index}] has `attachments` that are not those of an earlier result.")
