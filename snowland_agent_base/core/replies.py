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


def give_up(run: Run, reason: str, text: str | None = None) -> str:
    """End the turn unsuccessfully with a built-in reply, and return that reply."""
    answer = run._turn["answer"] = text or REPLIES[reason][run.language]
    run._turn["success"] = False
    return answer
