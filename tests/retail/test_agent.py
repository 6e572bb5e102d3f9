import runpy
import sys

import pytest
from typer.testing import CliRunner

from examples.retail import RetailAgent, Shop
from examples.retail.loading import read_shop
from examples.retail.lookups import Lookups
from snowland_agent_base import ToolContext, ToolError
from snowland_agent_base.cli import build_app
from snowland_agent_base.testing import tool_call
from tests.support.model_server import ModelServer

from .conftest import SAMPLE

IDENTIFY = tool_call("find_user_id_by_email", email="ann@example.com")
CANCEL = tool_call("cancel_pending_order", order_id="#W3", reason="no longer needed")
ANN = {"thread_id": "t", "user_id": "guest"}


def test_there_are_sixteen_tools_and_each_write_needs_approval(build, shop):
    agent = build(RetailAgent, ["Hello."], shop=shop)
    agent.run("Hello")
    in_skills = {name for skill in agent.skills for name in skill.tools}
    assert len({*agent.executor.list_tools(), *in_skills}) == 16
    assert agent.approval_tools == in_skills
    assert not in_skills & set(agent.llm.offered_tools[0])
    assert not agent.skills.diagnostics


@pytest.mark.parametrize(
    ("text", "skill"),
    [
        ("Please cancel #W3", "cancel-order"),
        ("I want to return the kettle", "return-items"),
        ("Can I exchange the lamp?", "exchange-items"),
        ("I need to modify the payment method", "change-order"),
        ("I moved house, update my profile", "default-address"),
        ("我要退货", "return-items"),
        ("我想换货", "exchange-items"),
    ],
)
def test_a_request_finds_its_skill(build, shop, text, skill):
    assert skill in build(RetailAgent, ["OK."], shop=shop).run(text)["skills"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_write_waits_for_a_yes_and_for_staff_and_another_agent_finishes_it(
    build, shop, ask, tmp_path, approved
):
    options = {"shop": shop, "checkpointer": f"sqlite:///{tmp_path}/agent.db"}
    asked = ask(build(RetailAgent, [IDENTIFY, CANCEL], **options), "Cancel #W3", **ANN)
    assert "Cancel the order" in asked["confirmation"]["question"] and "#W3" in asked["answer"]
    assert ask(build(RetailAgent, [], **options), "Yes", **ANN)["interrupted"]
    assert shop.contents("guest") == {}
    build(RetailAgent, ["OK."], **options).resume(approved, "t")
    changed = shop.contents("guest").get("orders", {})
    assert [order["status"] for order in changed.values()] == (["cancelled"] if approved else [])


@pytest.mark.parametrize(("first", "why"), [([], "Identify"), ([IDENTIFY], "has no order")])
def test_staff_are_not_asked_about_what_the_shop_refuses(build, shop, ask, first, why):
    call = tool_call("cancel_pending_order", order_id="#W4", reason="no longer needed")
    agent = build(RetailAgent, [*first, call, "I cannot."], shop=shop)
    assert ask(agent, "Cancel #W4", **ANN)["answer"] == "I cannot."
    assert why in agent.llm.requests[-1][-1].text
    assert agent.pending_approvals() == []


def test_an_approvers_edit_meets_the_same_rules(build, shop):
    agent = build(RetailAgent, [IDENTIFY, CANCEL], shop=shop)
    agent.run("Cancel #W3", **ANN)
    agent.run("Yes", **ANN)
    agent.resume({"approved": True, "tool_input": CANCEL["tool_input"] | {"order_id": "#W4"}}, "t")
    assert "has no order" in agent.pending_approvals()[0]["refusal"]["error"]
    assert shop.contents("guest") == {}


def test_the_model_or_the_customer_hands_the_conversation_to_staff(build, shop, ask):
    agent = build(RetailAgent, [tool_call("transfer_to_human_agents", summary="Locked out")], shop=shop)
    assert "colleague" in ask(agent, "I cannot sign in", **ANN)["answer"]
    assert ask(agent, "Hello?", **ANN)["route"] == "human"
    ask(agent, "A human, please", thread_id="other")
    assert [(each["by"], each["reason"]) for each in agent.handoffs()] == [
        ("model", "Locked out"),
        ("customer", "A human, please"),
    ]


def test_a_tools_variables_last_as_long_as_its_thread(make_agent, ask):
    def count(call: ToolContext) -> int:
        call.variables["n"] = call.variables.get("n", 0) + 1
        return call.variables["n"]

    agent = make_agent([tool_call("count"), "OK."] * 3, tools=[count])
    results = [ask(agent, "Count", thread_id=thread) for thread in "aab"]
    assert [result["steps"][0]["observation"]["result"] for result in results] == [1, 2, 1]


def test_the_commands_of_the_manual_load_a_shop_and_chat(tmp_path, monkeypatch, capsys):
    with ModelServer(default="Your email, please.") as server:
        for name, value in (server.environment | {"RETAIL_HOME": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["retail", "--data", str(SAMPLE)])
        runpy.run_module("examples.retail")
        assert "2 users, 5 orders" in capsys.readouterr().out
        with pytest.raises(SystemExit, match="holds a shop already"):
            runpy.run_module("examples.retail")
        chat = CliRunner().invoke(build_app(), ["chat", "examples.retail:build_agent"], input="Cancel #W3\n")
    assert "Your email, please." in chat.output


def test_a_blank_email_identifies_nobody(tmp_path):
    tables, shop = read_shop(SAMPLE), Shop(str(tmp_path / "shop.db"))
    tables["users"]["ann_lee_1"]["email"] = ""
    shop.fill(tables)
    with pytest.raises(ToolError, match="No single customer"):
        Lookups(shop).find_user_id_by_email(" ", ToolContext(None, "t", {}, "key", {}))


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("data/users.json", "no customers"),
        ("home", "Cannot open the shop"),
        ("home/shop.db", "not a database"),
    ],
)
def test_loading_names_what_is_wrong(data, tmp_path, monkeypatch, file, words):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("{}".ljust(200))
    monkeypatch.setenv("RETAIL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "argv", ["retail", "--data", str(data)])
    with pytest.raises(SystemExit, match=words):
        runpy.run_module("examples.retail")
