"""Joining a streamed reply. LangChain's own sum would complete truncated arguments."""

import json
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks

from .reply import finish_reason


def join_chunks(chunks: list[Any]) -> AIMessage:
    if not chunks:
        return AIMessage(content="")
    if not isinstance(chunks[0], AIMessageChunk):  # A model that cannot stream yields one whole message.
        whole: AIMessage = chunks[-1]
        return whole
    total = add_ai_message_chunks(*chunks)
    reasons = [reason for chunk in chunks if (reason := finish_reason(chunk))]
    calls, invalid = (
        [],
        [bad for chunk in chunks if not chunk.tool_call_chunks for bad in chunk.invalid_tool_calls],
    )
    for call in _merge_calls(chunks):
        try:
            # No text at all means "no arguments" only if the reply is known to have ended.
            arguments = json.loads(call["args"].strip() or ("{}" if reasons else ""), strict=False)
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            calls.append({**call, "args": arguments})
        else:
            invalid.append({**call, "error": None})
    return AIMessage(
        content=total.content,
        tool_calls=calls,
        invalid_tool_calls=invalid,
        additional_kwargs={k: v for k, v in total.additional_kwargs.items() if k != "tool_calls"},
        response_metadata={**total.response_metadata, "finish_reason": reasons[-1] if reasons else None},
        usage_metadata=total.usage_metadata,
    )


def _merge_calls(chunks: list[AIMessageChunk]) -> list[dict[str, Any]]:
    """By index. Later pieces of a call may carry no id, or repeat its id and name."""
    calls: list[dict[str, Any]] = []
    by_index: dict[int | None, dict[str, Any]] = {}
    for piece in (piece for chunk in chunks for piece in chunk.tool_call_chunks):
        call = by_index.get(piece["index"])
        if call is None or (piece["name"] and call["id"] and piece["id"] not in (None, "", call["id"])):
            call = by_index[piece["index"]] = {"name": "", "args": "", "id": None}
            calls.append(call)
        call["id"] = call["id"] or piece["id"]
        if piece["name"] and piece["name"] != call["name"]:
            call["name"] += piece["name"]
        call["args"] += piece["args"] or ""
    return calls
