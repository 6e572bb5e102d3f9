"""Each test fails when a library has changed a private name that `core/unofficial.py` relies on."""

from datetime import datetime

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from snowland_agent_base.core import unofficial

from .conftest import CONFIG, says


def changed(name):
    return f"A private name has changed: update `{name}` in snowland_agent_base/core/unofficial.py."


@pytest.fixture
def configs():
    return []


@pytest.fixture
def graph(configs):
    builder = StateGraph(MessagesState).add_node("note", lambda state, config: configs.append(config))
    return builder.add_edge(START, "note").compile(InMemorySaver())


def test_lent_saver(graph, configs):
    graph.invoke(says("Hi"), CONFIG)
    assert unofficial.lent_saver(configs[0]["configurable"]) is graph.checkpointer, changed("lent_saver")


def test_started_from(graph, configs):
    graph.invoke(says("Hi"), CONFIG)
    earlier = graph.get_state(graph.get_state(CONFIG).parent_config)
    graph.invoke(None, earlier.config)
    made = pytest.approx(datetime.fromisoformat(earlier.created_at).timestamp(), abs=5)
    found = [unofficial.started_from(config["configurable"]) for config in configs]
    assert found == [None, made], changed("started_from")


def test_streams_messages(graph, configs):
    for mode in ("values", "messages"):
        list(graph.stream(says("Hi"), CONFIG, stream_mode=mode))
    found = [unofficial.streams_messages(config["callbacks"].handlers) for config in configs]
    assert found == [False, True], changed("streams_messages")


def test_answering():
    heard = []
    asking = RunnableLambda(lambda _: [heard.append(interrupt(question)) for question in "abc"])
    with pytest.raises(Exception) as raised:
        asking.invoke(None, {"configurable": {"checkpoint_ns": ""} | unofficial.answering([1, None])})
    assert raised.type is GraphInterrupt and heard == [1, None], changed("answering")


@pytest.mark.parametrize("kind", [ConnectionPool, AsyncConnectionPool])
def test_pool_configure(kind):
    pool = kind("", configure=print, open=False)
    assert "_configure" in vars(pool) and unofficial.pool_configure(pool) is print, changed("pool_configure")
