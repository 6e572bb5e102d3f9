"""Ids for a thread's messages, which stay the same from one turn to the next."""

import hashlib
import zlib
from collections.abc import Sequence

from ..core.attachments import NO_TEXT
from ..messages import Message

#: Begins the id of each message that an agent added to a graph.
OURS = "snowland-"
#: Begins the id that we gave to a user's message which came without one.
UNNAMED = "unnamed-"


def checksum(message: Message) -> int:
    """Of the message's text as it was given, which input middleware may have changed since."""
    return message.get("checksum", zlib.crc32((message["content"] or NO_TEXT).encode()))


def prefix_of(thread_id: str) -> str:
    return f"{OURS}{_digest(thread_id)[:8]}-"


def derived_id(thread_id: str, *parts: object) -> str:
    return prefix_of(thread_id) + _digest(*parts)


def unnamed_id(task: str) -> str:
    return UNNAMED + _digest(task)


def answer_id(thread_id: str, question_id: str) -> str:
    """It is known before the answer is, so that the answer's tokens can carry it."""
    return derived_id(thread_id, question_id)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def with_ids(thread_id: str, messages: Sequence[Message]) -> list[Message]:
    """The messages, each with an id: its own, or one that follows from its place and its text."""
    named: list[Message] = []
    question_id = ""
    is_answered = False
    for index, message in enumerate(messages):
        is_answer = message["role"] == "assistant" and not is_answered
        if "id" not in message:
            by_place = derived_id(thread_id, question_id, index, checksum(message))
            message = {**message, "id": answer_id(thread_id, question_id) if is_answer else by_place}
        named.append(message)
        is_answered = is_answered or is_answer
        if message["role"] == "user":
            question_id = message["id"]
            is_answered = False
    return named
