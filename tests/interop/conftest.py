import asyncio

import pytest

from snowland_agent_base import GraphAgent
from tests.durability.shop import Shop

CONFIG = {"configurable": {"thread_id": "t", "user_id": "ann"}}


@pytest.fixture
def shop():
    """Its agents have no storage of their own."""
    shop = Shop(GraphAgent, None)
    yield shop
    shop.close()


@pytest.fixture
def call(mode):
    if mode == "sync":
        return lambda graph, given, config=CONFIG: graph.invoke(given, config)
    return lambda graph, given, config=CONFIG: asyncio.run(graph.ainvoke(given, config))


def says(text):
    return {"messages": [("user", text)]}


def texts(state, kind):
    return [message.text for message in state["messages"] if message.type == kind and message.text]
