import asyncio

import pytest

from snowland_agent_base import BaseAgent, GraphAgent, OutcomeUnknownError, Scenario, Triage
from snowland_agent_base.testing import FakeChatModel, tool_call

from .conftest import lookup, refunding


@pytest.fixture
def start(build, shop, database_url):
    """Each call is a restart: a new agent on the same database."""

    def start(*rules, replies=()):
        agent = build(
            GraphAgent, replies, tools=shop.tools, approval_tools=["refund"], checkpointer=database_url
        )
        agent.add_rule(rules or refunding())
        return agent

    return start


@pytest.fixture
def resume(mode):
    if mode == "sync":
        return lambda agent, decision: agent.resume(decision, "t").output
    return lambda agent, decision: asyncio.run(agent.aresume(decision, "t")).output


def test_slots_and_the_chain_survive_a_restart_at_every_turn(start, shop, ask, resume):
    assert ask(start(), "refund please", thread_id="t")["answer"] == "Which order?"
    assert ask(start(), "A1001", thread_id="t")["answer"] == "How much of A1001?"
    assert ask(start(), "20", thread_id="t")["interrupted"]
    assert not shop.calls
    result = resume(start(), True)
    assert (result["answer"], result["route"]) == ("Refunded 20 for A1001; in Leeds.", "scenario")
    assert shop.calls == [("refund", "A1001", 20), ("track", "R1")]


def test_the_answer_tells_the_amount_that_the_approver_edited(start, resume):
    start().run("refund 500 for A1001", thread_id="t")
    result = resume(start(), {"approved": True, "tool_input": {"order_id": "A1001", "amount": 50}})
    assert result["answer"] == "Refunded 50 for A1001; in Leeds."


def test_an_edit_that_fits_no_slot_is_worded_by_the_model(start):
    steps = ["get_order", ("refund", {"order_id": "{order_id}", "amount": "{get_order.total}"})]
    agent = start(lookup(steps=steps, answer="Refunded {get_order.total}."), replies=["Only 5."])
    agent.run("where is A1001", thread_id="t")
    edit = {"approved": True, "tool_input": {"order_id": "A1001", "amount": 5}}
    assert agent.resume(edit, "t").output["answer"] == "Only 5."


def test_a_rejection_ends_the_chain_and_is_not_asked_for_again(start, shop):
    agent = start(replies=[tool_call("refund", order_id="A1001", amount="5"), "It was declined."])
    agent.run("refund 5 for A1001", thread_id="t")
    assert agent.resume(False, "t").output["answer"] == "It was declined."
    assert not shop.calls and not agent.pending_approvals()


def test_other_scenarios_are_served_during_the_wait_and_a_repeat_asks_no_second_approval(start, shop):
    agent = start(refunding(), lookup(), replies=["Still waiting."])
    agent.run("refund 5 for A1001", thread_id="t")
    assert agent.run("where is A1002", thread_id="t")["answer"] == "A1002 is shipped."
    assert agent.run("refund 5 for A1001", thread_id="t")["answer"] == "Still waiting."
    assert agent.resume(True, "t").output["answer"] == "Refunded 5 for A1001; in Leeds."
    assert shop.calls.count(("refund", "A1001", 5)) == 1


def test_a_scenario_that_was_changed_during_the_wait_hands_over(start, shop):
    start().run("refund 5 for A1001", thread_id="t")
    changed = refunding(steps=["get_order", "refund"], answer="Done.")
    assert start(changed, replies=["Refunded."]).resume(True, "t").output["answer"] == "Refunded."
    assert shop.calls == [("refund", "A1001", 5)]


def test_a_scenario_that_triage_chose_waits_for_approval_too(start, shop):
    light = FakeChatModel(['{"route": "scenario", "scenario": "refunding"}'])
    assert start(refunding(), Triage(light)).run("money back: 5 on A1001", thread_id="t")["interrupted"]
    result = start(refunding(), Triage(light)).resume(True, "t").output
    assert (result["answer"], result["route"]) == ("Refunded 5 for A1001; in Leeds.", "triage")


@pytest.mark.parametrize(("approver", "answer"), [(None, "No."), (lambda request: True, "Refunded 5")])
def test_base_agent_asks_its_approver(build, shop, ask, approver, answer):
    agent = build(BaseAgent, ["No."], tools=shop.tools, approval_tools=["refund"], approver=approver)
    agent.add_rule(refunding())
    assert ask(agent, "refund 5 for A1001")["answer"].startswith(answer)
    assert bool(shop.calls) == bool(approver)


def test_an_unknown_outcome_is_never_told_as_done(shop_agent, ask):
    def pay():
        raise OutcomeUnknownError("the bank hung up")

    agent = shop_agent(Scenario("pay", keywords="pay", steps=["pay"], answer="Paid."))
    agent.register_tool(pay, effect="write", confirm=False)
    result = ask(agent, "pay")
    assert not result["success"] and "unknown" in result["answer"]
