"""Messages are plain dicts, so a conversation can be stored, sent and rendered as it is."""

from typing import Any, Literal, NotRequired, TypedDict


class Message(TypedDict):
    """One entry of a conversation.

    A tool message holds both the call (`name`, `tool_input`) and its outcome (`content`), so no trimming
    can part them. A `withheld` message was refused by a provider's moderation and is never sent again.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: NotRequired[str]
    tool_input: NotRequired[dict[str, Any]]
    withheld: NotRequired[bool]


def system_message(content: str) -> Message:
    return {"role": "system", "content": content}


def user_message(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant_message(content: str) -> Message:
    return {"role": "assistant", "content": content}


def tool_message(content: str, name: str = "") -> Message:
    return {"role": "tool", "content": content, "name": name}
