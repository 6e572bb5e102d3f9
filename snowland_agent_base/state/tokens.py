"""The tokens that a run has sent. Those since the last `retract` always add up to the answer."""

from dataclasses import dataclass

from .run import Run


@dataclass(slots=True)
class SentTokens:
    text: str = ""


def send_tokens(run: Run, text: str, *, tentative: bool) -> None:
    """`tentative` says that a tool call may yet turn this text into a thought."""
    run.local(SentTokens).text += text
    if tentative:
        run.emit("token", text=text, tentative=True)
    else:
        run.emit("token", text=text)


def retract_tokens(run: Run) -> None:
    sent = run.local(SentTokens)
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
    if rest:
        run.emit("token", text=rest)
