"""Finding the thread and the run for a client that sends its whole conversation each time, and no ids.

The client's history only tells us where it stands. What the model reads is the thread as we stored it.

- A request that follows one of our replies goes on in that reply's thread.
- The same request again, as a retry or "regenerate" sends it, gets the same run.
- Another request after the same reply, such as an edited message, gets a copy of the thread up to there. No
  question is open on the copy, so a "no" that is edited into a "yes" runs nothing.

All of this blocks.
"""

import time
from dataclasses import dataclass, replace

from ....agent import BaseAgent
from ....messages import Message
from ....store.exchanges import Exchange
from ...ids import derived_id, keyed_run_id
from ..wording import said_by_us
from .transcript import Chat

#: An opening message that comes again within this time is a retry. Later it begins a new conversation.
RETRY_SECONDS = 600
MAX_COMPARED_EXCHANGES = 10

_UNDER_WAY = {"done", "unknown", "awaiting_approval", "awaiting_customer"}


@dataclass(frozen=True, slots=True)
class Place:
    """Where a request is answered."""

    exchange: Exchange
    #: What the thread begins with, if the exchange opens it.
    history: list[Message] | None
    #: What the agent or its staff have said since the client's last reply.
    news: list[str]
    #: The request has been carried out, and its sender may have meant a new one.
    was_done_earlier: bool


class Conversation:
    def __init__(self, agent: BaseAgent, chat: Chat) -> None:
        self._agent = agent
        self._table = agent.runs.exchanges
        self._chat = chat

    def place(self) -> Place:
        """Workers that get the same request at once find the same place."""
        chat = self._chat
        parent = self._parent()
        transcript = self._transcript(parent) if parent else []
        parent = parent if transcript else None
        twin = self._table.by_request(chat.user_id, chat.request)
        statuses = self._write_statuses(twin) if twin else set()
        if twin is not None and (statuses & _UNDER_WAY or self._is_a_retry(twin, parent, statuses)):
            exchange = twin
        else:
            exchange = self._new_exchange(parent, transcript, twin)
        history = None
        if parent is None:
            history = chat.quoted()
        elif parent.thread_id != exchange.thread_id:
            history = transcript[: exchange.news_to]
        news = said_by_us(transcript[exchange.news_from : exchange.news_to]) if history is None else []
        return Place(exchange, history, news, "done" in statuses and self._may_be_new(exchange, parent))

    def _may_be_new(self, twin: Exchange, parent: Exchange | None) -> bool:
        """Whether the same request could as well open a new conversation, or follow a later reply."""
        if parent is None:
            return self._is_past(twin)
        return parent.id != twin.parent_id or time.time() - twin.created_at > RETRY_SECONDS

    def late_news(self, exchange: Exchange, answer: str | None) -> tuple[list[str], int] | None:
        """What else was said while the run went on, and the thread's length. None for a past reply."""
        if self._table.is_continued(exchange):
            return None
        transcript = self._transcript(exchange)
        return [text for text in said_by_us(transcript[exchange.news_to :]) if text != answer], len(
            transcript
        )

    def note_reply(self, exchange: Exchange, reply: str, delivered: int) -> None:
        self._table.finish(exchange.id, delivered, self._chat.ending(reply))

    def _transcript(self, exchange: Exchange) -> list[Message]:
        thread = self._agent.read_thread(exchange.thread_id)
        return thread["messages"] if thread and thread["user_id"] == self._chat.user_id else []

    def _parent(self) -> Exchange | None:
        """The exchange whose reply the user is answering."""
        chat = self._chat
        ending = chat.previous_ending
        if chat.previous is None or ending is None:
            return None
        exact = self._table.by_request(chat.user_id, chat.previous.request)
        if exact is not None and exact.ending in ("", ending):
            return exact
        return next(filter(self._leads_here, self._table.by_ending(chat.user_id, ending)), exact)

    def _leads_here(self, candidate: Exchange) -> bool:
        """Many conversations end with "yes" and "Done", so the earlier exchanges must agree too."""
        chat: Chat | None = self._chat
        exchange: Exchange | None = candidate
        for _ in range(MAX_COMPARED_EXCHANGES):
            if chat is None or chat.previous is None or exchange is None:
                break
            if exchange.ending != chat.previous_ending:
                return False
            chat = chat.previous
            exchange = self._table.get(exchange.parent_id)
        return True

    def _run_id(self, exchange: Exchange) -> str:
        return keyed_run_id(exchange.user_id, exchange.thread_id, exchange.id, self._chat.text)

    def _write_statuses(self, exchange: Exchange) -> set[str]:
        """The thread has the latest status, but only of its latest writes. The run's result has the rest."""
        run_id = self._run_id(exchange)
        record = self._agent.runs.get(exchange.thread_id, run_id)
        at_the_time = record["result"]["writes"] if record and record["result"] else []
        now = [write for write in self._agent.writes(exchange.thread_id) if write["run_id"] == run_id]
        settled = [write for write in at_the_time if write["status"] in ("done", "unknown")]
        return {write["status"] for write in (*now, *settled)}

    def _is_past(self, exchange: Exchange) -> bool:
        return time.time() - exchange.created_at > RETRY_SECONDS or self._table.is_continued(exchange)

    def _is_a_retry(self, twin: Exchange, parent: Exchange | None, write_statuses: set[str]) -> bool:
        """Whether a request that has written nothing gets its earlier answer. A failure is tried again."""
        record = self._agent.runs.get(twin.thread_id, self._run_id(twin))
        if record is not None and record["status"] == "running":
            return True
        result = record["result"] if record else None
        if result is not None and not result["success"] and not write_statuses:
            return False
        return not self._is_past(twin) if parent is None else twin.parent_id == parent.id

    def _new_exchange(
        self, parent: Exchange | None, transcript: list[Message], twin: Exchange | None
    ) -> Exchange:
        parent_id = parent.id if parent else ""
        exchange_id = derived_id(self._chat.request, parent_id, twin.id if twin else None)
        seen = parent.delivered if parent else 0
        on_a_new_thread = Exchange(
            id=exchange_id,
            user_id=self._chat.user_id,
            thread_id=f"chat-{exchange_id}",
            parent_id=parent_id,
            request=self._chat.request,
            news_from=seen,
            news_to=seen,
            runs=True,
            delivered=seen,
            ending="",
            created_at=time.time(),
        )
        if parent is not None and (
            stored := self._table.add(self._after(parent, on_a_new_thread, transcript))
        ):
            return stored
        return self._table.add(on_a_new_thread) or on_a_new_thread

    def _after(self, parent: Exchange, exchange: Exchange, transcript: list[Message]) -> Exchange:
        """A yes counts only for a question that this client shows, so one that it lacks is asked first."""
        following = replace(exchange, thread_id=parent.thread_id, news_to=len(transcript))
        confirmation = self._agent.confirmation(parent.thread_id)
        if confirmation is None:
            return following
        asked_at = [
            at for at, each in enumerate(transcript) if each.get("confirmation") == confirmation["id"]
        ]
        if not asked_at or self._chat.shows(transcript[asked_at[-1]]["content"]):
            return following
        return replace(following, news_from=min(following.news_from, asked_at[-1]), runs=False)
