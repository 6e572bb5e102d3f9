"""A thread as a chain of checkpoints in any LangGraph saver.

LangGraph stores a list channel whole at every step, so a thread's size grows with the square of its length.
Here a checkpoint holds one JSON record with only what is new, and names the checkpoint that it extends:

    {"format": 2, "user_id": ..., "base": <id or null>, "page": <bool>,
     "messages": [added since base], "keys": [the names of all entries], "state": {those that changed}}

Every 32nd record is a page: it extends the previous page, so a cold read skips the records in between.

A checkpoint's id is its lease's epoch, then a counter. Whatever a stalled run still manages to write
therefore sorts before the work of the run that took over, and nothing ever extends it.
"""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from ..core.errors import FormatVersionError, InputError, LedgerError
from ..core.plain import JsonObject, to_json
from ..core.text import storable
from ..messages import Message
from ..state.thread import Thread
from ..state.turn import Position
from . import codec, format_1
from .checkpointer import Checkpointer
from .heads import Saved

PAGE_LENGTH = 32


@dataclass
class StoredThread:
    """A thread, and how much of it is stored."""

    thread: Thread
    head: str | None = None
    #: The checkpoint before `head`.
    parent: str | None = None
    saved_at: str = ""
    page: str | None = None
    records_since_page: int = 0
    #: The list that is stored. If the thread has another one, its messages have been replaced.
    messages: list[Message] | None = None
    message_count: int = 0
    message_count_at_page: int = 0
    #: The entries as JSON, by which a change is noticed.
    entries: dict[str, str] = field(default_factory=dict)
    #: Where each open turn stood when it was stored.
    positions: list[Position] = field(default_factory=list)

    def advance(self, saved: Saved, is_page: bool) -> None:
        self.head = saved.id
        self.parent = saved.parent_id
        self.saved_at = saved.saved_at
        self.messages = self.thread.messages
        self.message_count = len(self.thread.messages)
        self.records_since_page += 1
        if is_page:
            self.page = saved.id
            self.records_since_page = 0
            self.message_count_at_page = self.message_count


class _Found(NamedTuple):
    saved: Saved
    record: JsonObject


def load(
    checkpointer: Checkpointer,
    thread_id: str,
    user_id: str | None,
    known: StoredThread | None = None,
    at: str | None = None,
) -> StoredThread:
    """Read a thread, or what it was `at` a checkpoint. With `known`, read only what has been added since."""
    chain: list[_Found] = []
    saved = checkpointer.latest(thread_id) if at is None else checkpointer.get(thread_id, at)
    if saved is None and at is not None:
        raise InputError(f"Thread {thread_id!r} has no checkpoint {at!r}.")
    while saved is not None:
        if known is not None and saved.id == known.head:
            return _replayed(known, chain)
        record = _record(saved.record, thread_id)
        chain.append(_Found(saved, record))
        if record["base"] is None:
            break
        saved = checkpointer.get(thread_id, record["base"])
        if saved is None:
            raise LedgerError(
                f"Thread {thread_id!r} has lost older checkpoints that its history builds on. "
                "Prune with the agent's prune(), never in the checkpointer itself."
            )
    return _replayed(StoredThread(Thread(thread_id, user_id)), chain)


def _record(text: str, thread_id: str) -> JsonObject:
    record: JsonObject = json.loads(text)
    if record["format"] > codec.FORMAT:
        raise FormatVersionError(
            f"Thread {thread_id!r} has format version {record['format']}, and this release reads up to "
            f"{codec.FORMAT}: upgrade snowland-agent-base to open it."
        )
    return record


def _replayed(stored: StoredThread, newest_first: list[_Found]) -> StoredThread:
    if not newest_first:
        return stored
    thread = stored.thread
    for saved, record in reversed(newest_first):
        if record["page"]:
            del thread.messages[stored.message_count_at_page if record["base"] else 0 :]
        thread.user_id = record["user_id"]
        if record["format"] == 1:
            _name_calls(record["messages"], first=len(thread.messages))
        thread.messages += record["messages"]
        entries = stored.entries | {name: to_json(entry) for name, entry in record["state"].items()}
        stored.entries = {name: entries[name] for name in record["keys"]}
        stored.advance(saved, record["page"])
    decoded = {name: json.loads(text) for name, text in stored.entries.items()}
    if newest_first[0].record["format"] == 1:
        decoded = format_1.upgraded(decoded)
    codec.decode_thread(decoded, thread)
    stored.positions = [turn.next for turn in thread.turns]
    return stored


def _name_calls(messages: list[Message], first: int) -> None:
    """Format 1 kept no ids of calls, and LangChain takes no tool message without one."""
    for index, message in enumerate(messages, first):
        if message["role"] == "tool":
            message["tool_call_id"] = f"call_{index}"


def save(checkpointer: Checkpointer, stored: StoredThread, epoch: int) -> None:
    """Store what has changed, if anything has."""
    thread = stored.thread
    entries = {name: to_json(entry) for name, entry in codec.encode_thread(thread).items()}
    is_append = thread.messages is stored.messages and not checkpointer.keeps_only_latest
    if is_append and entries == stored.entries and len(thread.messages) == stored.message_count:
        return
    is_page = not is_append or stored.records_since_page + 1 >= PAGE_LENGTH
    after_head = UUID(stored.head).int + 1 if stored.head else 0
    checkpoint_id = str(UUID(int=max(epoch << 64, after_head)))
    record = _record_text(stored, entries, is_append, is_page)
    saved = Saved(checkpoint_id, stored.head, datetime.now(UTC).isoformat(), record)
    checkpointer.put(thread.id, saved, step=len(thread.messages))
    stored.entries = entries
    stored.positions = [turn.next for turn in thread.turns]
    stored.advance(saved, is_page)


def _record_text(stored: StoredThread, entries: dict[str, str], is_append: bool, is_page: bool) -> str:
    if not is_append:
        base = None
        start = 0
    elif is_page:
        base = stored.page
        start = stored.message_count_at_page
    else:
        base = stored.head
        start = stored.message_count
    header = {
        "format": codec.FORMAT,
        "user_id": stored.thread.user_id,
        "base": base,
        "page": is_page,
        "messages": stored.thread.messages[start:],
        "keys": list(entries),
    }
    # The entries are JSON already, so they are spliced in rather than encoded a second time.
    changed = ",".join(
        f"{to_json(name)}:{text}"
        for name, text in entries.items()
        if is_page or text != stored.entries.get(name)
    )
    return storable(f'{to_json(header)[:-1]},"state":{{{changed}}}}}')
