"""Keeping a thread in step with a graph's `messages`, which may be edited, trimmed, forked or replayed.

The graph says what the conversation is, but it cannot undo a write. So a message whose turn wrote is never
run a second time, on any branch: it gets the replies that it got before.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypedDict

from ..core.text import excerpt
from ..messages import Message, assistant_message
from ..state.thread import Note, Thread
from .ids import answer_id, checksum, with_ids

MAX_DROPPED = 1_000
MAX_DROPPED_CHARACTERS = 2_000

#: Whether a call of the tool with this name may have changed something.
MayWrite = Callable[[str], bool]


class Dropped(TypedDict):
    """A message whose turn wrote, and which a fork or a trim has since taken out of the thread."""

    id: str
    checksum: int
    answer: str


DROPPED = Note[list[Dropped]]("dropped_turns")


class Exchange(NamedTuple):
    """A user's message, and all that follows it until the next one."""

    question: Message
    replies: list[Message]
    is_last: bool
    is_dropped: bool = False

    @property
    def answer(self) -> str | None:
        answers = [reply["content"] for reply in self.replies if reply["role"] == "assistant"]
        return answers[-1] if answers else None

    def may_have_written(self, may_write: MayWrite) -> bool:
        """A turn that paused has its calls later in the thread, so one with no answer counts too."""
        if self.is_dropped or (self.answer is None and not self.is_last):
            return True
        return any(may_write(reply.get("name", "")) for reply in self.replies if reply["role"] == "tool")


def exchanges(messages: Sequence[Message]) -> Iterator[Exchange]:
    """The latest first."""
    end = len(messages)
    for index in reversed(range(end)):
        if messages[index]["role"] == "user":
            yield Exchange(messages[index], list(messages[index + 1 : end]), end == len(messages))
            end = index


def earlier_exchanges(thread: Thread, question: Message) -> Iterator[Exchange]:
    """Those that began with the same text, in the thread or dropped from it."""
    wanted = checksum(question)
    for exchange in exchanges(with_ids(thread.id, thread.transcript())):
        if checksum(exchange.question) == wanted:
            yield exchange
    for dropped in reversed(DROPPED.read(thread) or []):
        if dropped["checksum"] == wanted:
            reply = assistant_message(dropped["answer"])
            reply["id"] = answer_id(thread.id, dropped["id"])
            replies = [reply] if dropped["answer"] else []
            yield Exchange({**question, "id": dropped["id"]}, replies, is_last=False, is_dropped=True)


def in_stored_form(thread: Thread, given: Sequence[Message]) -> list[Message]:
    """Where we have a given message already, take ours: it has been redacted, and has its attachments."""
    stored = with_ids(thread.id, thread.messages)
    by_id = {message["id"]: message for message in stored}
    changed_by_us = {message["checksum"]: message for message in stored if "checksum" in message}
    merged = []
    for message in given:
        ours = by_id.get(message["id"])
        if ours is not None and checksum(ours) == checksum(message):
            message = ours
        elif message["role"] == "user" and (alike := changed_by_us.get(checksum(message))):
            message = {**message, "content": alike["content"], "checksum": alike["checksum"]}
        merged.append(message)
    return merged


def unseen_by_graph(thread: Thread, given: Sequence[Message]) -> list[Message]:
    """What the thread has gained behind the graph's back, such as a refund approved in the console."""
    stored = with_ids(thread.id, thread.messages)
    given_ids = {message["id"] for message in given}
    start = max((index + 1 for index, each in enumerate(stored) if each["id"] in given_ids), default=0)
    news = []
    for named, message in zip(stored[start:], thread.messages[start:], strict=True):
        if message["role"] == "user" and "id" in message:
            break  # The graph sent this one, and has since left its branch.
        news.append(named)
    # A bare answer is one that the graph has seen and removed.
    return news if any(each["role"] != "assistant" or "author" in each for each in news) else []


def rewrite(thread: Thread, history: list[Message], may_write: MayWrite) -> None:
    """Make `history`, whose messages all have ids, the thread's. Turns that wrote are remembered."""
    stored = with_ids(thread.id, thread.messages)
    if history[: len(stored)] == stored:
        thread.replace_history(thread.messages + history[len(stored) :])
        return
    kept = {(message["id"], checksum(message)) for message in history}
    dropped = DROPPED.read(thread) or []
    for exchange in reversed(list(exchanges(stored))):
        question = exchange.question
        replies_stay = all((reply["id"], checksum(reply)) in kept for reply in exchange.replies)
        stays = replies_stay and (question["id"], checksum(question)) in kept
        if not stays and exchange.may_have_written(may_write):
            answer = excerpt(exchange.answer or "", MAX_DROPPED_CHARACTERS)
            dropped.append(Dropped(id=question["id"], checksum=checksum(question), answer=answer))
    if dropped:
        DROPPED.write(thread, dropped[-MAX_DROPPED:])
    thread.replace_history(history)
