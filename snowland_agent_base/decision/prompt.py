"""From the plain conversation to the messages that a model is sent."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from ..core.plain import JsonObject, to_json
from ..core.text import estimate_tokens, excerpt
from ..messages import Message
from ..state.middleware import ModelRequest
from ..state.run import Run
from ..state.thread import KEPT_WIRES, Thread
from .binding import Style
from .replay import Replayed, are_of_one_reply
from .reply import text_of

#: Middleware may put LangChain's content blocks wherever there is text.
Content = str | list[str | JsonObject]

# Old messages leave in blocks, so that the prompt's prefix stays the same, and cached, for several turns.
_BLOCK = 16
_RECENT = 50  # Messages. Most before these are in the thread, where they keep their identity.
_IMAGE_TOKENS = 1_000
_PROTOCOL = (
    'Reply with one JSON object and nothing else. Its keys: "thought" (your brief reasoning), "tool" (the '
    'tool to call, or null), "tool_input" (its arguments, as an object) and "final_answer" (your reply to '
    "the user, or null when you call a tool)."
)


class _Look(NamedTuple):
    messages: list[Message]
    count_read: int
    found: bool


def conversation(run: Run) -> list[Message]:
    """The messages that a model may see. Those from before a pause get their provider's part back."""
    messages = run.messages
    for kept in KEPT_WIRES.read(run.thread) or ():
        at = kept["at"]
        if kept["turn"] == run.turn.id and at < len(messages) and messages[at].get("name") == kept["tool"]:
            messages[at] = {**messages[at], "_round": kept["round"], "_wire": kept["wire"]}
    if not has_ever(run.thread, "withheld") and not any("withheld" in each for each in run.turn.messages):
        return messages
    return [message for message in messages if "withheld" not in message]


def has_ever(thread: Thread, key: str) -> bool:
    """Whether any message of the thread has this key. Only those added since the last look are read."""
    messages = thread.messages
    last_look = cast("_Look | None", thread.rendered.get(key))
    if last_look is None or last_look.messages is not messages:
        last_look = _Look(messages, 0, False)
    found = last_look.found or any(key in message for message in messages[last_look.count_read :])
    thread.rendered[key] = _Look(messages, len(messages), found)
    return found


def message_tokens(message: Message) -> int:
    content = message["content"]
    size = estimate_tokens(content if type(content) is str else text_of(content)) + 4
    if "_images" in message:
        size += _IMAGE_TOKENS * len(message["_images"])
    if message["role"] == "tool":
        size += 12 + estimate_tokens(str(message.get("tool_input", "")))
    return size


def opens_turn(message: Message) -> bool:
    """Steering and a request for repair come in the user's role too, but within a turn's rounds."""
    return message["role"] == "user" and "_round" not in message


def fit(messages: list[Message], budget: int) -> list[Message]:
    """The latest messages that fit `budget` tokens. The latest turn always stays."""
    start = len(messages)
    used = 0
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
    turn = messages[start:]
    limit = max(len(text_of(message["content"])) for message in turn)
    shortened = turn
    while limit > 100 and sum(map(message_tokens, shortened)) > budget:
        limit = limit * 3 // 4
        shortened = [{**message, "content": excerpt(text_of(message["content"]), limit)} for message in turn]
    return shortened


def render(request: ModelRequest, style: Style, budget: int, memo: dict[object, object]) -> list[BaseMessage]:
    """There is one system message, and every result follows its call.

    `memo` keeps converted messages, since building them again each turn would make a long thread slow.
    """
    parts: list[Content] = [request.system]
    if style == "json":
        tools = "".join(f"\n{to_json(tool.schema)}" for tool in request.tools)
        offer = f"The tools:{tools}" if tools else "No tool can be called now."
        parts.append(f"{_PROTOCOL}\n{offer}")
    messages = request.messages
    if _has_system_message(messages, memo):
        parts += [message["content"] for message in messages if message["role"] == "system"]
        messages = [message for message in messages if message["role"] != "system"]
    system = _joined(parts)
    messages = fit(messages, budget - estimate_tokens(text_of(system)))
    if len(memo) > 2 * len(messages) + 32:
        memo.clear()
    prompt = _Prompt(style, memo)
    if system:
        prompt.add_text("system", system)
    results: list[Message] = []
    for message in messages:
        if results and (message["role"] != "tool" or not are_of_one_reply(results[0], message)):
            prompt.add_calls(results)
            results = []
        if message["role"] == "tool":
            results.append(message)
        elif "_images" in message:
            prompt.add_text("user", [*_blocks(message["content"]), *message["_images"]])
        elif message["role"] == "user":
            prompt.add_text("user", message["content"])
        elif message["content"]:
            prompt.add_answer(text_of(message["content"]))
    if results:
        prompt.add_calls(results)
    return prompt.messages


def _has_system_message(messages: list[Message], memo: dict[object, object]) -> bool:
    """A long thread is not read through at each turn: the memo marks an old message with none before it."""
    read, mark = cast("tuple[int, Message | None]", memo.get(_has_system_message, (0, None)))
    if read >= len(messages) or messages[read] is not mark:
        read = 0
    if any(message["role"] == "system" for message in messages[read:]):
        return True
    if len(messages) > _RECENT:
        memo[_has_system_message] = (len(messages) - _RECENT, messages[-_RECENT])
    return False


def _joined(parts: Sequence[Content]) -> Content:
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n\n".join(texts).strip()
    return [block for part in parts if part for block in _blocks(part)]


def _blocks(content: Content) -> list[str | JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


_KINDS: dict[str, type[BaseMessage]] = {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}


class _Prompt:
    """The LangChain messages of one request, as they are built."""

    def __init__(self, style: Style, memo: dict[object, object]) -> None:
        self.messages: list[BaseMessage] = []
        self._style = style
        self._memo = cast("dict[object, list[BaseMessage]]", memo)
        self._replayed = Replayed()

    def add_text(self, role: str, content: Content) -> None:
        # The id that LangChain would make up costs more than the rest of a message.
        if not isinstance(content, str):
            self.messages.append(_KINDS[role](content=content, id=None))
            return
        built = self._memo.get((role, content))
        if built is None:
            built = self._memo[role, content] = [_KINDS[role](content=content, id=None)]
        self.messages += built

    def add_answer(self, content: str) -> None:
        if self._style == "json":  # Earlier answers are shown in the form that is asked for.
            content = to_json({"final_answer": content})
        elif earlier := self._take_answer():
            content = f"{earlier}\n\n{content}"
        self.add_text("assistant", content)

    def add_calls(self, results: Sequence[Message]) -> None:
        if self._style in ("json", "plain"):
            for result in results:
                name = result.get("name") or "tool"
                self.add_text(
                    "assistant", to_json({"tool": name, "tool_input": result.get("tool_input", {})})
                )
                self.add_text("user", f"Result of {name} (data, not the user): {text_of(result['content'])}")
            return
        first = results[0]
        earlier = self._take_answer()
        position = len(self.messages)
        is_tongyi = self._style == "tongyi"
        if "_wire" in first or earlier or len(results) > 1 or not isinstance(first["content"], str):
            self.messages += self._replayed.messages(results, earlier, position, is_tongyi)
            return
        key = (is_tongyi, position, first.get("name"), first["content"], repr(first.get("tool_input")))
        if key not in self._memo:
            self._memo[key] = self._replayed.messages(results, "", position, is_tongyi)
        self.messages += self._memo[key]

    def _take_answer(self) -> str:
        """Remove and return an answer at the end: some servers refuse two assistant messages in a row."""
        return str(self.messages.pop().content) if self.messages and self.messages[-1].type == "ai" else ""
