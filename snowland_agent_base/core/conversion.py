"""Our messages as LangChain's. `history.checked_history` is the way back."""

from collections.abc import Callable, Iterable

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from ..messages import Message, Upload
from .attachments import NO_TEXT, block_of
from .plain import JsonObject

Files = Callable[[str], Upload | None]


def to_langchain(messages: Iterable[Message], files: Files | None = None) -> list[AnyMessage]:
    """A result's `messages` as LangChain's. Each tool message becomes a call and its result.

    Attachments become content blocks if `files` reads them, as in
    `to_langchain(result["messages"], lambda id: agent.read_attachment(id, result["thread_id"]))`.
    """
    converted: list[AnyMessage] = []
    for index, message in enumerate(messages):
        content = message["content"]
        message_id = message.get("id")
        match message["role"]:
            case "system":
                converted.append(SystemMessage(content, id=message_id))
            case "user":
                converted.append(HumanMessage(_with_files(message, files), id=message_id))
            case "assistant":
                converted.append(AIMessage(content, id=message_id, name=message.get("author")))
            case "tool":
                converted += _call_and_result(message, message.get("tool_call_id", f"call_{index}"))
    return converted


def _with_files(message: Message, files: Files | None) -> str | list[str | JsonObject]:
    uploads = [files(each["id"]) for each in message.get("attachments", ())] if files else []
    blocks = [block_of(upload) for upload in uploads if upload]
    if not blocks:
        return message["content"]
    text = [] if message["content"] == NO_TEXT else [{"type": "text", "text": message["content"]}]
    return [*text, *blocks]


def _call_and_result(message: Message, call_id: str) -> list[AnyMessage]:
    name = message.get("name", "")
    message_id = message.get("id")
    call = {"id": call_id, "name": name, "args": message.get("tool_input", {})}
    return [
        AIMessage("", tool_calls=[call], id=message_id and f"{message_id}-call"),
        ToolMessage(message["content"], tool_call_id=call_id, name=name, id=message_id),
    ]
