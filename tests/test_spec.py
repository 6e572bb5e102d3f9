"""The programs that the framework's specification promises, in the forms in which it gives them."""

import sqlite3
from datetime import datetime

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from snowland_agent_base import SkillRegistry, assistant_message, evaluate_expression, skill, user_message
from snowland_agent_base.agent import BaseAgent
from snowland_agent_base.decision import AgentAction, Rule
from snowland_agent_base.graph import GraphAgent
from snowland_agent_base.llm import DashScopeEmbeddings, build_llm
from snowland_agent_base.testing import FakeChatModel, FakeEmbeddings, tool_call
from tests.support.model_server import ModelServer, call

PDF_SKILL = """---
name: pdf-processing
description: Pull text and tables out of PDFs. Use when the user mentions PDF files, forms or extraction.
metadata:
  author: someone
---

## Steps
1. Ask what is wanted.
"""


def test_quick_start_on_dashscope(monkeypatch):
    with ModelServer(call("calculator", expression="1 + 2"), "It is 3.") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        embedding = DashScopeEmbeddings(model="text-embedding-v2")
        with BaseAgent(
            llm=build_llm(model="qwen-plus"), embedding=embedding, system_prompt="Be kind."
        ) as agent:
            agent.register_tool("calculator", lambda expression: evaluate_expression(expression))
            agent.add_rule(
                Rule(
                    name="greeting",
                    predicate=lambda text, ctx: ctx.get("intent") == "greeting",
                    action=AgentAction(final_answer="Hello there."),
                )
            )
            result = agent.run("What is 1 + 2?")
            assert (result["answer"], result["degraded"]) == ("It is 3.", [])
            assert [agent.run(text)["answer"] for text in ("Hello", "你好")] == ["Hello there."] * 2
            assert "It is 3." in agent.memory.search("1 + 2")[0]


def test_message_model():
    agent = BaseAgent(
        llm=FakeChatModel([tool_call("get_weather", city="Beijing"), "Sunny."]), use_perception=False
    )
    agent.register_tool("get_weather", lambda city: "sunny, 25°C")
    asked, looked, answered = agent.run("Weather in Beijing?")["messages"]
    assert (asked, answered) == (user_message("Weather in Beijing?"), assistant_message("Sunny."))
    assert (looked["role"], looked["name"], looked["content"]) == (
        "tool",
        "get_weather",
        "Call succeeded: sunny, 25°C",
    )


def test_self_managed_history_beside_a_thread_id():
    agent, history = (
        GraphAgent(llm=FakeChatModel(lambda messages: messages[1].content), use_perception=False),
        [],
    )
    for question in ["I am Xiao Ming", "Who am I?"]:
        result = agent.invoke(question, thread_id="multi", history=history)
        history = result["messages"]
    assert (result["answer"], len(history)) == ("I am Xiao Ming", 4)


def test_a_skill_in_code_brings_its_tools(make_agent):
    agent = make_agent([tool_call("get_order_status", order="A1"), "Shipped."])
    agent.add_skill(
        skill(
            name="order-support",
            description="Look up orders and make refunds. Use for orders, shipping or refunds.",
            instructions="Ask for the order number first.",
            tools={"get_order_status": lambda order: "shipped", "refund": lambda order: "done"},
        )
    )
    result = agent.run("Where is my order A1?")
    assert (result["skills"], result["steps"][0]["observation"]["result"]) == (["order-support"], "shipped")


@pytest.mark.parametrize("automatic", [True, False])
def test_skills_from_a_directory(tmp_path, automatic):
    (tmp_path / "pdf-processing").mkdir()
    (tmp_path / "pdf-processing" / "SKILL.md").write_text(PDF_SKILL)
    llm = FakeChatModel(["OK"])
    agent = BaseAgent(llm=llm, skills=SkillRegistry(), auto_activate_skills=automatic, use_perception=False)
    agent.load_skills(str(tmp_path))
    assert agent.run("Extract the tables from this PDF")["skills"] == ["pdf-processing"] * automatic
    assert "pdf-processing" in llm.requests[0][0].content
    assert ("Ask what is wanted" in llm.requests[0][0].content) == automatic


def test_graph_agent_usage(tmp_path):
    deleted = []
    replies = ["Hi.", "Xiao Ming.", tool_call("delete_order", order_id=12345), "Deleted.", "An agent."]
    agent = GraphAgent(
        llm=FakeChatModel([*replies, tool_call("translator", input="你好"), "It means hello."]),
        embedding=FakeEmbeddings(),
        checkpointer=SqliteSaver(sqlite3.connect(tmp_path / "agent.db", check_same_thread=False)),
        approval_tools=["delete_order", "refund"],
        use_perception=False,
    )
    agent.register_tool("delete_order", lambda order_id: deleted.append(order_id))
    assert agent.invoke("Hello", thread_id="session-1")["answer"] == "Hi."
    history = [{"role": "user", "content": "I am Xiao Ming"}, {"role": "assistant", "content": "Hello!"}]
    assert agent.invoke("Who am I?", thread_id="session-1", history=history)["messages"][:2] == history

    stream = agent.stream_events("Delete order 12345", thread_id="session-1")
    _ = stream.output
    assert stream.interrupted and stream.interrupts[0].value["tool"] == "delete_order" and not deleted
    assert agent.resume(True, thread_id="session-1").output["answer"] == "Deleted."
    assert deleted == [12345]

    chunks = list(agent.stream("Introduce yourself", thread_id="s2", stream_mode="updates"))
    assert [next(iter(chunk)) for chunk in chunks] == ["perceive", "decide", "respond"]
    assert chunks[-1]["respond"]["answer"] == "An agent."

    agent.add_subgraph("translator", GraphAgent(FakeChatModel(["hello"]), use_perception=False).build())
    assert agent.invoke("Translate 你好")["steps"][0]["observation"]["result"] == "hello"
    agent.close()


def test_a_subclass_builds_its_persona_for_each_request():
    class MyAgent(BaseAgent):
        def _build_system_prompt(self, user_input, perception_result):
            return f"{datetime.now():%Y}. Language: {perception_result['language']}. Question: {user_input}"

    agent = MyAgent(FakeChatModel(lambda messages: messages[0].content))
    assert "Language: zh. Question: 几点了" in agent.run("几点了")["answer"]
