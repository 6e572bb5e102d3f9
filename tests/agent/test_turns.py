"""A turn from message to answer, on both agents, sync and async."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from snowland_agent_base import (
    AgentAction,
    ConfigurationError,
    DecisionLayer,
    InputError,
    Rule,
    ThreadAccessError,
    ThreadBusyError,
    ToolExecutor,
    assistant_message,
    calculator,
    current_run,
    system_message,
    user_message,
)
from snowland_agent_base.testing import FakeChatModel, ScriptError, tool_call


def contents(messages):
    return [message["content"] if isinstance(message, dict) else message.content for message in messages]


def test_a_turn_with_a_tool_is_reported_as_plain_json(make_agent, ask):
    call = {**tool_call("calculator", expression="1 + 2"), "thought": "I will add."}
    result = ask(make_agent([call, "It is 3."], tools=[calculator]), "What is 1 + 2?")
    assert json.loads(json.dumps(result)) == result
    assert (result["answer"], result["success"], result["route"]) == ("It is 3.", True, "model")
    assert [message["role"] for message in result["messages"]] == ["user", "tool", "assistant"]
    assert result["messages"][1]["name"] == "calculator"
    first, last = result["steps"]
    assert first["action"]["thought"] == "I will add."
    assert first["observation"] == {"success": True, "name": "calculator", "result": 3, "error": None}
    assert (last["step"], last["observation"], last["action"]["final_answer"]) == (2, None, "It is 3.")
    assert result["usage"]["model_calls"] == 2 and result["usage"]["input_tokens"] > 0
    assert (result["interrupted"], result["approvals"], result["degraded"]) == (False, [], [])


def test_token_totals_are_unknown_unless_every_reply_gave_them(make_agent, ask):
    agent = make_agent([tool_call("calculator", expression="1"), AIMessage("One.")], tools=[calculator])
    assert ask(agent, "1?")["usage"] == {"model_calls": 2, "input_tokens": None, "output_tokens": None}


def test_a_thread_restores_its_messages_and_history_replaces_them(make_agent, ask):
    agent = make_agent(lambda messages: f"{len(messages)} seen")
    first = ask(agent, "one", thread_id="t")
    first["messages"][0]["content"] = "changed by the caller"
    assert contents(ask(agent, "two", thread_id="t")["messages"]) == ["one", "2 seen", "two", "4 seen"]
    history = [system_message("Be brief."), user_message("old"), assistant_message("older")]
    ask(agent, "three", thread_id="t", history=history)
    assert contents(ask(agent, "four", thread_id="t")["messages"])[:4] == [
        "Be brief.",
        "old",
        "older",
        "three",
    ]
    assert [m.type for m in agent.llm.requests[-1]].count("system") == 1
    assert len(history) == 3
    assert len(ask(agent, "no thread")["messages"]) == 2


def test_a_result_is_valid_history_and_keeps_its_calls(make_agent, ask):
    agent = make_agent([tool_call("calculator", expression="6*7"), "42", "Yes."], tools=[calculator])
    history = json.loads(json.dumps(ask(agent, "6*7?")["messages"]))
    ask(agent, "Sure?", history=[HumanMessage("hi"), *history])
    call, result = agent.llm.requests[-1][3:5]
    assert call.tool_calls[0]["args"] == {"expression": "6*7"}
    assert result.tool_call_id == call.tool_calls[0]["id"]


def test_a_thread_belongs_to_its_user(make_agent, ask):
    agent = make_agent(lambda _: "OK")
    ask(agent, "mine", thread_id="t", user_id="ann")
    for stranger in ("bob", None):
        with pytest.raises(ThreadAccessError):
            ask(agent, "yours?", thread_id="t", user_id=stranger, history=[])
    assert len(ask(agent, "still mine", thread_id="t", user_id="ann")["messages"]) == 4


def test_two_messages_on_one_thread_are_answered_in_turn(make_agent):
    agent = make_agent(FakeChatModel(lambda messages: f"re {messages[-1].content}", delay=0.01))

    async def several():
        return await asyncio.gather(*(agent.arun(f"a{n}", thread_id="t") for n in range(4)))

    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(agent.run, f"s{n}", thread_id="t") for n in range(4)]
        results = asyncio.run(several()) + [future.result() for future in futures]
    messages = contents(max((result["messages"] for result in results), key=len))
    assert len(messages) == 16
    assert [f"re {text}" for text in messages[::2]] == messages[1::2]


def test_the_wait_for_a_thread_is_bounded(make_agent, ask):
    entered, release = threading.Event(), threading.Event()
    agent = make_agent([lambda _: entered.set() or (release.wait(10) and "slow"), "later"])
    agent.thread_wait_seconds = 0.05
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(agent.run, "first", thread_id="t")
        entered.wait(10)
        with pytest.raises(ThreadBusyError):
            ask(agent, "second", thread_id="t")
        release.set()
        assert slow.result()["answer"] == "slow"
    assert contents(ask(agent, "third", thread_id="t")["messages"]) == ["first", "slow", "third", "later"]


def test_a_sync_run_works_inside_a_running_loop(make_agent):
    async def nap() -> str:
        await asyncio.sleep(0.001)
        return "rested"

    agent = make_agent([tool_call("nap"), "Done."], tools=[nap])

    async def main():
        return agent.run("go")

    assert asyncio.run(main())["steps"][0]["observation"]["result"] == "rested"


@pytest.mark.parametrize(("text", "word"), [("Count for ever", "step limit"), ("一直数下去", "步骤上限")])
def test_the_step_limit_ends_a_turn_in_the_users_language(make_agent, ask, text, word):
    agent = make_agent(
        lambda m: tool_call("calculator", expression=str(len(m))), tools=[calculator], max_steps=3
    )
    result = ask(agent, text)
    assert word in result["answer"] and not result["success"]
    assert len(result["steps"]) == result["usage"]["model_calls"] == 3


def test_a_bare_order_number_keeps_the_language_of_the_thread(make_agent, ask):
    agent = make_agent(["请提供订单号。", RuntimeError("down"), RuntimeError("down")])
    ask(agent, "我要退款", thread_id="t")
    assert "抱歉" in ask(agent, "A1001", thread_id="t")["answer"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "empty"),
        (" \n", {}, "empty"),
        ("x" * 100_001, {}, "too long"),
        (None, {}, "must be text"),
        (b"hi", {}, "must be text"),
        ("hi", {"history": "hello"}, "list of messages"),
        ("hi", {"history": [{"role": "boss", "content": "x"}]}, r"history\[0\] has role"),
        ("hi", {"history": [{"role": "user"}]}, "content"),
        ("hi", {"context": {"db": object()}}, "JSON"),
        ("hi", {"thread_id": ""}, "thread_id"),
        ("hi", {"user_id": ["a"]}, "user_id"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_refused_with_its_cause(make_agent, text, options, cause):
    with pytest.raises(InputError, match=cause):
        make_agent().run(text, **options)


def test_text_that_databases_refuse_is_mended(make_agent, ask):
    result = ask(make_agent(["a\x00b\ud83d"]), "nul \x00 and half \ud83d", thread_id="t")
    assert json.dumps(result, ensure_ascii=False).encode().count("\ufffd".encode()) >= 4


def test_hooks_shape_rules_and_the_prompt_and_context_stays_hidden(agent_class, build, ask):
    class Shop(agent_class):
        def _build_prompt_context(self, user_input, perception_result):
            tier = {"ann": "gold"}.get(current_run().user_id, "basic")
            return {**super()._build_prompt_context(user_input, perception_result), "tier": tier}

        def _build_system_prompt(self, user_input, perception_result):
            return f"You serve {current_run().user_id}."

    agent = build(Shop, ["Hello."], system_prompt="Replaced persona.")
    gold = Rule(
        "gold",
        lambda text, ctx: ctx["tier"] == "gold",
        lambda text, ctx: AgentAction(final_answer=ctx["context"]["pin"]),
    )
    agent.add_rule(gold)
    assert ask(agent, "hi", user_id="ann", context={"pin": "7731"})["answer"] == "7731"
    ask(agent, "hi", user_id="bob", context={"pin": "7731"})
    system = agent.llm.requests[0][0].content
    assert system.startswith("You serve bob.") and '"tier": "basic"' in system
    assert "7731" not in system and "Replaced" not in system
    assert current_run() is None


def test_a_given_decision_layer_keeps_its_own_persona(make_agent, ask):
    llm = FakeChatModel(["Arr."])
    ask(make_agent(llm, decision=DecisionLayer(llm, system_prompt="Pirate."), system_prompt="Ignored."), "hi")
    assert llm.requests[0][0].content.startswith("Pirate.\n\nToday is ")


def test_each_layer_can_be_replaced_by_a_plain_object(make_agent, ask):
    class Ears:
        def perceive(self, text):
            return {"text": text, "intent": "shout"}

    class Brain:
        async def decide(self, run, briefing):
            await asyncio.sleep(0)
            if not run.steps:
                return AgentAction(tool=briefing.context["intent"], tool_input={"text": run.input})
            return AgentAction(final_answer=run.steps[-1]["observation"]["result"])

    class Hands(dict):
        register = dict.__setitem__

        def list_tools(self):
            return list(self)

        def execute(self, name, /, **kwargs):
            return {"success": True, "name": name, "result": self[name](**kwargs) + "!", "error": None}

    agent = make_agent(perception=Ears(), decision=Brain(), executor=Hands())
    agent.register_tool("shout", lambda text: text.upper())
    assert ask(agent, "hey")["answer"] == "HEY!"


def test_an_executor_subclass_sees_each_call_and_a_gated_one_still_runs_once(make_agent, ask):
    seen, attempts = [], []

    class Audited(ToolExecutor):
        def execute(self, name, /, **kwargs):
            seen.append((name, kwargs))
            return super().execute(name, **kwargs)

    replies = [tool_call("pay", amount=5), "It failed."]
    agent = make_agent(replies, executor=Audited(), approval_tools=["pay"], approver=lambda _: True)
    agent.register_tool("pay", lambda amount: attempts.append(amount) or 1 / 0)
    ask(agent, "pay")
    assert (seen, attempts) == ([("pay", {"amount": 5})], [5])


def test_failing_layers_are_skipped_and_named(make_agent, ask):
    class Broken:
        def perceive(self, *_, **__):
            raise OSError("no model")

        search = add = perceive

    agent = make_agent(["Still here."], perception=Broken(), memory=Broken())
    agent.add_rule(Rule("bad", lambda text, ctx: 1 / 0, AgentAction(final_answer="never")))
    result = ask(agent, "hi")
    assert (result["answer"], result["success"], result["perception"]) == ("Still here.", True, None)
    assert [entry["layer"] for entry in result["degraded"]] == ["perception", "decision", "memory"]


def test_a_failing_model_is_retried_then_the_fallback_answers(make_agent, ask):
    assert ask(make_agent([RuntimeError("blip"), "Fine."]), "hi")["answer"] == "Fine."
    llm = FakeChatModel([RuntimeError("down")] * 2)
    result = ask(make_agent(llm, decision=DecisionLayer(llm, fallback_answer="Call us.")), "hi")
    assert (result["answer"], result["route"], result["success"]) == ("Call us.", "fallback", False)
    assert result["degraded"] == [{"layer": "decision", "error": "RuntimeError: down"}]


def test_a_rules_call_runs_once_and_its_answer_needs_that_call_to_succeed(make_agent, ask):
    calls = []
    agent = make_agent([tool_call("look", key="a"), "Worded.", "That failed."])
    agent.register_tool(
        "look", lambda key: calls.append(key) or {"a": 1, "b": 2}[key], retries=1, effect="read"
    )
    agent.add_rule(
        Rule("bare", lambda text, ctx: text == "a", AgentAction(tool="look", tool_input={"key": "a"}))
    )
    agent.add_rule(
        Rule("full", lambda *_: True, lambda text, ctx: AgentAction("", "look", {"key": text}, "Done."))
    )
    results = [ask(agent, text) for text in "abc"]
    assert [result["answer"] for result in results] == ["Worded.", "Done.", "That failed."]
    assert calls == ["a", "b", "c"]
    assert (results[1]["route"], results[1]["usage"]["model_calls"]) == ("rule", 0)


def test_the_three_levels_of_control(make_agent):
    add = tool_call("calculator", expression="2+2")
    agent = make_agent([add, "Four.", add, "Four again."], tools=[calculator])
    first = agent.step([user_message("2+2?")])
    assert first["answer"] is None and [m["role"] for m in first["messages"]] == ["user", "tool"]
    second = asyncio.run(agent.astep(first["messages"]))
    assert contents(second["messages"]) == ["2+2?", "Call succeeded: 4", "Four."]
    mine = [user_message("Again?")]
    assert agent.loop(mine)["answer"] == "Four again."
    assert [message["role"] for message in mine] == ["user", "tool", "assistant"]
    with pytest.raises(InputError, match="one from the user"):
        agent.step([])


def test_a_cancelled_run_frees_its_thread(make_agent):
    agent = make_agent(FakeChatModel(lambda _: "OK", delay=5))

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.arun("first", thread_id="t"), 0.3)
        agent.llm.delay = 0
        return await agent.arun("second", thread_id="t")

    assert contents(asyncio.run(main())["messages"])[-2:] == ["second", "OK"]


def test_sync_models_and_tools_do_not_queue_behind_a_pool(make_agent):
    everyone = threading.Barrier(60, timeout=60)
    agent = make_agent(lambda m: "Met." if m[-1].type == "tool" else tool_call("meet"))
    agent.register_tool("meet", lambda: everyone.wait(), retries=1, timeout=60)

    async def main():
        return await asyncio.gather(*(agent.arun("meet") for _ in range(60)))

    assert all(result["steps"][0]["observation"]["success"] for result in asyncio.run(main()))


def test_bad_configuration_is_refused(agent_class):
    with pytest.raises(ConfigurationError, match="build_llm"):
        agent_class("qwen-plus")
    with pytest.raises(ConfigurationError, match="max_steps"):
        agent_class(FakeChatModel(), max_steps=0)
    with pytest.raises(ConfigurationError, match="'refnud'"):
        agent_class(FakeChatModel(), approval_tools=["refnud"], tools=[calculator]).run("hi")


def test_the_fake_model_is_strict(make_agent, ask):
    with pytest.raises(ScriptError, match="no scripted reply"):
        ask(make_agent([]), "hi")
    with pytest.raises(ScriptError, match="never asked"):
        FakeChatModel(["unused"]).assert_done()


def test_a_system_message_in_a_long_history_reaches_each_prompt(make_agent):
    agent = make_agent(["One.", "Two.", "Three."])
    history = [{"role": role, "content": "Hm."} for _ in range(60) for role in ("user", "assistant")]
    agent.run("First", thread_id="t", history=history)
    agent.run("Second", thread_id="t", history=[{"role": "system", "content": "Be brief."}, *history[1:]])
    agent.run("Third", thread_id="t")
    assert ["Be brief." in request[0].text for request in agent.llm.requests] == [False, True, True]
