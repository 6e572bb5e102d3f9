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
        self._database: Database | None = None  # Set where the checkpointer is ours to open and close.
        self._saver: Any = None
        self._pid = 0
        if isinstance(checkpointer, str | os.PathLike):
            self._database = open_database(checkpointer)
        elif checkpointer is None or _is(checkpointer, "BaseCheckpointSaver"):
            self._saver = checkpointer
        else:
            raise ConfigurationError(
                "`checkpointer` must be a LangGraph saver, sqlite:///file.db or postgresql://host/db; got "
                f"{type(checkpointer).__name__}. (from_conn_string gives a context manager: enter it first.)"
            )
        self.keeps_only_latest = "Shallow" in type(checkpointer).__name__
        self._owns_ledger = not isinstance(ledger, Ledger)
        self._ledger = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)
        supported = ("InMemorySaver", "SqliteSaver", "BasePostgresSaver")
        if ledger is None and self._saver is not None and not _is(self._saver, *supported):
            warnings.warn(_NO_LEDGER.format(type(checkpointer).__name__), stacklevel=3)

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            with self._lock:
                self._ledger = self._ledger or self._ledger_beside_saver()
        return self._ledger

    def _ledger_beside_saver(self) -> Ledger:
        saver = self._saver
        if self._database is not None or saver is None:
            return Ledger(self._database)
        if _is(saver, "BasePostgresSaver"):
            return Ledger(_postgres_behind(saver.conn))
        if _is(saver, "SqliteSaver") and (path := self._guarded(_sqlite_behind, saver)):
            return Ledger(Sqlite(path))
        # Agents that share a saver in memory must share its ledger too.
        shared: Ledger = vars(saver).setdefault("_snowland_ledger", Ledger())
        return shared

    @property
    def saver(self) -> Any:
        if self._saver is None or (self._database is not None and self._pid != os.getpid()):
            with self._lock:
                if self._saver is None or self._pid != os.getpid():
                    self.ledger._install()  # Refuses a newer database before anything is changed.
                    self._saver, self._pid = self._guarded(self._open_saver), os.getpid()
        return self._saver

    def _open_saver(self) -> Any:
        database = self._database
        if isinstance(database, Postgres):
            kind = require("langgraph.checkpoint.postgres", "postgres").PostgresSaver
            database.exclusively(lambda connection: kind(connection).setup())
            saver = kind(database.pool)
            saver.lock = nullcontext()  # With a pool, its lock only makes queries queue.
            return saver
        if isinstance(database, Sqlite):
            from langgraph.checkpoint.sqlite import SqliteSaver

            return SqliteSaver(database.connect())
        from langgraph.checkpoint.memory import InMemorySaver

        return InMemorySaver()

    def call(self, method: str, *args: Any) -> Any:
        """Call the saver, blocking, whether it is sync or async. Each of our calls is safe to repeat."""
        return self._guarded(self._persist, partial(self._dispatch, self.saver, method, args))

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
                    with saver.lock:
                        saver.conn.close()
                self._database.close()
            if self._ledger is not None and self._owns_ledger:
                self._ledger.close()


def _can_wait_on(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop is not asyncio._get_running_loop()


def _on_loop(loop: asyncio.AbstractEventLoop | None, coroutine: Any) -> Any:
    """Finish an async saver's call on its own loop or, if that is stopped or would deadlock, on ours."""
    if loop is not None and _can_wait_on(loop):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    return waiting.finish(waiting.wait(coroutine))


def _sqlite_behind(saver: Any) -> str:
    """The file of a saver's connection; empty if it is in memory."""

    async def ask() -> Any:
        await saver.setup()
        return await saver.conn.execute_fetchall("PRAGMA database_list")

    if hasattr(saver, "loop"):
        return str(next(iter(_on_loop(saver.loop, ask())))[2])
    with saver.lock:
        return str(saver.conn.execute("PRAGMA database_list").fetchall()[0][2])


def _postgres_behind(connection: Any) -> Postgres:
    """Our own pool to the database of a saver's connection or pool."""
    if hasattr(connection, "conninfo"):
        return Postgres(connection.conninfo or "", **(connection.kwargs or {}))
    password = {"password": connection.info.password} if connection.info.password else {}
    return Postgres(connection.info.dsn, **password)
