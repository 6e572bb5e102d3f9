"""A GraphAgent's checkpointer, and the ledger that goes with it. Both open on first use."""

import asyncio
import os
import threading
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

from ..core import waiting
from ..core.errors import ConfigurationError, LedgerError, SnowlandError, describe, require
from ..ledger import Ledger
from ..ledger.database import Database, Postgres, Sqlite, open_database, retry_while_locked

_NO_LEDGER = (
    "The ledger cannot live in a {}, so approvals and effects are kept in this process only, and a restart "
    "or a second worker could repeat a write. Pass ledger='sqlite:///ledger.db' or a postgresql:// URL."
)


def _is(saver: Any, *names: str) -> bool:
    """By name, so that no saver's package has to be installed for the others."""
    return any(kind.__name__.removeprefix("Async") in names for kind in type(saver).__mro__)


class Storage:
    def __init__(self, checkpointer: Any, ledger: Any) -> None:
        self._lock = threading.RLock()
        self._given: Any = None  # The user's saver.
        self._database: Database | None = None  # Set where we open and close the saver that we call.
        self._saver: Any = None
        self._pid = 0
        if isinstance(checkpointer, str | os.PathLike):
            self._database = open_database(checkpointer)
        elif checkpointer is None or _is(checkpointer, "BaseCheckpointSaver"):
            self._given = checkpointer
        else:
            raise ConfigurationError(
                "`checkpointer` must be a LangGraph saver, sqlite:///file.db or postgresql://host/db; got "
                f"{type(checkpointer).__name__}. (from_conn_string gives a context manager: enter it first.)"
            )
        if _is(checkpointer, "BasePostgresSaver") and not getattr(checkpointer.conn, "autocommit", True):
            raise ConfigurationError("The saver's connection would never commit: connect with autocommit=True.")
        self.keeps_only_latest = "Shallow" in type(checkpointer).__name__
        # Nothing waits for I/O then, so async runs need no worker thread.
        self.in_memory = ledger is None and type(checkpointer).__name__ in ("NoneType", "InMemorySaver")
        self._owns_ledger = not isinstance(ledger, Ledger)
        self._ledger = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)
        supported = ("InMemorySaver", "SqliteSaver", "BasePostgresSaver")
        if ledger is None and self._given is not None and not _is(self._given, *supported):
            warnings.warn(_NO_LEDGER.format(type(checkpointer).__name__), stacklevel=3)

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            # Found without the lock: this may wait for an event loop that is itself waiting for the lock.
            database = self._database or self._guarded(_database_behind, self._given)
            with self._lock:
                self._ledger = self._ledger or self._new_ledger(database)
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
            self.ledger._install()  # Refuses a newer database before anything is changed.
            if self._database is None and _has_sync_twin(self._given):
                database = self._guarded(_database_behind, self._given)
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
        return self._guarded(self._persist, partial(self._dispatch, self.open(), method, args))

    def _guarded(self, function: Any, *args: Any) -> Any:
        try:
            return function(*args)
        except SnowlandError:
            raise
        except Exception as error:
            hint = " Connect with check_same_thread=False." if "same thread" in str(error) else ""
            raise LedgerError(f"The checkpointer cannot be used: {describe(error)}{hint}") from error

    def _persist(self, work: Any) -> Any:
        database = self._database or self.ledger._database
        if not isinstance(database, Postgres):
            return retry_while_locked(work)
        try:
            return database.persist(work)
        except LedgerError as error:
            if self._database is not None or 'relation "checkpoint' not in str(error):
                raise
        database.exclusively(lambda _: self._dispatch(self._saver, "setup", ()))  # The user's was not set up.
        return database.persist(work)

    def _dispatch(self, saver: Any, method: str, args: tuple[Any, ...]) -> Any:
        loop = getattr(saver, "loop", None)
        if method == "setup" and loop is not None:
            return _on_loop(loop, saver.setup())
        if loop is None or _can_wait_on(loop):
            try:
                return getattr(saver, method)(*args)
            except NotImplementedError:
                pass
        return _on_loop(loop, getattr(saver, f"a{method}")(*args))

    def close(self) -> None:
        with self._lock:
            if self._database is not None and self._database.shared:
                saver, self._saver = self._saver, None
                if saver is not None and isinstance(self._database, Sqlite):
                    saver.database.close()
                self._database.close()
            if self._ledger is not None and self._owns_ledger:
                self._ledger.close()


def _has_sync_twin(saver: Any) -> bool:
    """A stock async saver is tied to one event loop, which a sync call may be blocking, or which may have
    ended. Its sync twin on the same database works from anywhere. A subclass is always called itself."""
    kind = type(saver)
    is_stock = kind.__module__.startswith("langgraph.checkpoint.")
    return is_stock and kind.__name__ in ("AsyncSqliteSaver", "AsyncPostgresSaver")


def _can_wait_on(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop is not asyncio._get_running_loop()


def _on_loop(loop: asyncio.AbstractEventLoop | None, coroutine: Any) -> Any:
    """Finish an async saver's call on its own loop or, if that is stopped or would deadlock, on ours."""
    if loop is not None and _can_wait_on(loop):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    return waiting.finish(waiting.wait(coroutine))


def _database_behind(saver: Any) -> Database | None:
    """Our own way into a saver's database. None if that is in memory or of another kind."""
    if _is(saver, "BasePostgresSaver"):
        return _postgres_behind(saver.conn)
    path = _sqlite_file(saver) if _is(saver, "SqliteSaver") else ""
    return Sqlite(path) if path else None


def _sqlite_file(saver: Any) -> str:
    async def ask() -> Any:
        if saver.conn._connection is None:  # aiosqlite connects when it is first awaited.
            await saver.setup()
        return await saver.conn.execute_fetchall("PRAGMA database_list")

    if hasattr(saver, "loop"):  # Its connection, unlike its lock, serves any loop.
        return str(next(iter(_on_loop(None, ask())))[2])
    with saver.lock:
        return str(saver.conn.execute("PRAGMA database_list").fetchall()[0][2])


def _postgres_behind(connection: Any) -> Postgres:
    if not hasattr(connection, "conninfo"):
        password = {"password": connection.info.password} if connection.info.password else {}
        return Postgres(connection.info.dsn, **password)
    if callable(connection.conninfo) or callable(connection.kwargs):
        raise ConfigurationError("This pool works out its address as it goes; pass `ledger=` a URL as well.")
    options = {key: value for key, value in (connection.kwargs or {}).items() if key != "cursor_factory"}
    return Postgres(connection.conninfo or "", **options)
