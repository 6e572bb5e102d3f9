"""What the desk tells a customer, in their language, with no model."""

from ..core.text import excerpt
from ..state.run import Run
from ..tools.wording import described, spoken

HANDED_OFF = {
    "en": "I'm passing this conversation to a colleague, who will answer you here.",
    "zh": "正在为您转接人工客服，客服人员会在这里回复您。",
}
_OUTCOMES = {
    "done": {"en": "Your request has gone through: {what}.", "zh": "您的申请已办理完成：{what}。"},
    "failed": {"en": "Your request did not go through: {what}.", "zh": "您的申请未能办理：{what}。"},
    "unknown": {
        "en": "We can't confirm yet whether your request went through: {what}.",
        "zh": "暂时无法确认您的申请是否已办理：{what}。",
    },
    "not_repeated": {
        "en": "That was done earlier, and not again: {what}.",
        "zh": "此前已办理，未重复办理：{what}。",
    },
    "awaiting_approval": {
        "en": "Your request is waiting for approval: {what}.",
        "zh": "您的申请正在等待审批：{what}。",
    },
    "rejected": {"en": "Your request was not approved: {what}.", "zh": "您的申请未获批准：{what}。"},
    "withdrawn": {
        "en": "Your request is withdrawn, and will not be carried out: {what}.",
        "zh": "您的申请已撤回，不会再办理：{what}。",
    },
    "expired": {
        "en": "Your request expired before anyone decided on it, and was not carried out: {what}. "
        "You can ask again.",
        "zh": "您的申请因超时未审批而失效，没有办理：{what}。您可以重新申请。",
    },
}


def outcome_notice(run: Run, outcome: str, write_id: str, tool: str) -> str:
    """Any outcome without words of its own is one in which the write was not made."""
    wording = _OUTCOMES.get(outcome, _OUTCOMES["failed"])[run.language]
    return wording.format(what=_described(run, write_id, tool))


def _described(run: Run, write_id: str, tool: str) -> str:
    """Only a receipt says which arguments the customer may see."""
    for receipt in run.root.thread.receipts:
        if write_id in (receipt.id, receipt.effect_id):
            return excerpt(described(receipt.title, receipt.arguments, run.language), 500)
    known = run.config.tools.everything().get(tool)
    return known.title_in(run.language) if known else spoken(tool)
