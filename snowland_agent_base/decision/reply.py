"""Reading a model's reply: its reasoning, its calls or its answer. Nothing cut short is ever completed."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..core.plain import as_text, plain
from ..llm.response import UNPARSABLE
from ..messages import Wire
from ..state.choices import AgentAction

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

MAX_CALLS = 64
PROTOCOL_KEYS = frozenset({"thought", "tool", "tool_input", "final_answer"})
CUT_SHORT = frozenset({"length", "max_tokens", "MAX_TOKENS", "content_filter"})
_OBJECT_START = re.compile(r'\{\s*["}]')
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "function_call", "input_json_delta")


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


# Not strict: models put real line breaks inside strings.
_decoder = json.JSONDecoder(parse_constant=_refuse, strict=False)


class UnreadableReplyError(ValueError):
    """The reply cannot be acted on. The message is written for the model, which is asked again."""


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(
        block if isinstance(block, str) else block.get("text", "")
        for block in content
        if isinstance(block, str) or block.get("type") == "text"
    )


def split_reasoning(text: str) -> tuple[str, str]:
    """(reasoning, the rest). Some chat templates open `<think>` themselves, so only its end may be there."""
    if "think>" not in text:
        return "", text
    thoughts: list[str] = []
    head, closed, tail = text.partition("</think>")
    if closed and "<think>" not in head:
        thoughts, text = [head], tail
    rest, *blocks = text.split("<think>")
    for block in blocks:
        thought, _, after = block.partition("</think>")
        thoughts.append(thought)
        rest += after
    return "\n".join(thoughts).strip(), rest


def first_object(text: str) -> dict[str, Any] | None:
    """The first JSON object in prose or a fence. If that one is broken, nothing nested or later counts."""
    start = _OBJECT_START.search(text)
    if start is None:
        return None
    try:
        found: dict[str, Any] = _decoder.raw_decode(text, start.start())[0]
    except (ValueError, RecursionError):
        return None
    return found


def read_reply(message: "AIMessage", offered: Mapping[str, str], native: bool) -> list[AgentAction]:
    """The calls in a reply, or its one answer. `offered` maps the names the model may use to tools' own."""
    reasoning, text = split_reasoning(text_of(message.content))
    reasoning, text = _reasoning_of(message) or reasoning, text.strip()
    if message.tool_calls or message.invalid_tool_calls:
        text = text.partition("<tool_call")[0].strip()
        return _native_calls(message, offered, "\n".join(filter(None, (reasoning, text))), text)
    if "<tool_call" in text or "</tool_call" in text:
        return _markup_calls(message, text, offered, reasoning)
    if not native or text.startswith(("{", "```")):
        found = first_object(text)
        if found is not None and _is_protocol(found, native):
            return [_protocol_action(found, offered, reasoning)]
        if not native:
            raise UnreadableReplyError("It held no complete JSON object with the keys asked for.")
    if not text:
        raise UnreadableReplyError("It was empty.")
    return [AgentAction(reasoning, final_answer=text)]


def _is_protocol(found: dict[str, Any], native: bool) -> bool:
    """A model that was not asked for the protocol may be answering in JSON: {"tool": "saw", "price": 3}."""
    if native and found.keys() - PROTOCOL_KEYS:
        return "final_answer" in found or "tool_input" in found
    return bool(PROTOCOL_KEYS & found.keys())


def _reasoning_of(message: "AIMessage") -> str:
    if isinstance(message.content, list):
        blocks = [block for block in message.content if isinstance(block, dict)]
        parts = [block.get("thinking") or block.get("reasoning") for block in blocks]
        if reasoning := "".join(part for part in parts if isinstance(part, str)):
            return reasoning
    return str(message.additional_kwargs.get("reasoning_content") or "").strip()


def finish_reason(message: "AIMessage") -> str | None:
    found = message.response_metadata
    reason = found.get("finish_reason") or found.get("stop_reason") or found.get("done_reason")
    return None if reason == "null" else reason


def _arguments(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, str):
        try:
            value = _decoder.decode(value.strip() or "{}")
        except (ValueError, RecursionError):
            raise UnreadableReplyError(f"The arguments for {name} were incomplete or invalid JSON.") from None
    if value is not None and not isinstance(value, dict):
        raise UnreadableReplyError(f"The arguments for {name} must be a JSON object.")
    arguments: dict[str, Any] = plain(value or {})
    return arguments


def _check_complete(message: "AIMessage", count: int) -> None:
    if finish_reason(message) in CUT_SHORT:
        raise UnreadableReplyError("It was cut short, so its tool call was not run. Be briefer.")
    if count > MAX_CALLS:
        raise UnreadableReplyError(f"It made more than {MAX_CALLS} calls at once.")


def _native_calls(message: "AIMessage", offered: Mapping[str, str], thought: str, text: str) -> list[Any]:
    _check_complete(message, len(message.tool_calls))
    for broken in message.invalid_tool_calls:
        raise UnreadableReplyError(
            f"The arguments for {broken['name']} were not a complete, valid JSON object: "
            f"{str(broken['args']).removeprefix(UNPARSABLE)[:200]}"
        )
    # LangChain closes truncated JSON as it parses, so the raw text is checked wherever it was kept.
    extras = message.additional_kwargs
    for raw in getattr(message, "__dict__", {}).get("tool_call_chunks") or ():
        _arguments(raw["args"] or "", raw["name"])
    for raw in extras.get("tool_calls") or ():
        _arguments(raw.get("function", {}).get("arguments"), raw.get("function", {}).get("name"))
    wire: Wire = {"content": text}
    if isinstance(message.content, list):
        kept = [b for b in message.content if isinstance(b, str) or b.get("type") not in _CALL_BLOCKS]
        wire["content"] = plain(kept)
    if extras:
        wire["extras"] = plain({k: v for k, v in extras.items() if k not in ("tool_calls", "function_call")})
    actions = []
    for call in message.tool_calls:
        name = offered.get(call["name"], call["name"]) or "unnamed"
        arguments = _arguments(call["args"], name)
        actions.append(AgentAction(thought, name, arguments, wire={**wire, "id": call["id"]}))
        thought = ""
    return actions


def _markup_calls(message: "AIMessage", text: str, offered: Mapping[str, str], thought: str) -> list[Any]:
    """Calls that a server left in the text instead of parsing them."""
    before, *blocks = text.split("<tool_call>")
    calls: list[Any] = []
    for block in blocks:
        try:
            found = _decoder.raw_decode(block.strip())[0]
        except (ValueError, RecursionError):
            found = None
        calls += found if isinstance(found, list) else [found]
    _check_complete(message, len(calls))
    names = [call.get("name") if isinstance(call, dict) else None for call in calls]
    if not names or not all(isinstance(name, str) and name in offered for name in names):
        raise UnreadableReplyError("It held a tool call that was incomplete or named no offered tool.")
    thought = "\n".join(filter(None, (thought, before.strip())))
    return [
        AgentAction(
            "" if position else thought,
            offered[call["name"]],
            _arguments(call.get("arguments", call.get("parameters")), call["name"]),
        )
        for position, call in enumerate(calls)
    ]


def _protocol_action(found: dict[str, Any], offered: Mapping[str, str], reasoning: str) -> AgentAction:
    thought = "\n".join(filter(None, (reasoning, as_text(found.get("thought") or ""))))
    name, answer = found.get("tool"), found.get("final_answer")
    if isinstance(name, str) and (name in offered or name.strip().lower() not in ("", "null", "none")):
        # An answer written beside a call was written without its result.
        return AgentAction(thought, offered.get(name, name), _arguments(found.get("tool_input"), name))
    if answer is None or not as_text(answer).strip():
        raise UnreadableReplyError('It set neither "tool" nor "final_answer".')
    return AgentAction(thought, final_answer=as_text(answer).strip())
