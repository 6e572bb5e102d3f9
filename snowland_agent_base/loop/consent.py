"""The customer's next message decides the calls that wait for their yes."""

import time

from ..core.errors import ApprovalError
from ..core.text import language_of
from ..perception.consent import Consent, read_consent
from ..state.calls import Call, Hold
from ..state.choices import Choice
from ..state.records import Confirmation
from ..state.replies import built_in_reply
from ..state.run import Run
from ..state.thread import Bot, Thread
from ..state.turn import Step, Turn
from ..writes.confirmations import confirmation_of, holds_of
from . import recovery

QUESTION_SECONDS = 24 * 3600


def open_confirmation(thread: Thread) -> Confirmation | None:
    return next(filter(None, map(confirmation_of, list(thread.turns))), None)


def button_turn(thread: Thread, accepted: bool, confirmation_id: str | None) -> Turn:
    """A button is a message like any other, in the language of its question."""
    confirmation = open_confirmation(thread)
    if confirmation is None:
        return Turn("No", {}, button=confirmation_id or "")  # It is refused, once its owner has been checked.
    yes, no = ("是的", "不用") if language_of(confirmation["question"]) == "zh" else ("Yes", "No")
    return Turn(yes if accepted else no, {}, button=confirmation_id or confirmation["id"])


def check_button(thread: Thread, confirmation_id: str) -> None:
    """A second click, or one on an old card, must not answer whatever has been asked since."""
    confirmation = open_confirmation(thread)
    if confirmation is None or confirmation["id"] != confirmation_id:
        raise ApprovalError(f"That confirmation is not open on thread {thread.id!r}.")


async def take_reply(run: Run) -> Step | None:
    """Run, drop or ask again for the waiting calls. None if the message is to be decided like any other."""
    turn = run.turn
    consent: Consent = "other"
    for asking in [other for other in run.thread.turns if other is not turn and holds_of(other)]:
        waiting = holds_of(asking)
        consent = _consent(run, waiting) if isinstance(run.thread.handler, Bot) else "other"
        is_a_yes = consent in ("yes", "yes_and_asks")
        if is_a_yes and not _answers_this_question(run, asking, waiting):
            for _, hold in waiting:  # The question is put again.
                hold.status = "new"
            _adopt(run, asking, waiting)
            return "approve"
        for call, _ in waiting:
            call.update_hold("approved" if is_a_yes else "rejected")
        if is_a_yes:
            _adopt(run, asking, waiting)
            return "act"
        await recovery.close(run.config, run.session, recovery.Unfinished(asking, []))
        _move_receipts(run, waiting)
    if consent == "no":
        return turn.take(Choice(answer=built_in_reply(run, "dropped"), route="rule"))
    return None


def _consent(run: Run, waiting: list[tuple[Call, Hold]]) -> Consent:
    # With several calls, a reply that repeats the words of one of them may mean that one alone.
    asked = str(waiting[0][1].question) if len(waiting) == 1 else ""
    # "That was done already. Again?" is often answered with an "OK" that only means "I see".
    return read_consent(run.input, asked, explicit=any(hold.repeats for _, hold in waiting))


def _answers_this_question(run: Run, asking: Turn, waiting: list[tuple[Call, Hold]]) -> bool:
    """Whether a yes can only be meant for this question: it came after it, and nothing came between."""
    if run.turn.button is not None:
        return True
    asked_at = waiting[0][1].asked_at or 0.0
    said = (message for message in reversed(run.thread.messages) if message["role"] == "assistant")
    latest = next(said, None)
    confirmation = confirmation_of(asking)
    if latest is None or confirmation is None:
        return False
    # A caller's own history may have kept nothing but the text.
    is_latest = (
        latest.get("confirmation") == confirmation["id"] or confirmation["question"] in latest["content"]
    )
    return is_latest and asked_at <= run.turn.sent_at and time.time() - asked_at < QUESTION_SECONDS


def _adopt(run: Run, asking: Turn, waiting: list[tuple[Call, Hold]]) -> None:
    run.turn.adopt(asking, [call for call, _ in waiting])
    if not asking.calls:
        run.thread.end_turn(asking)
    _move_receipts(run, waiting)


def _move_receipts(run: Run, waiting: list[tuple[Call, Hold]]) -> None:
    ids = {call.id for call, _ in waiting}
    for receipt in run.thread.receipts:
        if receipt.id in ids:
            receipt.run_id = run.id
