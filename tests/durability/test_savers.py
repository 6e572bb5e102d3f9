"""The whole life of a refund on every kind of storage, sync and async."""

import pytest

from .shop import Crash, said


def test_an_approval_outlasts_a_restart_and_runs_once(any_shop):
    shop = any_shop
    asked = shop.say(shop.agent(), "退款 A1 5", user_id="ann")
    assert asked["interrupted"] and asked["answer"] is None and shop.refunds == []

    agent = shop.agent()
    assert agent.pending_approvals() == asked["approvals"]
    assert shop.say(agent, "any news?", user_id="ann")["answer"] == "Noted: any news?"
    result = shop.decide(agent, True, asked["approvals"][0], approver="max")

    assert shop.refunds == [("A1", 5)] and result["success"] and "refunded 5" in result["answer"]
    assert said(result, "user") == ["退款 A1 5", "any news?"]
    assert shop.agent().get_state("t").values["messages"] == result["messages"]
    agent.delete_thread("t")
    assert agent.get_state("t").values == {} and agent.past_approvals() == []


def test_a_crash_after_the_refund_leaves_it_unknown_until_settled(any_shop):
    shop = any_shop
    shop.after.append(Crash())
    with pytest.raises(Crash):
        shop.say(shop.agent(gated=False), "A1 5")

    agent = shop.agent(gated=False)
    assert "unknown" in shop.say(agent, None)["answer"]
    [effect] = agent.unknown_effects()
    agent.settle_effect(effect["id"], happened=True, result="receipt 7")

    again = shop.say(agent, "A1 5")
    assert "already done" in again["answer"] and "receipt 7" in str(again["messages"])
    assert shop.refunds == [("A1", 5)] and agent.unknown_effects() == []
