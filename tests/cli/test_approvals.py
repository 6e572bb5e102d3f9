"""`snowland approvals` and `snowland effects`, beside an agent that stays open on the same database."""

import json
import sys
from pathlib import Path

import pytest

from snowland_agent_base import Approval, GraphAgent
from tests.durability.shop import Shop, said

MODULE = """
from snowland_agent_base import GraphAgent
from tests.durability.shop import Shop
shop = Shop(GraphAgent, {url!r})
def agent(): return shop.agent()
def forgetful(): return shop.agent(checkpointer=None)
"""


@pytest.fixture
def service(snowland, database_url):
    Path("desk.py").write_text(MODULE.format(url=database_url))
    shop = Shop(GraphAgent, database_url)
    yield shop
    shop.close()
    sys.modules.pop("desk", None)


def paid():
    return sys.modules["desk"].shop.refunds


def test_roles_votes_and_withdrawal(snowland, service, database_url):
    agent = service.agent(require_approval=lambda *_: Approval("supervisor", count=2))
    first, second = service.say(agent, "A1 500 A2 7")["approvals"]
    approve = ("approvals", "approve", "desk:agent", first["id"], "--by")
    assert "supervisor" in snowland(*approve, "max").err
    assert "votes: 1 of 2 max" in snowland(*approve, "max", "--role", "supervisor").out
    assert "No approvals" in snowland("approvals", "list", database_url, "--role", "clerk").out
    assert first["id"] not in snowland("approvals", "list", database_url, "--search", "a2").out
    assert "outcome: done" in snowland(*approve, "eva", "--role", "supervisor").out
    assert "status: withdrawn" in snowland("approvals", "withdraw", "desk:agent", second["id"]).out


def test_approvals_are_listed_edited_approved_and_rejected(snowland, service, database_url):
    agent = service.agent()
    first, second = service.say(agent, "A1 500 A2 7", user_id="安\x1b[2J\n[red]")["approvals"]
    for target in (database_url, "desk:agent"):
        assert json.loads(snowland("approvals", "list", target, "--json").out) == [first, second]
    listed = snowland("approvals", "list", database_url).out
    assert f'{first["id"]}  refund {{"order": "A1", "amount": 500}}' in listed
    assert "[red]" in listed and "\x1b" not in listed and len(listed.splitlines()) == 4
    assert "No approvals" in snowland("approvals", "list", database_url, "--thread", "other").out

    approved = snowland(
        "approvals", "approve", "desk:agent", first["id"], "--edit", '{"amount": 50}', "--by", "max"
    )
    assert approved.code == 0 and "Result: refunded 50 on A1" in approved.out and second["id"] in approved.out
    rejected = snowland("approvals", "reject", "desk:agent", second["id"], "--reason", "已使用", "--json")
    report = json.loads(rejected.out)
    assert (
        report["approval"]["status"] == "rejected" and "已使用" in report["answer"] and not report["pending"]
    )

    late = snowland("approvals", "reject", "desk:agent", first["id"])
    assert late.code == 1 and "already approved by max" in late.err and paid() == [("A1", 50)]
    assert "approver: max" in snowland("approvals", "list", database_url, "--past").out
    assert "refunded 50" in said(service.say(agent, "well?", user_id=first["user_id"]), "tool")[0]


def test_a_decision_that_cannot_be_taken_leaves_the_approval_open(snowland, service, database_url):
    [approval] = service.say(service.agent(), "A1 5")["approvals"]
    for arguments, why in (
        (("desk:agent", approval["id"], "--edit", '{"amount": "ten"}'), "amount"),
        (("desk:agent", approval["id"], "--edit", "{amount"), "must be JSON"),
        (("desk:agent", approval["id"], "--edit", "null"), "JSON object"),
        (("desk:agent", "nope"), "no approval"),
        ((database_url, approval["id"]), "needs the agent"),
        (("desk:forgetful", approval["id"]), "in memory"),
        (("desk:shop", approval["id"]), "not a GraphAgent"),
    ):
        outcome = snowland("approvals", "approve", *arguments)
        assert outcome.code == 1 and why in outcome.err
    assert service.agent().pending_approvals() == [approval] and paid() == []


def test_an_approved_call_with_an_unknown_outcome_fails_the_command(snowland, service):
    [approval] = service.say(service.agent(), "A1 5")["approvals"]
    snowland("approvals", "list", "desk:agent")
    sys.modules["desk"].shop.after.append(TimeoutError())
    outcome = snowland("approvals", "approve", "desk:agent", approval["id"])
    assert outcome.code == 1 and "Outcome unknown" in outcome.out


@pytest.mark.parametrize("by_url", [True, False])
def test_effects_are_listed_and_settled(snowland, service, database_url, by_url):
    target, agent = (
        database_url if by_url else "desk:agent",
        service.agent(gated=False, tools=[service.tool(key=["order"])]),
    )
    service.after += [TimeoutError(), TimeoutError()]
    service.say(agent, "A1 5")
    service.say(agent, "A2 5")
    first, second = json.loads(snowland("effects", "list", target, "--json").out)
    assert [first, second] == agent.unknown_effects() and first["id"] in snowland(
        "effects", "list", target
    ).out
    for flags in ((), ("--happened", "--not-happened")):
        assert "either" in snowland("effects", "settle", target, first["id"], *flags).err

    assert (
        "done" in snowland("effects", "settle", target, first["id"], "--happened", "--result", "slip 7").out
    )
    settled = snowland("effects", "settle", target, second["id"], "--not-happened", "--json")
    assert json.loads(settled.out)["status"] == "failed"
    assert "not unknown" in snowland("effects", "settle", target, first["id"], "--not-happened").err
    assert "No outcome is unknown" in snowland("effects", "list", target).out
    assert "already done" in service.say(agent, "A1 5")["answer"] and len(service.refunds) == 2


@pytest.mark.parametrize("group", ["approvals", "effects"])
def test_a_mistyped_database_is_not_created(snowland, database_url, tmp_path, group):
    outcome = snowland(group, "list", database_url)
    assert outcome.code == 1 and "holds no ledger" in outcome.err and not list(tmp_path.iterdir())
