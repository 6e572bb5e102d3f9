"""What the agent says by itself, in the user's language."""

from typing import Literal

from .run import Run

Reason = Literal["fallback", "refused", "step_limit", "declined", "aborted", "unknown"]

REPLIES: dict[Reason, dict[str, str]] = {
    "fallback": {
        "en": "Sorry, I can't handle that right now. Please try again later.",
        "zh": "抱歉，我暂时无法处理这个请求，请稍后再试。",
    },
    "refused": {
        "en": "Sorry, I can't help with that message.",
        "zh": "抱歉，这条消息我无法处理。",
    },
    "step_limit": {
        "en": "Sorry, I reached my step limit before finishing. Please try a simpler request.",
        "zh": "抱歉，已达到步骤上限，未能完成。请把请求拆分得简单一些再试。",
    },
    "declined": {"en": "Sorry, that request was not approved.", "zh": "抱歉，该请求未获批准。"},
    "aborted": {"en": "Stopped.", "zh": "已停止。"},
    "unknown": {
        "en": "I can't confirm whether that went through: the outcome is unknown. "
        "I won't try it again until someone has checked.",
        "zh": "我无法确认这项操作是否已经完成，结果未知。在有人核实之前，我不会重复执行。",
    },
}
_BUILT_IN = {text for reply in REPLIES.values() for text in reply.values()}


class LimitReached(BaseException):
    """Ends a turn that has spent what it may. It is no `Exception`, so that retry loops let it pass."""


def built_in_reply(run: Run, reason: Reason) -> str:
    return REPLIES[reason][run.language]


def with_writes(run: Run, answer: str) -> str:
    """A built-in reply reads as if nothing had happened, so it names the turn's writes that did."""
    written = run.turn.written
    if not written or answer not in _BUILT_IN:
        return answer
    tools = dict.fromkeys(written)
    if run.language == "zh":
        return f"{answer}除此之外，已完成 {len(written)} 项操作：{'、'.join(tools)}。"
    count = "1 action was" if len(written) == 1 else f"{len(written)} actions were"
    return f"{answer} Apart from that, {count} completed: {', '.join(tools)}."
