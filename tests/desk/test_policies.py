"""Who may decide a request, how many must, and what an edit changes."""

import math
import time
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from snowland_agent_base import (
    Approval,
    ApprovalError,
    BaseAgent,
    ConfigurationError,
    Flow,
    GraphAgent,
    ToolError,
    current_run,
    tool,
)
from snowland_agent_base.testing import tool_call
from tests.durability.shop import said
from tests.support.conditions import until

SUPERVISOR = ["supervisor"]


def by_amount(name, arguments):
    return Approval("supervisor", count=2) if name == "refund" and arguments["amount"] > 200 else False


def edit(amount):
    return {"approved": True, "tool_input": {"order": "A1", "amount": amount}}


def refused(shop, agent, decision, **ballot):
    with pytest.raises(ApprovalError) as caught:
        shop.decide(agent, decision, **ballot)
    return caught.value.status


def test_two_different_people_with_the_role_must_agree(shop):
    agent = shop.agent(require_approval=by_amount)
    [request] = shop.say(agent, "A1 500", user_id="ann")["approvals"]
    assert (request["role"], request["count"], request["votes"]) == ("supervisor", 2, [])
    assert request["expires_at"] - request["created_at"] == pytest.approx(7 * 86400, abs=1)

    assert refused(shop, agent, True, approver="max") == "wrong_role"
    assert refused(shop, agent, False, approver="max", roles=["clerk"]) == "wrong_role"
    assert refused(shop, agent, True, approver="Ann", roles=SUPERVISOR) == "own_request"
    assert refused(shop, agent, True, roles=SUPERVISOR) == "needs_name"
    waiting = shop.decide(agent, True, approver="max", roles=SUPERVISOR)
    assert waiting["interrupted"] and waiting["approvals"][0]["outcome"] == "awaiting_approval"
    assert refused(shop, agent, True, approver="MAX ", roles="supervisor") == "already_voted"
    assert shop.refunds == []

    assert shop.decide(shop.agent(), True, approver="eva", roles=SUPERVISOR)["success"]
    record = agent.get_approval(request["id"])
    assert [vote["approver"] for vote in record["votes"]] == ["max", "eva"]
    assert (record["outcome"], shop.refunds) == ("done", [("A1", 500)])


def test_one_no_ends_it(shop):
    agent = shop.agent(require_approval=by_amount)
    shop.say(agent, "A1 500")
    shop.decide(agent, True, approver="max", roles=SUPERVISOR)
    shop.decide(agent, False, approver="eva", roles=SUPERVISOR)
    assert agent.past_approvals()[0]["outcome"] == "rejected" and shop.refunds == []


def test_an_edit_meets_the_policy_again_and_clears_the_votes(shop):
    agent = shop.agent(require_approval=by_amount)
    shop.say(agent, "A1 39")
    [raised] = shop.decide(agent, edit(9000), approver="clerk")["approvals"]
    assert (raised["role"], raised["count"], raised["votes"]) == ("supervisor", 2, [])

    assert refused(shop, agent, edit(39), approver="clerk") == "wrong_role"
    assert refused(shop, agent, True, approver="max", roles=SUPERVISOR, version=1) == "changed"
    shop.decide(agent, True, approver="max", roles=SUPERVISOR, version=raised["version"])
    [again] = shop.decide(agent, edit(8000), approver="eva", roles=SUPERVISOR)["approvals"]
    assert [vote["approver"] for vote in again["votes"]] == ["eva"] and shop.refunds == []

    shop.decide(agent, edit(39), approver="max", roles=SUPERVISOR)
    assert shop.refunds == [("A1", 39)]


def test_the_policies_of_an_agent_and_its_sub_agent_are_both_met(open_shop):
    shop = open_shop("memory")
    seen = []

    def finance(name, arguments):
        seen.append(current_run().agent.name)
        return Approval("finance") if arguments["amount"] > 200 else True

    agent = shop.agent(
        lambda messages: "Done." if messages[-1].type == "tool" else tool_call("billing", input="A1 39"),
        tools=[],
        gated=False,
        require_approval=by_amount,
    )
    agent.add_subgraph("billing", shop.agent(gated=False, require_approval=finance, name="billing"))
    shop.say(agent, "Refund me")
    shop.decide(agent, edit(9000), approver="max", roles=SUPERVISOR)
    [request] = shop.decide(agent, True, approver="eva", roles=SUPERVISOR)["approvals"]
    assert (request["role"], request["count"], shop.refunds) == ("finance", 1, [])
    assert refused(shop, agent, True, approver="kim", roles=SUPERVISOR) == "wrong_role"
    shop.decide(agent, True, approver="fay", roles=["finance"])
    assert shop.refunds == [("A1", 9000)] and set(seen) == {"billing"}


class Refund(BaseModel):
    amount: Decimal
    day: date = date(2026, 1, 2)


def refund_by_parts(amount: Decimal, day: date = date(2026, 1, 2)):
    return "paid"


def refund_by_model(request: Refund):
    return "paid"


@pytest.mark.parametrize("function", [refund_by_parts, refund_by_model])
def test_a_policy_gets_the_values_that_the_tool_will_get(make_agent, function):
    seen = []
    replies = [tool_call("pay", amount="250"), "Done."]
    pay = tool(function, name="pay", effect="write")
    make_agent(replies, tools=[pay], require_approval=lambda _, values: seen.append(values)).run("Pay")
    assert seen == [{"amount": Decimal(250), "day": date(2026, 1, 2)}]


def test_an_approver_function_is_one_person_unless_it_names_others(open_shop, build):
    shop = open_shop("memory")

    def base(approver, amount):
        replies = [tool_call("refund", order="A1", amount=amount), "Noted."]
        options = {"approval_tools": ["refund"], "require_approval": by_amount, "approver": approver}
        return build(BaseAgent, replies, tools=[shop.tool()], **options).run("Refund")

    assert base(lambda request: True, 500)["steps"][0]["approval"]["status"] == "rejected"
    assert base(lambda request: edit(9000), 39)["steps"][0]["approval"]["status"] == "rejected"
    assert shop.say(shop.agent(require_approval=by_amount, approver=lambda _: True), "A1 500")["interrupted"]
    assert shop.refunds == []
    base(lambda request: {"approved": True, "approver": ["max", "eva"][len(request["votes"])]}, 500)
    assert shop.refunds == [("A1", 500)]


def test_an_edit_that_the_tool_refuses_can_be_corrected(shop):
    agent = shop.agent()
    [request] = shop.say(agent, "A1 39")["approvals"]
    shop.before.append(ToolError("At most 39."))
    result = shop.decide(agent, edit(93), request, approver="max")
    [reopened] = agent.pending_approvals()
    assert result["interrupted"] and reopened["id"] == request["id"] and reopened["edited_input"] is None
    assert reopened["refusal"]["tool_input"]["amount"] == 93 and "At most 39" in reopened["refusal"]["error"]
    assert [write["status"] for write in agent.writes("t")] == ["awaiting_approval"]

    assert shop.decide(shop.agent(), edit(30), request, approver="max")["success"]
    assert shop.refunds == [("A1", 30)] and agent.get_approval(request["id"])["outcome"] == "done"
    assert len({context.idempotency_key for context in shop.contexts}) == 2
    assert [write["status"] for write in agent.writes("t")] == ["done"]


def test_an_approver_sees_earlier_writes_with_the_key_of_the_edit(shop):
    agent = shop.agent(require_approval=by_amount)
    shop.say(agent, "A1 500", "first", user_id="ann")
    for name in ("max", "eva"):
        shop.decide(agent, True, thread_id="first", approver=name, roles=SUPERVISOR)
    [request] = shop.say(agent, "A1 39", user_id="ann")["approvals"]
    assert agent.earlier_writes(request["id"]) == []
    shop.decide(agent, edit(500), approver="clerk")
    [earlier] = agent.earlier_writes(request["id"])
    assert (earlier["thread_id"], earlier["status"]) == ("first", "done")


@pytest.mark.parametrize(
    ("surprise", "decision", "outcome"),
    [(ToolError("No."), True, "failed"), (TimeoutError(), edit(5), "unknown")],
)
def test_a_record_gives_the_true_outcome(shop, surprise, decision, outcome):
    agent = shop.agent()
    [request] = shop.say(agent, "A1 39")["approvals"]
    shop.before.append(surprise)
    shop.decide(agent, decision)
    assert agent.get_approval(request["id"])["outcome"] == outcome
    if outcome == "unknown":
        agent.settle_effect(request["id"], happened=True)
        assert agent.get_approval(request["id"])["outcome"] == "done"


def test_a_request_escalates_and_expires_with_no_message(url_shop):
    shop = url_shop
    policy = Approval("supervisor", expires_in=4, escalate_after=0.1, escalate_to="director")
    events = []
    agents = [shop.agent(require_approval=lambda *_: policy) for _ in range(2)]
    for agent in agents:
        agent.on(events.append)
        agent.keep_time()
    shop.say(agents[0], "退款 A1 5")
    until(lambda: any(event["type"] == "answer" for event in events))

    kinds = [event["type"] for event in events]
    assert (kinds.count("escalation"), kinds.count("decision")) == (1, 1)
    last = agents[1].get_state("t").values["messages"][-1]
    assert last["role"] == "assistant" and "失效" in last["content"] and "A1" in last["content"]
    assert len(agents[0].llm.requests) + len(agents[1].llm.requests) == 1


def test_the_role_to_which_a_request_escalates_may_decide_only_from_then_on(open_shop, monkeypatch):
    shop = open_shop("sqlite")
    policy = Approval("supervisor", escalate_after=3600, escalate_to="director", expires_in=math.inf)
    agent = shop.agent(require_approval=lambda *_: policy)
    shop.say(agent, "A1 5")
    assert refused(shop, agent, True, approver="dee", roles=["director"]) == "wrong_role"
    assert agent.find_approvals(roles=["director"]) == []
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 400 * 86400)
    assert agent.find_approvals(roles=["director"])[0]["escalated"]
    assert shop.decide(agent, True, approver="dee", roles=["director"])["success"]


def test_an_approval_400_days_later_pays_nothing(open_shop, monkeypatch):
    shop = open_shop("sqlite")
    agent = shop.agent()
    shop.say(agent, "A1 5")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 400 * 86400)
    assert refused(shop, agent, True) == "expired" and shop.refunds == []


@pytest.mark.parametrize(
    "options",
    [
        {"count": 0},
        {"count": True},
        {"role": ["a"]},
        {"role": " "},
        {"expires_in": math.nan},
        {"expires_in": "60"},
        {"escalate_to": "director"},
        {"escalate_after": 60, "expires_in": 30},
        {"escalate_after": math.inf},
    ],
)
def test_a_policy_that_cannot_work_is_refused(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        Approval(**options)


def test_a_request_is_withdrawn_by_call(shop):
    agent = shop.agent()
    [request] = shop.say(agent, "A1 5", user_id="ann")["approvals"]
    with pytest.raises(ApprovalError, match="no approval"):
        agent.withdraw(request["id"], user_id="bob")
    assert agent.withdraw(request["id"], user_id="ann")["outcome"] == "withdrawn"
    assert refused(shop, agent, True, approval=request) == "withdrawn"
    assert said(agent.get_state("t").values, "assistant")[-1].count("withdrawn") == 1
    assert len(agent.llm.requests) == 1 and shop.refunds == []


@pytest.mark.parametrize("words", ["Never mind, I am keeping it", "never mind", "算了，不退了"])
def test_a_request_is_withdrawn_in_words_with_no_model(shop, words):
    agent = shop.agent()
    [request] = shop.say(agent, "A1 5")["approvals"]
    result = shop.say(agent, words)
    assert result["success"] and result["usage"]["model_calls"] == 0 and "A1" in result["answer"]
    assert "withdrew" in said(result, "tool")[0] and not result["interrupted"]
    assert refused(shop, agent, True, approval=request) == "withdrawn"


def test_never_mind_means_the_last_thing_said_and_never_guesses_between_requests(open_shop):
    shop = open_shop("memory")
    agent = shop.agent()
    for text in ("A1001 5", "Do you sell hats?", "Never mind", "A1002 7", "Cancel my refund request"):
        shop.say(agent, text)
    assert len(agent.pending_approvals()) == 2
    shop.say(agent, "Cancel the refund for A1002")
    assert [each["tool_input"]["order"] for each in agent.pending_approvals()] == ["A1001"]


def test_never_mind_also_follows_a_yes(open_shop):
    shop = open_shop("memory")
    agent = shop.agent(tools=[shop.tool(confirm=True)])
    for text in ("A1 5", "Yes", "Never mind"):
        shop.say(agent, text)
    assert agent.past_approvals()[0]["status"] == "withdrawn"


@pytest.mark.parametrize("by_call", [True, False])
@pytest.mark.parametrize("in_a_flow", [True, False])
def test_a_sub_agents_request_is_withdrawn_with_no_model(open_shop, by_call, in_a_flow):
    shop = open_shop("memory")
    billing = shop.agent(name="billing")
    if in_a_flow:
        agent = Flow([billing]).compile()
    else:
        agent = shop.agent([tool_call("billing")], tools=[], gated=False)
        agent.add_subgraph("billing", billing)
    [request] = shop.say(agent, "A1 5")["approvals"]
    if by_call:
        agent.withdraw(request["id"])
    else:
        shop.say(agent, "Never mind")
    thread = agent.read_thread("t")
    assert thread["status"] == "idle" and "withdrawn" in thread["messages"][-1]["content"]
    assert len(billing.llm.requests) == 1 and agent.writes("t")[0]["status"] == "withdrawn"


def test_the_model_can_withdraw_a_request_while_one_waits(open_shop, build):
    shop = open_shop("memory")
    replies = [tool_call("refund", order="A1", amount=5), tool_call("withdraw_request"), "As you wish."]
    agent = build(GraphAgent, replies, tools=[shop.tool()], require_approval=lambda *_: True)
    agent.run("Refund A1", thread_id="t")
    result = agent.run("My son has mended it, so there is no call for all that", thread_id="t")
    assert result["answer"] == "As you wish." and agent.past_approvals()[0]["status"] == "withdrawn"
    assert "pending" not in agent.llm.requests[-1][0].text
