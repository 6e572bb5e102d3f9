"""LangChain's messages, tools, retrievers and vector stores, and `interrupt()` in a tool."""

from typing import Annotated

import pytest
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool as langchain_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from snowland_agent_base import BaseAgent, ConfigurationError, GraphAgent, ToolContext, to_langchain, tool
from snowland_agent_base.testing import tool_call

from .conftest import CONFIG, says, texts


def around(agent, saver=None, **options):
    builder = StateGraph(MessagesState).add_node("shop", agent.build()).add_edge(START, "shop")
    return builder.compile(saver or InMemorySaver(), **options)


def calls(name, **arguments):
    return lambda sent: [tool_call(name, **arguments)] if sent[-1].type == "human" else sent[-1].text


def test_calls_go_in_and_come_out_whole(make_agent):
    made = {"id": "c1", "name": "track", "args": {"order": "A1"}}
    history = [
        HumanMessage("Where is A1?"),
        AIMessage("", tool_calls=[made]),
        ToolMessage("In Leeds.", tool_call_id="c1"),
        AIMessage("It is in Leeds."),
    ]
    agent = make_agent(lambda sent: "Good.")
    messages = agent.run("Thanks", history=history)["messages"]
    assert messages[1]["name"] == "track" and messages[1]["tool_input"] == {"order": "A1"}
    back = to_langchain(messages)
    assert [each.text for each in back[:4]] == [each.text for each in history]
    assert back[1].tool_calls == history[1].tool_calls and back[2].tool_call_id == "c1"
    assert agent.run("Bye", history=convert_to_messages(messages))["messages"][:-2] == messages


def test_our_own_calls_pass_convert_to_messages(make_agent):
    agent = make_agent(calls("track"), tools={"track": lambda: "In Leeds."})
    assert convert_to_messages(agent.run("Where?")["messages"])[1].tool_call_id


@pytest.mark.parametrize("adapt", [lambda store: store, lambda store: store.as_retriever()])
def test_a_vector_store_or_a_retriever_is_a_knowledge_base(make_agent, adapt):
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
    store.add_texts(["Returns take 30 days."], [{"source": "policy.md"}])
    agent = make_agent(calls("search_knowledge_base", query="returns"))
    agent.set_knowledge_base(adapt(store))
    result = agent.run("Returns?")
    assert "30 days" in result["answer"] and result["citations"] == ["policy.md"]


def test_a_failing_retriever_is_named_in_the_result(make_agent):
    agent = make_agent(calls("search_knowledge_base", query="returns"))
    agent.set_knowledge_base(RunnableLambda(lambda query: 1 / 0))
    assert [each["layer"] for each in agent.run("Returns?")["degraded"]] == ["knowledge"]


@langchain_tool
def look_around(topic: str, runtime: ToolRuntime[dict], call_id: Annotated[str, InjectedToolCallId]) -> str:
    """Look something up."""
    assert call_id == runtime.tool_call_id
    found = runtime.store and runtime.store.get(("notes",), topic).value["text"]
    return f"{runtime.context['shop']} {found} {runtime.state['messages'][-1].text}"


def test_a_tool_gets_its_runtime(build, make_agent):
    model = calls("look_around", topic="lamps")
    result = make_agent(model, tools=[look_around]).run("Hi", context={"shop": "Leeds"})
    assert result["steps"][0]["observation"]["result"] == "Leeds None Hi"

    store = InMemoryStore()
    store.put(("notes",), "lamps", {"text": "sold out"})
    graph = around(build(GraphAgent, model, tools=[look_around]), store=store)
    assert "York sold out Hi" in texts(graph.invoke(says("Hi"), CONFIG, context={"shop": "York"}), "tool")[0]


def test_tools_that_cannot_work_are_refused_at_set_up():
    def peek(state: Annotated[dict, InjectedState]) -> str:
        """Peek."""

    def jump() -> Command:
        """Jump."""

    def plain(runtime: ToolRuntime) -> str:
        """Plain."""

    for given, reason in [
        (langchain_tool(peek), "InjectedState"),
        (langchain_tool(jump), "Command"),
        (plain, "ToolContext"),
    ]:
        with pytest.raises(ConfigurationError, match=reason):
            BaseAgent(None, tools=[given], use_perception=False)


class Courier:
    def __init__(self):
        self.keys = []
        self.sent = []

    def tool(self, effect):
        @tool(effect=effect)
        def deliver(context: ToolContext) -> str:
            self.keys.append(context.idempotency_key)
            self.sent.append((interrupt("Which day?"), interrupt({"ask": "Where?"})))
            return f"Booked for {self.sent[-1]}."

        return deliver


@pytest.mark.parametrize("effect", ["read", "write", "idempotent"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_interrupt_in_a_tool_pauses_across_restarts(build, call, effect, is_nested):
    courier = Courier()
    saver = InMemorySaver()

    def restarted():
        options = {"tools": [courier.tool(effect)], "checkpointer": None if is_nested else saver}
        agent = build(GraphAgent, calls("deliver"), **options)
        return around(agent, saver) if is_nested else agent.build()

    assert call(restarted(), says("Send it"))["__interrupt__"][0].value == "Which day?"
    assert len(courier.keys) == 1
    assert call(restarted(), Command(resume="Monday"))["__interrupt__"][0].value == {"ask": "Where?"}
    assert "Monday" in texts(call(restarted(), Command(resume={"type": "door"})), "ai")[-1]
    assert courier.sent == [("Monday", {"type": "door"})]
    assert len(courier.keys) == 3 and len(set(courier.keys)) == 1


def test_a_write_that_interrupts_waits_in_the_ledger_and_the_agent_resumes_it(build):
    courier = Courier()
    agent = build(GraphAgent, calls("deliver"), tools=[courier.tool("write")])
    paused = agent.run("Send it", thread_id="t")
    assert paused["interrupted"] and paused["interrupts"][0]["value"] == "Which day?"
    assert [each["status"] for each in agent.writes("t")] == ["awaiting_customer"]
    assert agent.unknown_effects() == []

    assert agent.resume("Monday", "t").interrupts[0].value == {"ask": "Where?"}
    assert "Monday" in agent.resume(False, "t").output["answer"]
    assert [each["status"] for each in agent.writes("t")] == ["done"]


def test_an_agent_that_cannot_pause_says_so_and_does_not_retry(build):
    courier = Courier()
    result = build(BaseAgent, calls("deliver"), tools=[courier.tool("read")]).run("Send it")
    assert "GraphAgent" in result["steps"][0]["observation"]["error"] and len(courier.keys) == 1


def test_a_tool_may_run_a_graph_of_its_own(make_agent):
    inner = StateGraph(MessagesState).add_node("say", lambda state: says("Inside.")).add_edge(START, "say")
    agent = make_agent(
        calls("look"), tools={"look": lambda: texts(inner.compile().invoke(says("Hi")), "human")}
    )
    assert "Inside." in agent.run("Look")["answer"]


def test_resume_takes_langchains_decisions(shop):
    agent = shop.agent()
    agent.run("A1 5 A2 6", thread_id="t")
    assert agent.resume({"decisions": [{"type": "reject"}, {"type": "approve"}]}, "t").output["success"]
    assert shop.refunds == [("A2", 6)]
