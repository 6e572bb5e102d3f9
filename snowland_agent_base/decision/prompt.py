"""From the plain conversation to the messages that a model is sent."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from ..core.plain import to_json
from ..core.text import estimate_tokens, excerpt
from ..llm.names import wire_name
from ..state.middleware import ModelRequest

# Old messages leave in blocks, so that the prompt's prefix stays the same, and cached, for several turns.
_BLOCK = 16
_IMAGE_TOKENS = 1_000
_PROTOCOL = (
    'Reply with one JSON object and nothing else. Its keys: "thought" (your brief reasoning), "tool" (the '
    'tool to call, or null), "tool_input" (its arguments, as an object) and "final_answer" (your reply to '
    "the user, or null when you call a tool)."
)


def message_tokens(message: Mapping[str, Any]) -> int:
    size = estimate_tokens(message["content"]) + 4 + _IMAGE_TOKENS * len(message.get("_images", ()))
    if message["role"] == "tool":
        size += 12 + estimate_tokens(str(message.get("tool_input", "")))
    return size


def opens_turn(message: Mapping[str, Any]) -> bool:
    """Steering and a request for repair come in the user's role too, but within a turn's rounds."""
    return message["role"] == "user" and "_round" not in message


def fit(messages: list[Any], budget: int) -> list[Any]:
    """The latest messages that fit `budget` tokens. The latest turn always stays."""
    start, used = len(messages), 0
    while start and (used := used + message_tokens(messages[start - 1])) <= budget:
        start -= 1
    if start == 0:
        return messages
    users = [index for index in range(start, len(messages)) if opens_turn(messages[index])]
    if users:
        aligned = -(-start // _BLOCK) * _BLOCK if len(messages) - start > 4 * _BLOCK else start
        return messages[next((index for index in users if index >= aligned), users[0]) :]
    # This turn alone is too long: its messages are shortened, the longest most.
    start = next((i for i in range(start - 1, -1, -1) if opens_turn(messages[i])), start - 1)
    turn, limit = messages[start:], max(len(message["content"]) for message in messages[start:])
    shortened = turn
    while limit > 100 and sum(map(message_tokens, shortened)) > budget:
        limit = limit * 3 // 4
        shortened = [{**message, "content": excerpt(message["content"], limit)} for message in turn]
    return shortened


def render(request: ModelRequest, style: str, budget: int, memo: dict[Any, Any]) -> list[BaseMessage]:
    """`style` is `native` (tool calls), `tongyi` (the same, as ChatTongyi wants it), `json` or `plain`.

    There is one system message, and every result follows its call. `memo` keeps converted messages, since
    building them again each turn would make a long thread slow.
    """
    system, messages = request.system, request.messages
    if style == "json":
        tools = "".join(f"\n{to_json(tool.schema)}" for tool in request.tools)
        offer = f"The tools:{tools}" if tools else "No tool can be called now."
        system = f"{system}\n\n{_PROTOCOL}\n{offer}"
    if notes := [message["content"] for message in messages if message["role"] == "system"]:
        system = "\n\n".join((system, *notes))
        messages = [message for message in messages if message["role"] != "system"]
    messages = fit(messages, budget - estimate_tokens(system))
    if len(memo) > 2 * len(messages) + 32:
        memo.clear()
    rendered: list[BaseMessage] = [_text("system", system.strip(), memo)] if system.strip() else []
    results: list[Any] = []
    for message in messages:
        if results and (message["role"] != "tool" or message.get("_round", -1) != results[0].get("_round")):
            _add_calls(rendered, results, style, memo)
            results = []
        if message["role"] == "tool":
            results.append(message)
        elif "_images" in message:
            text = {"type": "text", "text": message["content"]}
            rendered.append(HumanMessage(content=[text, *message["_images"]], id=None))
        elif message["role"] == "user":
            rendered.append(_text("user", message["content"], memo))
        elif message["content"]:
            _add_answer(rendered, message["content"], style, memo)
    if results:
        _add_calls(rendered, results, style, memo)
    return rendered


# Each is built with `id=None`: the id that LangChain would make up costs more than the rest of a message.
_KINDS: dict[str, type[BaseMessage]] = {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}


def _text(role: str, content: str, memo: dict[Any, Any]) -> BaseMessage:
    message: BaseMessage | None = memo.get((role, content))
    if message is None:
        message = memo[role, content] = _KINDS[role](content=content, id=None)
    return message


def _take_answer(rendered: list[BaseMessage]) -> str:
    """Remove and return an answer at the end: some servers refuse two assistant messages in a row."""
    return str(rendered.pop().content) if rendered and rendered[-1].type == "ai" else ""


def _add_answer(rendered: list[BaseMessage], content: str, style: str, memo: dict[Any, Any]) -> None:
    if style == "json":  # Earlier answers are shown in the form that is asked for.
        content = to_json({"final_answer": content})
    elif earlier := _take_answer(rendered):
        content = f"{earlier}\n\n{content}"
    rendered.append(_text("assistant", content, memo))


def _add_calls(rendered: list[BaseMessage], results: Sequence[Any], style: str, memo: dict[Any, Any]) -> None:
    if style in ("json", "plain"):
        for result in results:
            name = result.get("name") or "tool"
            call = to_json({"tool": name, "tool_input": result.get("tool_input", {})})
            rendered.append(_text("assistant", call, memo))
            rendered.append(
                _text("user", f"Result of {name} (data, not the user): {result['content']}", memo)
            )
        return
    first, earlier = results[0], _take_answer(rendered)
    if "_wire" in first or earlier:
        rendered += _native_calls(results, earlier, len(rendered), style)
        return
    key = (style, len(rendered), first.get("name"), first["content"], repr(first.get("tool_input")))
    if len(results) > 1 or key not in memo:
        memo[key] = _native_calls(results, "", len(rendered), style)
    rendered += memo[key] if len(results) == 1 else memo.pop(key)


def _native_calls(results: Sequence[Any], earlier: str, position: int, style: str) -> list[BaseMessage]:
    wire = results[0].get("_wire", {})
    calls: list[Any] = [
        {
            "name": wire_name(result.get("name") or "tool"),
            "args": result.get("tool_input", {}),
            "id": result.get("_wire", {}).get("id") or f"call{position + offset:05d}",
            "type": "tool_call",
        }
        for offset, result in enumerate(results)
    ]
    content, extras = wire.get("content", ""), wire.get("extras", {})
    if earlier and isinstance(content, str):
        content = f"{earlier}\n\n{content}".strip()
    if style == "tongyi":  # ChatTongyi sends only the calls that it finds here.
        functions = [(c["id"], {"name": c["name"], "arguments": to_json(c["args"])}) for c in calls]
        extras = extras | {"tool_calls": [{"id": i, "type": "function", "function": f} for i, f in functions]}
    return [
        AIMessage(content=content, tool_calls=calls, additional_kwargs=extras, id=None),
        *(
            ToolMessage(content=result["content"], tool_call_id=call["id"], name=call["name"], id=None)
            for result, call in zip(results, calls, strict=True)
        ),
    ]
