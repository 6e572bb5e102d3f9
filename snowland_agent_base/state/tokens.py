"""The tokens that a run has sent. Those since the last `retract` always add up to the answer."""

from dataclasses import dataclass
from typing import Protocol

from .run import Run


class Screen(Protocol):
    """Holds back the part of a growing answer that may not go out yet."""

    def feed(self, piece: str) -> str:
        """Take the next piece, and return what may go out now."""

    def restart(self) -> None: ...


@dataclass(slots=True)
class SentTokens:
    text: str = ""
    screen: Screen | None = None


def send_tokens(run: Run, text: str, *, tentative: bool) -> None:
    """`tentative` says that a tool call may yet turn this text into a thought."""
    sent = run.local(SentTokens)
    if sent.screen is not None:
        text = sent.screen.feed(text)
    if not text:
        return
    sent.text += text
    if tentative:
        run.emit("token", text=text, tentative=True)
    else:
        run.emit("token", text=text)


def retract_tokens(run: Run) -> None:
    sent = run.local(SentTokens)
    if sent.screen is not None:
        sent.screen.restart()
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
    sent.screen = None  # It refers to the run, which would otherwise wait for the garbage collector.
    if rest:
        run.emit("token", text=rest)
