"""One item where a list or a dict is expected: it is accepted, or the error names the cause."""

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool

from snowland_agent_base import (
    AgentAction,
    BaseAgent,
    DecisionLayer,
    Flow,
    Panels,
    Rule,
    SnowlandError,
    VectorMemory,
    tool,
)
from snowland_agent_base.testing import FakeChatModel, tool_call


def refund(order: str):
    """Refund an order."""
    return "paid"


def test_one_rule(make_agent):
    rule = Rule("always", lambda text, ctx: True, AgentAction(final_answer="Hello."))
    assert make_agent(decision=DecisionLayer(None, rules=rule)).run("Hi")["answer"] == "Hello."


@pytest.mark.parametrize("gated", ["refund", refund, tool(refund), langchain_tool(refund)])
def test_one_tool_that_needs_approval(build, gated):
    agent = build(BaseAgent, [tool_call("refund", order="A1"), "No."], tools=[refund], approval_tools=gated)
    assert agent.run("Refund A1")["steps"][0]["observation"]["status"] == "rejected"


def test_one_scripted_reply():
    assert FakeChatModel(tool_call("refund")).invoke("Hi").tool_calls[0]["name"] == "refund"
    assert FakeChatModel(AIMessage("Hello.")).invoke("Hi").content == "Hello."
    with pytest.raises(TimeoutError):
        FakeChatModel(TimeoutError()).invoke("Hi")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: DecisionLayer(None, rules="greeting"), "Expected a Rule.*'greeting'"),
        (lambda: DecisionLayer(None, rules=refund), "Expected a Rule"),
        (lambda: BaseAgent(None, tools=refund), "`tools` must be a list"),
        (lambda: BaseAgent(None, tools=langchain_tool(refund)), "`tools` must be a list"),
        (lambda: BaseAgent(None, skills=refund), "Expected a skill"),
        (lambda: Flow([tool(refund)], inputs=refund), "`inputs` must be a dict"),
        (lambda: Panels("unused.db", transforms=[refund]), "`transforms` must be a dict"),
        (lambda: VectorMemory().add(Document("Likes tea")), "not Document"),
    ],
)
def test_the_rest_name_the_cause(make, words):
    with pytest.raises(SnowlandError, match=words):
        make()
