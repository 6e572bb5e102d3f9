"""What a plain chat client is told where our own protocol has a field or an event."""

import time

from ...core.plain import JsonObject
from ...core.text import language_of
from ...messages import Message

_WORDS = {
    "approval": {
        "en": "This awaits our staff's approval, so it is not done yet. Write again for the outcome.",
        "zh": "这项请求需要工作人员审批，尚未执行。请稍后发消息查询结果。",
    },
    "human": {
        "en": "Our staff have your message. Write again to see their reply.",
        "zh": "工作人员已收到您的消息。请稍后发消息查看回复。",
    },
    "closed": {"en": "That request is no longer waiting.", "zh": "该请求已不在等待中。"},
    "earlier": {
        "en": "This same message was carried out on {date} UTC, and was not repeated now. "
        "Tell me if you want it done again. The answer then was:",
        "zh": "这条消息已于 {date} UTC 办理过，本次没有重复办理。如需再办理一次，请告诉我。当时的答复是：",
    },
}


def _in_language_of(texts: list[str], key: str) -> str:
    return _WORDS[key]["zh" if language_of(" ".join(texts)) == "zh" else "en"]


def in_place_of_an_answer(result: JsonObject) -> str:
    """For a result whose `answer` is None."""
    asked = [each["content"] for each in result["messages"] if each["role"] == "user"][-3:]
    if result["interrupted"]:
        return _in_language_of(asked, "approval")
    return _in_language_of(asked, "human" if result["route"] == "human" else "closed")


def done_earlier(message: str, moment: float) -> str:
    date = time.strftime("%Y-%m-%d %H:%M", time.gmtime(moment))
    return _in_language_of([message], "earlier").format(date=date)


def said_by_us(messages: list[Message]) -> list[str]:
    """The agent's answers, and what staff have written."""
    return [each["content"] for each in messages if each["role"] == "assistant" and each["content"]]
