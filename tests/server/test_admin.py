import pytest

from snowland_agent_base import (
    AgentAction,
    BaseAgent,
    KnowledgeBase,
    OutcomeUnknownError,
    Rule,
    build_llm,
    tool,
)
from snowland_agent_base.testing import tool_call


@pytest.fixture
def admin(serve):
    """admin(agent) -> (the client, a function that sends as the admin and expects a status)."""

    def start(agent):
        client = serve(agent)

        def send(method, path, body=None, status=200):
            answer = client.send_as(method, f"/admin/{path}", body, user="root")
            assert answer.status_code == status, answer.text
            return answer.json()

        return client, send

    return start


def test_status_tools_and_the_share_of_each_route(admin, shop_agent):
    agent = shop_agent()
    agent.add_rule(Rule("hi", lambda text, ctx: text == "hi", AgentAction(final_answer="Hello.")))
    client, send = admin(agent)
    for text in ("hi", "hi", "hi", "look", "refund"):
        client.chat(text)
    status, stats = send("GET", "status"), send("GET", "stats")
    assert (status["tool_count"], status["pending_approvals"], status["durable"]) == (2, 1, True)
    assert (stats["turns"], stats["model_calls"], stats["without_model"]) == (4, 2, 3)
    assert [stats["routes"][route]["share"] for route in ("rule", "model", "faq")] == [0.75, 0.25, 0]
    assert sum(minute["turns"] for minute in stats["minutes"]) == 4 and stats["p95_seconds"] > 0
    refund = send("GET", "tools")[0]
    assert (refund["needs_approval"], refund["parameters"]["required"]) == (True, ["order", "amount"])


def test_caches_are_counted_and_cleared(admin, make_agent):
    price = tool(lambda: 5, name="price", effect="read", cache_ttl=600)
    client, send = admin(make_agent([tool_call("price"), "5."] * 2, tools=[price]))
    client.chat("one"), client.chat("two")
    assert send("GET", "cache/stats")["tools"]["hits"] == 1
    send("POST", "cache/clear", {"level": "answers"})
    send("POST", "cache/clear", {"level": "l9"}, 422)
    assert send("GET", "cache/stats")["tools"]["entries"] == 1
    send("POST", "cache/clear")
    assert send("GET", "cache/stats")["tools"]["entries"] == 0


def test_the_configuration_hides_secrets(admin, build):
    llm = build_llm(
        "m", base_url="http://127.0.0.1:9/SECRET/v1", api_key="sk-SECRET", headers={"x": "SECRET"}
    )
    config = admin(build(BaseAgent, llm))[1]("GET", "config")
    assert (config["llm"]["model"], config["llm"]["api_key"]) == ("m", "********")
    assert "SECRET" not in str(config)


def test_an_update_is_all_or_nothing(admin, shop_agent):
    agent = shop_agent(BaseAgent)
    client, send = admin(agent)
    for fault in ({"max_steps": 0}, {"max_steps": None}, {"approval_tools": []}, {"approval_ttl": 5}):
        error = send("PUT", "config", {"system_prompt": "Be rude."} | fault, 422)["error"]
        assert next(iter(fault)) in error["message"]
    assert agent.decision.system_prompt is None
    config = send("PUT", "config", {"system_prompt": "Be brief.", "tool_timeout": 5})
    assert (config["tool_timeout"], config["max_steps"], agent.executor.timeout) == (5, 10, 5)
    client.chat("hello")
    assert "Be brief." in agent.llm.requests[-1][0].content


def test_the_knowledge_base_is_managed(admin, shop_agent):
    agent = shop_agent()
    client, send = admin(agent)
    assert send("GET", "kb/stats", status=404)["error"]["code"] == "no_knowledge_base"
    agent.set_knowledge_base(KnowledgeBase())
    documents = [
        {"id": "docs/退货", "text": "Returns take 30 days."},
        {"question": "Hours?", "answer": "9-5."},
    ]
    for fault in ({"question": "No answer?"}, " "):
        send("POST", "kb/documents", {"documents": [*documents, fault]}, 422)
    assert send("GET", "kb/stats")["documents"] == 0
    assert len(send("POST", "kb/documents", {"documents": [*documents, "We ship abroad."]})["ids"]) == 3
    assert send("POST", "kb/search", {"query": "returns"})[0]["id"] == "docs/退货"
    assert client.chat("hours")["route"] == "faq"
    send("DELETE", "kb/documents/docs/退货")
    send("DELETE", "kb/documents/docs/退货", status=404)
    assert send("GET", "kb/stats") == {"provider": "KnowledgeBase", "faqs": 1, "documents": 1, "passages": 2}


def test_an_unknown_outcome_is_settled_once(admin, make_agent):
    @tool(effect="write")
    def pay(amount: int):
        raise OutcomeUnknownError("The bank hung up.")

    agent = make_agent([tool_call("pay", amount=5), "It was paid."], tools=[pay])
    client, send = admin(agent)
    assert client.chat("pay", "t")["success"] is False
    [effect] = send("GET", "effects")
    assert (effect["tool_input"], effect["user_id"]) == ({"amount": 5}, "ann")
    path = f"effects/{effect['id']}"
    send("POST", path, {"happened": "no"}, 422)
    send("POST", path, {"happened": True, "result": "receipt 77"})
    send("POST", path, {"happened": False}, 409)
    send("POST", "effects/none", {"happened": False}, 404)
    assert send("GET", "effects") == []
    client.chat("well?", "t")
    assert "receipt 77" in str(agent.llm.requests[-1])
