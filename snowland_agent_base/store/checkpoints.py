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

from ..core.errors import FormatVersionError, LedgerError
from ..core.plain import JsonObject, to_json
from ..core.text import storable
from ..messages import Message
from ..state.thread import Thread
from ..state.turn import Position
from . import codec, format_1
from .checkpointer import Checkpointer

CHANNEL = "snowland"
PAGE_LENGTH = 32


@dataclass
class StoredThread:
    """A thread, and how much of it is stored."""

    thread: Thread
    head: str | None = None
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

    def advance(self, checkpoint_id: str, saved_at: str, is_page: bool) -> None:
        self.head = checkpoint_id
        self.saved_at = saved_at
        self.messages = self.thread.messages
        self.message_count = len(self.thread.messages)
        self.records_since_page += 1
        if is_page:
            self.page = checkpoint_id
            self.records_since_page = 0
            self.message_count_at_page = self.message_count


class _Found(NamedTuple):
    checkpoint_id: str
    saved_at: str
    record: JsonObject


def _address(thread_id: str, checkpoint_id: str | None = None) -> JsonObject:
    address = {"thread_id": thread_id, "checkpoint_ns": ""}
    if checkpoint_id:
        address["checkpoint_id"] = checkpoint_id
    return {"configurable": address}


def load(
    checkpointer: Checkpointer, thread_id: str, user_id: str | None, known: StoredThread | None = None
) -> StoredThread:
    """Read a thread. With `known`, read only what other workers have added since."""
    chain: list[_Found] = []
    found = checkpointer.call("get_tuple", _address(thread_id))
    while found is not None:
        checkpoint = found.checkpoint
        if known is not None and checkpoint["id"] == known.head:
            return _replayed(known, chain)
        record = _record(checkpoint["channel_values"].get(CHANNEL), thread_id)
        chain.append(_Found(checkpoint["id"], checkpoint["ts"], record))
        if record["base"] is None:
            break
        found = checkpointer.call("get_tuple", _address(thread_id, record["base"]))
        if found is None:
            raise LedgerError(
                f"Thread {thread_id!r} has lost older checkpoints that its history builds on. "
                "Prune with the agent's prune(), never in the checkpointer itself."
            )
    return _replayed(StoredThread(Thread(thread_id, user_id)), chain)


def _record(text: object, thread_id: str) -> JsonObject:
    if not isinstance(text, str):
        raise LedgerError(
            f"Thread {thread_id!r} in this checkpointer belongs to another graph; use another id."
        )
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
    for checkpoint_id, saved_at, record in reversed(newest_first):
        if record["page"]:
            del thread.messages[stored.message_count_at_page if record["base"] else 0 :]
        thread.user_id = record["user_id"]
        thread.messages += record["messages"]
        entries = stored.entries | {name: to_json(entry) for name, entry in record["state"].items()}
        stored.entries = {name: entries[name] for name in record["keys"]}
        stored.advance(checkpoint_id, saved_at, record["page"])
    decoded = {name: json.loads(text) for name, text in stored.entries.items()}
    if newest_first[0].record["format"] == 1:
        decoded = format_1.upgraded(decoded)
    codec.decode_thread(decoded, thread)
    stored.positions = [turn.next for turn in thread.turns]
    return stored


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
    saved_at = datetime.now(UTC).isoformat()
    checkpoint = {
        "v": 4,
        "id": checkpoint_id,
        "ts": saved_at,
        "channel_values": {CHANNEL: _record_text(stored, entries, is_append, is_page)},
        "channel_versions": {CHANNEL: checkpoint_id},
        "versions_seen": {},
        "updated_channels": [CHANNEL],
    }
    metadata = {"source": "loop", "step": len(thread.messages), "parents": {}}
    checkpointer.call("put", _address(thread.id, stored.head), checkpoint, metadata, {CHANNEL: checkpoint_id})
    stored.entries = entries
    stored.positions = [turn.next for turn in thread.turns]
    stored.advance(checkpoint_id, saved_at, is_page)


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
