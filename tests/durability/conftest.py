"""A shop on each kind of storage. `shop.agent()` is a fresh agent on the same data, as after a restart."""

import asyncio
import sqlite3
from contextlib import ExitStack

import pytest

from snowland_agent_base import GraphAgent

from .shop import Shop

REAL = pytest.mark.real
URLS = ["sqlite", pytest.param("postgres", marks=REAL)]
SAVERS = [
    "SqliteSaver",
    "AsyncSqliteSaver",
    pytest.param("PostgresSaver", marks=REAL),
    pytest.param("AsyncPostgresSaver", marks=REAL),
    pytest.param("PostgresSaver-pool", marks=REAL),
    pytest.param("AsyncPostgresSaver-pool", marks=REAL),
]


def _sqlite_saver(kind, path, runner, stack):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    if kind == "AsyncSqliteSaver":
        return _enter(AsyncSqliteSaver.from_conn_string(str(path)), runner, stack)
    connection = sqlite3.connect(path, check_same_thread=False)
    stack.callback(connection.close)
    return SqliteSaver(connection)


def _postgres_saver(kind, url, runner, stack):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

    async def pooled():
        return AsyncPostgresSaver(pool)

    options = {"kwargs": {"autocommit": True}, "min_size": 1, "open": False}
    if kind == "PostgresSaver":
        return stack.enter_context(PostgresSaver.from_conn_string(url))
    if kind == "AsyncPostgresSaver":
        return _enter(AsyncPostgresSaver.from_conn_string(url), runner, stack)
    if kind == "PostgresSaver-pool":
        return PostgresSaver(stack.enter_context(ConnectionPool(url, **options)))
    pool = _enter(AsyncConnectionPool(url, **options), runner, stack)
    return runner.run(pooled())


def _enter(manager, runner, stack):
    value = runner.run(manager.__aenter__())
    stack.callback(lambda: runner.run(manager.__aexit__(None, None, None)))
    return value


@pytest.fixture
def open_shop(request, tmp_path):
    """open_shop(kind of storage, "sync" or "async"). Async calls run on the loop that made the saver."""
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def checkpointer(kind):
            if kind == "memory":
                from langgraph.checkpoint.memory import InMemorySaver

                return InMemorySaver()
            if "sqlite" in kind.lower():
                path = tmp_path / "agent.db"
                return f"sqlite:///{path}" if kind == "sqlite" else _sqlite_saver(kind, path, runner, stack)
            url = request.getfixturevalue("postgres_url")
            return url if kind == "postgres" else _postgres_saver(kind, url, runner, stack)

        def open_shop(kind, mode="sync"):
            shop = Shop(GraphAgent, checkpointer(kind), runner.run if mode == "async" else None)
            stack.callback(shop.close)
            return shop

        yield open_shop


@pytest.fixture(
    params=[
        "memory-sync",
        "sqlite-sync",
        "sqlite-async",
        pytest.param("postgres-async", marks=REAL),
    ]
)
def shop(request, open_shop):
    return open_shop(*request.param.split("-"))


@pytest.fixture(params=["memory", *URLS, *SAVERS])
def any_shop(request, open_shop, mode):
    return open_shop(request.param, mode)


@pytest.fixture(params=URLS)
def url_shop(request, open_shop):
    """Reachable from other processes."""
    return open_shop(request.param)
