"""An outcome that becomes known later is written into its thread at once."""

import threading

import pytest
from typer.testing import CliRunner

from snowland_agent_base import GraphAgent, tool
from snowland_agent_base.cli import build_app
from snowland_agent_base.testing import tool_call
from tests.durability.shop import Crash
from tests.support.conditions import until
from tests.support.faults import Fault, intercept


def last_words(agent):
    return agent.read_thread("t")["messages"][-1]["content"]


@pytest.mark.parametrize(("happened", "words"), [(True, "已办理完成：退款"), (False, "未能办理：退款")])
def test_a_settlement_reaches_the_customer_and_names_who_made_it(make_agent, happened, words):
    @tool(effect="write", title={"en": "Refund", "zh": "退款"}, secret=["pin"])
    def refund(order: str, pin: str):
        raise ConnectionResetError

    agent = make_agent([tool_call("refund", order="A1", pin="4417")], tools=[refund])
    [write] = agent.run("请退款", thread_id="t")["writes"]
    agent.settle_effect(write["id"], happened=happened, by="kim")
    assert words in last_words(agent) and "A1" in last_words(agent) and "4417" not in last_words(agent)
    [record] = agent.settlements()
    assert (record["how"], record["settled_by"], record["happened"]) == ("person", "kim", happened)


def test_a_late_result_reaches_the_customer(make_agent):
    bank = threading.Event()
    refund = tool(lambda: bank.wait(60), name="refund", effect="write", timeout=0.01)
    agent = make_agent([tool_call("refund")], tools=[refund])
    assert not agent.run("Refund me", thread_id="t")["success"]
    bank.set()
    until(lambda: "has gone through" in last_words(agent))
    assert agent.settlements()[0]["how"] == "late_result"


def agent_that_must_retry(build, **options):
    """Its first refund is lost on the way, and is then found not to have happened."""
    attempts = []

    @tool(effect="write", reconcile=lambda effect: False, grace=0)
    def refund(order: str):
        attempts.append(order)
        if len(attempts) == 1:
            raise ConnectionResetError

    call = tool_call("refund", order="A1")
    return build(GraphAgent, [call, "That failed.", call, "It is refunded."], tools=[refund], **options)


def tell_settlements(agent):
    agent.notify(lambda notification: None)  # From here on, settlements are told to their threads.
    until(lambda: not agent.ledger.settlements.untold(1))


def statuses(agent):
    return [write["status"] for write in agent.writes("t")]


def test_a_retry_that_succeeds_is_not_told_as_a_late_payment_too(build):
    agent = agent_that_must_retry(build)
    agent.run("Refund A1", thread_id="t")
    agent.run("Please try again", thread_id="t")
    tell_settlements(agent)
    assert statuses(agent) == ["failed", "done"]
    assert last_words(agent) == "It is refunded."


@pytest.fixture
def retry_that_waits(build):
    agent = agent_that_must_retry(build, approval_tools=["refund"])
    agent.run("Refund A1", thread_id="t")
    agent.resume(True, "t")
    agent.run("Please try again", thread_id="t")
    return agent


def test_a_retry_that_waits_for_approval_is_not_shown_as_failed(retry_that_waits):
    agent = retry_that_waits
    assert statuses(agent) == ["failed", "awaiting_approval"]
    agent.resume(True, "t")
    assert statuses(agent) == ["failed", "done"]


def test_an_approved_retry_whose_worker_dies_is_told_once(retry_that_waits):
    death = Fault("record", Crash())
    agent = intercept(retry_that_waits, after=death)
    with pytest.raises(Crash):
        agent.resume(True, "t")
    death.armed = False
    tell_settlements(agent)
    agent.recover()
    messages = agent.get_state("t").values["messages"]
    assert [message["role"] for message in messages].count("tool") == 2
    assert (statuses(agent), last_words(agent)) == (["failed", "done"], "It is refunded.")


def test_a_settlement_with_no_agent_at_hand_is_told_by_a_worker(url_shop):
    url_shop.after.append(TimeoutError())
    agent = url_shop.agent(gated=False)
    heard = []
    agent.notify(heard.append, events=["outcome"])
    [write] = url_shop.say(agent, "A1 5")["writes"]
    command = ["effects", "settle", url_shop.checkpointer, write["id"], "--happened", "--by", "kim"]
    assert CliRunner().invoke(build_app(), command).exit_code == 0
    until(lambda: heard and "has gone through" in last_words(agent))
    assert agent.settlements()[0]["settled_by"] == "kim"
