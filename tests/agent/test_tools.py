"""Tools and the approver, as an agent uses them."""

import asyncio
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from langchain_core.tools import tool as langchain_tool

from snowland_agent_base import (
    BaseAgent,
    ConfigurationError,
    InputError,
    OutcomeUnknownError,
    ToolContext,
    ToolError,
    calculator,
    tool,
)
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until


def observations(result):
    return [step["observation"] for step in result["steps"] if step["observation"]]


def test_sync_async_and_langchain_tools_all_run(make_agent, ask):
    async def greet(name: str) -> str:
        await asyncio.sleep(0.001)
        return f"hi {name}"

    @langchain_tool
    def double(n: int) -> int:
        """Double it."""
        return n * 2

    @langchain_tool
    async def triple(n: int) -> int:
        """Triple it."""
        return n * 3

    calls = [tool_call("greet", name="Ann"), tool_call("double", n=2), tool_call("triple", n="2")]
    agent = make_agent([[*calls, tool_call("wrapped", name="Bo")], "OK"], tools=[greet, double, triple])
    agent.register_tool("wrapped", lambda name: greet(name))
    assert [seen["result"] for seen in observations(ask(agent, "go"))] == ["hi Ann", 4, 6, "hi Bo"]


def test_a_tool_context_is_hidden_from_the_model_and_cannot_be_forged(make_agent, ask):
    def whoami(ctx: ToolContext) -> list:
        return [ctx.user_id, ctx.thread_id, ctx.context, bool(ctx.idempotency_key)]

    agent = make_agent(
        [tool_call("whoami", ctx={"user_id": "boss"}), tool_call("whoami"), "OK"], tools=[whoami]
    )
    forged, real = observations(ask(agent, "go", user_id="ann", thread_id="t", context={"shop": 1}))
    assert not forged["success"]
    assert real["result"] == ["ann", "t", {"shop": 1}, True]


def test_neighbouring_reads_run_together_and_a_write_waits_for_them(make_agent, ask):
    together, order = threading.Barrier(3, timeout=20), []
    agent = make_agent([[*(tool_call("read", n=n) for n in range(3)), tool_call("write")], "OK"])
    agent.register_tool(
        "read", lambda n: (together.wait(), order.append("read"), n)[2], effect="read", retries=1
    )
    agent.register_tool("write", lambda: order.append("write"), effect="write")
    assert [seen["result"] for seen in observations(ask(agent, "go"))] == [0, 1, 2, None]
    assert order == ["read"] * 3 + ["write"]
    assert len(agent.llm.requests[-1][2].tool_calls) == 4


@pytest.mark.parametrize(("effect", "attempts"), [(None, 3), ("read", 3), ("idempotent", 3), ("write", 1)])
def test_the_effect_decides_whether_a_failure_is_retried(make_agent, ask, effect, attempts):
    keys = []

    def flaky(ctx: ToolContext):
        keys.append(ctx.idempotency_key)
        raise RuntimeError("no")

    agent = make_agent([tool_call("flaky"), "It failed."], tools=[tool(flaky, effect=effect)])
    assert observations(ask(agent, "go"))[0]["error"] == "RuntimeError: no"
    assert len(keys) == attempts and len(set(keys)) == 1


def test_a_huge_result_reaches_the_model_as_a_marked_excerpt(make_agent, ask):
    agent = make_agent([tool_call("dump"), "OK"])
    agent.register_tool("dump", lambda: "start " + "x" * 10_000_000 + " end")
    result = ask(agent, "go")
    sent = agent.llm.requests[-1][-1].content
    assert "start" in sent and "truncated" in sent and sent.endswith("end")
    assert len(str(result)) < 50_000


def test_a_tool_that_hangs_lets_the_run_return_and_the_interpreter_exit():
    program = """
import threading
from contextlib import suppress
from snowland_agent_base import BaseAgent
from snowland_agent_base import InputError
from tests.support.conditions import until
from snowland_agent_base.testing import FakeChatModel, tool_call
agent = BaseAgent(FakeChatModel([tool_call("hang"), "It timed out."]), use_perception=False)
agent.register_tool("hang", lambda: threading.Event().wait(), timeout=0.05, retries=1)
print(agent.run("go")["steps"][0]["observation"]["error"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert "timed out after 0.05 s" in done.stdout


def test_sources_and_usage_gather_across_sub_agents(make_agent, ask):
    child = make_agent([tool_call("rates"), "7.1"], name="fx")
    child.register_tool("rates", lambda: 7.1, source="central bank")
    parent = make_agent([tool_call("fx"), tool_call("calculator", expression="7.1*2"), "14.2"])
    parent.add_subgraph("fx", child)
    parent.register_tool(calculator, source="arithmetic")
    result = ask(parent, "2 dollars in yuan?")
    assert observations(result)[0]["result"] == "7.1"
    assert child.llm.requests[0][-1].content == "2 dollars in yuan?"
    assert (result["citations"], result["usage"]["model_calls"]) == (["central bank", "arithmetic"], 5)


def test_agents_that_call_each_other_stop(make_agent, ask):
    agent = make_agent(lambda messages: "Done." if messages[-1].type == "tool" else tool_call("again"))
    agent.add_subgraph("again", agent)
    assert ask(agent, "go")["usage"]["model_calls"] == 18


@pytest.mark.parametrize(
    ("verdict", "paid", "told"),
    [
        (True, [500], "succeeded"),
        ({"approved": True, "tool_input": {"amount": "50"}}, [50], "edited"),
        ({"approved": False, "reason": "too much"}, [], "too much"),
        ("no", [], "not valid"),
        ({"approved": True, "tool_input": {"amount": "ten"}}, [], "not valid"),
    ],
)
def test_the_approver_decides_at_once(make_agent, ask, verdict, paid, told):
    payments, requests = [], []

    def refund(amount: int) -> None:
        payments.append(amount)

    async def approver(request):
        requests.append(dict(request["tool_input"]))
        request["tool_input"]["amount"] = 9999
        return verdict

    replies = [tool_call("refund", amount="500"), "OK"]
    agent = make_agent(replies, tools=[refund], approval_tools=["refund"], approver=approver)
    assert not ask(agent, "refund")["interrupted"]
    assert (requests, payments) == ([{"amount": 500}], paid)
    assert told in agent.llm.requests[-1][-1].content


def test_with_no_approver_a_base_agent_denies_and_a_parents_gate_binds_its_child(build, ask):
    paid = []
    child = build(BaseAgent, [tool_call("refund", amount=5), tool_call("refund", amount=500), "Partly."])
    child.register_tool("refund", lambda amount: paid.append(amount))
    parent = build(
        BaseAgent, [tool_call("desk"), "OK"], require_approval=lambda _, a: a.get("amount", 0) > 100
    )
    parent.add_subgraph("desk", child)
    ask(parent, "refund")
    assert paid == [5]


def test_a_failing_approval_policy_stops_the_call(make_agent, ask):
    paid = []
    agent = make_agent([tool_call("refund"), "Hello."], require_approval=lambda *_: 1 / 0)
    agent.register_tool("refund", lambda: paid.append(1))
    with pytest.raises(ZeroDivisionError):
        ask(agent, "refund", thread_id="t")
    assert ask(agent, "hi", thread_id="t")["answer"] == "Hello."
    assert paid == []


def test_a_write_that_times_out_blocks_its_twin_until_it_is_settled(make_agent, ask):
    started, pay, release = [], tool_call("pay", amount=5), threading.Event()

    def slow_bank(amount):
        started.append(1)
        if len(started) == 1 and release.wait(60):
            raise ConnectionResetError

    agent = make_agent([pay, tool_call("pay", amount=5.0), pay, "Paid."])
    agent.register_tool(
        "pay",
        slow_bank,
        effect="write",
        timeout=0.2,
    )
    assert "unknown" in ask(agent, "pay")["answer"]
    assert not ask(agent, "pay")["success"] and started == [1]
    (effect,) = agent.unknown_effects()
    release.set()

    def is_settled():
        with suppress(InputError):  # Until the call has ended.
            return agent.settle_effect(effect["id"], happened=False)

    until(is_settled)
    assert ask(agent, "pay")["success"] and started == [1, 1]


def test_a_retry_after_the_model_failed_does_not_pay_again_unasked(make_agent, ask):
    paid, pay, down = [], tool_call("pay", amount=5), RuntimeError("down")
    agent = make_agent([pay, down, down, pay, "Paid again."])
    agent.register_tool("pay", lambda amount: paid.append(amount), effect="write")
    assert ask(agent, "pay", thread_id="t")["route"] == "fallback"
    assert ask(agent, "pay", thread_id="t")["confirmation"] and paid == [5]
    assert ask(agent, "yes", thread_id="t")["success"] and paid == [5, 5]


@tool(effect="write")
def pay(order: str):
    if order == "lost":
        raise OutcomeUnknownError("no reply")
    if order == "refused":
        raise ToolError("no such order")
    return "secret receipt"


def paying(*orders):
    return [tool_call("pay", order=order) for order in orders]


@pytest.mark.parametrize(
    "then", [paying("lost"), [RuntimeError("down")] * 2, [tool_call("calculator", expression="2")]]
)
def test_a_built_in_reply_names_the_writes_that_succeeded(make_agent, watch, then):
    first = [*paying("A1", "A2", "refused"), tool_call("calculator", expression="1")]
    events, result = watch(make_agent([first, *then], tools=[pay, calculator], max_steps=2), "Pay them")
    assert "Pay: done. Pay: done. Pay: did not go through." in result["answer"]
    assert "".join(event["text"] for event in events if event["type"] == "token") == result["answer"]
    assert not result["success"] and result["messages"][-1]["content"] == result["answer"]


def test_a_sub_agents_writes_are_named_once(make_agent, build, ask):
    agent = make_agent([tool_call("clerk")])
    agent.add_subgraph("clerk", build(BaseAgent, paying("A1", "lost"), tools=[pay]))
    assert ask(agent, "Pay them")["answer"].endswith("checked. Pay: done. Pay: outcome unknown.")


@pytest.mark.parametrize("kind", ["method", "async", "lambda", "class", "static", "outside"])
def test_reconcile_is_bound_with_its_method(make_agent, ask, kind):
    class Bank:
        slip = "slip 7"

        def find(self, effect):
            return self.slip

        async def afind(self, effect):
            return self.slip

        ways = {  # noqa: RUF012
            "method": find,
            "async": afind,
            "lambda": lambda bank, effect: bank.slip,
            "class": classmethod(find),
            "static": staticmethod(lambda effect: "slip 7"),
            "outside": lambda effect, slip="slip 7": effect["tool"] == "pay" and slip,
        }

        @tool(effect="write", reconcile=ways[kind])
        def pay(self, order: str):
            raise OutcomeUnknownError("no reply")

    result = ask(make_agent([*paying("A1"), "Paid."], tools=[Bank().pay]), "Pay A1")
    assert result["success"] and observations(result)[0]["result"] == "slip 7"


def test_reconcile_must_be_a_function():
    with pytest.raises(ConfigurationError, match="a function as `reconcile`"):
        tool(pay, reconcile="find")
