"""A model's request with placeholders for the values that `Redact` keeps back, and its reply without them."""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from langchain_core.messages import AIMessage

from ..core.plain import to_json
from ..core.redacting import Vault, each_text
from ..messages import Message
from ..state.middleware import ModelRequest

T = TypeVar("T")

_NOTICE = (
    "Private values appear as numbered placeholders in square brackets. Copy a placeholder exactly, in a "
    "call or in your answer, wherever its value belongs, and the value will be put in."
)
_MAY_BEGIN_PLACEHOLDER = re.compile(r"\[?[A-Z][A-Z0-9_]{0,60}\Z|\[\Z")


def concealed(request: ModelRequest, vault: Vault) -> ModelRequest:
    messages = [_concealed_message(message, vault) for message in request.messages]
    system = _each_spoken_text(request.system, vault.conceal)
    if not vault.is_empty:
        messages.insert(0, {"role": "system", "content": _NOTICE})
    return request.replace(system=system, messages=messages)


def _concealed_message(message: Message, vault: Vault) -> Message:
    copy = message.copy()
    if "tool_input" in copy:
        copy["tool_input"] = each_text(copy["tool_input"], vault.conceal)
    copy["content"] = _each_spoken_text(copy["content"], vault.conceal)
    if "content" in copy.get("_wire", {}):
        content = _each_spoken_text(copy["_wire"]["content"], vault.conceal)
        copy["_wire"] = {**copy["_wire"], "content": content}
    return copy


def revealed(reply: AIMessage, vault: Vault, *, is_json: bool) -> AIMessage:
    """Reasoning keeps its placeholders, since a provider may have signed it."""
    if vault.is_empty:
        return reply
    in_json = partial(vault.reveal, quote=_quoted)
    changes = {
        "content": _each_spoken_text(reply.content, in_json if is_json else vault.reveal),
        "tool_calls": [{**call, "args": each_text(call["args"], vault.reveal)} for call in reply.tool_calls],
        "invalid_tool_calls": [
            {**call, "args": each_text(call["args"], in_json)} for call in reply.invalid_tool_calls
        ],
    }
    return reply.model_copy(update=changes)


class RevealedStream:
    """Puts values into a reply that arrives in pieces. The end of a piece waits if it may be a placeholder's
    beginning; what still waits when the reply ends goes out with the finished answer."""

    def __init__(self, vault: Vault, *, is_json: bool) -> None:
        self._reveal = partial(vault.reveal, quote=_quoted if is_json else str)
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        unsure = _MAY_BEGIN_PLACEHOLDER.search(text, max(len(text) - 70, 0))
        cut = unsure.start() if unsure else len(text)
        self._held = text[cut:]
        return self._reveal(text[:cut])


def _quoted(value: str) -> str:
    return to_json(value)[1:-1]


def _each_spoken_text(content: T, change: Callable[[str], str]) -> T:
    """`content` is text, or a list of LangChain's blocks, of which only those of text are changed."""
    changed: object = content
    if isinstance(content, str):
        changed = change(content)
    elif isinstance(content, list):
        changed = [_each_spoken_text(block, change) for block in content]
    elif isinstance(content, dict) and isinstance(content.get("text"), str):
        changed = {**content, "text": change(content["text"])}
    return cast(T, changed)
