from contextlib import ExitStack, closing

import pytest

from snowland_agent_base.demo import ShopAgent, build_agent, build_served_agent
from snowland_agent_base.perception.ner import DEFAULT_MODELS
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.desk.receiver import Receiver
from tests.support.conditions import until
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
        assert len(rows) == 4 and status in str(rows[0])
    assert agent.llm.offered_tools[0] == ["hand_off", "get_order", "refund_order"]
    assert "order-list" not in agent.llm.requests[0][0].content


def test_the_rest_of_an_order_can_be_refunded_later_and_the_panel_shows_each_part(shop_agent):
    calls = [tool_call("refund_order", order_id="A1001", amount=amount) for amount in (5, 34)]
    agent = shop_agent(calls[0], "Done.", calls[1], "Done.")

    def row():
        return str(agent.panels.compute("orders", "ann")["rows"][0])

    agent.run("Refund $5 of order A1001", thread_id="t", user_id="ann")
    agent.resume(True, "t")
    assert "delivered" in row() and "$5.00" in row()
    assert agent.run("Refund the other $34 of order A1001", thread_id="t", user_id="ann")["confirmation"]
    agent.run("Yes", thread_id="t", user_id="ann")
    agent.resume(True, "t")
    assert "delivered" not in row() and row().count("$39.00") == 2


def test_a_large_refund_needs_two_supervisors_and_a_person_can_be_asked_for(shop_agent):
    agent = shop_agent(tool_call("refund_order", order_id="A1004", amount=480))
    [request] = agent.run("Refund order A1004, $480", thread_id="t")["approvals"]
    assert (request["role"], request["count"]) == ("supervisor", 2)
    agent.run("转人工", thread_id="t")
    assert agent.handoffs()[0]["thread_id"] == "t"


def test_the_served_shop_keeps_its_state_and_notifies(shop_agent, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with ModelServer() as server, closing(Receiver()) as receiver:
        for name, value in (server.environment | {"SNOWLAND_WEBHOOK_URL": receiver.url}).items():
            monkeypatch.setenv(name, value)
        with build_served_agent() as agent:
            agent.run("talk to a person", thread_id="t")
        with build_served_agent() as agent:
            assert agent.handoffs() and until(lambda: receiver.requests)[0].json["type"] == "handoff"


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
    assert shop_agent().panels.compute("orders", "ann")["total_rows"] == 4
