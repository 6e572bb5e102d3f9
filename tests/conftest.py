"""Fixtures with which one behaviour suite runs on both agents, sync and async."""

import asyncio
import os

import pytest

from snowland_agent_base import BaseAgent, GraphAgent, ToolExecutor
from snowland_agent_base.testing import FakeChatModel
from tests.support.chroma import chroma_server
from tests.support.postgres import PostgresServer


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("DASHSCOPE_", "SNOWLAND_MODEL", "SNOWLAND_BASE_URL", "SNOWLAND_EMBEDDING", "OPENAI_")
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def build():
    """build(AgentClass, model_or_replies, **options): quick retries, no spaCy, closed after the test."""
    agents = []

    def build(kind, llm=(), **options):
        if "perception" not in options:
            options.setdefault("use_perception", False)
        options.setdefault("executor", ToolExecutor(retry_interval=0.001))
        agents.append(kind(llm if hasattr(llm, "invoke") else FakeChatModel(llm), **options))
        return agents[-1]

    yield build
    for agent in agents:
        agent.close()


@pytest.fixture(params=[BaseAgent, GraphAgent], ids=["base", "graph"])
def agent_class(request):
    return request.param


@pytest.fixture
def make_agent(build, agent_class):
    """make_agent(model_or_replies, **options), once for each kind of agent."""
    return lambda llm=(), **options: build(agent_class, llm, **options)


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def ask(mode):
    """ask(agent, text, **options) -> result, through run and through arun."""
    if mode == "sync":
        return lambda agent, text, **options: agent.run(text, **options)
    return lambda agent, text, **options: asyncio.run(agent.arun(text, **options))


@pytest.fixture
def watch(mode):
    """watch(agent, text, react=None, **options) -> (events, result). react(stream, event) sees each event."""

    def watch_sync(agent, text, react=None, **options):
        stream, events = agent.stream_events(text, **options), []
        for event in stream:
            events.append(event)
            if react:
                react(stream, event)
        return events, stream.output

    async def watch_async(agent, text, react=None, **options):
        stream, events = agent.astream_events(text, **options), []
        async for event in stream:
            events.append(event)
            if react:
                react(stream, event)
        return events, await stream.output

    return (
        watch_sync if mode == "sync" else lambda *args, **options: asyncio.run(watch_async(*args, **options))
    )


@pytest.fixture(scope="module")
def chroma_url(tmp_path_factory):
    with chroma_server(tmp_path_factory.mktemp("chroma")) as url:
        yield url


@pytest.fixture(scope="session")
def postgres_server():
    # After a crash it would sync each file of every test's database, which takes minutes on a busy disk.
    # Only a power cut could tell the difference.
    with PostgresServer(fsync="off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database. Tests that use it are marked `real`."""
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/agent.db"
