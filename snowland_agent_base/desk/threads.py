"""Working on a thread from outside any turn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from ..core.errors import InputError
from ..core.redacting import masked_fields
from ..state.config import Config
from ..state.records import Event
from ..state.run import Run, broadcast, current_run
from ..state.store import Opening, Session, Store
from ..store import Ledger
from ..store.durable import DurableStore
from ..store.memory import MemoryStore


def ledger_of(store: Store) -> Ledger:
    """The kernel's `Store` leaves out the tables that only the desk uses."""
    assert isinstance(store, DurableStore | MemoryStore)
    return store.ledger


def _run_holding(config: Config, thread_id: str) -> Run | None:
    """The run whose own tool or rule is calling. To wait for its thread would be to wait for ever."""
    run = current_run()
    if run is None or run.thread_id != thread_id or run.root.turn.next in ("paused", "done"):
        return None
    return run if any(each.config is config for each in run.lineage()) else None


@asynccontextmanager
async def existing_thread(config: Config, store: Store, thread_id: str) -> AsyncIterator[Session]:
    if run := _run_holding(config, thread_id):
        yield run.session
        return
    async with await store.open(Opening(thread_id, None, config.agent.thread_wait_seconds)) as session:
        if not session.thread.messages and not session.thread.turns:
            raise InputError(f"There is no thread {thread_id!r}.")
        yield session


async def announce(config: Config, session: Session, kind: str, **fields: object) -> None:
    """Store the thread as it now stands, and tell the listeners what has happened to it."""
    thread = session.thread
    address = {"run_id": None, "thread_id": thread.id, "user_id": thread.user_id, "agent": config.agent.name}
    if kind not in ("post", "notice"):  # These are said to the customer, and so stay whole.
        fields = masked_fields(kind, fields, config.redactors)
    event = cast(Event, {"type": kind, **address, **fields})
    session.recorder.record(event)
    if not _run_holding(config, thread.id):  # A run stores its thread itself, between its steps.
        await session.save()
    broadcast(config.listeners, event)
