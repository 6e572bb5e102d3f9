"""Messages are plain dicts, so a conversation can be stored, sent and rendered as it is."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict


class Attachment(TypedDict):
    """A file that came with a message. Its bytes are stored once, under `id`, for their owner only."""

    id: str
    name: str
    media_type: str
    size: int


class Upload(NamedTuple):
    """An attachment's content. The `media_type` is read from the data, never taken from its sender."""

    name: str
    media_type: str
    data: bytes


class Wire(TypedDict, total=False):
    """What the model's provider wants to see again beside a call: its id, and the reply that held it."""

    id: str | None
    content: str | list[str | dict[str, Any]]
    extras: dict[str, Any]
    metadata: dict[str, str]


class Message(TypedDict):
    """One entry of a conversation.

    A tool message holds both the call (`name`, `tool_input`) and its outcome (`content`), so no trimming
    can part them. A `withheld` message was refused by a provider's moderation and is never sent again.
    `author` names the person who wrote in the agent's place.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: NotRequired[str]
    tool_input: NotRequired[dict[str, Any]]
    tool_call_id: NotRequired[str]
    attachments: NotRequired[list[Attachment]]
    author: NotRequired[str]
    withheld: NotRequired[bool]
    #: On a question that asks for the customer's yes: the id of that confirmation.
    confirmation: NotRequired[str]
    #: Its id in LangChain and, if a graph gave it, the checksum of its text before input middleware.
    id: NotRequired[str]
    checksum: NotRequired[int]
    # Only inside a turn, never in a result: the model's decision that this follows, and its provider's part.
    _round: NotRequired[int]
    _wire: NotRequired[Wire]
    # Never stored: a history's files on their way in, and the images on their way to a model.
    _blocks: NotRequired[list[Mapping[str, object]]]
    _images: NotRequired[list[dict[str, object]]]


def system_message(content: str) -> Message:
    """An instruction to the model, for a `history`. It is never trimmed from the prompt."""
    return {"role": "system", "content": content}


def user_message(content: str) -> Message:
    """What the user said, for a `history`, `step` or `loop`."""
    return {"role": "user", "content": content}


def assistant_message(content: str) -> Message:
    """What the agent answered, for a `history`, `step` or `loop`."""
    return {"role": "assistant", "content": content}


def tool_message(content: str, name: str = "") -> Message:
    """What the tool `name` returned, for a `history`, `step` or `loop`."""
    return {"role": "tool", "content": content, "name": name}


def aside(text: str, round: int) -> Message:
    """A user's message within a turn, such as steering. No trimming may start at it."""
    return {"role": "user", "content": text, "_round": round}


def public_message(message: Message) -> Message:
    """A copy without the keys that matter only inside a turn."""
    copy = message.copy()
    if "_round" in copy:
        del copy["_round"]
        copy.pop("_wire", None)
    return copy
