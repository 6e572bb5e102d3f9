"""How a thread's latest turns ended, for a caller who lost its connection before it saw the answer.

An ending is stored in the same write as its answer, so the two cannot disagree. It names its messages by
checksum: the text is in the thread already, and positions shift when a long thread is trimmed.
"""

import zlib
from typing import TypedDict

from ..core.errors import SnowlandError
from ..state.records import Route, Usage
from ..state.store import Session
from ..state.thread import Note, Thread
from ..state.turn import Turn

KEPT = 8


class Ending(TypedDict):
    id: str
    route: Route | None
    success: bool
    usage: Usage
    user: int | None
    assistant: int | None


ENDINGS = Note[list[Ending]]("ended")


class RepeatedRequestError(SnowlandError):
    """The thread has had a turn with this id before."""


def _checksum(text: str | None) -> int | None:
    return None if text is None else zlib.crc32(text.encode())


def note(thread: Thread, turn: Turn) -> None:
    ending = Ending(
        id=turn.id,
        route=turn.route,
        success=turn.success,
        usage=turn.usage,
        user=_checksum(turn.input),
        assistant=_checksum(turn.answer),
    )
    ENDINGS.write(thread, [*(ENDINGS.read(thread) or [])[1 - KEPT :], ending])


def ended_ids(thread: Thread) -> list[str]:
    return list(dict.fromkeys(ending["id"] for ending in ENDINGS.read(thread) or ()))


def refuse_repeat(session: Session, turn_id: str) -> None:
    """An open turn counts only where it can be continued."""
    is_open = session.store.can_pause and any(turn.id == turn_id for turn in session.thread.turns)
    if is_open or turn_id in ended_ids(session.thread):
        raise RepeatedRequestError(turn_id)


def ended_turn(thread: Thread, turn_id: str) -> Turn | None:
    """What is left of a turn that has ended: no steps, but its input, answer, route and usage."""
    ending = next((each for each in reversed(ENDINGS.read(thread) or []) if each["id"] == turn_id), None)
    if ending is None:
        return None

    def said(role: str, checksum: int | None) -> str | None:
        texts = (message["content"] for message in reversed(thread.messages) if message["role"] == role)
        return next((text for text in texts if _checksum(text) == checksum), None)

    return Turn(
        said("user", ending["user"]) or "",
        {},
        turn_id,
        "done",
        answer=said("assistant", ending["assistant"]),
        route=ending["route"],
        success=ending["success"],
        usage=ending["usage"],
    )
