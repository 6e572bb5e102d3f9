"""A user's own saver: telling its kind, calling it from any thread, and finding the database behind it."""

import asyncio
import inspect
from typing import Any

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.workers import running_loop
from .database import Database, Postgres, Sqlite

_SEARCH_PATH = "SELECT setting FROM pg_settings WHERE name = 'search_path' AND source = 'session'"


def is_a(saver: Any, *names: str) -> bool:
    """By name, so that no saver's package has to be installed for the others."""
    return any(kind.__name__.removeprefix("Async") in names for kind in type(saver).__mro__)


def is_replaced_by_our_own(saver: Any) -> bool:
    """Whether to call a saver of our own on the same database instead. A subclass is always called itself.

    A stock async saver is tied to one event loop, which a sync call may be blocking, or which may have
    ended. One on a single Postgres connection makes runs queue, and does not outlast a restart.
    """
    kind = type(saver)
    if not kind.__module__.startswith("langgraph.checkpoint."):
        return False
    unpooled = kind.__name__ == "PostgresSaver" and not _is_pool(saver.conn)
    return unpooled or kind.__name__ in ("AsyncSqliteSaver", "AsyncPostgresSaver")


def dispatch(saver: Any, method: str, args: tuple[Any, ...]) -> Any:
    """Call a saver, blocking, whether it is sync or async."""
    loop = getattr(saver, "loop", None)
    if method == "setup" and loop is not None:
        return _on_loop(loop, saver.setup())
    if loop is None or _can_wait_on(loop):
        try:
            return getattr(saver, method)(*args)
        except NotImplementedError:
            pass
    return _on_loop(loop, getattr(saver, f"a{method}")(*args))


def _can_wait_on(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop is not running_loop()


def _on_loop(loop: asyncio.AbstractEventLoop | None, coroutine: Any) -> Any:
    """Finish an async saver's call on its own loop or, if that is stopped or would deadlock, on ours."""
    if loop is not None and _can_wait_on(loop):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    return waiting.finish(waiting.wait(coroutine))


def database_behind(saver: Any) -> Database | None:
    """Our own way into a saver's database. None if that is in memory or of another kind."""
    if is_a(saver, "BasePostgresSaver"):
        return _postgres_behind(saver)
    path = _sqlite_file(saver) if is_a(saver, "SqliteSaver") else ""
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


def _is_pool(source: Any) -> bool:
    return hasattr(source, "conninfo")


def _postgres_behind(saver: Any) -> Postgres:
    source = saver.conn
    if not _is_pool(source):
        conninfo = source.info.dsn
        options = {"password": source.info.password} if source.info.password else {}
    elif callable(source.conninfo) or callable(source.kwargs):
        raise ConfigurationError("This pool works out its address as it goes; pass `ledger=` a URL as well.")
    else:
        conninfo = source.conninfo or ""
        options = {key: value for key, value in (source.kwargs or {}).items() if key != "cursor_factory"}
    asked = _search_path(source)
    search_path = _on_loop(saver.loop, asked) if hasattr(saver, "loop") else waiting.finish(asked)
    return Postgres(conninfo, search_path=search_path, **options)


async def _search_path(source: Any) -> str | None:
    """The schema that was chosen with SET, which a connection's address does not tell."""
    if not _is_pool(source):
        row = await _resolved((await _resolved(source.execute(_SEARCH_PATH))).fetchone())
        return row and (row["setting"] if isinstance(row, dict) else row[0])  # type: ignore[no-any-return]
    configure = getattr(source, "_configure", None)
    if configure is None:
        return None
    # Not one of the pool's own, which may belong to an event loop that is blocked.
    connection = await _resolved(source.connection_class.connect(source.conninfo, **(source.kwargs or {})))
    try:
        await _resolved(configure(connection))
        return await _search_path(connection)
    finally:
        await _resolved(connection.close())


async def _resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
