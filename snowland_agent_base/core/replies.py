"""What the agent says by itself, in the user's language."""

from .run import Run

REPLIES = {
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


def give_up(run: Run, reason: str, text: str | None = None) -> str:
    """End the turn unsuccessfully with a built-in reply, and return that reply."""
    answer = run._turn["answer"] = text or REPLIES[reason][run.language]
    run._turn["success"] = False
    return answer


def with_writes(run: Run, answer: str) -> str:
    """A built-in reply reads as if nothing had happened, so it names the turn's writes that did.

    Not part of `give_up`: approved calls still run after that. Arguments and results stay private.
    """
    written = run._turn.get("written")
    if not written or answer not in _BUILT_IN:
        return answer
    tools = dict.fromkeys(written)
    if run.language == "zh":
        return f"{answer}除此之外，已完成 {len(written)} 项操作：{'、'.join(tools)}。"
    count = "1 action was" if len(written) == 1 else f"{len(written)} actions were"
    return f"{answer} Apart from that, {count} completed: {', '.join(tools)}."
