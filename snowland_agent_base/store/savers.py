"""A user's own saver: telling its kind, calling it from any thread, and finding the database behind it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

from ..core import unofficial, waiting
from ..core.errors import ConfigurationError
from ..core.plain import JsonObject
from ..core.workers import running_loop
from .database import Database, Postgres, Sqlite

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from psycopg import Connection
    from psycopg_pool import ConnectionPool

T = TypeVar("T")
Saver: TypeAlias = "BaseCheckpointSaver[str]"

_SEARCH_PATH = "SELECT setting FROM pg_settings WHERE name = 'search_path' AND source = 'session'"
_FILES = "PRAGMA database_list"


def is_a(saver: object, *names: str) -> bool:
    """By name, so that no saver's package has to be installed for the others."""
    return any(kind.__name__.removeprefix("Async") in names for kind in type(saver).__mro__)


def keeps_only_latest(saver: object) -> bool:
    return any("Shallow" in kind.__name__ for kind in type(saver).__mro__)


def orders_by_id(saver: object) -> bool:
    """Whether it is known to take the checkpoint with the largest id as a thread's latest."""
    return is_a(saver, "InMemorySaver", "SqliteSaver", "PostgresSaver")


def is_replaced_by_our_own(saver: object) -> bool:
    """Whether to call a saver of our own on the same database instead. A subclass is always called itself.

    A stock async saver is tied to one event loop, which a sync call may be blocking, or which may have
    ended. One on a single Postgres connection makes runs queue, and does not outlast a restart.
    """
    kind = type(saver)
    if not kind.__module__.startswith("langgraph.checkpoint."):
        return False
    if kind.__name__ == "PostgresSaver":
        return not _is_pool(cast("PostgresSaver", saver).conn)
    return kind.__name__ in ("AsyncSqliteSaver", "AsyncPostgresSaver")


def would_never_commit(saver: object) -> bool:
    if not is_a(saver, "BasePostgresSaver"):
        return False
    return not getattr(cast("PostgresSaver", saver).conn, "autocommit", True)


def dispatch(saver: object, method: str, args: Sequence[object]) -> object:
    """Call a saver, blocking, whether it is sync or async."""
    loop = getattr(saver, "loop", None)
    if method == "setup" and loop is not None:
        return _on_loop(loop, getattr(saver, method)())
    if loop is None or _can_wait_on(loop):
        try:
            return getattr(saver, method)(*args)
        except NotImplementedError:
            pass
    return _on_loop(loop, getattr(saver, f"a{method}")(*args))


def _can_wait_on(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop is not running_loop()


def _on_loop(loop: asyncio.AbstractEventLoop | None, coroutine: Coroutine[object, object, T]) -> T:
    """Finish an async saver's call on its own loop or, if that is stopped or would deadlock, on ours."""
    if loop is not None and _can_wait_on(loop):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    return waiting.finish(waiting.wait(coroutine))


def database_behind(saver: object) -> Database | None:
    """Our own way into a saver's database. None if that is in memory or of another kind."""
    if is_a(saver, "BasePostgresSaver"):
        return _postgres_behind(cast("PostgresSaver", saver))
    if not is_a(saver, "SqliteSaver"):
        return None
    if hasattr(saver, "loop"):  # Its connection, unlike its lock, serves any loop.
        path = _on_loop(None, _async_sqlite_file(cast("AsyncSqliteSaver", saver)))
    else:
        path = _sqlite_file(cast("SqliteSaver", saver))
    return Sqlite(path) if path else None


def _sqlite_file(saver: "SqliteSaver") -> str:
    with saver.lock:
        return str(saver.conn.execute(_FILES).fetchall()[0][2])


async def _async_sqlite_file(saver: "AsyncSqliteSaver") -> str:
    try:
        rows = await saver.conn.execute_fetchall(_FILES)
    except ValueError:  # aiosqlite has yet to connect, which the saver's set-up makes it do.
        await saver.setup()
        rows = await saver.conn.execute_fetchall(_FILES)
    return str(next(iter(rows))[2])


def _is_pool(source: object) -> bool:
    return hasattr(source, "conninfo")


def _postgres_behind(saver: "PostgresSaver") -> Postgres:
    """The saver may be async, although the types here are those of the sync one."""
    options: dict[str, object]
    if _is_pool(saver.conn):
        pool = cast("ConnectionPool", saver.conn)
        if callable(pool.conninfo) or callable(pool.kwargs):
            raise ConfigurationError(
                "This pool works out its address as it goes; pass `ledger=` a URL as well."
            )
        conninfo = pool.conninfo or ""
        options = {key: value for key, value in (pool.kwargs or {}).items() if key != "cursor_factory"}
        asked = _search_path_of_pool(pool, conninfo, pool.kwargs or {})
    else:
        connection = cast("Connection", saver.conn)
        conninfo = connection.info.dsn
        options = {"password": connection.info.password} if connection.info.password else {}
        asked = _search_path(connection)
    loop = getattr(saver, "loop", None)
    search_path = waiting.finish(asked) if loop is None else _on_loop(loop, asked)
    return Postgres(conninfo, search_path=search_path, **options)


async def _search_path(connection: "Connection") -> str | None:
    """The schema that was chosen with SET, which a connection's address does not tell."""
    from psycopg.rows import scalar_row

    cursor = await _resolved(connection.cursor(row_factory=scalar_row).execute(_SEARCH_PATH))
    setting: str | None = await _resolved(cursor.fetchone())
    return setting


async def _search_path_of_pool(pool: "ConnectionPool", conninfo: str, options: JsonObject) -> str | None:
    configure = unofficial.pool_configure(pool)
    if configure is None:
        return None
    # It is not one of the pool's own, which may belong to an event loop that is blocked.
    connection = await _resolved(pool.connection_class.connect(conninfo, **options))
    try:
        await _resolved(configure(connection))
        return await _search_path(connection)
    finally:
        closed = cast("Callable[[], object]", connection.close)()
        await _resolved(closed)


async def _resolved(value: T) -> T:
    return await cast(Awaitable[T], value) if inspect.isawaitable(value) else value
