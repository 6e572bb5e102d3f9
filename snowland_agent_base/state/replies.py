"""What the agent says by itself, in the user's language."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ..tools.wording import described
from .receipts import Receipt
from .records import WriteStatus
from .run import Run

Reason = Literal["fallback", "refused", "step_limit", "declined", "aborted", "unknown", "dropped", "untrue"]

REPLIES: dict[Reason, dict[str, str]] = {
    "fallback": {
        "en": "Sorry, I can't handle that right now. Please try again later.",
        "zh": "抱歉，我暂时无法处理这个请求，请稍后再试。",
    },
    "refused": {"en": "Sorry, I can't help with that message.", "zh": "抱歉，这条消息我无法处理。"},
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
    "dropped": {"en": "All right, I won't go ahead.", "zh": "好的，这项操作不会执行。"},
    "untrue": {
        "en": "Sorry, I have taken no action on this message. Please tell me again what you need.",
        "zh": "抱歉，针对这条消息我还没有执行任何操作。请再告诉我一次您需要办理什么。",
    },
}

_STATUSES: dict[WriteStatus, dict[str, str]] = {
    "done": {"en": "done", "zh": "已完成"},
    "failed": {"en": "did not go through", "zh": "未能完成"},
    "unknown": {"en": "outcome unknown", "zh": "结果未知"},
    "blocked": {"en": "not started", "zh": "未执行"},
    "awaiting_customer": {"en": "waiting for your confirmation", "zh": "等待您确认"},
    "awaiting_approval": {"en": "waiting for approval", "zh": "正在等待审批"},
    "declined": {"en": "not done, as you did not confirm it", "zh": "您未确认，未执行"},
    "rejected": {"en": "not approved, so not done", "zh": "未获批准，未执行"},
    "withdrawn": {"en": "withdrawn, so not done", "zh": "申请撤回，未执行"},
    "expired": {"en": "not decided in time, so not done", "zh": "审批超时，未执行"},
    "not_repeated": {"en": "done earlier, and not repeated", "zh": "此前已完成，未重复执行"},
}
# After a write, these would mislead: they ask the customer to try again, or deny what was done.
_GIVE_WAY = {*REPLIES["fallback"].values(), *REPLIES["untrue"].values()}
_STEP_LIMIT = {
    "en": "Sorry, I reached my step limit before finishing.",
    "zh": "抱歉，已达到步骤上限，未能全部完成。",
}


class LimitReached(BaseException):
    """Ends a turn that has spent what it may. It is no `Exception`, so that retry loops let it pass."""


def built_in_reply(run: Run, reason: Reason) -> str:
    return REPLIES[reason][run.language]


def statement(receipts: Sequence[Receipt], language: str) -> str:
    """What was done, refused or is still open, by each tool's title."""
    if language == "zh":
        return "".join(f"{each.title}：{_STATUSES[each.status]['zh']}。" for each in receipts)
    return " ".join(f"{each.title}: {_STATUSES[each.status]['en']}." for each in receipts)


def after_receipts(run: Run, question: str) -> str:
    """A question is its turn's only answer, so it must tell of the writes that have ended before it."""
    ended = [each for each in run.thread.receipts_of(run.id) if not each.status.startswith("awaiting")]
    named = [replace(each, title=described(each.title, each.arguments, run.language)) for each in ended]
    return f"{statement(named, run.language)}\n{question}".lstrip()


def with_receipts(run: Run, apology: str) -> str:
    """The reply of a turn that failed reads as if nothing had happened, so it must tell of its writes."""
    receipts = [each for each in run.thread.receipts_of(run.id) if not _is_told_in(apology, each)]
    if not receipts:
        return apology
    language = run.language
    told = statement(receipts, language)
    if apology in _GIVE_WAY:
        return told
    if apology == REPLIES["step_limit"][language]:
        apology = _STEP_LIMIT[language]
    return f"{apology}{told}" if language == "zh" else f"{apology} {told}"


def _is_told_in(notice: str, receipt: Receipt) -> bool:
    """The notice that a request has ended names it already."""
    return receipt.status in ("withdrawn", "expired") and receipt.title in notice
