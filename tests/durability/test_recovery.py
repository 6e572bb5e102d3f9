"""Runs that died: continued by the caller, by `recover`, or closed by the next message."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from unittest.mock import patch

import pytest

from snowland_agent_base import BaseAgent, InputError, Middleware, ThreadAccessError, Tool
from snowland_agent_base.testing import FakeChatModel, tool_call

from .shop import Crash, clerk, said

PAID = [("A1", 5)]


def dies_after_the_tool(messages):
    return clerk(messages) if messages[-1].type == "human" else Crash()


class DiesAtTheGate(Middleware):
    async def tool(self, run, call, proceed):
        raise Crash


def die(work, *arguments, **options):
    with pytest.raises(Crash):
        work(*arguments, **options)


@pytest.mark.parametrize("model", [[Crash()], dies_after_the_tool], ids=["before", "after"])
def test_a_run_that_died_is_continued(shop, model):
    die(shop.say, shop.agent(model, gated=False), "A1 5", user_id="ann")
    agent = shop.agent(gated=False)
    with pytest.raises(ThreadAccessError):
        shop.say(agent, None, user_id="bob")
    result = shop.say(agent, None)
    assert "refunded 5" in result["answer"] and said(result, "user") == ["A1 5"]

    again = shop.say(agent, None)
    assert (again["answer"], again["run_id"]) == (result["answer"], result["run_id"])
    assert shop.refunds == PAID and agent.recover() == []


def test_there_is_nothing_to_continue_on_a_new_thread(shop):
    with pytest.raises(InputError, match="no run to continue"):
        shop.say(shop.agent(), None)
    with pytest.raises(InputError, match="thread_id"):
        shop.say(shop.agent(), None, None)


@pytest.mark.parametrize("then", ["continue", "recover", "message"])
def test_a_decision_outlasts_the_run_that_took_it(shop, then):
    shop.say(shop.agent(), "A1 5")
    die(shop.decide, shop.agent().use(DiesAtTheGate()), True)
    agent = shop.agent()
    assert agent.prune(0) == [] and shop.refunds == []
    if then == "recover":
        [result] = agent.recover()
    else:
        result = shop.say(agent, None if then == "continue" else "any news?")
    assert shop.refunds == PAID and "refunded 5" in said(result, "tool")[0]


def test_a_new_message_drops_what_a_dead_run_had_only_planned(shop):
    die(shop.say, shop.agent(dies_after_the_tool, gated=False), "A1 5")
    assert len(said(shop.say(shop.agent(), "hello"), "tool")) == 1
    die(shop.say, shop.agent(gated=False).use(DiesAtTheGate()), "A2 7")
    result = shop.say(shop.agent(gated=False), "forget it")
    assert said(result, "user") == ["A1 5", "hello", "A2 7", "forget it"]
    assert shop.refunds == PAID and len(said(result, "tool")) == 1


def test_a_customer_who_retries_after_a_recovery_is_not_refunded_twice(shop):
    die(shop.say, shop.agent(dies_after_the_tool, gated=False), "A1 5")
    agent = shop.agent(gated=False)
    assert [result["success"] for result in agent.recover()] == [True]
    assert "already done" in shop.say(agent, "A1 5")["answer"] and shop.refunds == PAID


def test_a_recovery_does_not_repeat_what_a_retry_on_another_thread_has_done(shop):
    agent = shop.agent(gated=False)
    die(shop.say, shop.agent([Crash()], gated=False), "A1 5 B1 7", user_id="ann")
    assert shop.say(agent, "A1 5", "retry", user_id="ann")["success"]
    [result] = agent.recover()
    assert "already done" in result["answer"] and shop.refunds == [("A1", 5), ("B1", 7)]


@pytest.mark.parametrize("first", ["recovery", "retry"])
def test_a_recovery_and_a_retry_on_another_thread_share_one_write(open_shop, first):
    shop, second_is_near = open_shop("sqlite"), threading.Event()
    die(shop.say, shop.agent([Crash()], gated=False), "A1 5", user_id="ann")
    one, two, later = shop.agent(gated=False), shop.agent(gated=False), []
    runs = {
        "recovery": lambda it: it.recover()[0],
        "retry": lambda it: shop.say(it, "A1 5", "u", user_id="ann"),
    }
    two.on(lambda event: event["type"] == "action" and second_is_near.set())
    one.on(lambda event: event["type"] == "observation" and wait(later, 60))
    with ThreadPoolExecutor(1) as pool:
        work = runs.pop(first)
        shop.before.append(lambda: (later.append(pool.submit(*runs.values(), two)), second_is_near.wait(60)))
        assert work(one)["success"] and later[0].result()["writes"][0]["status"] != "done"
    assert shop.refunds == PAID


def test_workers_that_recover_together_share_the_runs_out(url_shop):
    shop, threads = url_shop, [f"t{number}" for number in range(6)]
    dying = shop.agent(dies_after_the_tool, gated=False)
    for number, thread_id in enumerate(threads):
        die(shop.say, dying, f"A{number} 5", thread_id)
    shop.say(shop.agent(), "B1 5", "waiting")
    with pytest.raises(ThreadAccessError):
        shop.say(shop.agent(), "hello", "waiting", user_id="bob")
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda agent: agent.recover(), [shop.agent(gated=False) for _ in range(3)]))
    assert sorted(result["thread_id"] for results in found for result in results) == threads
    assert len(shop.refunds) == 6


def desk(shop, child_model, *, gated=True, tools=(), model=None):
    """A parent that hands everything to a child. Only the parent names the gate."""
    child = BaseAgent(
        FakeChatModel(child_model), tools=[shop.tool(), *tools], use_perception=False, name="pay"
    )
    delegate = lambda m: tool_call("pay") if m[-1].type == "human" else clerk(m)  # noqa: E731
    parent = shop.agent(model or delegate, tools=[], gated=gated)
    parent.add_subgraph("pay", child)
    return parent


@pytest.mark.parametrize("approved", [True, False])
def test_a_sub_agent_continues_in_place_after_a_restart(shop, approved):
    looks = []
    tools = [Tool("look", lambda: looks.append(1))]
    script = [tool_call("look"), tool_call("refund", order="A1", amount=5)]
    [approval] = shop.say(desk(shop, script, tools=tools), "refund", user_id="ann")["approvals"]
    assert (approval["tool"], approval["agent"], approval["thread_id"]) == ("refund", "pay", "t")
    assert shop.say(desk(shop, [], model=["Soon."]), "any news?", user_id="ann")["answer"] == "Soon."

    result = shop.decide(desk(shop, clerk, tools=tools), approved, approval)
    assert ("refunded 5" if approved else "not approved") in result["answer"] and looks == [1]
    assert shop.refunds == PAID * approved and [c.user_id for c in shop.contexts] == ["ann"] * approved


def test_a_sub_agents_write_that_was_cut_off_stops_its_parent(shop):
    shop.after.append(Crash())
    die(shop.say, desk(shop, clerk, gated=False), "A1 5")
    for text in (None, "A1 5"):
        result = shop.say(desk(shop, clerk, gated=False), text)
        assert not result["success"] and "unknown" in result["answer"]
    assert shop.refunds == PAID


def test_a_dead_sub_agents_writes_reach_the_history(open_shop):
    from langgraph.checkpoint.memory import InMemorySaver

    class DiesBeforeTheSecondClaim(InMemorySaver):
        armed = True

        def put(self, *arguments):
            stored = super().put(*arguments)
            if shop.refunds and self.armed:
                self.armed = False
                raise Crash
            return stored

    shop = open_shop("memory")
    shop.checkpointer = DiesBeforeTheSecondClaim()
    die(shop.say, desk(shop, clerk, gated=False), "A1 5 A2 7")
    [line] = said(shop.say(desk(shop, [], gated=False, model=["Hello."]), "hello"), "tool")
    assert "refunded 5 on A1" in line and shop.refunds == PAID


def visit_as_staff(agent):
    agent.hand_off("t")
    agent.hand_back("t")


def then_crash(method):
    def crashing(*arguments):
        method(*arguments)
        raise Crash

    return crashing


def test_a_visit_does_not_hide_a_vote_whose_worker_died(shop):
    dying = shop.agent()
    shop.say(dying, "A1 5")
    with patch.object(dying.ledger.approvals, "vote", then_crash(dying.ledger.approvals.vote)):
        die(shop.decide, dying, True)
    agent = shop.agent()
    visit_as_staff(agent)
    [result] = agent.recover()
    assert shop.refunds == PAID and "refunded 5" in result["answer"]
    assert agent.abandoned_threads() == []


def test_a_visit_does_not_hide_a_request_that_was_never_published(shop):
    dying = shop.agent()
    with patch.object(dying.ledger.approvals, "request", side_effect=Crash):
        die(shop.say, dying, "A1 5")
    agent = shop.agent()
    visit_as_staff(agent)
    agent.recover()
    assert len(agent.pending_approvals("t")) == 1
    visit_as_staff(agent)
    assert agent.abandoned_threads() == [] and shop.refunds == []
