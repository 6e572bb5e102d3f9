"""A notification in words for a chat group. Nothing that a customer wrote can mention, link or format."""

import re
from typing import Literal

from ..core.plain import JsonObject, as_text
from ..core.text import printable
from ..store.deliveries import Notification

Language = Literal["en", "zh"]

#: WeCom takes 2,048 bytes, the least of the four.
MAX_BYTES = 2000
_MAX_VALUE_CHARACTERS = 120
_MAX_ARGUMENTS = 8

_WORDS = {
    "approval": ("Approval needed", "待审批"),
    "escalation": ("Still waiting for approval", "审批超时未处理"),
    "approved": ("Approved", "已批准"),
    "rejected": ("Rejected", "已拒绝"),
    "expired": ("Expired", "已过期"),
    "withdrawn": ("Withdrawn", "已撤回"),
    "done": ("Done", "已完成"),
    "failed": ("Failed", "执行失败"),
    "unknown": ("Outcome unknown, please check", "结果未知，请核实"),
    "handoff": ("A customer is waiting for a person", "客户等待人工服务"),
    "answer": ("Reply to a customer", "给客户的回复"),
    "customer": ("Customer", "客户"),
    "role": ("Role", "审批角色"),
    "votes": ("Votes", "已批准人数"),
    "approver": ("By", "审批人"),
    "reason": ("Reason", "原因"),
    "error": ("Error", "错误"),
    "text": ("Text", "内容"),
}
# Markup becomes its full-width twin, which people read alike and no chat acts on.
_INERT = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>&*_~`[]#:|\\/"} | dict.fromkeys(
    map(ord, "@＠﹫"), "(at)"
)
# Chats make a link of anything like a host's name or address, but the point in an amount must stay.
_DOT_OF_A_HOST = re.compile(r"(?<=\w)[.．｡。](?=[a-z])|(?<=\w)\.(?=[^\W\d]|\d+[.a-z])", re.IGNORECASE)


def inert(value: object) -> str:
    text = " ".join(printable(as_text(value)[:1000]).split())
    if len(text) > _MAX_VALUE_CHARACTERS:
        text = f"{text[:_MAX_VALUE_CHARACTERS]}…"
    return _DOT_OF_A_HOST.sub("(.)", text.translate(_INERT))


def worded(notification: Notification, language: Language, link: str | None) -> str:
    def word(name: str) -> str:
        english, chinese = _WORDS[name]
        return chinese if language == "zh" else english

    data = notification["data"]
    subject = data.get("approval") or data
    headline = word(_headline(notification))
    if subject.get("tool"):
        headline += f": {data['title'][language] if 'title' in data else inert(subject['tool'])}"
    arguments = subject.get("edited_input") or subject.get("tool_input") or {}
    lines = [
        headline,
        *(f"{word(name)}: {inert(value)}" for name, value in _details(notification).items() if value),
    ]
    for name, value in list(arguments.items())[:_MAX_ARGUMENTS]:
        lines.append(f"- {inert(name.replace('_', ' '))}: {inert(value)}")
    ending = f"\n{link}" if link else ""
    room = MAX_BYTES - len(ending.encode())
    return "\n".join(lines).encode()[: max(room, 200)].decode(errors="ignore") + ending


def _headline(notification: Notification) -> str:
    data = notification["data"]
    if notification["type"] == "decision":
        return str(data["approval"]["status"])
    return str(data["outcome"]) if notification["type"] == "outcome" else notification["type"]


def _details(notification: Notification) -> JsonObject:
    data = notification["data"]
    details = {"customer": data["user_id"]}
    record = data.get("approval")
    if record is None:
        return details | {name: data.get(name) for name in ("reason", "error", "text")}
    if notification["type"] == "decision":
        voters = [vote["approver"] for vote in record.get("votes", ()) if vote["approver"]]
        return details | {"approver": ", ".join(voters), "reason": record["reason"]}
    roles = [record.get("role"), record.get("escalate_to") if record.get("escalated") else None]
    details["role"] = ", ".join(filter(None, roles))
    if record.get("count", 1) > 1:
        details["votes"] = f"{len(record['votes'])}/{record['count']}"
    if record.get("refusal"):
        details["error"] = record["refusal"]["error"]
    return details
