"""A GraphAgent's steps are nodes for whoever watches, and its tools always have LangGraph's runtime."""

import asyncio

import pytest
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.runnables import RunnableLambda
from langgraph.config import get_config, get_stream_writer

from snowland_agent_base import GraphAgent
from snowland_agent_base.testing import FakeChatModel


@pytest.fixture
def seen():
    return []


@pytest.fixture
def ask(build, mode, seen):
    def look() -> str:
        """Look at the order."""
        get_stream_writer()("looking")
        config = get_config()
        seen.append((config["configurable"]["thread_id"], config["metadata"]["langgraph_node"]))
        return "shipped"

    model = FakeChatModel([{"tool": "look", "tool_input": {}}, "It has shipped."])
    agent = build(GraphAgent, model, tools=[look])
    if mode == "sync":
        return lambda text: agent.run(text, thread_id="t")["answer"]
    return lambda text: asyncio.run(agent.arun(text, thread_id="t"))["answer"]


def test_a_tool_has_the_runtime_when_nobody_watches(ask, seen):
    assert ask("Well?") == "It has shipped."
    assert seen == [("t", "steps")]


def test_an_outer_runnable_gets_a_node_for_each_step(ask, seen):
    assert RunnableLambda(ask).invoke("Well?") == "It has shipped."
    assert seen == [("t", "act")]


def test_a_callback_in_force_gets_a_node_for_each_step(ask, seen):
    with get_usage_metadata_callback():
        assert ask("Well?") == "It has shipped."
    assert seen == [("t", "act")]
