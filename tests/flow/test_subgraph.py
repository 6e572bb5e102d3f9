"""A user's own LangGraph graph behind `add_subgraph`."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from snowland_agent_base import ApprovalError, BaseAgent, ConfigurationError, GraphAgent
from snowland_agent_base.testing import FakeChatModel, tool_call


class Text(TypedDict, total=False):
    input: str
    answer: str


class Output(TypedDict, total=False):
    input: str
    output: str


class Topic(TypedDict, total=False):
    topic: str
    poem: str


class Dicts(TypedDict):
    messages: Annotated[list, operator.add]


class Model(BaseModel):
    city: str
    answer: str = ""


class Killed(BaseException):
    """Stands for the death of the process."""


def chain(state, *nodes, **options):
    builder = StateGraph(state)
    builder.add_sequence([(f"n{index}", node) for index, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


def relay(messages):
    """A model that hands the message to `desk`, then repeats the observation."""
    return messages[-1].text if messages[-1].type == "tool" else tool_call("desk")


async def shout(state):
    await asyncio.sleep(0)
    return {"answer": state["input"].upper()}


@pytest.fixture
def supervisor(build):
    def supervisor(graph, kind=GraphAgent, **options):
        agent = build(kind, relay, **options)
        agent.add_subgraph("desk", graph)
        return agent

    return supervisor


def outcome(result):
    return result["steps"][0]["observation"]


def test_graphs_of_each_shape_answer(supervisor, agent_class, ask):
    graphs = [
        chain(Text, shout),
        chain(Text, shout, checkpointer=InMemorySaver()),
        chain(Output, lambda state: {"output": state["input"].upper()}),
        chain(Topic, lambda state: {"poem": state["topic"].upper()}),
        chain(Model, lambda state: {"answer": state.city.upper()}),
        chain(MessagesState, lambda state: {"messages": [("ai", state["messages"][-1].content.upper())]}),
        chain(Dicts, lambda state: {"messages": [{"content": state["messages"][-1]["content"].upper()}]}),
        entrypoint()(lambda text: text.upper()),
    ]
    for graph in graphs:
        assert outcome(ask(supervisor(graph, agent_class), "oslo"))["result"] == "OSLO"


def test_the_graphs_model_calls_are_counted(supervisor, agent_class, ask):
    model = FakeChatModel(["Hello."])
    graph = chain(MessagesState, lambda state: {"messages": [model.invoke(state["messages"])]})
    assert ask(supervisor(graph, agent_class), "hi")["usage"]["model_calls"] == 3


def test_a_graph_that_raises_is_a_failed_observation_and_is_not_retried(supervisor):
    runs = []
    result = supervisor(chain(Text, lambda state: runs.append(1) or 1 / 0)).run("hi")
    assert "ZeroDivisionError" in outcome(result)["error"] and runs == [1]


def refund_graph(log, after=lambda: None, **options):
    def look_up(state):
        log.append("look up")
        return {"messages": [("ai", "It cost 500.")]}

    def refund(state):
        reply = interrupt({"refund": 500})
        log.append(reply)
        after()
        return {"messages": [("ai", f"{len(state['messages'])} messages, {reply}")]}

    return chain(MessagesState, look_up, refund, **options)


@pytest.mark.parametrize("own", [None, InMemorySaver], ids=["bare", "with its own saver"])
def test_an_interrupt_is_an_approval_that_outlasts_a_restart(supervisor, database_url, ask, own):
    log = []
    first = supervisor(refund_graph(log, checkpointer=own and own()), checkpointer=database_url)
    paused = ask(first, "refund", thread_id="t")
    assert paused["interrupted"] and paused["approvals"][0]["tool_input"]["request"] == {"refund": 500}
    first.close()

    second = supervisor(refund_graph(log, checkpointer=own and own()), checkpointer=database_url)
    assert outcome(second.resume(True, "t").output)["result"] == "2 messages, True"
    with pytest.raises(ApprovalError):
        second.resume(True, "t")
    assert log == ["look up", True]


@pytest.mark.parametrize(
    ("decision", "reply"),
    [({"approved": False, "reason": "no"}, False), ({"approved": True, "tool_input": {"reply": 50}}, 50)],
)
def test_the_graph_hears_a_rejection_or_a_reply(supervisor, decision, reply):
    log = []
    agent = supervisor(refund_graph(log))
    agent.run("refund", thread_id="t")
    with pytest.raises(ValueError, match="cannot be edited"):
        agent.resume({"approved": True, "tool_input": {"request": {"refund": 50}}}, "t")
    assert agent.resume(decision, "t").output["success"]
    assert log == ["look up", reply]


def test_the_resumed_part_starts_at_most_once(supervisor, database_url):
    def die():
        raise Killed

    log = []
    first = supervisor(refund_graph(log, die), checkpointer=database_url)
    first.run("refund", thread_id="t")
    with pytest.raises(Killed):
        first.resume(True, "t")
    second = supervisor(refund_graph(log), checkpointer=database_url)
    assert not second.invoke(None, "t")["success"]
    assert log == ["look up", True] and len(second.unknown_effects()) == 1


def test_a_graph_that_was_itself_approved_starts_at_most_once(supervisor):
    runs = []

    def pay(state):
        runs.append(1)
        raise Killed

    agent = supervisor(chain(Text, pay), approval_tools=["desk"])
    agent.run("pay", thread_id="t")
    with pytest.raises(Killed):
        agent.resume(True, "t")
    assert not agent.invoke(None, "t")["success"] and runs == [1]


def test_each_of_several_equal_interrupts_gets_its_own_decision(supervisor):
    def twice(state):
        return {"answer": f"{interrupt('Sure?')} {interrupt('Sure?')}"}

    inner = chain(Text, twice)
    agent = supervisor(
        chain(Text, inner, lambda state: {"answer": f"{state['answer']} {interrupt('Sure?')}"})
    )
    agent.run("go", thread_id="t")
    assert agent.resume(True, "t").interrupted and agent.resume(False, "t").interrupted
    assert outcome(agent.resume(True, "t").output)["result"] == "True False True"


def test_parallel_interrupts_are_asked_in_turn(supervisor):
    builder = StateGraph(Dicts)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {"messages": [f"{name} {interrupt(name)}"]})
        builder.add_edge(START, name)
    builder.add_node("join", lambda state: {"messages": [", ".join(sorted(state["messages"][1:]))]})
    agent = supervisor(builder.add_edge(["a", "b"], "join").compile())
    result = agent.run("go", thread_id="t")
    for _ in range(2):
        result = agent.resume(result["approvals"][0]["tool_input"]["request"] == "a", "t").output
    assert outcome(result)["result"] == "a True, b False"


@pytest.mark.parametrize("approved", [True, False])
def test_a_breakpoint_is_an_approval_too(supervisor, approved):
    agent = supervisor(chain(Text, shout, interrupt_before=["n0"]))
    assert agent.run("hi", thread_id="t")["interrupted"]
    assert outcome(agent.resume(approved, "t").output)["result"] == ("HI" if approved else None)


@pytest.mark.parametrize(("approver", "reply"), [(None, False), (lambda request: True, True)])
def test_an_agent_that_cannot_pause_asks_its_approver(supervisor, approver, reply):
    log = []
    supervisor(refund_graph(log), BaseAgent, approver=approver).run("refund")
    assert log == ["look up", reply]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (len, "must be an agent, a flow or a compiled"),
        (None, "got NoneType"),
        (StateGraph(Text), r"compile\(\) first"),
        (chain(TypedDict("Count", {"n": int}), lambda state: {}), "its keys are: n"),
    ],
)
def test_anything_else_is_refused(supervisor, given, message):
    with pytest.raises(ConfigurationError, match=message):
        supervisor(given)
