"""`build()` inside a parent graph."""

import asyncio
import base64
import operator
import sqlite3
from contextlib import closing
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from snowland_agent_base import Approval, Middleware
from tests.durability.shop import Crash, clerk

from .conftest import CONFIG, says, texts

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(32)).decode()


class Both(MessagesState):
    input: str


class Plain(TypedDict):
    input: str
    answer: str


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


def parent(agent, saver=None, state=MessagesState):
    builder = StateGraph(state).add_node("shop", agent.build()).add_edge(START, "shop")
    return builder.compile(saver or InMemorySaver())


def eager(shop, **options):
    """Its tool may be repeated freely, so only the graph's own care prevents a second refund."""
    return shop.agent(gated=False, tools=[shop.tool(repeat="run")], **options)


def before_the_agent(graph):
    """The parent's checkpoints just before each turn, the oldest first."""
    return [state.config for state in graph.get_state_history(CONFIG) if state.next == ("shop",)][::-1]


def as_ann(config):
    return {"configurable": config["configurable"] | {"user_id": "ann"}}


@pytest.mark.parametrize("state", [MessagesState, Appended])
def test_it_adds_only_the_new_messages(shop, call, state):
    graph = parent(shop.agent(gated=False), state=state)
    for text in ("hello", "A1 5", "hello"):
        messages = call(graph, {"messages": [HumanMessage(text)]})["messages"]
    assert [each.type for each in messages] == ["human", "ai", "human", "ai", "tool", "ai", "human", "ai"]
    [made] = messages[3].tool_calls
    assert made["args"] == {"order": "A1", "amount": 5} and made["id"] == messages[4].tool_call_id
    [update] = graph.stream({"messages": [HumanMessage("bye")]}, CONFIG)
    assert [each.text for each in update["shop"]["messages"]] == ["Noted: bye"]


def test_messages_with_no_ids_are_stored_once(shop):
    agent = shop.agent()
    graph = parent(agent, state=Appended)
    for text in ("hello", "hello", "bye"):
        state = graph.invoke(says(text), CONFIG)
    assert len(state["messages"]) == len(agent.get_state("t/@shop").values["messages"]) == 6


def test_a_parent_with_a_plain_list_and_our_dicts_of_format_1_goes_on(shop):
    class Listed(Plain):
        messages: list

    agent = eager(shop)
    graph = parent(agent, state=Listed)
    outcome = {"role": "tool", "content": "refunded", "name": "refund", "tool_input": {}}
    earlier = [{"role": "user", "content": "A1 5"}, outcome, {"role": "assistant", "content": "Done."}]
    graph.update_state(CONFIG, {"messages": earlier}, as_node="shop")
    for text in ("one", "two", "three"):
        assert graph.invoke({"input": text}, CONFIG)["answer"] == f"Noted: {text}"
    assert len(agent.get_state("t/@shop").values["messages"]) == 9 and shop.refunds == []


def test_an_authenticated_user_cannot_vote_under_another_name(shop):
    graph = parent(shop.agent())

    def served(identity, **claims):
        user = SimpleNamespace(identity=identity, permissions=[])
        return {"configurable": {"thread_id": "t", "graph_id": "g", "langgraph_auth_user": user, **claims}}

    [waiting] = graph.invoke(says("A1 5"), served("ann", user_id="bob"))["__interrupt__"]
    assert waiting.value["user_id"] == "ann"
    refused = graph.invoke(
        Command(resume={"approved": True, "approver": "max"}), served("ann", approver="max")
    )
    assert "error" in refused["__interrupt__"][0].value and shop.refunds == []
    graph.invoke(Command(resume=True), served("max"))
    assert shop.refunds == [("A1", 5)]


def test_the_model_sees_what_other_nodes_said_but_not_what_middleware_removed(shop):
    class Mask(Middleware):
        async def input(self, run, text, proceed):
            return await proceed(text.replace("4111", "[card]"))

    seen = []
    graph = parent(shop.agent(lambda messages: seen.append(messages) or "Fine.").use(Mask()))
    graph.invoke(says("My card is 4111"), CONFIG)
    graph.invoke({"messages": [AIMessage("A colleague's remark."), HumanMessage("And?")]}, CONFIG)
    prompt = " ".join(message.text for message in seen[-1])
    assert "A colleague's remark." in prompt and "[card]" in prompt and "4111" not in prompt


def test_an_input_that_is_left_over_does_not_run_again(shop, call):
    graph = parent(eager(shop), state=Both)
    call(graph, {"input": "A1 5"})
    state = call(graph, says("thanks"))
    assert texts(state, "human") == ["A1 5", "thanks"] and shop.refunds == [("A1", 5)]
    assert texts(call(graph, {"input": "bye"}), "ai")[-1] == "Noted: bye"


@pytest.mark.parametrize("state", [MessagesState, Appended, Plain])
def test_a_replay_repeats_no_write(shop, call, state):
    graph = parent(eager(shop), state=state)
    for text in ("hello", "A1 5", "thanks"):
        call(graph, {"input": text} if state is Plain else says(text))
    greeting, refund, _ = before_the_agent(graph)
    for config in (refund, greeting, refund):  # The greeting's branch has no refund in it.
        replayed = call(graph, None, as_ann(config))
    assert "refunded 5" in (replayed["answer"] if state is Plain else replayed["messages"][-1].text)
    assert shop.refunds == [("A1", 5)]


def test_a_replay_repeats_no_write_although_a_node_makes_the_message_anew(shop):
    builder = StateGraph(Both).add_node("write", lambda state: says("A1 5")).add_edge(START, "write")
    graph = builder.add_node("shop", eager(shop).build()).add_edge("write", "shop").compile(InMemorySaver())
    graph.invoke({"input": ""}, CONFIG)
    for state in list(graph.get_state_history(CONFIG)):
        assert "refunded 5" in graph.invoke(None, as_ann(state.config))["messages"][-1].text
    assert shop.refunds == [("A1", 5)]


def test_naming_the_latest_checkpoint_is_no_replay(shop):
    graph = parent(eager(shop), state=Plain)
    graph.invoke({"input": "A1 5"}, CONFIG)
    graph.invoke({"input": "A1 5"}, as_ann(graph.get_state(CONFIG).config))
    assert len(shop.refunds) == 2


def test_a_replay_that_wrote_nothing_asks_the_model_again(shop):
    graph = parent(shop.agent(["One.", "Two."]))
    graph.invoke(says("hello"), CONFIG)
    assert texts(graph.invoke(None, as_ann(before_the_agent(graph)[0])), "ai") == ["Two."]


def test_a_fork_forgets_its_other_branch(shop):
    seen = []
    graph = parent(shop.agent(lambda messages: seen.append(messages) or "Fine."))
    graph.invoke(says("first"), CONFIG)
    fork = graph.get_state(CONFIG).config
    graph.invoke(says("second"), CONFIG)
    graph.invoke(says("instead"), as_ann(fork))
    prompt = " ".join(message.text for message in seen[-1])
    assert "first" in prompt and "second" not in prompt


def test_a_parent_that_died_goes_on_without_a_second_write(shop):
    crashes = [Crash()]

    def model(messages):
        if messages[-1].type == "tool" and crashes:
            raise crashes.pop()
        return clerk(messages)

    saver = InMemorySaver()
    with pytest.raises(Crash):
        parent(eager(shop, model=model), saver).invoke(says("A1 5"), CONFIG)
    state = parent(eager(shop), saver).invoke(None, CONFIG)
    assert [each.type for each in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert shop.refunds == [("A1", 5)]


def test_two_unnamed_agents_keep_apart(shop, tmp_path):
    first, second = (shop.agent(checkpointer=tmp_path / "agents.db") for _ in range(2))
    builder = StateGraph(Plain).add_node("a", first.build()).add_node("b", second.build())
    builder.add_edge(START, "a").add_edge("a", "b").compile(InMemorySaver()).invoke({"input": "hi"}, CONFIG)
    assert [len(first.get_state(f"t/@{node}").values["messages"]) for node in "ab"] == [2, 2]


def test_an_approval_outlasts_a_restart_on_the_parents_checkpointer(shop, tmp_path, mode):
    path = str(tmp_path / "parent.db")

    async def run_async(agent, given):
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            return await parent(agent, saver).ainvoke(given, CONFIG)

    def restarted(given):
        agent = shop.agent()
        if mode == "async":
            return agent, asyncio.run(run_async(agent, given))
        with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
            return agent, parent(agent, SqliteSaver(connection)).invoke(given, CONFIG)

    agent, paused = restarted(says("A1 5"))
    assert [each["id"] for each in agent.pending_approvals()] == [paused["__interrupt__"][0].value["id"]]
    _, state = restarted(Command(resume=True))
    assert [each.type for each in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert shop.refunds == [("A1", 5)]


def test_one_agent_serves_parents_with_different_checkpointers(shop):
    agent = shop.agent()
    savers = [InMemorySaver(), InMemorySaver()]
    for saver in savers:
        parent(agent, saver).invoke(says("A1 5"), CONFIG)
    for saver in savers:
        parent(shop.agent(), saver).invoke(Command(resume=True), CONFIG)
    assert len(shop.refunds) == 2


def test_langchains_decisions(shop, call):
    graph = parent(shop.agent())
    [waiting] = call(graph, says("A1 5 A2 6 A3 7"))["__interrupt__"]
    assert [each["args"]["order"] for each in waiting.value["action_requests"]] == ["A1", "A2", "A3"]
    [again] = call(graph, Command(resume={"decisions": [{"type": "approve"}]}))["__interrupt__"]
    assert "a list of 3" in again.value["error"] and shop.refunds == []
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "A3", "amount": 1}}}
    decisions = [{"type": "approve"}, {"type": "reject", "message": "Too late."}, edit]
    state = call(graph, Command(resume={"decisions": decisions}))
    assert shop.refunds == [("A1", 5), ("A3", 1)] and "Too late." in texts(state, "tool")[1]


def test_two_approvers_vote_in_turn(shop, call):
    graph = parent(shop.agent(gated=False, require_approval=lambda *_: Approval(role="boss", count=2)))

    def vote(name):
        return call(graph, Command(resume={"approved": True, "approver": name, "roles": ["boss"]}))

    call(graph, says("A1 5"))
    assert len(vote("max")["__interrupt__"][0].value["votes"]) == 1
    assert "error" in vote("max")["__interrupt__"][0].value
    assert "error" in vote("ann")["__interrupt__"][0].value and shop.refunds == []
    assert "__interrupt__" not in vote("eve") and shop.refunds == [("A1", 5)]


def test_the_customers_yes_is_their_next_message(shop, call):
    graph = parent(shop.agent(gated=False, tools=[shop.tool(confirm="Refund {amount}?", repeat="run")]))
    assert texts(call(graph, says("A1 5")), "ai") == ["Refund 5?"] and shop.refunds == []
    assert "refunded 5" in texts(call(graph, says("yes")), "tool")[0]
    for config in before_the_agent(graph)[:2]:
        call(graph, None, as_ann(config))
    assert shop.refunds == [("A1", 5)]


def test_a_refund_that_was_approved_elsewhere_joins_the_parents_messages(shop):
    agent = shop.agent()
    graph = parent(agent)
    [waiting] = graph.invoke(says("A1 5"), CONFIG)["__interrupt__"]
    agent.resume(True, waiting.value["thread_id"])
    assert "refunded 5" in texts(graph.invoke(says("Any news?"), CONFIG), "tool")[0]
    assert len(texts(graph.invoke(says("Thanks"), CONFIG), "tool")) == 1


def test_streamed_messages_are_the_answer_once(shop):
    graph = parent(shop.agent(lambda messages: "It has shipped today.", tools=[], gated=False))
    chunks = [
        each for _, (each, _) in graph.stream(says("Well?"), CONFIG, stream_mode="messages", subgraphs=True)
    ]
    assert len(chunks) > 1 and "".join(each.text for each in chunks) == "It has shipped today."
    assert {each.id for each in chunks} == {graph.get_state(CONFIG).values["messages"][-1].id}


def test_an_image_goes_in_and_comes_out_whole(shop):
    agent = shop.agent(lambda messages: "A lamp.")
    graph = parent(agent)
    image = {"type": "image", "base64": PNG, "mime_type": "image/png"}
    graph.invoke({"messages": [HumanMessage([{"type": "text", "text": "What is it?"}, image])]}, CONFIG)
    graph.invoke(says("Sure?"), CONFIG)
    stored = agent.get_state("t/@shop").values["messages"]
    assert [len(each.get("attachments", ())) for each in stored] == [1, 0, 0, 0]
    [first, *_] = agent.build().get_state({"configurable": {"thread_id": "t/@shop"}}).values["messages"]
    assert first.content[1] == image


@pytest.mark.parametrize("is_built", [True, False])
def test_an_untrue_claim_is_not_streamed_to_the_parent(shop, is_built):
    agent = shop.agent(lambda messages: "I have refunded your order.")

    def by_hand(state):
        return {"messages": [AIMessage(agent.run(state["messages"][-1].text)["answer"])]}

    builder = StateGraph(MessagesState).add_node("shop", agent.build() if is_built else by_hand)
    graph = builder.add_edge(START, "shop").compile()
    chunks = graph.stream(says("Refund it"), stream_mode="messages", subgraphs=True)
    streamed = "".join(chunk.text for _, (chunk, _) in chunks)
    assert streamed and "I have refunded" not in streamed
