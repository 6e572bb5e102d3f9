import subprocess
import sys

import pytest
from langchain_core.documents import Document

from snowland_agent_base import AgentAction, ConfigurationError, KnowledgeBase, PerceptionLayer, Rule
from snowland_agent_base.testing import tool_call

SEARCH = tool_call("search_knowledge_base", query="warranty")


@pytest.fixture
def knowledge():
    knowledge = KnowledgeBase()
    knowledge.add_faq("如何开通自动续费？", "在设置里开通。", source="billing.csv")
    knowledge.add_faq("Where is order 1001?", "In Leeds.")
    knowledge.add_documents([{"text": "The warranty lasts two years.", "source": "warranty.md"}])
    return knowledge


def test_an_faq_is_answered_at_once_and_a_near_question_is_not(make_agent, knowledge, ask):
    agent = make_agent(["model"] * 2)
    agent.set_knowledge_base(knowledge)
    result = ask(agent, "如何开通自动续费")
    assert (result["answer"], result["route"], result["citations"]) == (
        "在设置里开通。",
        "faq",
        ["billing.csv"],
    )
    assert result["usage"]["model_calls"] == 0
    assert ask(agent, "where is order １００１")["route"] == "faq"
    assert [ask(agent, text)["route"] for text in ("如何关闭自动续费？", "Where is order 1002?")] == [
        "model"
    ] * 2


def test_what_the_model_finds_by_searching_is_cited(make_agent, knowledge, ask):
    agent = make_agent([SEARCH, "Two years."])
    agent.set_knowledge_base(knowledge)
    assert ask(agent, "How long is the guarantee?")["citations"] == ["warranty.md"]
    assert "lasts two years" in agent.llm.requests[1][-1].content


def test_another_store_may_be_async_and_give_documents(make_agent, ask):
    class Store:
        async def search(self, query, top_k=4):
            return [Document("Two years.", metadata={"source": "wiki"}), "No receipt needed."]

    agent = make_agent([SEARCH, "Two years."])
    agent.set_knowledge_base(Store())
    assert ask(agent, "warranty?")["citations"] == ["wiki", "knowledge base"]
    with pytest.raises(ConfigurationError, match="`search` method"):
        agent.set_knowledge_base(object())


def test_a_store_that_is_down_is_named_and_skipped(make_agent, knowledge, ask):
    class Down(KnowledgeBase):
        def answer(self, question):
            raise OSError("no disk")

    agent = make_agent(["model"])
    agent.set_knowledge_base(Down())
    result = ask(agent, "warranty?")
    assert result["answer"] == "model" and "no disk" in result["degraded"][0]["error"]


def test_a_canned_greeting_fires_only_when_it_covers_the_whole_message(make_agent, ask):
    agent = make_agent(["model"] * 2, perception=PerceptionLayer(False))
    agent.add_rule(Rule("hi", lambda text, ctx: ctx["intent"] == "greeting", AgentAction(final_answer="Hi.")))
    texts = ("你好！", "Has this order shipped?", "你好，我要退款")
    assert [ask(agent, text)["route"] for text in texts] == ["rule", "model", "model"]


def test_importing_the_agent_loads_no_shortcut_that_it_may_not_use():
    code = "import sys; from snowland_agent_base import BaseAgent; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "decision.layer" in loaded
    assert not [name for name in ("scenarios", "answers", "triage") if f"decision.{name}" in loaded]
