"""How a thread's latest turns ended, for a caller who lost its connection before it saw the answer.

An ending is stored in the same write as its answer, so the two cannot disagree. It names its messages by
checksum: the text is in the thread already, and positions shift when a long thread is trimmed.
"""

import zlib
from typing import Any

from ..core.state import Thread, Turn, new_turn
from .session import Session

KEPT = 8


def _checksum(text: str | None) -> int | None:
    return None if text is None else zlib.crc32(text.encode())


def note(thread: Thread, turn: Turn) -> None:
    ending = {key: dict(turn)[key] for key in ("id", "route", "success", "usage")}
    ending |= {"user": _checksum(turn["input"]), "assistant": _checksum(turn["answer"])}
    thread.notes["ended"] = [*thread.notes.get("ended", ())[1 - KEPT :], ending]


def ended_ids(thread: Thread) -> list[str]:
    return list(dict.fromkeys(ending["id"] for ending in thread.notes.get("ended", ())))


def is_repeat(session: Session, turn_id: str) -> bool:
    """Whether the thread has this turn already. An open one counts only where it can be continued."""
    still_open = session.can_pause and any(turn["id"] == turn_id for turn in session.thread.turns)
    return still_open or turn_id in ended_ids(session.thread)


def ended_turn(thread: Thread, turn_id: str) -> Turn | None:
    """What is left of a turn that has ended: no steps, but its input, answer, route and usage."""
    ending: Any = next((e for e in reversed(thread.notes.get("ended", ())) if e["id"] == turn_id), None)
    if ending is None:
        return None

    def said(role: str) -> str | None:
        texts = (message["content"] for message in reversed(thread.messages) if message["role"] == role)
        return next((text for text in texts if _checksum(text) == ending[role]), None)

    turn = new_turn(said("user") or "", {})
    turn["id"], turn["next"], turn["answer"] = turn_id, "done", said("assistant")
    turn["route"], turn["success"], turn["usage"] = ending["route"], ending["success"], ending["usage"]
    return turn
