"""The same write, and outcomes that are in doubt."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from snowland_agent_base import GraphAgent, InputError, Middleware, Tool, ToolError
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until

from .conftest import clerk, statuses

PAID = [("A1", 5)]


def http_error(status):
    request = httpx2.Request("POST", "http://127.0.0.1/pay?api_key=sk-live-123456")
    with pytest.raises(httpx2.HTTPStatusError) as raised:
        httpx2.Response(status, request=request).raise_for_status()
    return raised.value


def say(agent, text, thread_id="t", user_id="ann"):
    return agent.run(text, thread_id=thread_id, user_id=user_id)


@pytest.fixture
def hours_later(monkeypatch):
    now = time.time
    return lambda hours: monkeypatch.setattr(time, "time", lambda: now() + hours * 3600)


@pytest.mark.parametrize(
    "error",
    [
        http_error(502),
        http_error(409),
        ValueError("not JSON"),
        KeyError("slip"),
        ExceptionGroup("", [TimeoutError()]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("effect", ["write", None])
def test_a_write_that_raises_is_unknown_and_blocks_the_next(make_agent, bank, error, effect):
    bank.surprises.append(error)
    agent = make_agent(clerk, tools=[bank.tool(effect=effect)])
    assert statuses(say(agent, "A1 5")) == ["unknown"]
    for text in ("Once more: a1 5", "A2 9"):
        assert statuses(say(agent, text, "other")) == ["blocked"]
    assert bank.paid == PAID and statuses(say(agent, "A1 5", "bob's", "bob")) == ["done"]
    assert "sk-live" not in str(agent.unknown_effects()) + str(agent.llm.requests)


@pytest.mark.parametrize(
    "error",
    [ToolError("no"), http_error(400), http_error(403), ConnectionRefusedError(), httpx2.ConnectError("")],
)
def test_an_error_that_shows_nothing_happened_blocks_nothing(make_agent, bank, error):
    bank.surprises.append(error)
    agent = make_agent(clerk, tools=[bank.tool()])
    assert [statuses(say(agent, "A1 5")) for _ in range(2)] == [["failed"], ["done"]]


def test_with_a_key_only_the_same_write_is_blocked(make_agent, bank):
    bank.surprises.append(TimeoutError())
    agent = make_agent(clerk, tools=[bank.tool(key=["order"])])
    assert [statuses(say(agent, text))[0] for text in ("A1 5", "A1 4", "A2 5")] == [
        "unknown",
        "blocked",
        "done",
    ]


@pytest.mark.parametrize(
    ("error", "attempts"), [(ValueError(), 3), (TimeoutError(), 1), (http_error(503), 1)]
)
def test_a_tool_that_says_nothing_is_retried_only_where_it_cannot_have_acted(make_agent, error, attempts):
    tried = []

    def frobnicate():
        tried.append(1)
        raise error

    make_agent([tool_call("frobnicate"), "Sorry."], tools=[frobnicate]).run("go")
    assert len(tried) == attempts


def test_a_repeat_runs_only_on_a_clear_yes(make_agent, ask, bank):
    agent = make_agent(clerk, tools=[bank.tool()])
    ask(agent, "A1 5", thread_id="t", user_id="ann")
    for reply, paid in (("OK, thanks", 1), ("yes", 2)):
        asked = ask(agent, "It was broken: a1 5", thread_id="tab", user_id="ann")
        assert "already done on" in asked["answer"] and statuses(asked)[-1] == "awaiting_customer"
        ask(agent, reply, thread_id="tab", user_id="ann")
        assert len(bank.paid) == paid


def test_a_repeat_with_another_amount_is_told_what_was_really_paid(make_agent, bank):
    agent = make_agent(clerk, tools=[bank.tool(key=["order"])])
    say(agent, "A1 200")
    done, wanted = say(agent, "A1 150")["answer"].split("was already done")
    assert "amount: 200" in done and "150" not in done and "amount: 150" in wanted


@pytest.mark.parametrize(("repeat", "status", "paid"), [("run", "done", 2), ("refuse", "not_repeated", 1)])
def test_a_tool_may_run_or_refuse_repeats(make_agent, bank, repeat, status, paid):
    agent = make_agent(clerk, tools=[bank.tool(repeat=repeat)])
    say(agent, "A1 5")
    assert statuses(say(agent, "A1 5")) == [status] and len(bank.paid) == paid


def test_guests_are_told_apart_by_their_threads(make_agent, bank):
    agent = make_agent(clerk, tools=[bank.tool()])
    results = [say(agent, "A1 5", thread_id, None) for thread_id in ("a", "b", "a")]
    assert [statuses(result)[0] for result in results] == ["done", "done", "awaiting_customer"]


def test_a_write_that_is_needed_again_is_never_skipped_as_done(make_agent):
    log = []
    tools = [
        Tool(name, lambda card, name=name: log.append(name)) for name in ("freeze_card", "unfreeze_card")
    ]
    calls = [tool_call(name, card="7") for name in ("freeze_card", "unfreeze_card", "freeze_card")]
    agent = make_agent([*calls, "It is frozen."], tools=tools)
    assert statuses(say(agent, "Freeze, unfreeze, freeze")) == ["done", "done", "awaiting_customer"]
    assert say(agent, "yes")["success"] and log == ["freeze_card", "unfreeze_card", "freeze_card"]


def test_only_a_write_that_the_customer_has_heard_of_is_forgotten_after_a_day(build, bank, hours_later):
    agent = build(
        GraphAgent, clerk, tools=[bank.tool()], require_approval=lambda _, given: given["order"] == "G1"
    )
    say(agent, "A1 5")
    say(agent, "G1 5", "away")
    agent.resume(True, "away", approver="max")
    agent.delete_thread("away")
    hours_later(25)
    agent.prune(0)
    assert statuses(say(agent, "A1 5", "new")) == ["done"]
    assert statuses(say(agent, "G1 5", "new")) == ["awaiting_customer"]


def test_one_request_serves_every_thread_and_an_edit_is_the_same_as_both_versions(build, database_url, bank):
    agent = build(
        GraphAgent, clerk, tools=[bank.tool()], approval_tools=["refund"], checkpointer=database_url
    )
    assert [statuses(say(agent, "A1 39", thread)) for thread in "abc"] == [["awaiting_approval"]] * 3
    assert len(agent.pending_approvals()) == 1
    agent.resume({"approved": True, "tool_input": {"order": "A1", "amount": 20}}, "a", approver="max")
    assert [write["status"] for write in agent.writes("b")] == ["done"]
    assert all(say(agent, text, "d")["confirmation"] for text in ("A1 39", "A1 20"))
    assert bank.paid == [("A1", 20)] and agent.pending_approvals() == []


def test_workers_that_race_start_one_write(build, database_url, bank):
    together = threading.Barrier(4)

    def racing(messages):
        if messages[-1].type == "human":
            together.wait(60)
        return clerk(messages)

    agents = [build(GraphAgent, racing, tools=[bank.tool()], checkpointer=database_url) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for number in range(8):
            asked = [pool.submit(say, agent, f"A{number} 5", f"{number}-{id(agent)}") for agent in agents]
            assert [statuses(each.result()) for each in asked].count(["done"]) == 1
    assert len(bank.paid) == 8


def test_an_idempotent_write_keeps_its_key_until_it_succeeds(make_agent, bank):
    bank.surprises += [http_error(502)] * 3 + [http_error(409), ConnectionRefusedError(), http_error(429)]
    agent = make_agent(clerk, tools=[bank.tool(effect="idempotent")])
    outcomes = [statuses(say(agent, f"Try {number}: A1 5", str(number)))[0] for number in range(3)]
    assert outcomes == ["unknown", "unknown", "done"] and len(set(bank.keys)) == 1
    assert agent.unknown_effects() == []


def test_it_did_not_happen_is_believed_only_after_the_grace_and_the_key_is_kept(
    make_agent, bank, hours_later
):
    bank.surprises.append(TimeoutError())
    agent = make_agent(clerk, tools=[bank.tool(reconcile=lambda effect: False)])
    assert [statuses(say(agent, "A1 5"))[0] for _ in range(2)] == ["unknown", "blocked"]
    hours_later(1)
    assert statuses(say(agent, "A1 5")) == ["done"] and len(set(bank.keys)) == 1


def test_a_call_that_still_runs_cannot_be_settled_as_not_done(make_agent, bank):
    release = threading.Event()
    bank.surprises.append(lambda: release.wait(60) and "card 4111")

    class Hide(Middleware):
        async def tool(self, run, call, proceed):
            await asyncio.sleep(0)
            outcome = await proceed(call)
            return outcome | {"result": outcome["result"] and "[hidden]"}

    agent = make_agent(clerk, tools=[bank.tool(timeout=0.02)]).use(Hide())
    [write] = say(agent, "A1 5")["writes"]
    with pytest.raises(InputError, match="still be running"):
        agent.settle_effect(write["id"], happened=False)
    release.set()
    until(lambda: not agent.unknown_effects())
    told = str(say(agent, "Well?")["messages"])
    assert "[hidden]" in told and "4111" not in told and agent.writes("t")[0]["status"] == "done"
