"""AG-UI 1.0. Its client is the customer's browser, so it can answer a confirmation, and never an approval.

Of the messages that a client sends, only the user's last one is heard. The rest say what it has been shown.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterator

from ag_ui import core as ag
from fastapi import APIRouter, Response

from ....core import waiting
from ....core.attachments import NO_TEXT
from ....core.inputs import required_id
from ....core.plain import JsonObject
from ....messages import Message
from ....perception.consent import read_consent
from ....state.records import Confirmation
from ....wiring.runs import ThreadState
from ...attachments import UploadRoute, customers_files
from ...errors import Refusal, not_found, refusing_bad_input
from ...ids import address_of, keyed_run_id
from ...routing import ANY_PRINCIPAL, Authenticated, router_for
from ...service import Caller, Service
from ...streams import EVENT_STREAM, HEARTBEAT, EventStream, check_room, frame
from ...turns import RunEvents, confirm_turn, start_turn
from .. import wording
from .translator import Translator

_YES_OR_NO = {"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]}
#: None stands for a silence.
Events = AsyncIterator[ag.BaseEvent | None]


async def agui(caller: Authenticated, body: ag.RunAgentInput) -> Response:
    """Answer an AG-UI run. One with no new message and no `resume` fetches what has been said meanwhile."""
    check_room(caller)
    with refusing_bad_input():
        thread_id = required_id(body.thread_id, "threadId")
    thread = await waiting.call(caller.agent.read_thread, thread_id)
    if thread is not None and thread["user_id"] != caller.user_id:
        raise not_found("thread")
    return EventStream(caller, _frames(caller, _Run(caller, body, thread).events()))


async def _frames(caller: Caller, events: Events) -> AsyncIterator[bytes]:
    def encoded(event: ag.BaseEvent) -> bytes:
        return frame(event.model_dump(mode="json", by_alias=True, exclude_none=True))

    try:
        async for event in events:
            yield HEARTBEAT if event is None else encoded(event)
    except Exception as error:
        refusal = caller.refusal(error)
        yield encoded(ag.RunErrorEvent(message=refusal.message, code=refusal.code))


class _Run:
    def __init__(self, caller: Caller, body: ag.RunAgentInput, thread: ThreadState | None) -> None:
        self._caller = caller
        self._body = body
        self._thread_id = body.thread_id
        self._transcript = thread["messages"] if thread else []
        self._translator = Translator(body.messages)
        #: A client that sends only its latest message does not say what it lacks.
        self._keeps_history = any(isinstance(each, ag.AssistantMessage) for each in body.messages)
        self._result: JsonObject | None = None

    async def events(self) -> Events:
        body = self._body
        agent = self._caller.agent
        yield ag.RunStartedEvent(thread_id=body.thread_id, run_id=body.run_id)
        message = body.messages[-1] if body.messages else None
        if body.resume:
            async for event in self._resume(body.resume):
                yield event
        if isinstance(message, ag.UserMessage):
            async for event in self._answer(message):
                yield event
        elif not body.resume:
            for event in self._news():
                yield event
        for event in self._translator.settle(await waiting.call(agent.writes, self._thread_id)):
            yield event
        confirmation = await waiting.call(agent.confirmation, self._thread_id)
        yield ag.RunFinishedEvent(
            thread_id=body.thread_id, run_id=body.run_id, result=self._result, outcome=_outcome(confirmation)
        )

    def _news(self) -> Iterator[ag.BaseEvent]:
        """What the thread ends with and the client lacks: the outcome of an approval, or staff's replies."""
        said = wording.said_by_us(self._transcript)
        shown = Counter(
            each.content or "" for each in self._body.messages if isinstance(each, ag.AssistantMessage)
        )
        lacking = Counter(said) - shown
        news: list[str] = []
        while said and lacking[said[-1]] > 0:
            lacking[said[-1]] -= 1
            news.append(said.pop())
        self._transcript = []  # They are told only once.
        for text in reversed(news):
            yield from self._translator.say(text)

    async def _resume(self, entries: list[ag.ResumeEntry]) -> Events:
        entry = entries[0]
        asked = [each.get("confirmation") for each in self._transcript]
        if len(entries) > 1 or entry.interrupt_id not in asked:
            raise Refusal(404, "not_found", "There is no such interrupt. Only staff decide an approval.")
        is_yes = _is_yes(entry)
        replied = _reply_to(entry.interrupt_id, self._transcript)
        if replied is not None:  # A resume may be sent twice.
            if read_consent(replied, "") != ("yes" if is_yes else "no") and entry.status != "cancelled":
                raise Refusal(409, "already_answered", "That question has been answered otherwise.")
            for news in self._news():
                yield news
            return
        result = await confirm_turn(self._caller, entry.interrupt_id, is_yes)
        for news in self._news() if self._keeps_history else ():
            yield news
        async for event in self._follow(RunEvents(self._caller, *address_of(result["run_id"]), until=0)):
            yield event

    async def _answer(self, message: ag.UserMessage) -> Events:
        caller = self._caller
        text, blocks = _parts_of(message)
        run_id = keyed_run_id(caller.user_id, self._thread_id, message.id, text)
        is_new = await waiting.call(caller.service.runs.get, self._thread_id, run_id) is None
        if not is_new and self._body.resume:
            return
        if is_new and (confirmation := await waiting.call(caller.agent.confirmation, self._thread_id)):
            raise Refusal(
                409, "interrupted", f"Answer the interrupt {confirmation['id']} with `resume` first."
            )
        files = await customers_files(caller, blocks)
        events = await start_turn(caller, text, thread_id=self._thread_id, key=message.id, attachments=files)
        if is_new and self._keeps_history:
            for news in self._news():
                yield news
        async for event in self._follow(events):
            yield event

    async def _follow(self, run: RunEvents) -> Events:
        while (events := await run.read()) is not None:
            if not events:
                yield None
            for _, event in events:
                for translated in self._translator.translate(event):
                    yield translated
        result = run.ending()
        self._result = {key: result[key] for key in ("success", "writes", "approvals", "citations")}
        if result["answer"] is None:
            for translated in self._translator.say(wording.in_place_of_an_answer(result)):
                yield translated


def _outcome(confirmation: Confirmation | None) -> ag.RunFinishedOutcome:
    """An approval is no interrupt: the client could not answer it, and could send nothing until it had."""
    if confirmation is None:
        return ag.RunFinishedSuccessOutcome()
    interrupt = ag.Interrupt(
        id=confirmation["id"],
        reason="confirmation",
        message=confirmation["question"],
        response_schema=_YES_OR_NO,
    )
    return ag.RunFinishedInterruptOutcome(interrupts=[interrupt])


def _is_yes(entry: ag.ResumeEntry) -> bool:
    if entry.status == "cancelled":
        return False
    match entry.payload:
        case {"editedArgs": dict()}:
            raise Refusal(422, "invalid", "A confirmation cannot be edited. Decline it, and ask again.")
        case {"approved": bool(approved)} | bool(approved):
            return approved
    raise Refusal(422, "invalid", 'The payload must be {"approved": true} or {"approved": false}.')


def _reply_to(confirmation_id: str, transcript: list[Message]) -> str | None:
    """What the customer said after that question was last asked."""
    reply = None
    for message in reversed(transcript):
        if message.get("confirmation") == confirmation_id:
            break
        if message["role"] == "user":
            reply = message["content"]
    return reply


def _parts_of(message: ag.UserMessage) -> tuple[str, list[JsonObject]]:
    """Its text, and its files as content blocks."""
    if isinstance(message.content, str):
        return message.content, []
    texts = []
    blocks = []
    for part in message.content:
        if isinstance(part, ag.TextPart):
            texts.append(part.text)
        elif isinstance(part.source, ag.FileSource):
            raise Refusal(422, "invalid", "A provider's file cannot be read; send the data as base64.")
        else:
            blocks.append({"type": "file", "data": part.source.value, "metadata": part.metadata})
    text = "\n".join(texts)
    return NO_TEXT if blocks and not text.strip() else text, blocks


def router(service: Service) -> APIRouter:
    routes = router_for(service, ANY_PRINCIPAL, UploadRoute)
    routes.post("/v1/agui", responses={200: EVENT_STREAM})(agui)
    return routes
