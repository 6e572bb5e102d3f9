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
# Other apps word it as they like. The title must be the chat's, since a customer may ask for a book's.
_TITLE = re.compile(
    r"\btitle (for|of|summari[sz]ing|that \w+) (this|the|our)( \w+)? (conversation|chat)\b"
    r"|\bsummari[sz]\w+ [^.\n]{0,60}\b(conversation|chat)\b[^.\n]{0,40} (into|as|with) an? .{0,30}title"
    r"|(总结|概括)[^。\n]{0,10}(对话|会话)[^。\n]{0,20}标题"
    r"|(对话|会话)[^。\n]{0,10}(生成|起|总结)[^。\n]{0,20}标题"
    r"|这句话的简要主题",
    re.IGNORECASE,
)
_FIRST_USER_LINE = re.compile(r"^\W{0,5}(?:user|human|用户)\W{0,5}?[:：] *(.+)", re.IGNORECASE | re.MULTILINE)


def chore_reply(instructions: str, said: list[str]) -> str | None:
    """The reply to a chore, or None for a customer's message. `said` is the user's messages."""
    text = said[-1]
    if _OPEN_WEBUI.search(text):
        return to_json({"title": _title(said), **_EMPTY_VALUES})
    if _asks_for_a_title(text) or _asks_for_a_title(instructions):
        return to_json({"title": _title(said)}) if '"title"' in text + instructions else _title(said)
    return None


def _asks_for_a_title(text: str) -> bool:
    """The instruction stands before or after the quoted conversation, which may be long."""
    return any(_TITLE.search(part) for part in (text[:2000], text[-2000:]))


def _title(said: list[str]) -> str:
    quoted = _FIRST_USER_LINE.search(said[0][:20_000])
    opening = quoted[1] if quoted else said[0]
    is_the_chore = quoted is None and (_OPEN_WEBUI.search(opening) or _asks_for_a_title(opening))
    return "Chat" if is_the_chore else " ".join(opening.split())[:MAX_TITLE_CHARACTERS]
