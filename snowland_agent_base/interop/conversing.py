"""One turn for a caller from LangGraph: which message is new, and which messages go back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from langchain_core.messages import AIMessageChunk, AnyMessage
from langgraph.graph.message import push_message

from ..core.conversion import to_langchain
from ..core.errors import InputError
from ..core.history import checked_history
from ..core.plain import JsonObject
from ..loop.channel import Channel
from ..loop.entries import Request
from ..messages import Message, user_message
from ..state.records import Event, Result
from ..state.store import Session
from ..state.thread import Thread
from ..wiring.attachments import Intake
from . import branches
from .branches import Exchange
from .caller import Access
from .ids import OURS, UNNAMED, answer_id, checksum, prefix_of, with_ids

#: How the graph's messages bear on the thread's.
#:
#: - `add`: the graph keeps no conversation, so the thread does, and takes whatever it has not seen.
#: - `follow`: the graph's messages are the conversation, with what has happened behind its back.
#: - `rewind`: they are the conversation, and all that came after them is dropped.
Bearing = Literal["add", "follow", "rewind"]


@dataclass(frozen=True, slots=True)
class Asked:
    """The message to answer, and the graph's other messages."""

    question: Message
    others: list[Message]
    is_answered: bool = False


def what_is_asked(thread_id: str, messages: Sequence[AnyMessage], text: object, text_id: str) -> Asked:
    """A user's message that this agent has not answered comes first, since an `input` may be left over."""
    given = checked_history(list(messages), every_id=True)
    latest = next(branches.exchanges(given), None)
    if latest is not None:
        question = latest.question
        is_answered = any(reply["id"].startswith(prefix_of(thread_id)) for reply in latest.replies)
        # Messages with no ids do not tell who answered.
        seems_answered = question["id"].startswith(UNNAMED) and latest.answer is not None
        if not text or not (is_answered or seems_answered or question["id"].startswith(OURS)):
            return Asked(question, [each for each in given if each is not question], is_answered)
    if text is None:
        raise InputError('The graph needs {"input": text}, or "messages" with one from the user.')
    if not isinstance(text, str):
        raise InputError(f"`input` must be text, not {type(text).__name__}.")
    return Asked({**user_message(text), "id": text_id}, given)


class AnsweredBefore(Exception):
    """The message has had its turn. If that `is_open`, it waits for someone, or its run died."""

    def __init__(self, exchange: Exchange, thread: Thread, *, is_open: bool) -> None:
        self.exchange = exchange
        self.is_open = is_open
        last = thread.last_turn if exchange.is_last else None
        self.success = last.success if last else True


@dataclass(frozen=True, slots=True)
class Conversation:
    """A thread, as one call of the graph meets it."""

    access: Access
    thread_id: str
    user_id: str | None
    bearing: Bearing
    #: When the checkpoint was made from which the graph was told to start.
    started_from: float | None = None

    async def answer(
        self, asked: Asked, context: JsonObject | None, fork: Thread | None, *, streams: bool
    ) -> Result:
        """Raises `AnsweredBefore` where running the message would do something a second time."""
        question = asked.question
        files = question.get("_blocks")
        request = self.access.request(
            question["content"], self.thread_id, user_id=self.user_id, context=context, attachments=files
        )
        request.turn.label(question["id"], checksum(question))
        channel = _Tokens(answer_id(self.thread_id, question["id"])) if streams else None
        prepared = replace(request, intake=partial(self._prepare, asked, fork, request))
        return await self.access.agent.wiring.entries.answer(prepared, channel)

    async def _prepare(self, asked: Asked, fork: Thread | None, request: Request, session: Session) -> None:
        """This runs under the thread's lease, so two runs of one message cannot both find it new."""
        thread = session.thread
        self._refuse_repeat(session, asked)
        history = branches.in_stored_form(thread, asked.others)
        if self.bearing == "add":
            history = _added_to(thread, history)
        elif self.bearing == "follow":
            history += branches.unseen_by_graph(thread, asked.others)
        history = [message for message in history if message["id"] != asked.question["id"]]
        with_files = [message for message in history if "_blocks" in message]
        await Intake((), request.turn, with_files, self.access.agent.attachment_limits)(session)
        if request.intake is not None:
            await request.intake(session)
        branches.rewrite(thread, history, self.access.may_write)
        if fork is not None:
            thread.variables = fork.variables

    def _refuse_repeat(self, session: Session, asked: Asked) -> None:
        thread = session.thread
        question_id = asked.question["id"]
        # Some clients name a checkpoint with every message, but that one is later than our last turn.
        is_before_our_last_turn = self.started_from is not None and self.started_from < session.idle_since
        travels_in_time = is_before_our_last_turn or self.bearing == "rewind"
        past_ids = {message["id"] for message in asked.others}
        for exchange in branches.earlier_exchanges(thread, asked.question):
            is_the_same = exchange.question["id"] == question_id
            # The same words in a future that the graph has left are the same request, under any id.
            is_from_the_future = travels_in_time and exchange.question["id"] not in past_ids
            if not (is_the_same or is_from_the_future):
                continue
            is_open = any(turn.input == exchange.question["content"] for turn in thread.turns)
            if is_open and (exchange.is_last or exchange.answer is None):
                raise AnsweredBefore(exchange, thread, is_open=True)
            is_delivered_again = is_the_same and self.bearing == "add" and exchange.answer is not None
            if asked.is_answered or is_delivered_again or exchange.may_have_written(self.access.may_write):
                raise AnsweredBefore(exchange, thread, is_open=False)

    def new_messages(
        self, messages: Sequence[Message], shown: Sequence[AnyMessage], question_id: str | None = None
    ) -> list[AnyMessage]:
        """Those of the thread's `messages` that follow the last one which the graph has `shown`."""
        named = with_ids(self.thread_id, messages)
        shown_ids = {message.id for message in shown}
        ids = [message["id"] for message in named]
        seen = [index for index, each in enumerate(ids) if each in shown_ids and each != question_id]
        questions = [index for index, message in enumerate(named) if message["role"] == "user"]
        if question_id in ids:
            questions = [ids.index(question_id)]
        start = seen[-1] if seen else max(questions, default=0)
        return self.exported(named[start:], shown)

    def exported(self, named: Sequence[Message], shown: Sequence[AnyMessage]) -> list[AnyMessage]:
        """It blocks where a message has attachments."""
        shown_ids = {message.id for message in shown}
        new = [each for each in named if each["id"] not in shown_ids and not each["id"].startswith(UNNAMED)]
        return to_langchain(new, lambda file_id: self.access.agent.read_attachment(file_id, self.thread_id))


def _added_to(thread: Thread, given: list[Message]) -> list[Message]:
    """The thread's messages, and then those that are new to it. One with no id is known by its text."""
    stored = with_ids(thread.id, thread.messages)
    ids = {message["id"] for message in stored}
    texts = {(message["role"], checksum(message)) for message in stored}

    def is_known(message: Message) -> bool:
        if message["id"].startswith(UNNAMED):
            return (message["role"], checksum(message)) in texts
        return message["id"] in ids

    return stored + [message for message in given if not is_known(message)]


class _Tokens(Channel):
    """Hands the answer's tokens to `stream_mode="messages"`.

    LangGraph cannot take a token back, so those that a tool call may yet turn into a thought are held.
    """

    def __init__(self, message_id: str) -> None:
        super().__init__(lambda: None)
        self._message_id = message_id
        self._held = ""
        self._has_sent = False
        self._is_spoilt = False

    def listen(self, event: Event) -> None:
        if event["type"] == "retract":
            self._held = ""
            self._is_spoilt = self._has_sent  # The graph's state will bring the true answer.
        elif event["type"] == "token":
            self._held += event["text"]
        is_certain = event["type"] == "answer" or (event["type"] == "token" and "tentative" not in event)
        if is_certain and self._held and not self._is_spoilt:
            push_message(AIMessageChunk(content=self._held, id=self._message_id), state_key=None)
            self._held = ""
            self._has_sent = True
