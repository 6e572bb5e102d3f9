"""Reading a model's reply: its reasoning, its calls or its answer. Nothing cut short is ever completed."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..core.plain import JsonObject, as_text, plain
from ..llm.endings import AFTER_CALLS, finish_reason, is_good, names_its_endings
from ..llm.response import UNPARSABLE
from ..state.choices import AgentAction
from .markup import MARK, before_markup, decoder, has_markup, written_calls
from .replay import wire_of

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

MAX_CALLS = 64
PROTOCOL_KEYS = frozenset({"thought", "tool", "tool_input", "final_answer"})
_OBJECT_START = re.compile(r'\{\s*["}]')
_UNUSABLE_MARKUP = "It held a tool call that was incomplete, written as text or named no offered tool."


class UnreadableReplyError(ValueError):
    """The reply cannot be acted on. The message is written for the model, which is asked again."""


def text_of(content: str | Sequence[str | JsonObject]) -> str:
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
        thoughts = [head]
        text = tail
    rest, *blocks = text.split("<think>")
    for block in blocks:
        thought, _, after = block.partition("</think>")
        thoughts.append(thought)
        rest += after
    return "\n".join(thoughts).strip(), rest


def first_object(text: str) -> JsonObject | None:
    """The first JSON object in prose or a fence. If that one is broken, nothing nested or later counts."""
    start = _OBJECT_START.search(text)
    if start is None:
        return None
    try:
        found: JsonObject = decoder.raw_decode(text, start.start())[0]
    except (ValueError, RecursionError):
        return None
    return found


def read_reply(message: "AIMessage", offered: Mapping[str, str], native: bool) -> list[AgentAction]:
    """The calls in a reply, or its one answer. `offered` maps the names the model may use to tools' own."""
    if not is_good(finish_reason(message)):
        raise UnreadableReplyError("It was cut short, so nothing in it was used. Be briefer.")
    reasoning, text = split_reasoning(text_of(message.content))
    reasoning = _reasoning_of(message) or reasoning
    text = text.strip()
    if message.tool_calls or message.invalid_tool_calls:
        text = before_markup(text)
        text = "" if has_markup(text, offered) else text
        return _native_calls(message, offered, "\n".join(filter(None, (reasoning, text))), text)
    if (not native or text.startswith(("{", "```"))) and "{" in before_markup(text):
        found = first_object(text)
        if found is not None and _is_protocol(found, native):
            return [_protocol_action(found, offered, reasoning)]
    if has_markup(text, offered):
        return _markup_calls(text, offered, reasoning)
    if not native:
        raise UnreadableReplyError("It held no complete JSON object with the keys asked for.")
    if (
        text.startswith(("{", "```"))
        and re.search(r'"(thought|final_answer)"\s*:', text)
        and not first_object(text)
    ):
        raise UnreadableReplyError("Its JSON was incomplete.")
    if not text:
        raise UnreadableReplyError("It was empty.")
    return [AgentAction(reasoning, final_answer=text)]


def _is_protocol(found: JsonObject, native: bool) -> bool:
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


def _arguments(value: object, name: str) -> JsonObject:
    if isinstance(value, str):
        try:
            value = decoder.decode(value.strip() or "{}")
        except (ValueError, RecursionError):
            raise UnreadableReplyError(f"The arguments for {name} were incomplete or invalid JSON.") from None
    if value is not None and not isinstance(value, dict):
        raise UnreadableReplyError(f"The arguments for {name} must be a JSON object.")
    arguments: JsonObject = plain(value or {})
    return arguments


def _check_count(count: int) -> None:
    if count > MAX_CALLS:
        raise UnreadableReplyError(f"It made more than {MAX_CALLS} calls at once.")


def _native_calls(
    message: "AIMessage", offered: Mapping[str, str], thought: str, text: str
) -> list[AgentAction]:
    _check_count(len(message.tool_calls))
    for broken in message.invalid_tool_calls:
        raise UnreadableReplyError(
            f"The arguments for {broken['name']} were not a complete, valid JSON object: "
            f"{str(broken['args']).removeprefix(UNPARSABLE)[:200]}"
        )
    # LangChain closes truncated JSON as it parses, so the raw text is checked wherever it was kept.
    raw = [(each["name"], each["args"]) for each in vars(message).get("tool_call_chunks") or ()]
    for each in message.additional_kwargs.get("tool_calls") or ():
        function = each.get("function", {})
        raw.append((function.get("name"), function.get("arguments")))
    for name, given in raw:
        _arguments(given, name)
    if _may_have_lost_arguments(message, [given for _, given in raw]):
        raise UnreadableReplyError("It ended before a call's arguments. Write {} if there are none.")
    wire = wire_of(message, text)
    actions = []
    for call in message.tool_calls:
        name = offered.get(call["name"], call["name"]) or "unnamed"
        arguments = _arguments(call["args"], name)
        actions.append(AgentAction(thought, name, arguments, wire={**wire, "id": call["id"]}))
        thought = ""
    return actions


def _may_have_lost_arguments(message: "AIMessage", raw: Sequence[object]) -> bool:
    """LangChain reads no text at all as {}, on which a tool would run with its defaults."""
    reason = finish_reason(message)
    if reason in AFTER_CALLS:
        return False
    if any(not str(given or "").strip() and given != {} for given in raw):
        return True
    return (
        reason is None and names_its_endings(message) and not all(call["args"] for call in message.tool_calls)
    )


def _markup_calls(text: str, offered: Mapping[str, str], reasoning: str) -> list[AgentAction]:
    calls = written_calls(text)
    if not calls or not all(name in offered for name, _ in calls):
        raise UnreadableReplyError(_UNUSABLE_MARKUP)
    _check_count(len(calls))
    before = before_markup(text) if MARK.search(text) else ""
    thought = "\n".join(filter(None, (reasoning, before)))
    return [
        AgentAction("" if position else thought, offered[name], _arguments(arguments, name))
        for position, (name, arguments) in enumerate(calls)
    ]


def _protocol_action(found: JsonObject, offered: Mapping[str, str], reasoning: str) -> AgentAction:
    thought = "\n".join(filter(None, (reasoning, as_text(found.get("thought") or ""))))
    name = found.get("tool")
    answer = found.get("final_answer")
    if isinstance(name, str) and (name in offered or name.strip().lower() not in ("", "null", "none")):
        # An answer written beside a call was written without its result.
        return AgentAction(thought, offered.get(name, name), _arguments(found.get("tool_input"), name))
    if answer is None or not as_text(answer).strip():
        raise UnreadableReplyError('It set neither "tool" nor "final_answer".')
    if has_markup(as_text(answer), offered):
        raise UnreadableReplyError(_UNUSABLE_MARKUP)
    return AgentAction(thought, final_answer=as_text(answer).strip())
