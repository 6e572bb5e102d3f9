"""`build()` alone, where the agent's own checkpoints are the graph's state."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.types import Command

from snowland_agent_base import InputError, ThreadAccessError

from .conftest import CONFIG, says, texts


@pytest.fixture
def graph(shop, tmp_path):
    tools = [shop.tool(repeat="run")]
    return shop.agent(gated=False, tools=tools, checkpointer=tmp_path / "agent.db").build()


def test_the_state_is_the_conversation_however_it_was_begun(shop, call):
    agent = shop.agent()
    graph = agent.build()
    assert graph.get_state(CONFIG).values == {}
    agent.run("one", thread_id="t", user_id="ann")
    call(graph, {"input": "two"})
    output = call(graph, says("three"))
    state = graph.get_state(CONFIG)
    assert texts(output, "human") == ["one", "two", "three"] and output["answer"] == "Noted: three"
    assert state.values["messages"] == output["messages"] and state.next == ()

    resent = call(graph, {"messages": [*output["messages"], HumanMessage("A1 5")]})
    assert texts(resent, "human") == ["one", "two", "three", "A1 5"]
    state = graph.get_state(CONFIG)
    assert state.next == ("wait",) and state.tasks[0].interrupts == tuple(resent["__interrupt__"])
    assert "refunded" in call(graph, Command(resume={"decisions": [{"type": "approve"}]}))["answer"]


def test_no_checkpoint_repeats_a_write(shop, graph, call):
    for text in ("hello", "A1 5", "thanks"):
        call(graph, says(text))
    history = list(graph.get_state_history(CONFIG))
    assert [state.parent_config for state in history] == [*(state.config for state in history[1:]), None]
    for state in history + history[::-1]:
        assert texts(call(graph, None, state.config), "human") == texts(state.values, "human")
    assert shop.refunds == [("A1", 5)]


def test_a_fork_that_says_the_same_again_repeats_no_write(shop, graph, call):
    call(graph, says("hello"))
    fork = graph.get_state(CONFIG).config
    call(graph, says("A1 5"))
    assert "refunded 5" in call(graph, says("A1 5"), fork)["answer"] and shop.refunds == [("A1", 5)]


def test_a_fork_becomes_the_thread(graph, call):
    call(graph, says("one"))
    fork = graph.get_state(CONFIG).config
    call(graph, says("two"))
    tip = graph.get_state(CONFIG).config
    call(graph, says("instead"), fork)
    assert texts(graph.get_state(CONFIG).values, "human") == ["one", "instead"]
    assert texts(graph.get_state(tip).values, "human") == ["one", "two"]
    assert len(list(graph.get_state_history(CONFIG, before=tip, limit=2))) == 2


async def test_update_state_adds_edits_and_removes(graph):
    question, answer = (await graph.ainvoke(says("one"), CONFIG))["messages"]
    await graph.aupdate_state(
        CONFIG, {"messages": [AIMessage("Edited.", id=answer.id)], "variables": {"a": 1}}
    )
    state = await graph.aget_state(CONFIG)
    assert texts(state.values, "ai") == ["Edited."] and state.values["variables"] == {"a": 1}

    edit = [HumanMessage("two", id=question.id), RemoveMessage(answer.id)]
    edited = await graph.aupdate_state(CONFIG, {"messages": edit})
    assert [each.next async for each in graph.aget_state_history(CONFIG, limit=2)] == [("converse",), ()]
    assert [each.text for each in (await graph.ainvoke(None, edited))["messages"]] == ["two", "Noted: two"]
    assert len((await graph.aget_state(CONFIG)).values["messages"]) == 2


def test_bad_input_is_refused_with_its_cause(graph):
    graph.invoke(says("one"), CONFIG)
    stranger = {"configurable": {"thread_id": "t", "user_id": "bob"}}
    with pytest.raises(ThreadAccessError):
        next(graph.stream(says("two"), stranger, stream_mode="values"))
    with pytest.raises(ThreadAccessError):
        graph.update_state(stranger, says("two"))
    with pytest.raises(InputError, match="Only `messages`"):
        graph.update_state(CONFIG, {"answer": "x"})
    with pytest.raises(InputError, match="no checkpoint"):
        graph.get_state({"configurable": {"thread_id": "t", "checkpoint_id": "nowhere"}})
    for given in ({}, "hello", {"messages": [AIMessage("Hm.")]}, {"messages": [{"role": "elf"}]}):
        with pytest.raises(InputError, match="messages"):
            graph.invoke(given, {"configurable": {"thread_id": "new"}})


def test_it_can_be_copied_described_and_drawn(graph):
    assert graph.with_config(CONFIG).invoke(says("one"))["thread_id"] == "t"
    assert set(graph.get_input_jsonschema()["properties"]) == {"input", "messages"}
    assert "answer" in graph.get_output_jsonschema()["properties"]
    steps = {f"converse:{name}" for name in ("perceive", "decide", "approve", "act", "respond")}
    assert steps <= set(graph.get_graph().nodes)
