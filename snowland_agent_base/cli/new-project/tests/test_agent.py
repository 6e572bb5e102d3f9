"""The agent on a scripted model, so these need no key and no network."""

import pytest
from snowland_agent_base.testing import FakeChatModel, tool_call

from shop import ShopAgent

ANN = {"thread_id": "monday", "user_id": "ann"}


@pytest.fixture
def agent(tmp_path):
    with ShopAgent(FakeChatModel([]), tmp_path) as agent:
        yield agent


def test_common_questions_need_no_model(agent):
    assert agent.run("When are you open?")["route"] == "faq"
    assert agent.run("Where is my order A1002?")["answer"] == "Order A1002 is on its way."
    assert agent.llm.requests == []


def test_the_model_refunds_a_broken_item_only_on_a_yes(agent):
    agent.llm = FakeChatModel([tool_call("refund", order_id="A1001", amount=39), "I have refunded $39."])

    asked = agent.run("The kettle from A1001 arrived broken", **ANN)
    assert asked["skills"] == ["returns"]
    assert asked["answer"] == "Refund $39 for order A1001?"
    assert agent.orders.find("ann", "A1001")["refunded"] == 0

    assert agent.run("Yes", **ANN)["writes"][0]["status"] == "done"
    assert agent.orders.find("ann", "A1001")["refunded"] == 39
    agent.llm.assert_done()


def test_a_large_refund_also_waits_for_an_approver(agent):
    agent.run("Refund $480 for A1003", **ANN)
    [request] = agent.run("Yes", **ANN)["approvals"]
    assert agent.orders.find("ann", "A1003")["refunded"] == 0

    agent.resume(True, "monday", approval_id=request["id"], approver="max")
    assert agent.orders.find("ann", "A1003")["refunded"] == 480
