import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from snowland_agent_base.core.errors import ConfigurationError
from snowland_agent_base.llm import CompatibleChatModel, build_llm
from tests.support.model_server import ModelServer, Raw, Reply, Stream, call

from .ways import calls_of, joined, spec


def fragment(index, arguments, name=None, id=None):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


def test_a_reply_has_text_reasoning_calls_and_usage(server, llm, ask):
    server.script(Reply("稍等。", [("refund", {"order": "A1"})], reasoning="They want money."), "Done.")
    reply = ask(llm.bind_tools([spec("refund")]), "Refund A1")
    assert (reply.content, calls_of(reply)) == ("稍等。", [("refund", {"order": "A1"})])
    assert reply.additional_kwargs == {"reasoning_content": "They want money."}
    assert reply.usage_metadata == {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    assert reply.response_metadata["finish_reason"] == "tool_calls"

    result = ToolMessage("ok", tool_call_id=reply.tool_calls[0]["id"])
    assert ask(llm, [HumanMessage("Refund A1"), reply, result]).content == "Done."
    assert server.requests[1]["messages"][1]["reasoning_content"] == "They want money."


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ('{"order":"A1","amount":12', "length"),
        ('{"order":"A1","amount":12', "tool_calls"),
        ("", "length"),
        ("{order: A1", "tool_calls"),
        ("[]", "tool_calls"),
        ('{"amount": NaN}', "tool_calls"),
        ('{"amount": 1}{"amount": 2}', "tool_calls"),
    ],
)
def test_broken_arguments_are_never_completed(server, llm, ask, raw, reason):
    server.script(Reply(calls=[("refund", raw)], finish_reason=reason), "Sorry.")
    reply = ask(llm, "Refund")
    assert reply.tool_calls == []
    [invalid] = reply.invalid_tool_calls
    assert invalid["args"].removeprefix("[invalid]] ") == raw
    history = [HumanMessage("Refund"), reply, ToolMessage("Bad JSON", tool_call_id=invalid["id"])]
    assert ask(llm, history).content == "Sorry."


def test_nor_are_they_completed_by_other_ways_of_joining_chunks(server):
    server.default = Reply(calls=[("refund", '{"amount":12')], finish_reason="length")
    llm = build_llm("m", base_url=server.url, streaming=True)
    assert llm.invoke("Refund").tool_calls == []
    assert sum(llm.stream("Refund"), AIMessageChunk("")).tool_calls == []


@pytest.mark.parametrize(
    "deltas",
    [
        [
            fragment(0, '{"x"', "a", "1"),
            fragment(1, '{"y"', "b", "2"),
            fragment(0, ":1}", "", ""),
            fragment(1, ":2}"),
        ],
        [fragment(0, '{"x"', "a", "1"), fragment(0, ":1}", "a", "1"), fragment(1, '{"y":2}', "b", "2")],
        [fragment(1, '{"y":2}', "b"), fragment(0, '{"x":1}', "a")],
        [fragment(0, '{"x":1}', "a", "1"), fragment(0, '{"y":2}', "b", "2")],
        [fragment(None, '{"x"', "a", "1"), fragment(None, ":1}"), fragment(None, {"y": 2}, "b", "2")],
        [fragment(0, '{"x":1}', "a", "same"), fragment(1, '{"y":2}', "b", "same")],
    ],
    ids=["interleaved", "repeated", "no ids", "all index 0", "no index", "one id"],
)
def test_deltas_are_merged_into_the_right_calls(server, llm, deltas):
    server.script(Stream(deltas, "tool_calls"))
    reply = joined(llm.stream("Go"))
    assert calls_of(reply) == [("a", {"x": 1}), ("b", {"y": 2})]
    assert len({entry["id"] for entry in reply.tool_calls} - {"", None}) == 2


def test_an_event_stream_can_be_cut_anywhere(server, llm):
    event = json.dumps(
        {"choices": [{"delta": {"content": "你\u2028好"}, "finish_reason": "stop"}]}, ensure_ascii=False
    )
    head, tail = event.split(" ", 1)
    data = f"\ufeff: ping\r\n\r\nevent: x\r\ndata:{head}\r\ndata: {tail}\r\n\r\ndata: [DONE]".encode()
    server.script(Raw([bytes([byte]) for byte in data]))
    assert joined(llm.stream("Hi")).content == "你\u2028好"


def test_tool_names_are_mapped_and_restored(server, llm, ask):
    names = ["search", "math.sum", "math_sum", "查订单", "退款"]
    server.script(lambda body: Reply(calls=[(tool["function"]["name"], {}) for tool in body["tools"]]), "OK")
    bound = llm.bind_tools([spec(name) for name in names], tool_choice="math.sum")
    reply = ask(bound, "Go")
    assert [entry["name"] for entry in reply.tool_calls] == names
    assert ask(bound, [HumanMessage("Go"), reply]).content == "OK"


MESSAGES = [
    SystemMessage("Be kind."),
    SystemMessage([{"type": "text", "text": "Be brief."}]),
    HumanMessage([{"type": "text", "text": "Hi \ud800"}]),
    AIMessage([]),
    AIMessage(
        "", tool_calls=[{"name": "search", "args": {}, "id": "a"}, {"name": "b", "args": {}, "id": None}]
    ),
    AIMessage("", tool_calls=[{"name": "c", "args": {}, "id": "a"}] * 2),
    AIMessage("", invalid_tool_calls=[{"name": None, "args": "{", "id": "b"}]),
    ToolMessage("found", tool_call_id="a"),
    ToolMessage([{"rows": 1}], tool_call_id="b", name="math.sum"),
]


def test_any_history_is_sent_in_a_form_that_a_strict_server_takes():
    with ModelServer(default="OK.") as server:
        llm = build_llm("m", base_url=server.url).bind_tools([], tool_choice="auto")

        @settings(derandomize=True, max_examples=100, deadline=None)
        @given(st.lists(st.sampled_from(MESSAGES), min_size=1, max_size=4))
        def check(history):
            assert llm.invoke(history).content == "OK."

        check()
        llm.invoke(MESSAGES)
        assert server.requests[-1]["messages"][0] == {"role": "system", "content": "Be kind.\n\nBe brief."}


def test_structured_output(server, llm):
    class Refund(BaseModel):
        amount: int

    server.script(call("Refund", amount=5))
    assert llm.with_structured_output(Refund).invoke("Five") == Refund(amount=5)
    assert server.requests[0]["tool_choice"] == "required"
    with pytest.raises(ConfigurationError, match="not among the tools"):
        llm.bind_tools([Refund], tool_choice="other")


@pytest.mark.parametrize(
    ("options", "choice", "expected"),
    [
        (
            {"provider": "dashscope"},
            None,
            {"enable_thinking": False, "parallel_tool_calls": True, "stream": None},
        ),
        ({"provider": "dashscope", "enable_thinking": True}, None, {"enable_thinking": True, "stream": True}),
        ({"provider": "dashscope", "enable_thinking": True}, "any", {"enable_thinking": False}),
        (
            {"provider": "dashscope", "model": "qwq-32b"},
            "any",
            {"enable_thinking": None, "tool_choice": "auto"},
        ),
        ({"provider": "openai", "max_tokens": 9}, None, {"max_completion_tokens": 9, "max_tokens": None}),
        ({"provider": "deepseek", "enable_thinking": False}, None, {"enable_thinking": None}),
        (
            {"temperature": 0, "extra_body": {"top_k": 3}},
            None,
            {"enable_thinking": None, "temperature": 0, "top_k": 3},
        ),
    ],
)
def test_each_provider_gets_its_dialect(server, options, choice, expected):
    server.script("OK.")
    llm = CompatibleChatModel(**{"model": "qwen-plus", "base_url": server.url, **options})
    assert llm.bind_tools([spec("a")], tool_choice=choice).invoke("Hi").content == "OK."
    assert {name: server.requests[0].get(name) for name in expected} == expected
