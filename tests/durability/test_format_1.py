"""A database that release 0.1.0 wrote. Every later release must open it whole and carry on.

Never regenerate format-1.sql: a new format gets a file of its own. It holds these threads:

    long       16 turns, across a page of checkpoints, with a refund that was edited and approved
    waiting    an approval that waits
    nested     an approval that waits inside a sub-agent
    unknown    a refund that timed out
    dead       a run that died just after its refund
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from .shop import clerk, said
from .test_recovery import desk


@pytest.fixture
def shop(open_shop, tmp_path):
    with closing(sqlite3.connect(tmp_path / "agent.db")) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text("utf-8"))
    return open_shop("sqlite")


def test_the_history_is_whole_and_goes_on(shop):
    agent = shop.agent()
    result = shop.say(agent, "still there?", "long", user_id="ann")
    assert said(result, "user") == ["A1 500", *(f"消息 {number}" for number in range(15)), "still there?"]
    assert "refunded 50 on A1" in said(result, "tool")[0] and len(said(result, "assistant")) == 17
    [past] = agent.past_approvals()
    assert (past["approver"], past["tool_input"]["amount"], past["edited_input"]["amount"]) == (
        "max",
        500,
        50,
    )


def test_the_approvals_still_wait_and_run_as_their_customers(shop):
    agent = shop.agent()
    plain, nested = agent.pending_approvals()
    assert "already pending" in shop.say(agent, "A2 7", "waiting", user_id="bob")["answer"]
    assert "refunded 7 on A2" in shop.decide(agent, True, plain, "waiting")["answer"]
    assert "refunded 9 on A3" in shop.decide(desk(shop, clerk), True, nested, "nested")["answer"]
    assert [(each.user_id, each.context) for each in shop.contexts] == [("bob", {"plan": "gold"}), ("cy", {})]


def test_the_unknown_outcomes_still_block_and_can_be_settled(shop):
    agent = shop.agent(gated=False)
    timed_out, cut_off = agent.unknown_effects()
    assert "unknown" in shop.say(agent, "A4 11", "new", user_id="di")["answer"]
    agent.settle_effect(timed_out["id"], happened=True, result="slip 4")
    assert "slip 4" in said(shop.say(agent, "well?", "unknown", user_id="di"), "tool")[-1]

    agent.settle_effect(cut_off["id"], happened=True, result="slip 5")
    [result] = agent.recover()
    assert result["thread_id"] == "dead" and "slip 5" in result["answer"] and shop.refunds == []
