"""What chat apps ask a model behind the user's back: a title, tags, follow-ups, search terms.

Such a request quotes the conversation. The agent would take "Refund A1001" in it for a new request, so it is
answered here, with no model and no tools.
"""

import re

from ....core.plain import to_json

MAX_TITLE_CHARACTERS = 40

# Open WebUI's own prompts quote the chat in this tag, and read their one key from a JSON object.
_OPEN_WEBUI = re.compile(r"<chat_history>|^### Task:\s+You are an autocompletion")
_EMPTY_VALUES: dict[str, object] = {"tags": [], "follow_ups": [], "queries": [], "text": "", "prompt": ""}
_TITLE_WORDS = [
    re.compile(words, re.IGNORECASE)
    for words in (
        r"\btitle\b|标题|主题",
        r"\b(generate|create|write|provide|give|suggest|summari[sz]e|summari[sz]ing)\b|生成|总结|概括|返回|起一?个",
        r"\b(conversation|chat|dialogue)\b|对话|会话|聊天|这句话",
    )
]
_FIRST_USER_LINE = re.compile(r"^\W*(?:user|human|用户)\W*?[:：]\s*(.+)", re.IGNORECASE | re.MULTILINE)


def chore_reply(instructions: str, said: list[str]) -> str | None:
    """The reply to a chore, or None for a customer's message. `said` is the user's messages."""
    text = said[-1]
    if _OPEN_WEBUI.search(text):
        return to_json({"title": _title(said), **_EMPTY_VALUES})
    if _asks_for_a_title(text) or _asks_for_a_title(instructions):
        return to_json({"title": _title(said)}) if '"title"' in text + instructions else _title(said)
    return None


def _asks_for_a_title(text: str) -> bool:
    """All three must stand in one sentence: a persona or a customer may well use each of them."""
    sentences = re.split(r"[.!?。！？\n]", text[:2000] + "\n" + text[-2000:])
    return any(all(words.search(sentence) for words in _TITLE_WORDS) for sentence in sentences)


def _title(said: list[str]) -> str:
    quoted = _FIRST_USER_LINE.search(said[0][:20_000])
    opening = quoted[1] if quoted else said[0]
    is_the_chore = quoted is None and (_OPEN_WEBUI.search(opening) or _asks_for_a_title(opening))
    return "Chat" if is_the_chore else " ".join(opening.split())[:MAX_TITLE_CHARACTERS]
