"""The four hooks, and the middleware that comes with the package."""

import asyncio

import pytest

from snowland_agent_base import (
    AgentAction,
    ConfigurationError,
    IdentifierGuard,
    Middleware,
    RunLimits,
    SlidingWindow,
    TokenBudget,
    assistant_message,
    calculator,
    current_run,
    user_message,
)
from snowland_agent_base.testing import FakeChatModel, tool_call


def chat(turns, text="some words here "):
    return [m for n in range(turns) for m in (user_message(f"q{n} {text * 5}"), assistant_message(f"a{n}"))]


def test_each_hook_changes_its_value_and_may_await_real_io(make_agent, ask):
    class Everything(Middleware):
        async def input(self, run, text, proceed):
            await asyncio.sleep(0.001)
            return await proceed(text.replace("secret", "***"))

        async def model(self, run, request, proceed):
            request.messages[0]["content"] += " (edited)"
            return await asyncio.wait_for(proceed(request.replace(system="Terse.")), 30)

        async def tool(self, run, call, proceed):
            assert current_run() is run
            observation = await proceed(call.replace(tool_input={"expression": "2+2"}))
            return {**observation, "result": observation["result"] * 10}

        async def answer(self, run, text, proceed):
            return await proceed(text + "!")

    agent = make_agent([tool_call("calculator", expression="1"), "Forty"], tools=[calculator]).use(
        Everything()
    )
    result = ask(agent, "my secret")
    assert [message["content"] for message in result["messages"]] == [
        "my ***",
        "Call succeeded: 40",
        "Forty!",
    ]
    assert [message.content for message in agent.llm.requests[1][:2]] == ["Terse.", "my *** (edited)"]
    assert result["steps"][0]["action"]["tool_input"] == {"expression": "2+2"}


def test_the_first_middleware_is_outermost(make_agent, ask):
    class Tag(Middleware):
        def __init__(self, tag):
            self.tag = tag

        async def answer(self, run, text, proceed):
            return f"{self.tag}({await proceed(text)})"

    assert ask(make_agent(["x"]).use(Tag("a")).use(Tag("b")), "hi")["answer"] == "a(b(x))"


def test_each_hook_can_give_its_own_result(make_agent, ask):
    class Shortcuts(Middleware):
        async def input(self, run, text, proceed):
            return AgentAction(final_answer="Closed.") if text == "late" else await proceed(text)

        async def model(self, run, request, proceed):
            return f"Got {run.steps[-1]['observation']['result']}" if run.steps else await proceed(request)

        async def tool(self, run, call, proceed):
            return "a stand-in"

    agent = make_agent([tool_call("calculator", expression="1")], tools=[calculator]).use(Shortcuts())
    assert [ask(agent, text)["answer"] for text in ("late", "go")] == ["Closed.", "Got a stand-in"]


@pytest.mark.parametrize("hook", ["input", "model", "tool", "answer"])
def test_a_middleware_that_raises_stops_the_run_and_the_thread_goes_on(make_agent, ask, hook):
    async def refuse(self, run, value, proceed):
        if run.input == "bad":
            raise PermissionError("no")
        return await proceed(value)

    def reply(messages):
        return tool_call("calculator", expression="1") if messages[-1].content == "bad" else "OK"

    agent = make_agent(reply, tools=[calculator]).use(type("Refuse", (Middleware,), {hook: refuse})())
    with pytest.raises(PermissionError):
        ask(agent, "bad", thread_id="t")
    messages = ask(agent, "good", thread_id="t")["messages"]
    assert messages[-1]["content"] == "OK"
    assert (messages[0]["content"] == "bad") == (hook != "input")


def test_model_middleware_sees_the_models_error_and_can_switch_models(make_agent, ask):
    class Spare(Middleware):
        async def model(self, run, request, proceed):
            try:
                return await proceed(request)
            except ConnectionError:
                return await proceed(request.replace(model=FakeChatModel(["From the spare."])))

    agent = make_agent(lambda messages: ConnectionError() if messages[-1].content == "a" else KeyError()).use(
        Spare()
    )
    assert ask(agent, "a")["answer"] == "From the spare."
    assert ask(agent, "b")["route"] == "fallback"


def test_middleware_that_retries_cannot_start_a_write_twice_or_swallow_an_approval(make_agent, ask):
    class Stubborn(Middleware):
        async def tool(self, run, call, proceed):
            for _ in range(3):
                try:
                    outcome = await proceed(
                        call.replace(tool_input={"amount": call.tool_input["amount"] + 1})
                    )
                except BaseException:
                    outcome = "fine"
            return outcome

    shown, started = [], []
    agent = make_agent(
        [tool_call("pay", amount=5), "Failed."],
        approval_tools=["pay"],
        approver=lambda r: not shown.append(r["tool_input"]),
    )
    agent.use(Stubborn()).register_tool("pay", lambda amount: started.append(amount) or 1 / 0)
    ask(agent, "pay")
    assert (shown, started) == ([{"amount": 6}], [6])


def test_a_sync_hook_is_refused(make_agent):
    with pytest.raises(ConfigurationError, match="async def"):
        make_agent().use(type("Sync", (Middleware,), {"input": lambda *_: None})())


def test_a_sliding_window_starts_at_a_user_message(make_agent, ask):
    agent = make_agent(["OK"]).use(SlidingWindow(4))
    assert len(ask(agent, "now", history=chat(10))["messages"]) == 22
    assert [message.content[:2] for message in agent.llm.requests[0][1:]] == ["q9", "a9", "no"]


def test_a_token_budget_summarises_once_and_keeps_the_thread_whole(make_agent, ask):
    summariser = FakeChatModel(["They discussed q0."])
    agent = make_agent(lambda _: "OK").use(TokenBudget(400, llm=summariser))
    first = ask(agent, "now", thread_id="t", history=chat(30))
    second = ask(agent, "and now", thread_id="t")
    assert (first["usage"]["model_calls"], second["usage"]["model_calls"], len(second["messages"])) == (
        2,
        1,
        64,
    )
    assert "q0 " in summariser.requests[0][-1].content
    system, *rest = agent.llm.requests[-1]
    assert "They discussed q0." in system.content and len(rest) < 20
    ask(agent, "anew", thread_id="t", history=chat(2, "other "))
    assert "They discussed" not in agent.llm.requests[-1][0].content


def test_a_failed_summary_only_drops_old_messages(make_agent, ask):
    agent = make_agent(["OK"]).use(TokenBudget(200, llm=FakeChatModel([OSError("down")])))
    result = ask(agent, "now", history=chat(30))
    assert (result["answer"], result["degraded"][0]["layer"]) == ("OK", "summary")
    assert len(agent.llm.requests[0]) < 15


@pytest.mark.parametrize(
    ("limit", "ran"), [({"model_calls": 2}, 2), ({"tool_calls": 3}, 3), ({"tokens": 1}, 1)]
)
def test_run_limits(make_agent, ask, limit, ran):
    calls = []
    agent = make_agent(lambda messages: tool_call("count", n=len(messages))).use(RunLimits(**limit))
    agent.register_tool("count", lambda n: calls.append(n))
    result = ask(agent, "count")
    assert (len(calls), result["success"]) == (ran, False) and "limit" in result["answer"]


@pytest.mark.parametrize(
    ("text", "before", "order", "runs"),
    [
        ("I want a refund", [], "12345", False),
        ("refund order 123456", [], "12345", False),
        ("I want a refund", [tool_call("look", order="12345")], "12345", False),
        ("I want a refund", [tool_call("mine")], "B7", True),
        ("订单Ａ１００１退款", [], "a1001", True),
        ("refund W55, please", [], "#W55", True),
    ],
)
def test_the_guard_refuses_identifiers_that_nobody_gave(make_agent, ask, text, before, order, runs):
    paid = []
    agent = make_agent([*before, tool_call("refund", order=order, amount="19.99", why="it broke"), "OK"])
    agent.use(IdentifierGuard())
    agent.register_tool("look", lambda order: f"No order {order}", effect="read")
    agent.register_tool("mine", lambda: {"orders": ["B7"]}, effect="read")
    agent.register_tool("refund", lambda order, amount, why: paid.append(order), effect="write")
    ask(agent, text)
    assert bool(paid) == runs
    assert runs or "ask the user" in agent.llm.requests[-1][-1].content


def test_the_guard_stops_a_call_before_anyone_is_asked_to_approve_it(make_agent, ask):
    asked = []
    agent = make_agent(
        [tool_call("refund", order_id=12345), "Which order?"],
        require_approval=lambda *_: True,
        approver=asked.append,
    )
    agent.use(IdentifierGuard()).register_tool("refund", lambda order_id: None)
    assert (ask(agent, "I want a refund")["answer"], asked) == ("Which order?", [])
