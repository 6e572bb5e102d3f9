"""What LangGraph's users expect: chunks, state snapshots, and a compiled graph."""

import asyncio
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from snowland_agent_base import ApprovalError, GraphAgent, InputError, LedgerError
from snowland_agent_base.testing import FakeChatModel

from .shop import Crash, said

CONFIG = {"configurable": {"thread_id": "t", "user_id": "ann"}}


@pytest.fixture
def shop(open_shop):
    return open_shop("sqlite")


@pytest.fixture
def call(mode):
    if mode == "sync":
        return lambda graph, given: graph.invoke(given, CONFIG)
    return lambda graph, given: asyncio.run(graph.ainvoke(given, CONFIG))


def test_updates_name_the_steps_and_end_at_the_interrupt(shop):
    agent = shop.agent()
    chunks = list(agent.stream("A1 5", "t"))
    assert [next(iter(chunk)) for chunk in chunks] == [
        "perceive",
        "decide",
        "act",
        "approve",
        "__interrupt__",
    ]
    assert [each.value for each in chunks[-1]["__interrupt__"]] == agent.pending_approvals()


def test_the_other_stream_modes(shop):
    agent = shop.agent(gated=False)
    assert list(agent.stream("hello", "t", "values"))[-1]["answer"] == "Noted: hello"
    tokens = list(agent.stream("hello there", "t", "messages"))
    assert "".join(chunk.text for chunk, _ in tokens) == "Noted: hello there"
    assert {metadata["langgraph_node"] for _, metadata in tokens} == {"decide"}
    assert {"action", "answer"} <= {event["type"] for event in agent.stream("A1 5", "t", "custom")}
    assert {kind for kind, _ in agent.stream("hi", "t", ["updates", "custom"])} == {"updates", "custom"}
    with pytest.raises(InputError, match="stream_mode"):
        agent.stream("A2 5", "t", "update")


def test_message_chunks_are_the_answer_and_never_the_json_around_it(build):
    agent = build(GraphAgent, FakeChatModel([{"final_answer": "It has shipped."}], native_tools=False))
    assert "".join(chunk.text for chunk, _ in agent.stream("Well?", "t", "messages")) == "It has shipped."


def test_a_dead_run_can_be_continued_as_a_stream(shop):
    with pytest.raises(Crash):
        list(shop.agent([Crash()]).stream("hello", "t"))
    assert shop.agent().get_state("t").next == ("decide",)
    assert list(shop.agent().stream(None, "t"))[-1]["respond"]["answer"] == "Noted: hello"


def test_the_state_shows_what_waits(shop):
    agent = shop.agent()
    assert agent.get_state("t").values == {}
    [approval] = shop.say(agent, "A1 5", user_id="ann")["approvals"]
    state = shop.agent().get_state("t")
    assert state.next == ("approve",) and [each.id for each in state.interrupts] == [approval["id"]]
    assert state.values["user_id"] == "ann" and said(state.values, "user") == ["A1 5"]
    shop.decide(agent, True)
    assert agent.get_state("t").next == () and agent.get_state("t").interrupts == ()


def test_the_compiled_graph_pauses_and_resumes_after_a_restart(shop, call):
    [waiting] = call(shop.agent().build(), {"input": "A1 5"})["__interrupt__"]
    assert waiting.value["user_id"] == "ann"
    graph = shop.agent().build()
    with pytest.raises(InputError):
        call(graph, Command(resume="no"))
    assert "refunded 5" in call(graph, Command(resume=True))["answer"]
    with pytest.raises(ApprovalError):
        call(graph, Command(resume=True))
    assert shop.refunds == [("A1", 5)]


def test_the_compiled_graph_takes_decisions_by_id(shop, call):
    graph = shop.agent().build()
    paused = call(graph, {"input": "A1 5 A2 7"})
    first, second = paused["__interrupt__"]
    assert call(graph, Command(resume={first.id: False, second.id: True}))["success"]
    assert shop.refunds == [("A2", 7)]


def test_the_compiled_graph_shows_the_steps_where_they_run(shop):
    graph = shop.agent().build()
    steps = {f"converse:{name}" for name in ("perceive", "decide", "approve", "act", "respond")}
    assert steps <= set(graph.get_graph(xray=True).nodes)
    assert [next(iter(chunk)) for chunk in graph.stream({"input": "hello"}, CONFIG)] == ["converse"]


class Outer(TypedDict, total=False):
    input: str
    answer: str


def around(agent, saver):
    return StateGraph(Outer).add_node("shop", agent.build()).add_edge(START, "shop").compile(saver)


def test_inside_another_graph_a_bad_decision_is_asked_again(shop, call):
    saver = InMemorySaver()
    call(around(shop.agent(), saver), {"input": "A1 5"})
    outer = around(shop.agent(), saver)
    [again] = call(outer, Command(resume="no"))["__interrupt__"]
    assert outer.get_state(CONFIG, subgraphs=True).tasks[0].state.next == ("wait",)
    assert "True, False" in again.value["error"] and shop.refunds == []
    assert "refunded 5" in call(outer, Command(resume=True))["answer"] and shop.refunds == [("A1", 5)]


def test_inside_another_graph_a_decision_taken_elsewhere_stands(shop, call):
    agent = shop.agent()
    outer = around(agent, InMemorySaver())
    [waiting] = call(outer, {"input": "A1 5"})["__interrupt__"]
    shop.decide(agent, False, waiting.value, waiting.value["thread_id"])
    assert "rejected" in call(outer, Command(resume=True))["answer"] and shop.refunds == []


def test_another_graphs_thread_is_refused_untouched(open_shop):
    shop = open_shop("memory")
    theirs = StateGraph(Outer).add_node("a", lambda state: {"answer": "x"}).add_edge(START, "a")
    graph = theirs.compile(shop.checkpointer)
    graph.invoke({"input": "hi"}, CONFIG)
    with pytest.raises(LedgerError, match="another graph"):
        shop.say(shop.agent(), "hello")
    assert graph.get_state(CONFIG).values == {"input": "hi", "answer": "x"}
