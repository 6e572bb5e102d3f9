"""A GraphAgent's checkpointer, and the ledger that goes with it. Both open on first use."""

import os
import threading
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

from ..core.errors import ConfigurationError, LedgerError, SnowlandError, describe, require
from .database import Database, Postgres, Sqlite, open_database, retry_while_locked
from .ledger import Ledger
from .savers import database_behind, dispatch, is_a, is_replaced_by_our_own

_NO_LEDGER = (
    "The ledger cannot live in a {}, so approvals and effects are kept in this process only, and a restart "
    "or a second worker could repeat a write. Pass ledger='sqlite:///ledger.db' or a postgresql:// URL."
)


class Checkpointer:
    def __init__(self, checkpointer: Any, ledger: Any) -> None:
        self._lock = threading.RLock()
        self._given: Any = None  # The user's saver.
        self._database: Database | None = None  # Set where we open and close the saver that we call.
        self._behind: Database | None = None  # The saver's database, if the ledger was put there.
        self._saver: Any = None
        self._pid = 0
        if isinstance(checkpointer, str | os.PathLike):
            self._database = open_database(checkpointer)
        elif checkpointer is None or is_a(checkpointer, "BaseCheckpointSaver"):
            self._given = checkpointer
        else:
            raise ConfigurationError(
                "`checkpointer` must be a LangGraph saver, sqlite:///file.db or postgresql://host/db; got "
                f"{type(checkpointer).__name__}. (from_conn_string gives a context manager: enter it first.)"
            )
        if is_a(checkpointer, "BasePostgresSaver") and not getattr(checkpointer.conn, "autocommit", True):
            raise ConfigurationError(
                "The saver's connection would never commit: connect with autocommit=True."
            )
        if not isinstance(ledger, Ledger | str | os.PathLike | None):
            raise ConfigurationError(
                "`ledger` must be a Ledger, sqlite:///file.db or postgresql://host/db; "
                f"got {type(ledger).__name__}."
            )
        self.keeps_only_latest = "Shallow" in type(checkpointer).__name__
        # Nothing waits for I/O then, so async runs need no worker thread.
        self.in_memory = ledger is None and type(checkpointer).__name__ in ("NoneType", "InMemorySaver")
        self._owns_ledger = not isinstance(ledger, Ledger)
        self._ledger = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)
        self._cipher = getattr(getattr(checkpointer, "serde", None), "cipher", None)
        supported = ("InMemorySaver", "SqliteSaver", "BasePostgresSaver")
        if ledger is None and self._given is not None and not is_a(self._given, *supported):
            warnings.warn(_NO_LEDGER.format(type(checkpointer).__name__), stacklevel=3)

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            # Found without the lock: this may wait for an event loop that is itself waiting for the lock.
            database = self._database or self._guarded(database_behind, self._given)
            with self._lock:
                if self._ledger is None:
                    self._behind, self._ledger = database, self._new_ledger(database)
        if self._cipher is not None:
            self._ledger.sealer.cipher = self._cipher
        return self._ledger

    def _new_ledger(self, database: Database | None) -> Ledger:
        if database is not None or self._given is None:
            return Ledger(database)
        # Agents that share a saver in memory must share its ledger too.
        shared: Ledger = vars(self._given).setdefault("_snowland_ledger", Ledger())
        return shared

    @property
    def saver(self) -> Any:
        return self.open() if self._given is None else self._given

    def open(self) -> Any:
        """The saver that we call."""
        if self._saver is None or self._pid != os.getpid():
            self.ledger.install()  # Refuses a newer database before anything is changed.
            if self._database is None and is_replaced_by_our_own(self._given):
                database = self._behind or self._guarded(database_behind, self._given)
                with self._lock:
                    self._database = self._database or database
            with self._lock:
                # Of what a forked child inherits, only a pool of connections is unusable.
                if self._saver is None or (self._pid != os.getpid() and isinstance(self._database, Postgres)):
                    self._saver = self._guarded(self._new_saver)
                self._pid = os.getpid()
        return self._saver

    def _new_saver(self) -> Any:
        database, serde = self._database, getattr(self._given, "serde", None)
        if isinstance(database, Postgres):
            kind = require("langgraph.checkpoint.postgres", "postgres").PostgresSaver
            database.exclusively(lambda connection: kind(connection).setup())
            saver = kind(database.pool, serde=serde)
            saver.lock = nullcontext()  # With a pool, its lock only makes queries queue.
            return saver
        if isinstance(database, Sqlite):
            from .sqlite_saver import ReopeningSqliteSaver

            return ReopeningSqliteSaver(Sqlite(database.path), serde)
        from langgraph.checkpoint.memory import InMemorySaver

        return InMemorySaver() if self._given is None else self._given

    def call(self, method: str, *args: Any) -> Any:
        """Call the saver, blocking, whether it is sync or async. Each of our calls is safe to repeat."""
        return self._guarded(self._persist, partial(dispatch, self.open(), method, args))

    def _guarded(self, function: Any, *args: Any) -> Any:
        try:
            return function(*args)
        except SnowlandError:
            raise
        except Exception as error:
            hint = " Connect with check_same_thread=False." if "same thread" in str(error) else ""
            raise LedgerError(f"The checkpointer cannot be used: {describe(error)}{hint}") from error

    def _persist(self, work: Any) -> Any:
        database = self._database or self.ledger.database
        if not isinstance(database, Postgres):
            return retry_while_locked(work)
        try:
            return database.persist(work)
        except LedgerError as error:
            if self._database is not None or 'relation "checkpoint' not in str(error):
                raise
        database.exclusively(lambda _: dispatch(self._saver, "setup", ()))  # The user's was not set up.
        return database.persist(work)

    def close(self) -> None:
        with self._lock:
            if self._database is not None and self._database.shared:
                saver, self._saver = self._saver, None
                if saver is not None and isinstance(self._database, Sqlite):
                    saver.database.close()
                self._database.close()
            if self._ledger is not None and self._owns_ledger:
                self._ledger.close()
