"""A thread as a chain of checkpoints in any LangGraph saver.

LangGraph stores a list channel whole at every step, so a thread's size grows with the square of its length.
Here a checkpoint holds one JSON record with only what is new, and names the checkpoint that it extends:

    {"format": 1, "user_id": ..., "base": <id or null>, "page": <bool>,
     "messages": [added since base], "keys": [all state keys], "state": {those that changed}}

Every 32nd record is a page: it extends the previous page, so a cold read skips the records in between.

A checkpoint's id is its lease's epoch, then a counter. Whatever a stalled run still manages to write
therefore sorts before the work of the run that took over, and nothing ever extends it.
"""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from ..core.errors import FormatVersionError, LedgerError
from ..core.plain import plain, to_json
from ..core.state import Thread, Turn
from ..core.text import storable
from ..messages import Message
from .storage import Storage

FORMAT = 1
CHANNEL = "snowland"
PAGE_LENGTH = 32


@dataclass
class Log:
    """A thread, and how much of it is stored."""

    thread: Thread
    head: str | None = None
    saved_at: str = ""
    page: str | None = None
    since_page: int = 0
    messages: list[Message] | None = None  # The list that is stored; another one means "replaced".
    count: int = 0
    count_at_page: int = 0
    state: dict[str, str] = field(default_factory=dict)  # As JSON, to tell what has changed.

    def stored_turns(self) -> list[Turn]:
        return [json.loads(text) for key, text in self.state.items() if key not in ("variables", "notes")]

    def advance(self, checkpoint_id: str, saved_at: str, is_page: bool) -> None:
        self.head, self.saved_at = checkpoint_id, saved_at
        self.messages, self.count = self.thread.messages, len(self.thread.messages)
        self.since_page += 1
        if is_page:
            self.page, self.since_page, self.count_at_page = checkpoint_id, 0, self.count


def _config(thread_id: str, checkpoint_id: str | None = None) -> dict[str, Any]:
    address = {"thread_id": thread_id, "checkpoint_ns": ""}
    return {"configurable": address | {"checkpoint_id": checkpoint_id} if checkpoint_id else address}


def load(storage: Storage, thread_id: str, user_id: str | None, known: Log | None = None) -> Log:
    """Read a thread; with `known`, only what other workers have added since."""
    records: list[tuple[Any, dict[str, Any]]] = []
    found = storage.call("get_tuple", _config(thread_id))
    while found is not None and not (known and found.checkpoint["id"] == known.head):
        record = _record(found.checkpoint, thread_id)
        records.append((found.checkpoint, record))
        if record["base"] is None:
            found = None
        elif (found := storage.call("get_tuple", _config(thread_id, record["base"]))) is None:
            raise LedgerError(
                f"Thread {thread_id!r} has lost older checkpoints that its history builds on. "
                "Prune with the agent's prune(), never in the checkpointer itself."
            )
    log = known if known and found is not None else Log(Thread(thread_id, user_id))
    if records:
        _replay(log, records[::-1])
    return log


def _record(checkpoint: Any, thread_id: str) -> dict[str, Any]:
    text = checkpoint["channel_values"].get(CHANNEL)
    if not isinstance(text, str):
        raise LedgerError(
            f"Thread {thread_id!r} in this checkpointer belongs to another graph; use another id."
        )
    record: dict[str, Any] = json.loads(text)
    if record["format"] > FORMAT:
        raise FormatVersionError(
            f"Thread {thread_id!r} has format version {record['format']}, and this release reads up to "
            f"{FORMAT}: upgrade snowland-agent-base to open it."
        )
    return record


def _replay(log: Log, records: list[tuple[Any, dict[str, Any]]]) -> None:
    thread = log.thread
    for checkpoint, record in records:
        if record["page"]:
            del thread.messages[log.count_at_page if record["base"] else 0 :]
        thread.user_id = record["user_id"]
        thread.messages += record["messages"]
        changed = record["state"]
        log.state = {
            key: to_json(changed[key]) if key in changed else log.state[key] for key in record["keys"]
        }
        log.advance(checkpoint["id"], checkpoint["ts"], record["page"])
    state = {key: json.loads(text) for key, text in log.state.items()}
    thread.variables, thread.notes = state.pop("variables"), state.pop("notes")
    thread.turns = list(state.values())


def next_id(log: Log, epoch: int) -> str:
    return str(UUID(int=max(epoch << 64, UUID(log.head).int + 1 if log.head else 0)))


def save(storage: Storage, log: Log, checkpoint_id: str) -> None:
    thread = log.thread
    state = {"variables": to_json(plain(thread.variables)), "notes": to_json(thread.notes)}
    for turn in thread.turns:
        state[turn["id"]] = to_json(turn | {key: plain(dict(turn)[key]) for key in ("artifacts", "context")})
    appended = thread.messages is log.messages and not storage.keeps_only_latest
    if appended and state == log.state and len(thread.messages) == log.count:
        return
    is_page = not appended or log.since_page + 1 >= PAGE_LENGTH
    base, start = (log.page, log.count_at_page) if is_page else (log.head, log.count)
    header = {
        "format": FORMAT,
        "user_id": thread.user_id,
        "base": base if appended else None,
        "page": is_page,
        "messages": thread.messages[start if appended else 0 :],
        "keys": list(state),
    }
    changed = ",".join(
        f'"{key}":{text}' for key, text in state.items() if is_page or text != log.state.get(key)
    )
    checkpoint = {
        "v": 4,
        "id": checkpoint_id,
        "ts": datetime.now(UTC).isoformat(),
        "channel_values": {CHANNEL: storable(f'{to_json(header)[:-1]},"state":{{{changed}}}}}')},
        "channel_versions": {CHANNEL: checkpoint_id},
        "versions_seen": {},
        "updated_channels": [CHANNEL],
    }
    metadata = {"source": "loop", "step": len(thread.messages), "parents": {}}
    storage.call("put", _config(thread.id, log.head), checkpoint, metadata, {CHANNEL: checkpoint_id})
    log.state = state
    log.advance(checkpoint_id, str(checkpoint["ts"]), is_page)
