"""Joining a streamed reply. LangChain's own sum would complete truncated arguments."""

from collections.abc import Container, Sequence

from langchain_core.messages import AIMessage, AIMessageChunk, ToolCall
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import invalid_tool_call, tool_call

from ..llm import errors
from ..llm.endings import AFTER_CALLS, finish_reason, names_its_endings
from ..llm.response import StreamedCall, begins_another, parse_arguments, without_echoes


def join_chunks(pieces: Sequence[AIMessage], without_parameters: Container[str]) -> AIMessage:
    """`without_parameters` names the tools that take no arguments."""
    chunks = [piece for piece in pieces if isinstance(piece, AIMessageChunk)]
    if not chunks:  # A model that cannot stream yields one whole message.
        return pieces[-1] if pieces else AIMessage(content="")
    total = add_ai_message_chunks(*chunks)
    reason = next(filter(None, map(finish_reason, reversed(chunks))), None)
    if reason is None and any(map(names_its_endings, chunks)):
        raise errors.incomplete()
    calls: list[ToolCall] = []
    invalid = [bad for chunk in chunks if not chunk.tool_call_chunks for bad in chunk.invalid_tool_calls]
    for call in _merge_calls(chunks):
        # No text at all means "no arguments" only if none can have been lost.
        is_bare = not call.arguments.strip() and (reason in AFTER_CALLS or call.name in without_parameters)
        arguments = {} if is_bare else parse_arguments(call.arguments)
        if arguments is None:
            invalid.append(invalid_tool_call(name=call.name, args=call.arguments, id=call.id or None))
        else:
            calls.append(tool_call(name=call.name, args=arguments, id=call.id or None))
    return AIMessage(
        content=total.content,
        tool_calls=calls,
        invalid_tool_calls=invalid,
        additional_kwargs={k: v for k, v in total.additional_kwargs.items() if k != "tool_calls"},
        response_metadata={**total.response_metadata, "finish_reason": reason},
        usage_metadata=total.usage_metadata,
    )


def _merge_calls(chunks: Sequence[AIMessageChunk]) -> list[StreamedCall]:
    """By index. Later pieces of a call may carry no id, or repeat its id and name."""
    calls: list[StreamedCall] = []
    by_index: dict[int | None, StreamedCall] = {}
    for given in (each for chunk in chunks for each in chunk.tool_call_chunks):
        piece = StreamedCall(given["id"] or "", given["name"] or "")
        call = by_index.get(given["index"])
        if call is None or begins_another(call, piece):
            call = by_index[given["index"]] = StreamedCall()
            calls.append(call)
        call.id = call.id or piece.id
        if piece.name != call.name:
            call.name += piece.name
        call.arguments += given["args"] or ""
    return without_echoes(calls)
