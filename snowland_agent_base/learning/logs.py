"""Old conversations, from OpenAI-style JSON Lines or from a help desk's CSV or xlsx export."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ..core.errors import InputError
from ..core.files import NoHeaderError, Row, read_table
from ..core.plain import JsonObject, as_text, canonical_json
from ..core.text import normalize, storable
from ..messages import Message
from .lessons import short_digest
from .sightings import MAX_EARLIER_MESSAGES

Role = Literal["user", "assistant", "tool", "system"]

_IDS = {
    "conversation_id": (
        *("thread id", "session id", "chat id", "ticket id", "dialogue id", "dialog id", "conv id"),
        *("conversation", "thread", "session", "chat", "ticket", "会话id", "会话编号", "会话号", "会话"),
        *("对话id", "对话编号", "工单号", "工单id"),
    ),
    "user_id": ("customer id", "visitor id", "用户id", "客户id", "访客id", "用户编号", "客户编号"),
}
_WHOLE = {"messages": ("conversations", "turns", "transcript"), **_IDS}
_BY_ROW = {
    **_IDS,
    "role": (
        *("speaker", "sender type", "author type", "sender", "author", "from", "direction"),
        *("角色", "发送方", "发送者", "发送人", "发言人", "说话人", "身份"),
    ),
    "content": (
        *(
            "text",
            "message",
            "message text",
            "body",
            "utterance",
            "value",
            "question",
            "query",
            "user message",
        ),
        *("customer message", "prompt", "input", "内容", "消息内容", "消息", "聊天内容", "文本", "问题"),
        *("用户问题", "客户问题", "提问", "user", "customer", "用户", "客户"),
    ),
    "answer": (
        *("reply", "response", "agent reply", "completion", "output", "回答", "答案", "回复", "客服回复"),
        *("assistant", "agent", "客服"),
    ),
    "tool_calls": ("calls", "function call"),
    "tool_call_id": (),
    "tool": ("tool name", "function", "工具"),
    "arguments": ("args", "tool input", "参数"),
    "result": ("tool result", "tool output", "结果"),
    "time": ("timestamp", "created at", "sent at", "datetime", "date", "时间", "发送时间"),
}
_SPEAKERS: dict[Role, str] = {
    "user": (
        "user customer human client visitor guest end-user end_user contact inbound 用户 客户 顾客 访客 买家"
    ),
    "assistant": (
        "assistant agent bot ai gpt model staff support operator admin outbound "
        "客服 机器人 助手 坐席 人工 人工客服 卖家 商家"
    ),
    "tool": "tool function observation 工具",
    "system": "system developer note 系统",
}
_ROLE_OF = {word: role for role, words in _SPEAKERS.items() for word in words.split()}


@dataclass
class LoggedCall:
    tool: str
    arguments: JsonObject
    id: str = ""
    result: str | None = None
    has_failed: bool = False


@dataclass
class Exchange:
    """A customer's message, and all that the agent did before the next one."""

    conversation: str
    user_id: str | None
    where: str
    text: str
    earlier: list[Message]
    #: The calls of each reply, up to the first reply that has none: the `answer`.
    rounds: list[list[LoggedCall]] = field(default_factory=list)
    answer: str | None = None

    @property
    def customer(self) -> str:
        return self.user_id or self.conversation


@dataclass
class _Said:
    role: Role
    text: str
    where: str
    calls: list[LoggedCall] = field(default_factory=list)
    call_id: str = ""
    is_error: bool = False


def read_logs(path: str | os.PathLike[str]) -> list[Exchange]:
    """Each customer's message, in order. Whatever is wrong raises an `InputError` with its line."""
    exchanges = []
    for row, messages in _whole_conversations(path) or _conversations_by_row(path):
        # Exports number their conversations from 1, so the id alone would not tell two files' apart.
        name = short_digest(canonical_json([row["conversation_id"] or row.line, messages[0].text]))
        exchanges += _exchanges(f"log-{name}", storable(as_text(row["user_id"])) or None, messages)
    if not exchanges:
        raise InputError(f"{path} holds no message from a customer. Each needs a role and a content.")
    return exchanges


def _whole_conversations(path: str | os.PathLike[str]) -> list[tuple[Row, list[_Said]]]:
    try:
        rows = read_table(path, _WHOLE, required=())
    except NoHeaderError:
        return []
    if not any(isinstance(row["messages"], list) or str(row["messages"]).startswith("[{") for row in rows):
        return []
    conversations = []
    for row in rows:
        messages = _parsed(row["messages"], row.where)
        if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
            raise InputError(
                f"{row.where}: expected `messages`, a list of objects with a role and a content."
            )
        if messages:
            conversations.append((row, [_from_object(each, row.where) for each in messages]))
    return conversations


def _from_object(message: JsonObject, where: str) -> _Said:
    calls = message.get("tool_calls") or message.get("calls") or message.get("function_call")
    return _Said(
        role=_role(message.get("role", message.get("from")), where),
        text=_text(message.get("content", message.get("value", message.get("text")))),
        where=where,
        calls=_calls(calls, where),
        call_id=str(message.get("tool_call_id") or message.get("id") or ""),
        is_error=message.get("error") is True or message.get("status") == "error",
    )


def _conversations_by_row(path: str | os.PathLike[str]) -> list[tuple[Row, list[_Said]]]:
    try:
        rows = read_table(path, _BY_ROW, required=())
    except NoHeaderError:
        rows = []
    if not any(row["content"] for row in rows):
        raise InputError(
            f"{path}, line 1: expected `messages`, or the columns 'conversation_id', 'role' and 'content', "
            "or 'question' and 'answer'."
        )
    has_roles = any(row["role"] for row in rows)
    groups: dict[str, list[Row]] = defaultdict(list)
    key = ""
    for row in rows:
        opens = not has_roles or (bool(row["role"]) and _role(row["role"], row.where) == "user")
        if row["conversation_id"] or row["user_id"]:
            key = as_text(row["conversation_id"] or row["user_id"])
        elif opens and not (groups[key] and groups[key][0]["conversation_id"]):
            key = row.where  # With no id, nothing tells where one customer ends and the next begins.
        groups[key].append(row)  # Merged cells leave the id in a conversation's first row only.
    conversations = []
    for group in groups.values():
        if messages := [said for row in _in_order(group) for said in _from_row(row, has_roles)]:
            conversations.append((next((row for row in group if row["user_id"]), group[0]), messages))
    return conversations


def _in_order(rows: list[Row]) -> list[Row]:
    """Some exports put the latest first. Times in other forms than year, month, day are not relied on."""
    times = [re.findall(r"\d+", str(row["time"]))[:6] for row in rows]
    try:
        moments = [datetime(*map(int, time)) for time in times if len(time[0]) == 4]  # type: ignore[arg-type]
    except (ValueError, TypeError, IndexError, OverflowError):
        return rows
    is_reversed = len(moments) == len(rows) > 1 and moments[0] > moments[-1]
    return rows[::-1] if is_reversed and moments == sorted(moments, reverse=True) else rows


def _from_row(row: Row, has_roles: bool) -> Iterator[_Said]:
    text = _text(row["content"])
    calls = _calls(_parsed(row["tool_calls"], row.where), row.where)
    if not (text or calls or row["tool"] or row["result"]):
        return
    role = _role(row["role"], row.where) if has_roles else "user"
    if role == "tool" and not row["arguments"]:
        yield _Said(role, text or _text(row["result"]), row.where, call_id=as_text(row["tool_call_id"]))
        return
    if row["tool"]:
        calls += _calls({"name": row["tool"], "arguments": row["arguments"]}, row.where)
    if role in ("user", "system"):
        yield _Said(role, text, row.where)
    if calls:
        yield _Said("assistant", "", row.where, calls)
        if row["result"] or role == "tool":
            yield _Said("tool", _text(row["result"]) or text, row.where)
    elif role == "assistant":
        yield _Said(role, text, row.where)
    if row["answer"] and not has_roles:
        yield _Said("assistant", _text(row["answer"]), row.where)


def _role(given: object, where: str) -> Role:
    role = _ROLE_OF.get(normalize(str(given or "")).rstrip(" 0123456789:.").replace(" ", "_"))
    if role is None:
        raise InputError(f"{where}: the role {given!r:.60} is not one of user, assistant, tool and system.")
    return role


def _text(content: object) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(_text(part["text"]) for part in content if part.get("text"))
    return "" if content is None else storable(as_text(content)).strip()


def _parsed(cell: object, where: str) -> object:
    if not isinstance(cell, str):
        return cell
    try:
        return json.loads(cell) if cell.strip() else None
    except (ValueError, RecursionError):
        raise InputError(f"{where}: {cell!r:.60} is not valid JSON.") from None


def _calls(given: object, where: str) -> list[LoggedCall]:
    calls = []
    for call in given if isinstance(given, list) else filter(None, [given]):
        envelope = call if isinstance(call, Mapping) else {}
        function = envelope.get("function", envelope)
        if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
            raise InputError(f"{where}: a tool call needs a `name` and `arguments`.")
        try:
            arguments = _parsed(function.get("arguments", function.get("args")), where) or {}
        except InputError:
            arguments = None
        # Models do write broken arguments, and a log rightly keeps them.
        logged = LoggedCall(function["name"], {}, str(envelope.get("id") or ""), has_failed=True)
        if isinstance(arguments, dict):
            logged.arguments = arguments
            logged.has_failed = False
        calls.append(logged)
    return calls


def _exchanges(conversation: str, user_id: str | None, messages: Sequence[_Said]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    history: list[Message] = []
    waiting: list[LoggedCall] = []
    for said in messages:
        current = exchanges[-1] if exchanges and exchanges[-1].answer is None else None
        if said.role == "user" and said.text:
            exchanges.append(
                Exchange(conversation, user_id, said.where, said.text, history[-MAX_EARLIER_MESSAGES:])
            )
            history.append({"role": "user", "content": said.text})
        elif said.calls:
            waiting = list(said.calls)
            if current:
                current.rounds.append(said.calls)
        elif said.role == "tool" and waiting:
            call = next((call for call in waiting if call.id == said.call_id), waiting[0])
            waiting = [other for other in waiting if other is not call]
            history.append(_outcome(call, said))
        elif said.role == "assistant" and said.text:
            history.append({"role": "assistant", "content": said.text})
            if current:
                current.answer = said.text
    return exchanges


def _outcome(call: LoggedCall, said: _Said) -> Message:
    call.result = said.text
    call.has_failed = call.has_failed or said.is_error or said.text.lower().startswith("error")
    outcome = "failed" if call.has_failed else "succeeded"
    content = f"Call {outcome}: {said.text}"
    return {"role": "tool", "content": content, "name": call.tool, "tool_input": call.arguments}
