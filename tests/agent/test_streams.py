"""Events, tokens and steering, on both agents, sync and async."""

import asyncio
import json
import threading

import pytest
from langchain_core.messages import AIMessage

from snowland_agent_base import AgentAction, Middleware, Rule, build_llm, calculator, current_run
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.support.model_server import ModelServer, Reply, Stream

ADD = tool_call("calculator", expression="1+2")


def tokens(events):
    return [event["text"] for event in events if event["type"] == "token"]


def test_events_follow_the_steps_and_tokens_add_up_to_the_answer(make_agent, watch):
    agent = make_agent([{**ADD, "thought": "Let me add."}, "The sum is three."], tools=[calculator])
    events, result = watch(agent, "1+2?")
    kinds = [event["type"] for event in events if event["type"] not in ("token", "model")]
    assert kinds == ["start", "message", "thought", "action", "observation", "answer", "end"]
    assert tokens(events) == ["The", " sum", " is", " three."]
    assert events[-1]["result"] == result and json.dumps(events)
    assert {event["run_id"] for event in events} == {result["run_id"]}


@pytest.mark.parametrize("tools", [(), (calculator,)], ids=["no tools", "tools"])
def test_a_token_arrives_while_the_model_is_still_writing(make_agent, watch, tools):
    seen = threading.Event()

    class Slow(FakeChatModel):
        def _stream(self, *args, **kwargs):
            for chunk in super()._stream(*args, **kwargs):
                yield chunk
                assert seen.wait(20)

        async def _astream(self, *args, **kwargs):
            async for chunk in super()._astream(*args, **kwargs):
                yield chunk
                assert await asyncio.to_thread(seen.wait, 20)

    agent = make_agent(Slow(["One two three"]), tools=tools)
    _, result = watch(agent, "count", lambda _, event: event["type"] == "token" and seen.set())
    assert result["answer"] == "One two three"


def test_json_protocol_tokens_are_the_answer_alone(make_agent, watch):
    answer = 'Say "你好" 😀\nto everyone here'
    replies = [ADD, json.dumps({"thought": "done", "tool": None, "final_answer": answer})]
    events, result = watch(make_agent(FakeChatModel(replies, native_tools=False), tools=[calculator]), "go")
    assert "".join(tokens(events)) == result["answer"] == answer
    assert len(tokens(events)) > 3


def test_markup_and_reasoning_never_become_tokens(make_agent, watch):
    markup = (
        '<think>hm</think><tool_call>{"name": "calculator", "arguments": {"expression": "1+2"}}</tool_call>'
    )
    replies = Stream([{"content": character} for character in markup]), Reply("Three.", reasoning="Easy.")
    with ModelServer(*replies) as server:
        events, result = watch(make_agent(build_llm("m", base_url=server.url), tools=[calculator]), "1+2?")
    assert "".join(tokens(events)) == "Three."
    assert [event["text"] for event in events if event["type"] == "thought"] == ["hm", "Easy."]
    assert result["steps"][0]["observation"]["result"] == 3


def test_text_that_turns_out_not_to_be_the_answer_is_retracted(make_agent, watch):
    events, result = watch(make_agent(["I wonder about it </think> Yes."]), "well?")
    last = max(index for index, event in enumerate(events) if event["type"] == "retract")
    assert "".join(tokens(events[last:])) == result["answer"] == "Yes."


def test_text_that_answer_middleware_changes_never_streams_first(make_agent, watch):
    class Mask(Middleware):
        async def answer(self, run, text, proceed):
            return await proceed(text.replace("4111", "****"))

    events, _ = watch(make_agent(["Your card is 4111"]).use(Mask()), "card?")
    assert "".join(tokens(events)) == "Your card is ****"
    assert "4111" not in json.dumps(events)


def test_a_stream_is_lazy_and_offers_projections(make_agent):
    agent = make_agent([ADD, "It is three."], tools=[calculator])
    stream = agent.stream_events("1+2?")
    assert agent.llm.requests == []
    assert [(reply.node, list(reply.text)) for reply in stream.messages] == [
        ("decide", ["It", " is", " three."])
    ]
    assert [value["next"] for value in stream.values] == ["decide", "act", "decide", "respond", "done"]
    assert (stream.output["answer"], stream.interrupted, stream.interrupts) == ("It is three.", False, [])


def test_an_async_stream_can_simply_be_awaited(make_agent):
    async def main():
        return (await make_agent(["Hi."]).astream_events("hi")).output["answer"]

    assert asyncio.run(main()) == "Hi."


def test_a_run_outlives_a_reader_that_leaves(make_agent):
    agent = make_agent([ADD, "Three.", "Next."], tools=[calculator])
    for _ in agent.stream_events("1+2?", thread_id="t"):
        break
    assert len(agent.run("next", thread_id="t")["messages"]) >= 2
    agent.llm.assert_done()


def test_steering_reaches_the_model_at_its_next_step(make_agent, watch):
    agent = make_agent([ADD, "Trois."], tools=[calculator])
    _, result = watch(
        agent, "1+2?", lambda s, event: event["type"] == "observation" and s.steer("In French.")
    )
    assert [message.type for message in agent.llm.requests[-1]] == ["system", "human", "ai", "tool", "human"]
    assert [m["content"] for m in result["messages"]][-2:] == ["In French.", "Trois."]


def test_steering_during_a_model_call_outdates_its_write(make_agent):
    paid = []
    agent = make_agent([lambda _: stream.steer("No, wait!") and tool_call("pay"), "Not paid."])
    agent.register_tool("pay", lambda: paid.append(1), effect="write")
    stream = agent.stream_events("Pay.")
    assert (stream.output["answer"], paid) == ("Not paid.", [])
    assert stream.steer("too late") is False


def test_a_follow_up_is_the_next_turn(make_agent, watch):
    agent = make_agent(["First.", "Second."])
    queued = []
    events, result = watch(agent, "one", lambda s, _: queued or queued.append(s.follow_up("two")))
    assert [m["content"] for m in result["messages"]] == ["one", "First.", "two", "Second."]
    assert [event["text"] for event in events if event["type"] == "answer"] == ["First.", "Second."]


def test_abort_does_not_wait_for_the_model(make_agent, watch):
    agent = make_agent(FakeChatModel(lambda _: "OK", delay=600))
    _, result = watch(agent, "hi", lambda s, _: threading.Timer(0.1, s.abort).start(), thread_id="t")
    assert (result["success"], result["answer"]) == (False, "Stopped.")
    agent.llm.delay = 0
    assert [m["role"] for m in agent.run("again", thread_id="t")["messages"]] == ["user", "assistant"] * 2


def test_abort_during_a_write_leaves_it_unknown_until_it_reports_back(make_agent):
    release, paid = threading.Event(), []
    agent = make_agent([[tool_call("pay", n=1), tool_call("pay", n=2)]])
    agent.register_tool(
        "pay", lambda n: stream.abort() or (release.wait(20) and paid.append(n)), effect="write"
    )
    stream = agent.stream_events("pay", thread_id="t")
    assert not stream.output["success"] and stream.output["steps"][0]["observation"]["status"] == "unknown"
    assert [effect["tool_input"] for effect in agent.unknown_effects()] == [{"n": 1}]
    release.set()
    while agent.unknown_effects():
        release.wait(0.01)
    assert paid == [1]


def test_abort_while_waiting_for_the_thread_leaves_it_untouched(make_agent):
    entered, release = threading.Event(), threading.Event()
    agent = make_agent([lambda _: entered.set() or (release.wait(20) and "First.")])
    first = threading.Thread(target=lambda: agent.run("one", thread_id="t"))
    first.start()
    entered.wait(20)
    second = agent.stream_events("two", thread_id="t")
    second.abort()
    assert second.output["success"] is False
    release.set()
    first.join()
    agent.add_rule(Rule("any", lambda *_: True, AgentAction(final_answer="Third.")))
    assert [m["content"] for m in agent.run("three", thread_id="t")["messages"]][:3] == [
        "one",
        "First.",
        "three",
    ]


def test_a_listener_that_raises_does_not_stop_a_run(make_agent, ask, caplog):
    def progress() -> str:
        current_run().emit("progress", percent=50)
        current_run().artifacts["report"] = {"pages": 3}
        return "done"

    agent, seen = make_agent([tool_call("progress"), AIMessage("OK")], tools=[progress]), []
    agent.on(lambda event: 1 / 0)
    agent.on(seen.append)
    result = ask(agent, "go")
    assert result["success"] and result["artifacts"] == {"report": {"pages": 3}}
    assert [event["percent"] for event in seen if event["type"] == "progress"] == [50]
    assert [event["type"] for event in seen].count("end") == 1
    assert result["run_id"] in caplog.text


def test_an_error_ends_the_stream_with_an_event_and_is_raised(make_agent, watch):
    class Refuse(Middleware):
        async def input(self, run, text, proceed):
            raise PermissionError("closed")

    seen = []
    with pytest.raises(PermissionError):
        watch(make_agent().use(Refuse()), "hi", lambda _, event: seen.append(event["type"]))
    assert seen == ["start", "error", "end"]
