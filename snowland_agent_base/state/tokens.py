"""The tokens that a run has sent. Those since the last `retract` always add up to the answer."""

from collections.abc import Callable
from dataclasses import dataclass

from .run import Run


@dataclass(slots=True)
class SentTokens:
    text: str = ""
    #: What has come after that, and may not go out yet.
    held: str = ""
    #: Given the answer so far and how much of it has gone out, says how much may.
    screen: Callable[[str, int], int] | None = None


def send_tokens(run: Run, text: str, *, tentative: bool) -> None:
    """`tentative` says that a tool call may yet turn this text into a thought."""
    sent = run.local(SentTokens)
    if sent.screen is not None:
        whole = sent.text + sent.held + text
        safe = sent.screen(whole, len(sent.text))
        text = whole[len(sent.text) : safe]
        sent.held = whole[safe:]
    if not text:
        return
    sent.text += text
    if tentative:
        run.emit("token", text=text, tentative=True)
    else:
        run.emit("token", text=text)


def retract_tokens(run: Run) -> None:
    sent = run.local(SentTokens)
    sent.held = ""
    if sent.text:
        sent.text = ""
        run.emit("retract")


def finish_tokens(run: Run, answer: str) -> None:
    """Send whatever part of the answer has not gone out yet."""
    sent = run.local(SentTokens)
    if not answer.startswith(sent.text):
        retract_tokens(run)
    rest = answer[len(sent.text) :]
    sent.text = ""
    sent.held = ""
    if rest:
        run.emit("token", text=rest)
