import asyncio
import subprocess
import sys
import threading

import pytest

from snowland_agent_base import (
    AgentAction,
    InputError,
    LedgerError,
    Middleware,
    OutcomeUnknownError,
    Rule,
    Tool,
    ToolError,
)
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until
from tests.support.faults import Fault, intercept

from .shop import Crash, clerk, said

PAID = [("A1", 5)]


def crash(shop, agent, text="A1 5", **options):
    with pytest.raises(Crash):
        shop.say(agent, text, **options)


def test_an_unknown_outcome_blocks_identical_calls_on_any_thread_of_that_user(shop):
    shop.after.append(Crash())
    crash(shop, shop.agent(gated=False), user_id="ann")
    agent = shop.agent(gated=False)
    for thread_id in ("t", "t", "other", None):
        result = shop.say(agent, "A1 5", thread_id, user_id="ann")
        assert not result["success"] and "unknown" in result["answer"]
    assert "结果未知" in shop.say(agent, "请退款 A1 5", user_id="ann")["answer"]
    respelt = shop.agent([tool_call("refund", amount="5", order="A1")])
    assert not shop.say(respelt, "again", user_id="ann")["interrupted"]
    assert (
        shop.refunds == PAID and len(agent.unknown_effects("t")) == 1 and not agent.unknown_effects("other")
    )

    assert not shop.say(agent, "A2 5", user_id="ann")["success"]  # The tool has no `key`.
    assert shop.say(agent, "A1 5", "bob's", user_id="bob")["success"]


def test_a_write_settled_as_not_done_may_be_made_again(shop):
    agent = shop.agent(gated=False)
    shop.before.append(OutcomeUnknownError("no reply"))
    assert not shop.say(agent, "A1 5")["success"]
    [effect] = agent.unknown_effects()
    with pytest.raises(InputError, match="True or False"):
        agent.settle_effect(effect["id"], happened="no")
    agent.settle_effect(effect["id"], happened=False)
    for effect_id, why in ((effect["id"], "not unknown"), ("nope", "no effect")):
        with pytest.raises(InputError, match=why):
            agent.settle_effect(effect_id, happened=True)

    result = shop.say(agent, "A1 5")
    assert result["success"] and shop.refunds == PAID and "did not happen" in said(result, "tool")[1]


def test_a_late_outcome_that_cannot_be_recorded_is_logged_under_its_run(open_shop, caplog):
    shop, release = open_shop("sqlite"), threading.Event()
    shop.before.append(release.wait)
    agent = shop.agent(gated=False, tools=[shop.tool(timeout=0.02)])
    result = shop.say(agent, "A1 5")
    intercept(agent, before=Fault("record", LedgerError("Down.")))
    release.set()
    [line] = until(lambda: [record for record in caplog.records if "late outcome" in record.msg])
    assert line.run_id == result["run_id"]


def test_a_write_that_times_out_and_then_completes_is_recorded_late(shop):
    release = threading.Event()
    shop.before.append(release.wait)
    # While the call runs, "it is not there" must not be believed: not by another agent either.
    options = {"gated": False, "tools": [shop.tool(timeout=0.02, reconcile=lambda effect: False)]}
    for agent in (shop.agent(**options), shop.agent(**options)):
        assert "unknown" in shop.say(agent, "A1 5")["answer"]
    release.set()
    until(lambda: not agent.unknown_effects())

    assert "now known" in said(shop.say(agent, "well?"), "tool")[-1]
    assert "already done" in shop.say(agent, "A1 5")["answer"] and shop.refunds == PAID


@pytest.mark.parametrize("thread_id", ["t", None])
def test_a_retry_after_the_model_failed_does_not_refund_again(shop, thread_id):
    down = shop.agent(lambda m: clerk(m) if m[-1].type == "human" else ConnectionError("down"), gated=False)
    assert not shop.say(down, "A1 5", thread_id, user_id="ann")["success"]
    agent = shop.agent(gated=False)
    again = shop.say(agent, "A1 5", thread_id, user_id="ann")
    assert "already done" in again["answer"]
    assert shop.refunds == PAID

    assert shop.say(agent, "yes", again["thread_id"], user_id="ann")["success"] and shop.refunds == PAID * 2


def test_a_write_that_fails_is_not_retried_and_blocks_nothing(shop):
    agent = shop.agent(gated=False)
    shop.before.append(ToolError("card expired"))
    assert "card expired" in shop.say(agent, "A1 5")["answer"] and len(shop.contexts) == 1
    assert shop.say(agent, "A1 5")["success"] and shop.refunds == PAID


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_reconcile_function_closes_what_a_crash_left_open(shop, when):
    def look_up(effect):
        return ("A1", effect["tool_input"]["amount"]) in shop.refunds and "found at the bank"

    getattr(shop, when).append(Crash())
    crash(shop, shop.agent(gated=False))
    agent = shop.agent(gated=False, tools=[shop.tool(reconcile=look_up, grace=0)])
    result = shop.say(agent, "A1 5")
    assert result["success"] and shop.refunds == PAID and agent.unknown_effects() == []
    assert ("found at the bank" in str(result["messages"])) == (when == "after")


@pytest.mark.parametrize("look_up", [lambda effect: None, lambda effect: [], lambda effect: 1 / 0])
def test_a_reconcile_function_that_cannot_tell_leaves_it_unknown(open_shop, look_up):
    shop = open_shop("memory")
    shop.after.append(ConnectionResetError())
    agent = shop.agent(gated=False, tools=[shop.tool(reconcile=look_up)])
    assert not shop.say(agent, "A1 5")["success"] and len(agent.unknown_effects()) == 1


@pytest.mark.parametrize("text", [None, "A1 5"])
def test_an_idempotent_write_is_repeated_under_one_key(shop, text):
    shop.after += [TimeoutError(), Crash()]
    options = {"gated": False, "tools": [shop.tool(effect="idempotent")]}
    crash(shop, shop.agent(**options))
    agent = shop.agent(**options)
    assert shop.say(agent, text)["success"] and agent.unknown_effects() == []
    assert len(shop.contexts) == 3 and len({context.idempotency_key for context in shop.contexts}) == 1


def test_the_providers_call_ids_play_no_part(shop):
    for order in ("A1", "A2"):  # Each fresh model numbers its first call alike.
        shop.say(shop.agent(gated=False), f"{order} 5")
    assert shop.refunds == [("A1", 5), ("A2", 5)]


def test_middleware_that_retries_cannot_repeat_a_write(shop):
    class Twice(Middleware):
        async def tool(self, run, call, proceed):
            await proceed(call)
            return await proceed(call)

    assert shop.say(shop.agent(gated=False).use(Twice()), "A1 5")["success"] and shop.refunds == PAID


def test_a_rules_write_runs_once(shop):
    agent = shop.agent(["Done."])
    action = AgentAction(tool="refund", tool_input={"order": "A1", "amount": 5})
    agent.add_rule(Rule("always", lambda text, context: True, action))
    assert shop.say(agent, "pay")["interrupted"]
    assert shop.decide(agent, True)["answer"] == "Done." and shop.refunds == PAID


def test_an_async_write_with_an_argument_called_name(shop):
    async def rename(name: str):
        await asyncio.sleep(0)
        return name.upper()

    agent = shop.agent([tool_call("rename", name="ann"), clerk], tools=[rename], approval_tools=["rename"])
    shop.say(agent, "rename")
    assert "ANN" in shop.decide(agent, True)["answer"]


def test_a_cancelled_run_frees_its_thread_and_its_write_reports_back(url_shop):
    shop, release = url_shop, threading.Event()
    shop.before.append(release.wait)
    agent = shop.agent(gated=False)

    async def cancel_and_retry():
        task = asyncio.create_task(agent.ainvoke("A1 5", "t"))
        await asyncio.to_thread(until, lambda: shop.contexts)
        task.cancel()
        return await agent.ainvoke("A1 5", "t")

    assert "unknown" in asyncio.run(cancel_and_retry())["answer"]
    release.set()
    until(lambda: not agent.unknown_effects())
    assert shop.refunds == PAID


def test_a_huge_result_is_not_multiplied_in_storage(open_shop, tmp_path):
    def stored_bytes():
        return sum(file.stat().st_size for file in tmp_path.glob("agent.db*"))

    shop = open_shop("sqlite")
    first = shop.agent(["Hello."])
    shop.say(first, "Hi")
    first.close()
    tables_and_indexes = stored_bytes()
    agent = shop.agent(
        [tool_call("refund"), *["ok"] * 6], tools=[Tool("refund", lambda: "x" * 10_000_000, effect="write")]
    )
    shop.say(agent, "export")
    assert "truncated" in said(shop.decide(agent, True), "tool")[0]
    for _ in range(5):
        shop.say(agent, "more")
    agent.close()
    assert stored_bytes() - tables_and_indexes < 200_000  # The result is cut to 20,000 characters.


HANGS = """
import sys, threading
from snowland_agent_base import GraphAgent, Tool
from snowland_agent_base.testing import FakeChatModel, tool_call
tool = Tool("pay", lambda: threading.Event().wait(), effect="write", timeout=0.05)
model = FakeChatModel([tool_call("pay")])
agent = GraphAgent(model, tools=[tool], use_perception=False, checkpointer=sys.argv[1])
print(agent.run("pay")["answer"])
"""


def test_with_a_write_that_hangs_and_no_close_the_interpreter_exits_quietly(url_shop):
    done = subprocess.run(
        [sys.executable, "-c", HANGS, url_shop.checkpointer], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "") and "unknown" in done.stdout
    assert len(url_shop.agent().unknown_effects()) == 1


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("Refund A1 5 and A2 6", "has checked. Refund: done. Refund: outcome unknown."),
        ("请退款 A1 5 和 A2 6", "不会重复执行。Refund：已完成。Refund：结果未知。"),
    ],
)
def test_an_unknown_outcome_does_not_hide_the_write_before_it(shop, text, ending):
    shop.before += [None, OutcomeUnknownError("no reply")]
    agent = shop.agent(gated=False)
    answer = shop.say(agent, text, user_id="ann")["answer"]
    assert answer.endswith(ending) and "A1" not in answer
    assert not shop.say(agent, text, user_id="ann")["success"] and shop.refunds == PAID


def test_a_write_is_still_named_after_a_pause_and_a_restart(shop):
    options = {"gated": False, "require_approval": lambda name, given: given["order"] == "A2"}
    assert shop.say(shop.agent(**options), "A1 5 A2 6")["interrupted"]
    shop.before.append(OutcomeUnknownError("no reply"))
    assert shop.decide(shop.agent(**options), True)["answer"].endswith(
        "Refund: done. Refund: outcome unknown."
    )
