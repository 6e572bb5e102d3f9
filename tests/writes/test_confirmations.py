"""The customer's yes."""

import json

import pytest

from snowland_agent_base import (
    AgentAction,
    ApprovalError,
    BaseAgent,
    ConfigurationError,
    Flow,
    GraphAgent,
    Rule,
    Scenario,
    ThreadAccessError,
    Tool,
)
from snowland_agent_base.testing import FakeChatModel, tool_call

from .conftest import clerk, statuses

ANN = {"thread_id": "t", "user_id": "ann"}
PAID = [("A1", 5)]


def test_a_yes_runs_exactly_the_call_that_was_asked_about(make_agent, ask, bank):
    agent = make_agent(clerk, tools=[bank.tool(confirm="Refund {amount} for {order}?")])
    asked = ask(agent, "A1 5", **ANN)
    assert asked["answer"] == asked["confirmation"]["question"] == "Refund 5 for A1?"
    assert statuses(asked) == ["awaiting_customer"] and asked["usage"]["model_calls"] == 1
    assert (
        not asked["interrupted"] and asked["messages"][-1]["content"] == asked["answer"] and bank.paid == []
    )

    done = ask(agent, "Yes, please", **ANN)
    assert bank.paid == PAID and done["confirmation"] is None and json.dumps(done)
    assert [(write["id"], write["status"]) for write in done["writes"]] == [
        (asked["writes"][0]["id"], "done")
    ]
    assert [each["role"] for each in done["messages"]] == ["user", "assistant", "user", "tool", "assistant"]
    assert ask(agent, "yes", **ANN)["writes"] == [] and bank.paid == PAID


@pytest.mark.parametrize(
    ("reply", "model_calls"), [("No thanks", 0), ("不用了", 0), ("yes, but to my other card", 1)]
)
def test_anything_but_a_yes_drops_it(make_agent, ask, bank, reply, model_calls):
    agent = make_agent(clerk, tools=[bank.tool()], confirm_tools=["refund"])
    ask(agent, "A1 5", **ANN)
    result = ask(agent, reply, **ANN)
    assert statuses(result) == ["declined"] and result["usage"]["model_calls"] == model_calls
    assert ask(agent, "yes", **ANN)["writes"] == [] and bank.paid == []


def test_the_question_is_in_the_customers_language_and_hides_secrets(make_agent, bank):
    tool = bank.tool(confirm=True, title={"en": "Refund", "zh": "退款"}, secret=["reason"])
    agent = make_agent(clerk, tools=[tool])
    asked = agent.run("请给我退款 A1 5", **ANN)
    assert asked["answer"] == "请确认是否执行：退款（订单：A1，金额：5）？"
    assert asked["writes"][0]["tool_input"] == {"order": "A1", "amount": 5}
    assert statuses(agent.run("確認", **ANN)) == ["done"]


def test_one_yes_covers_several_calls_but_one_that_names_a_single_call_does_not(make_agent, bank):
    agent = make_agent(clerk, tools=[bank.tool(confirm="Refund {order}?")])
    assert agent.run("A1 5 A2 6", **ANN)["answer"] == "Refund A1?\nRefund A2?"
    assert statuses(agent.run("yes, refund A1", **ANN)) == ["declined", "declined"]
    agent.run("A1 5 A2 6", **ANN)
    assert statuses(agent.run("yes", **ANN)) == ["done", "done"] and bank.paid == [("A1", 5), ("A2", 6)]


def test_a_yes_that_was_sent_before_the_question_cannot_answer_it(make_agent, bank):
    agent = make_agent(clerk, tools=[bank.tool(confirm=True)])
    early = agent.stream_events("yes", **ANN)
    asked = agent.run("A1 5", **ANN)
    assert early.output["confirmation"] == asked["confirmation"] and bank.paid == []
    assert statuses(agent.run("yes", **ANN)) == ["done"]


def test_a_button_answers_once_and_only_its_own_question(make_agent, bank):
    agent = make_agent(clerk, tools=[bank.tool(confirm=True)])
    first = agent.run("A1 5", **ANN)["confirmation"]
    assert agent.confirmation("t") == first
    with pytest.raises(ThreadAccessError):
        agent.confirm(True, "t", confirmation_id=first["id"], user_id="bob")
    assert statuses(agent.confirm(True, "t", confirmation_id=first["id"])) == ["done"]
    agent.run("A2 6", **ANN)
    with pytest.raises(ApprovalError, match="not open"):
        agent.confirm(True, "t", confirmation_id=first["id"])
    assert statuses(agent.confirm(False, "t")) == ["declined"] and bank.paid == PAID
    assert [write["status"] for write in agent.writes("t")] == ["done", "declined"]


def test_a_caller_that_keeps_its_own_history_can_say_yes(make_agent, bank):
    agent = make_agent(clerk, tools=[bank.tool(confirm=True)])
    history = json.loads(json.dumps(agent.run("A1 5")["messages"]))
    assert statuses(agent.run("yes", history=history)) == ["done"]
    agent.run("yes", history=history)
    assert bank.paid == PAID


def test_the_customer_is_asked_before_the_approvers_and_across_restarts(build, database_url, bank):
    def restarted():
        options = {"tools": [bank.tool(confirm=True)], "approval_tools": ["refund"]}
        return build(GraphAgent, clerk, checkpointer=database_url, **options)

    assert restarted().run("A1 5", **ANN)["approvals"] == []
    waiting = restarted().run("yes", **ANN)
    assert waiting["interrupted"] and statuses(waiting) == ["awaiting_approval"]
    assert statuses(restarted().resume(True, "t", approver="max").output) == ["done"] and bank.paid == PAID


@pytest.mark.parametrize("reply", ["yes", "no"])
def test_a_sub_agent_asks_through_its_caller(make_agent, build, bank, reply):
    agent = make_agent(lambda m: tool_call("pay", input="A1 5") if m[-1].text == "Help" else "Noted.")
    agent.add_subgraph("pay", build(BaseAgent, clerk, tools=[bank.tool(confirm="Refund {order}?")]))
    assert agent.run("Help", **ANN)["answer"] == "Refund A1?"
    assert statuses(agent.run(reply, **ANN)) == ["done" if reply == "yes" else "declined"]
    assert bank.paid == PAID * (reply == "yes")


def scenario():
    step = {"tool": "refund", "tool_input": {"order": "{order}", "amount": 5}, "name": "slip"}
    slots = {"order": {"pattern": r"A\d"}}
    return Scenario("refund", keywords="refund", slots=slots, steps=[step], answer="Refunded {order}: {slip}")


def test_a_scenarios_write_is_confirmed_with_no_model(make_agent, ask, bank):
    agent = make_agent([], tools=[bank.tool()])
    agent.add_rule(scenario())
    assert ask(agent, "Refund A1", **ANN)["confirmation"] and bank.paid == []
    done = ask(agent, "yes", **ANN)
    assert (done["answer"], done["route"]) == ("Refunded A1: slip 7", "scenario")


def test_a_question_that_comes_with_the_yes_is_answered(make_agent, bank):
    agent = make_agent(["It will arrive on Friday."], tools=[bank.tool()])
    agent.add_rule(scenario())
    agent.run("Refund A1", **ANN)
    assert agent.run("Yes, and when will it arrive?", **ANN)["answer"] == "It will arrive on Friday."
    assert bank.paid == PAID


def test_a_scenario_does_not_report_a_returned_failure_as_done(make_agent, bank):
    bank.surprises.append(lambda: {"success": False})
    agent = make_agent(["I have refunded it."] * 2, tools=[bank.tool(confirm=False)])
    agent.add_rule(scenario())
    result = agent.run("Refund A1", **ANN)
    assert (result["answer"], result["success"]) == ("Refund: did not go through.", False)


@pytest.mark.parametrize("waiver", ["tool", "approver"])
def test_a_rules_write_needs_no_yes_if_that_is_waived_or_an_approver_sees_it(make_agent, bank, waiver):
    gate = {"approval_tools": ["refund"], "approver": lambda request: True} if waiver == "approver" else {}
    agent = make_agent([], tools=[bank.tool(confirm=False if waiver == "tool" else None)], **gate)
    action = AgentAction(tool="refund", tool_input={"order": "A1", "amount": 5}, final_answer="Done.")
    agent.add_rule(Rule("always", lambda text, context: True, action))
    assert agent.run("pay")["answer"] == "Done." and bank.paid == PAID


def test_a_flow_that_a_script_runs_says_why_it_did_not_write(bank):
    flow = Flow({"pay": bank.tool(confirm=True)})
    result = flow.run({"order": "A1", "amount": 5})
    assert statuses(result) == ["blocked"] and "customer's yes" in result["payload"]["error"]
    assert flow.run({"order": "A1", "amount": 5}, thread_id="t")["confirmation"] and bank.paid == []
    assert flow.run("yes", thread_id="t")["path"] == ["pay"] and bank.paid == PAID


@pytest.mark.parametrize(
    "options",
    [{"key": ["ordr"]}, {"confirm": "Refund {ordr}?"}, {"confirm": "{"}, {"secret": "pin"}, {"repeat": "x"}],
)
def test_a_misspelt_option_fails_at_once(bank, options):
    with pytest.raises(ConfigurationError, match="refund"):
        Tool("refund", bank.refund, **options)


def test_a_misspelt_name_in_confirm_tools_fails(bank):
    with pytest.raises(ConfigurationError, match="refnd"):
        BaseAgent(FakeChatModel([]), tools=[bank.tool()], confirm_tools=["refnd"]).run("hi")
