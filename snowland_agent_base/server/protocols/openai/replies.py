"""A reply as the one text that an OpenAI client shows: news, then the answer or what stands for it."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from ....core import waiting
from ....core.plain import JsonObject
from ....messages import Upload
from ...service import Caller
from ...turns import RunEvents, start_turn
from .. import wording
from .conversations import Conversation, Place
from .transcript import Chat

_BREAK = "\n\n"


class Reply(Protocol):
    headers: dict[str, str]
    #: It is known once the pieces have been read.
    usage: JsonObject

    def pieces(self) -> AsyncIterator[str]:
        """The text as it comes. An empty piece stands for a silence."""


def _usage(input_tokens: int, output_tokens: int) -> JsonObject:
    total = input_tokens + output_tokens
    return {"prompt_tokens": input_tokens, "completion_tokens": output_tokens, "total_tokens": total}


class FixedReply:
    def __init__(self, text: str) -> None:
        self.headers: dict[str, str] = {}
        self.usage = _usage(0, 0)
        self._text = text

    async def pieces(self) -> AsyncIterator[str]:
        yield self._text


async def agents_reply(caller: Caller, chat: Chat, files: Sequence[Upload], *, is_streamed: bool) -> Reply:
    conversation = Conversation(caller.agent, chat)
    place = await waiting.call(conversation.place)
    exchange = place.exchange
    if not exchange.runs:
        question = _BREAK.join(place.news)
        await waiting.call(conversation.note_reply, exchange, question, exchange.news_to)
        return FixedReply(question)
    events = await start_turn(
        caller,
        chat.text,
        thread_id=exchange.thread_id,
        key=exchange.id,
        attachments=files,
        history=place.history,
    )
    await events.open()
    opening = [wording.done_earlier(chat.text, exchange.created_at)] if place.was_done_earlier else place.news
    return _RunReply(conversation, place, events, opening, is_streamed)


class _RunReply:
    def __init__(
        self,
        conversation: Conversation,
        place: Place,
        events: RunEvents,
        opening: list[str],
        is_streamed: bool,
    ) -> None:
        self.headers = {"X-Run-Id": events.run_id, "X-Thread-Id": events.thread_id}
        self.usage = _usage(0, 0)
        self._conversation = conversation
        self._exchange = place.exchange
        self._events = events
        self._opening = opening
        self._is_streamed = is_streamed

    async def pieces(self) -> AsyncIterator[str]:
        sent = []
        async for piece in self._answer():
            sent.append(piece)
            yield piece
        result = self._events.ending()
        self.usage = _usage(result["usage"]["input_tokens"] or 0, result["usage"]["output_tokens"] or 0)
        late = await waiting.call(self._conversation.late_news, self._exchange, result["answer"])
        if late is None:
            return
        news, delivered = late
        closing = "".join(_BREAK + text for text in news)
        await waiting.call(self._conversation.note_reply, self._exchange, "".join(sent) + closing, delivered)
        if closing:
            yield closing

    async def _answer(self) -> AsyncIterator[str]:
        for text in self._opening:
            yield text + _BREAK
        spelled = ""
        while (events := await self._events.read()) is not None:
            if not events:
                yield ""
            for _, event in events if self._is_streamed else ():
                if event["type"] == "token":
                    spelled += event["text"]
                    yield event["text"]
                elif event["type"] == "retract" and spelled:  # This protocol cannot take text back.
                    spelled = ""
                    yield _BREAK
        result = self._events.ending()
        answer = wording.in_place_of_an_answer(result) if result["answer"] is None else result["answer"]
        if answer != spelled:
            yield _BREAK + answer if spelled else answer
