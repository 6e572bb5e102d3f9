import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from snowland_agent_base import ApprovalError, ConfigurationError, IdentifierGuard, Middleware, Tool
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until

from .shop import said


def test_an_approval_is_a_record_and_its_call_runs_as_the_customer(shop):
    agent = shop.agent(approval_ttl=3600)
    [approval] = shop.say(agent, "A1 5", user_id="ann", context={"plan": "gold"})["approvals"]
    assert (approval["thread_id"], approval["user_id"], approval["tool"]) == ("t", "ann", "refund")
    assert approval["tool_input"] == {"order": "A1", "amount": 5} and "A1" in approval["question"]
    assert approval["expires_at"] - approval["created_at"] == pytest.approx(3600, abs=1)
    assert not approval["id"].startswith("call_")

    result = shop.decide(shop.agent(), {"approved": True, "reason": "损坏 100%"}, approver="max")

    [context], [past] = shop.contexts, agent.past_approvals()
    assert (context.user_id, context.context) == ("ann", {"plan": "gold"})
    assert context.idempotency_key == approval["id"] == past["id"]
    assert (past["status"], past["approver"], past["reason"]) == ("approved", "max", "损坏 100%")
    assert json.loads(json.dumps(result)) == result and agent.pending_approvals() == []


def test_only_an_unmistakable_decision_counts(shop):
    agent = shop.agent()
    shop.say(agent, "A1 5")
    edits = [{"approved": True, "tool_input": edit} for edit in ({"order": "A1", "amount": "ten"}, {}, [])]
    for decision in (
        "no",
        "yes",
        1,
        {"approved": "false"},
        {},
        None,
        {"approved": True, "amount": 1},
        *edits,
    ):
        with pytest.raises(ValueError):
            shop.decide(agent, decision)
    assert shop.refunds == [] and len(agent.pending_approvals()) == 1
    assert shop.decide(agent, True)["success"] and shop.refunds == [("A1", 5)]


@pytest.mark.parametrize("second", [True, False])
def test_of_two_decisions_at_once_one_wins_and_the_other_is_told(url_shop, second):
    shop, together = url_shop, threading.Barrier(2)
    agents = [shop.agent(), shop.agent()]

    def decide(agent, decision, approval):
        together.wait()
        try:
            return shop.decide(agent, decision, approval, approval["thread_id"])
        except ApprovalError as error:
            return error

    with ThreadPoolExecutor(2) as pool:
        for number in range(4):
            [approval] = shop.say(agents[0], f"A{number} 5", f"t{number}")["approvals"]
            outcomes = list(pool.map(decide, agents, (True, second), [approval] * 2))
            [told] = [each for each in outcomes if isinstance(each, ApprovalError)]
            [line] = said(agents[1].get_state(f"t{number}").values, "tool")
            ran = shop.refunds.count((f"A{number}", 5))
            assert (ran, "succeeded" in line) == ((1, True) if told.status == "approved" else (0, False))


def test_a_decision_delivered_again_does_not_approve_the_next_request(shop):
    agent = shop.agent()
    [small] = shop.say(agent, "A1 5")["approvals"]
    shop.decide(agent, True, small, approver="max")
    [large] = shop.say(agent, "A2 900")["approvals"]
    with pytest.raises(ApprovalError, match="already approved by max"):
        shop.decide(agent, True, small)
    for approval, thread_id in (({"id": "nope"}, "t"), (large, "another")):
        with pytest.raises(ApprovalError, match="no approval"):
            shop.decide(agent, True, approval, thread_id)
    assert shop.refunds == [("A1", 5)] and agent.pending_approvals() == [large]


def test_two_gated_calls_of_one_reply_are_decided_apart(shop):
    notes = []
    tools = [shop.tool(), Tool("note", lambda: notes.append(1))]
    calls = [tool_call("note"), *(tool_call("refund", order=o, amount=5) for o in ("A1", "A2"))]
    first, second = shop.say(shop.agent([calls], tools=tools), "both")["approvals"]
    with pytest.raises(ApprovalError, match="2 approvals are pending"):
        shop.decide(shop.agent(), True)

    halfway = shop.decide(shop.agent([], tools=tools), True, second)
    assert halfway["interrupted"] and halfway["approvals"] == [first] and shop.refunds == [("A2", 5)]
    result = shop.decide(shop.agent(tools=tools), {"approved": False, "reason": "worn"}, first)

    assert shop.refunds == [("A2", 5)] and notes == [1]
    _, paid, refused = said(result, "tool")
    assert "refunded 5 on A2" in paid and "rejected" in refused and "worn" in refused


def test_an_edit_is_validated_run_kept_and_told_to_the_model(shop):
    agent = shop.agent()
    shop.say(agent, "A1 500")
    result = shop.decide(agent, {"approved": True, "tool_input": {"order": "A1", "amount": "50"}})
    [past] = agent.past_approvals()
    assert shop.refunds == [("A1", 50)]
    assert (past["tool_input"]["amount"], past["edited_input"]["amount"]) == (500, 50)
    assert "edited" in result["answer"] and "500" in result["answer"]


class Halve(Middleware):
    async def tool(self, run, call, proceed):
        call.tool_input["amount"] //= 2
        return await proceed(call)


def test_only_valid_final_arguments_are_shown_and_exactly_those_run(shop):
    replies = [tool_call("refund", order="A1", amount="ten"), tool_call("refund", order="A1", amount="80")]
    [approval] = shop.say(shop.agent(replies).use(Halve()), "refund")["approvals"]
    assert approval["tool_input"] == {"order": "A1", "amount": 40}
    approval["tool_input"]["amount"] = 9000

    shop.decide(shop.agent(gated=False).use(Halve()).use(Halve()), True)
    assert shop.refunds == [("A1", 40)]


def test_an_agent_that_cannot_run_the_call_cannot_approve_it(shop):
    shop.say(shop.agent(), "A1 5")
    with pytest.raises(ApprovalError, match="no tool 'refund'"):
        shop.decide(shop.agent(gated=False, tools=[]), True)
    with pytest.raises(ValueError, match="currency"):
        shop.decide(shop.agent(tools=[Tool("refund", lambda order, amount, currency: 0)]), True)
    assert shop.decide(shop.agent(), True)["success"] and shop.refunds == [("A1", 5)]


def test_the_conversation_goes_on_and_the_call_is_not_requested_twice(shop):
    agent = shop.agent()
    [approval] = shop.say(agent, "A1 5")["approvals"]
    news = shop.say(agent, "any news?")
    assert news["success"] and not news["interrupted"]
    assert "pending a person's approval" in agent.llm.requests[-1][0].text
    assert "already pending" in shop.say(agent, "I said A1 5")["answer"]
    assert agent.pending_approvals() == [approval]

    assert "refunded 5" in said(shop.decide(agent, True), "tool")[-1]
    shop.say(agent, "thanks")
    assert shop.refunds == [("A1", 5)] and "pending a person" not in agent.llm.requests[-1][0].text


def test_an_approval_that_nobody_decides_expires(shop):
    agent = shop.agent(approval_ttl=0.01)
    [approval] = shop.say(agent, "A1 5")["approvals"]
    until(lambda: not agent.pending_approvals())
    for named in (approval, None):
        with pytest.raises(ApprovalError) as late:
            shop.decide(agent, True, named)
        assert late.value.status == "expired"

    [line] = said(shop.say(agent, "any news?"), "tool")
    assert "expired" in line and "rejected" not in line and shop.refunds == []
    assert [past["status"] for past in agent.past_approvals()] == ["expired"]
    assert shop.say(shop.agent(), "A1 5")["interrupted"]


def test_an_approval_can_be_decided_days_later(open_shop, monkeypatch):
    shop, now = open_shop("sqlite"), time.time
    shop.say(shop.agent(), "A1 5")
    monkeypatch.setattr(time, "time", lambda: now() + 6 * 86400)
    assert shop.decide(shop.agent(), True)["success"] and shop.refunds == [("A1", 5)]


@pytest.mark.parametrize("ttl", [0, -1, "60", True, float("inf"), float("nan"), timedelta(hours=1)])
def test_a_time_to_live_is_a_number_of_seconds(open_shop, ttl):
    with pytest.raises(ConfigurationError, match="seconds"):
        open_shop("memory").agent(approval_ttl=ttl)


def test_an_approver_function_decides_at_once_and_is_on_record(shop):
    agent = shop.agent(approver=lambda request: request["tool_input"]["amount"] < 100)
    assert not shop.say(agent, "A1 5 A2 900")["interrupted"] and shop.refunds == [("A1", 5)]
    assert sorted(past["status"] for past in agent.past_approvals()) == ["approved", "rejected"]


def test_a_policy_that_fails_stops_the_call(shop):
    with pytest.raises(ZeroDivisionError):
        shop.say(shop.agent(gated=False, require_approval=lambda tool, arguments: 1 / 0), "A1 5")
    assert shop.say(shop.agent(), "hello")["success"] and shop.refunds == []


def test_an_invented_order_never_reaches_an_approver(shop):
    agent = shop.agent([tool_call("refund", order="12345", amount=5), "Which order?"]).use(IdentifierGuard())
    assert shop.say(agent, "I want a refund")["answer"] == "Which order?"
    assert agent.pending_approvals() == [] and shop.refunds == []
