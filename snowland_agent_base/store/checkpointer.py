"""A GraphAgent's checkpointer, and the ledger that goes with it. Both open on first use."""

import os
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

from ..core.errors import ConfigurationError, LedgerError, SnowlandError, describe, require
from ..core.plain import JsonObject
from . import savers
from .database import Database, Postgres, Sqlite, open_database, retry_while_locked
from .heads import Saved
from .ledger import Ledger
from .savers import Saver, is_a

if TYPE_CHECKING:
    from langgraph.checkpoint.base import CheckpointTuple

T = TypeVar("T")

CHANNEL = "snowland"
_NO_LEDGER = (
    "The ledger cannot live in a {}, so approvals and effects are kept in this process only, and a restart "
    "or a second worker could repeat a write. Pass ledger='sqlite:///ledger.db' or a postgresql:// URL."
)


class Checkpointer:
    def __init__(self, checkpointer: object, ledger: object) -> None:
        self._lock = threading.RLock()
        self._given_ledger = ledger
        #: Whether no storage was named, so that a parent graph's may be used.
        self.is_default = checkpointer is None
        self._choose(checkpointer, ledger)

    def _choose(self, checkpointer: object, ledger: object) -> None:
        is_location = isinstance(checkpointer, str | os.PathLike)
        _check_kinds(None if is_location else checkpointer, ledger)
        #: The user's saver.
        self._given = None if is_location else cast("Saver | None", checkpointer)
        #: Set where we open and close the saver that we call.
        self._database = open_database(cast(str, checkpointer)) if is_location else None
        #: The saver's database, if the ledger was put there.
        self._behind: Database | None = None
        self._saver: Saver | None = None
        self._pid = 0
        self.keeps_only_latest = savers.keeps_only_latest(checkpointer)
        self._needs_heads = self._given is not None and not savers.orders_by_id(self._given)
        # Nothing waits for I/O then, so async runs need no worker thread.
        self.in_memory = ledger is None and type(checkpointer).__name__ in ("NoneType", "InMemorySaver")
        self._owns_ledger = not isinstance(ledger, Ledger)
        self._ledger = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(cast(str, ledger))
        self._serde = self._given.serde if self._given else None
        self._cipher = getattr(self._serde, "cipher", None)
        can_hold_ledger = is_a(self._given, "InMemorySaver", "SqliteSaver", "BasePostgresSaver")
        if ledger is None and self._given is not None and not can_hold_ledger:
            warnings.warn(_NO_LEDGER.format(type(checkpointer).__name__), stacklevel=4)

    @property
    def is_one_sqlite_file(self) -> bool:
        return isinstance(self._database, Sqlite) and self._given_ledger is None

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            # Found without the lock: this may wait for an event loop that is itself waiting for the lock.
            database = self._database or self._database_behind()
            with self._lock:
                if self._ledger is None:
                    self._behind = database
                    self._ledger = self._new_ledger(database)
        if self._cipher is not None:
            self._ledger.sealer.cipher = self._cipher
        return self._ledger

    def _database_behind(self) -> Database | None:
        return _guarded(partial(savers.database_behind, self._given))

    def _new_ledger(self, database: Database | None) -> Ledger:
        if database is not None or self._given is None:
            return Ledger(database)
        # Agents that share a saver in memory must share its ledger too.
        shared: Ledger = vars(self._given).setdefault("_snowland_ledger", Ledger())
        return shared

    @property
    def saver(self) -> Saver:
        return self.open() if self._given is None else self._given

    def adopt(self, saver: Saver) -> bool:
        """Use a parent graph's saver from now on, unless threads are kept elsewhere already."""
        with self._lock:
            if self._given is None and self._saver is None:
                self._choose(saver, self._given_ledger)
            return self._given is saver

    def beside(self, saver: Saver) -> "Checkpointer":
        """One for another saver, with the same `ledger=`."""
        return Checkpointer(saver, self._given_ledger)

    def is_on(self, saver: object) -> bool:
        return saver is not None and saver in (self._given, self._saver)

    def open(self) -> Saver:
        """The saver that we call."""
        saver = self._saver
        if saver is not None and self._pid == os.getpid():
            return saver
        self.ledger.install()  # This refuses a newer database before anything is changed.
        if self._database is None and savers.is_replaced_by_our_own(self._given):
            database = self._behind or self._database_behind()
            with self._lock:
                self._database = self._database or database
        with self._lock:
            # Of what a forked child inherits, only a pool of connections is unusable.
            if self._saver is None or (self._pid != os.getpid() and isinstance(self._database, Postgres)):
                self._saver = _guarded(self._new_saver)
            self._pid = os.getpid()
            return self._saver

    def _new_saver(self) -> Saver:
        database = self._database
        if isinstance(database, Postgres):
            kind = require("langgraph.checkpoint.postgres", "postgres").PostgresSaver
            database.exclusively(lambda connection: kind(connection).setup())
            saver = kind(database.pool, serde=self._serde)
            saver.lock = nullcontext()  # With a pool, its lock only makes queries queue.
            return cast("Saver", saver)
        if isinstance(database, Sqlite):
            from .sqlite_saver import ReopeningSqliteSaver

            return ReopeningSqliteSaver(Sqlite(database.path), self._serde)
        from langgraph.checkpoint.memory import InMemorySaver

        return InMemorySaver() if self._given is None else self._given

    def latest(self, thread_id: str) -> Saved | None:
        found = self._read(thread_id, None)
        if found is None or not self._needs_heads:
            return found
        head = self.ledger.heads.get(thread_id)
        return head if head is not None and head.id >= found.id else found

    def get(self, thread_id: str, checkpoint_id: str) -> Saved | None:
        found = self.latest(thread_id) if self.keeps_only_latest else self._read(thread_id, checkpoint_id)
        return found if found is not None and found.id == checkpoint_id else None

    def _read(self, thread_id: str, checkpoint_id: str | None) -> Saved | None:
        found = cast("CheckpointTuple | None", self._call("get_tuple", _address(thread_id, checkpoint_id)))
        if found is None:
            return None
        record = found.checkpoint["channel_values"].get(CHANNEL)
        if isinstance(record, bytes):
            record = record.decode()
        if not isinstance(record, str):
            raise LedgerError(
                f"Thread {thread_id!r} in this checkpointer belongs to another graph; use another id."
            )
        parent_id = (found.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        return Saved(found.checkpoint["id"], parent_id, found.checkpoint["ts"], record)

    def put(self, thread_id: str, saved: Saved, step: int) -> None:
        # A saver may store text as it is, past its serializer, which is what encrypts. Bytes never are.
        is_plain = self._serde is None or type(self._serde).__name__ == "JsonPlusSerializer"
        checkpoint = {
            "v": 4,
            "id": saved.id,
            "ts": saved.saved_at,
            "channel_values": {CHANNEL: saved.record if is_plain else saved.record.encode()},
            "channel_versions": {CHANNEL: saved.id},
            "versions_seen": {},
            "updated_channels": [CHANNEL],
        }
        metadata = {"source": "loop", "step": step, "parents": {}}
        self._call("put", _address(thread_id, saved.parent_id), checkpoint, metadata, {CHANNEL: saved.id})
        if self._needs_heads:
            self.ledger.heads.advance(thread_id, saved)

    def delete(self, thread_id: str) -> None:
        if is_a(self._given, "ShallowPostgresSaver"):  # It has no `delete_thread` of its own.
            database = self._behind or self._database_behind()
            assert database is not None
            for table in ("checkpoints", "checkpoint_blobs"):
                database.run(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))
        else:
            self._call("delete_thread", thread_id)
        if self._needs_heads:
            self.ledger.heads.forget(thread_id)

    def _call(self, method: str, *args: object) -> object:
        """Call the saver, blocking, whether it is sync or async. Each of our calls is safe to repeat."""
        return _guarded(partial(self._persist, partial(savers.dispatch, self.open(), method, args)))

    def _persist(self, work: Callable[[], T]) -> T:
        database = self._database or self.ledger.database
        if not isinstance(database, Postgres):
            return retry_while_locked(work)
        try:
            return database.persist(work)
        except LedgerError as error:
            if self._database is not None or 'relation "checkpoint' not in str(error):
                raise
        # The user's saver has not been set up.
        database.exclusively(lambda _: savers.dispatch(self._saver, "setup", ()))
        return database.persist(work)

    def close(self) -> None:
        with self._lock:
            if self._database is not None and self._database.shared:
                own_connection = getattr(self._saver, "database", None)
                self._saver = None
                if own_connection is not None:
                    own_connection.close()
                self._database.close()
            if self._ledger is not None and self._owns_ledger:
                self._ledger.close()


def _check_kinds(saver: object, ledger: object) -> None:
    if saver is not None and not is_a(saver, "BaseCheckpointSaver"):
        raise ConfigurationError(
            "`checkpointer` must be a LangGraph saver, sqlite:///file.db or postgresql://host/db; got "
            f"{type(saver).__name__}. (from_conn_string gives a context manager: enter it first.)"
        )
    if savers.would_never_commit(saver):
        raise ConfigurationError("The saver's connection would never commit: connect with autocommit=True.")
    if not isinstance(ledger, Ledger | str | os.PathLike | None):
        raise ConfigurationError(
            "`ledger` must be a Ledger, sqlite:///file.db or postgresql://host/db; "
            f"got {type(ledger).__name__}."
        )


def _address(thread_id: str, checkpoint_id: str | None) -> JsonObject:
    address = {"thread_id": thread_id, "checkpoint_ns": ""}
    if checkpoint_id:
        address["checkpoint_id"] = checkpoint_id
    return {"configurable": address}


def _guarded(work: Callable[[], T]) -> T:
    try:
        return work()
    except SnowlandError:
        raise
    except Exception as error:
        hint = " Connect with check_same_thread=False." if "same thread" in str(error) else ""
        raise LedgerError(f"The checkpointer cannot be used: {describe(error)}{hint}") from error
