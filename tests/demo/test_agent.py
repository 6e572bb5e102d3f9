from contextlib import ExitStack

import pytest

from snowland_agent_base.demo import ShopAgent, build_agent
from snowland_agent_base.perception.ner import DEFAULT_MODELS
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.support.model_server import Failure, ModelServer


@pytest.fixture
def shop_agent(monkeypatch):
    for language in DEFAULT_MODELS:
        monkeypatch.setitem(DEFAULT_MODELS, language, "absent")
    with ExitStack() as stack:
        yield lambda *replies: stack.enter_context(ShopAgent(FakeChatModel(replies)))


@pytest.mark.parametrize(
    ("text", "route", "answer"),
    [
        ("Where's a1002?", "scenario", "Your desk lamp, order A1002, is on its way."),
        ("订单Ａ１００１到哪了", "scenario", "您的订单 A1001 已送达。"),
        ("Hi, where is my order?", "scenario", "What is the order number?"),
        ("Where is my order A1002? I want a refund.", "model", "From the model."),
        ("订单A1002到哪了？我要退款", "model", "From the model."),
        ("Where is your shop?", "model", "From the model."),
    ],
)
def test_the_scenario_takes_only_tracking(shop_agent, ask, text, route, answer):
    result = ask(shop_agent("From the model."), text)
    assert (result["route"], result["answer"]) == (route, answer)


def test_an_unknown_order_goes_to_the_model_with_the_reason(shop_agent):
    agent = shop_agent("There is no such order.")
    assert agent.run("Where is order B2001?")["answer"] == "There is no such order."
    assert "no order B2001" in agent.llm.requests[0][-1].content


def test_an_invented_order_never_reaches_a_manager(shop_agent):
    agent = shop_agent(tool_call("refund_order", order_id="A1001", amount=39), "Which order?")
    assert agent.run("I want a refund")["answer"] == "Which order?" and not agent.pending_approvals()


@pytest.mark.parametrize("amount", [0, -25])
def test_a_refund_of_nothing_never_reaches_a_manager(shop_agent, amount):
    agent = shop_agent(tool_call("refund_order", order_id="A1001", amount=amount), "How much?")
    assert agent.run("Refund order A1001")["answer"] == "How much?" and not agent.pending_approvals()


def test_the_panel_follows_a_refund_and_stays_out_of_the_prompt(shop_agent):
    agent = shop_agent(tool_call("refund_order", order_id="A1001", amount=39), "Done.")
    agent.run("Refund order A1001, $39", thread_id="t", user_id="ann")
    agent.resume(True, "t")
    for user_id, status in (("ann", "refunded"), ("bob", "delivered")):
        (panel,) = agent.panels.list(user_id)
        rows = agent.panels.compute(panel["id"], user_id)["rows"]
        assert len(rows) == 3 and status in str(rows[0])
    assert agent.llm.offered_tools[0] == ["get_order", "refund_order"]
    assert "order-list" not in agent.llm.requests[0][0].content


def test_without_a_folder_closing_removes_everything(shop_agent):
    agent = shop_agent()
    agent.close()
    assert not agent.shop.path.parent.exists()


def test_memory_ranks_by_words_if_the_server_has_no_embeddings(monkeypatch):
    with ModelServer(Failure(404)) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        with build_agent() as agent:
            assert agent.memory.embedding is None


def test_the_panel_opens_before_it_was_ever_listed(shop_agent):
    assert shop_agent().panels.compute("orders", "ann")["total_rows"] == 3
