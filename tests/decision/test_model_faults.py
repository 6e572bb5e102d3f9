"""What models and their servers get wrong, met by a whole agent over a real socket."""

import json
import warnings

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from snowland_agent_base import DecisionLayer, build_llm, system_message, tool_message, user_message
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.support.model_server import DROP, Failure, ModelServer, Reply, Stream, call


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(make_agent, server, paid):
    def refund(order: str, amount: int) -> str:
        paid.append((order, amount))
        return "refunded"

    return lambda llm=None: make_agent(llm or build_llm("qwen-plus", base_url=server.url), tools=[refund])


def piece(index, arguments, name=None, id=None):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize("reason", ["length", None])
def test_a_call_that_is_cut_short_never_runs(shop, server, paid, watch, reason):
    cut = Stream([piece(0, '{"order":"A1","amount":12', "refund", "c1")], finish_reason=reason)
    server.script(cut, cut)
    _, result = watch(shop(), "refund 1250")
    assert (paid, result["route"]) == ([], "fallback")


class Streaming(BaseChatModel):
    """Another provider's client, which leaves the joining of chunks to its caller."""

    script: list

    @property
    def _llm_type(self):
        return "streaming"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        first, *rest = [chunk.message for chunk in self._stream(messages)]
        return ChatResult(generations=[ChatGeneration(message=sum(rest, first))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self.script.pop(0)
        if isinstance(reply, str):
            yield ChatGenerationChunk(message=AIMessageChunk(reply))
            return
        for index, arguments, name, call_id in reply:
            chunk = {"index": index, "args": arguments, "name": name, "id": call_id}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[chunk]))


def test_langchains_completion_of_truncated_arguments_is_not_trusted(shop, paid, watch, ask):
    cut = [(0, '{"order":"A1",', "refund", "c1"), (0, '"amount":12', None, None)]
    assert watch(shop(Streaming(script=[cut, "Sorry."])), "refund")[1]["answer"] == "Sorry."
    assert ask(shop(Streaming(script=[cut, "Sorry."])), "refund")["answer"] == "Sorry."
    assert paid == []


def test_interleaved_chunks_with_empty_or_repeated_ids_are_merged(shop, server, paid, watch):
    pieces = [
        (0, '{"order":"A1",', "refund", "c1"),
        (1, '{"order":"B2",', "refund", "c2"),
        (0, '"amount":1}', None, ""),
        (1, '"amount":2}', "refund", "c2"),
    ]
    server.script(Stream([piece(*each) for each in pieces], finish_reason="tool_calls"), "Done.")
    watch(shop(), "refund both")
    watch(shop(Streaming(script=[pieces, "Done."])), "refund both")
    assert paid == [("A1", 1), ("B2", 2)] * 2


@pytest.mark.parametrize(
    "bad",
    [
        ("refund", "{order: A1"),
        ("refund", "[]"),
        ("refund", {"order": "A1", "amount": "ten"}),
        ("no.such", {}),
    ],
    ids=str,
)
def test_a_bad_call_goes_back_to_the_model_a_bounded_number_of_times(shop, server, paid, ask, bad):
    server.script(Reply(calls=[bad]), call("refund", order=77310, amount=5), "Done.")
    assert ask(shop(), "refund")["answer"] == "Done."
    assert paid == [("77310", 5)]
    assert bad[0] in server.requests[1]["messages"][-1]["content"]
    server.default = Reply(calls=[bad])
    result = ask(shop(), "refund")
    assert result["route"] == "fallback" and result["usage"]["model_calls"] <= 5


def test_ever_new_bad_arguments_are_bounded_too(shop, ask):
    llm = FakeChatModel(lambda messages: tool_call("refund", order="A1", amount=f"x{len(messages)}"))
    assert ask(shop(llm), "refund")["usage"]["model_calls"] == 5


def test_markup_for_a_tool_that_is_not_offered_is_asked_for_again(shop, server, paid, ask):
    server.script('<tool_call>{"name": "wire", "arguments": {}}</tool_call>', "I cannot.")
    assert ask(shop(), "wire it")["answer"] == "I cannot."
    server.script('<tool_call>{"name": "refund", "arguments": {"order": "A1", "amount": 12', "Sorry.")
    assert (ask(shop(), "refund")["answer"], paid) == ("Sorry.", [])


@pytest.mark.parametrize(
    "wrap",
    [
        "```json\n{}\n```",
        "Here you are: {} Thanks!",
        '{}\n{{"tool": "refund", "tool_input": {{"order": "Z9", "amount": 9}}}}',
        '<think>{{"tool": "refund", "tool_input": {{"order": "Z9", "amount": 9}}}} no</think>{}',
    ],
)
def test_only_the_first_object_after_the_reasoning_counts(shop, paid, ask, wrap):
    reply = wrap.format(json.dumps({"thought": "t", "tool": None, "final_answer": "No refund."}))
    llm = FakeChatModel([reply], native_tools=False)
    assert (ask(shop(llm), "refund?")["answer"], paid) == ("No refund.", [])
    assert '"refund"' in llm.requests[0][0].content and "final_answer" in llm.requests[0][0].content


def test_the_json_protocol_is_repaired_once_then_falls_back(shop, paid, ask):
    good = tool_call("refund", order="A1", amount=5)
    llm = FakeChatModel(
        ["prose", good, '{"tool": "refund", "tool_input": {"amount": 1', "{}"], native_tools=False
    )
    result = ask(shop(llm), "refund")
    assert (result["route"], paid) == ("fallback", [("A1", 5)])
    assert {message.type for message in llm.requests[-1]} == {"system", "human", "ai"}


def test_reasoning_beside_a_call_is_a_thought_and_is_sent_back(shop, server, ask):
    server.script(Reply(calls=[("refund", {"order": "A1", "amount": 5})], reasoning="It is due."), "Done.")
    result = ask(shop(), "refund")
    assert result["steps"][0]["action"]["thought"] == "It is due."
    assert server.requests[1]["messages"][2]["reasoning_content"] == "It is due."
    assert "It is due." not in json.dumps(result["messages"])


def test_a_model_that_repeats_a_call_is_made_to_answer(shop, server, paid, ask):
    server.default = lambda body: call("refund", order="A1", amount=5) if body.get("tools") else "Done."
    assert (ask(shop(), "refund")["answer"], paid) == ("Done.", [("A1", 5)])


def test_a_read_may_be_polled_while_its_result_changes(make_agent, ask):
    states = iter(["queued", "running", "done", "done"])
    agent = make_agent([tool_call("status")] * 5 + ["Finished."])
    agent.register_tool("status", lambda: next(states), effect="read")
    assert len(ask(agent, "wait for it")["steps"]) == 5
    assert agent.llm.offered_tools[-1] == []


def test_a_provider_that_reuses_call_ids_still_gets_valid_requests(shop, paid, ask):
    def same_id(order):
        return AIMessage(
            "", tool_calls=[{"name": "refund", "args": {"order": order, "amount": 1}, "id": "0"}]
        )

    llm = FakeChatModel([same_id("A1"), same_id("B2"), "Done."])
    ask(shop(llm), "refund both")
    assert len(paid) == len({m.tool_call_id for m in llm.requests[-1] if m.type == "tool"}) == 2


def test_passing_failures_are_retried_in_one_layer_and_a_401_is_named(shop, server, ask):
    server.script(Failure(429, headers={"Retry-After": "0"}), DROP, "Hello.")
    assert ask(shop(), "hi")["usage"]["model_calls"] == 1
    server.script(Failure(401, "invalid_api_key", "Incorrect API key"))
    result = ask(shop(), "hi")
    assert len(server.requests) == 4 and "401" in result["degraded"][0]["error"]


def test_a_moderated_turn_stays_out_of_later_prompts(shop, server, ask):
    server.script("Hi.", Failure(400, "data_inspection_failed", "Inappropriate content"), "Go on.", "Yes.")
    agent = shop()
    ask(agent, "hello", thread_id="t")
    refused = ask(agent, "FORBIDDEN", thread_id="t")
    assert not refused["success"] and len(server.requests) == 2
    assert ask(agent, "next", thread_id="t")["success"]
    assert ask(agent, "next", history=refused["messages"])["success"]
    assert "FORBIDDEN" not in json.dumps(server.requests[2:])


def test_nothing_is_sent_that_a_strict_server_refuses(make_agent, server, ask):
    agent = make_agent(build_llm("qwen-plus", base_url=server.url))
    for name in ("search", "math.sum", "查订单"):
        agent.register_tool(name, lambda name=name: name)
    server.script(lambda body: Reply(calls=[(tool["function"]["name"], {}) for tool in body["tools"]]), "OK")
    history = [
        system_message("Extra."),
        tool_message("orphan", "search"),
        user_message("x"),
        tool_message("y"),
    ]
    result = ask(agent, "go", history=history)
    assert [m["name"] for m in result["messages"][5:8]] == ["search", "math.sum", "查订单"]


def test_an_overflowing_prompt_is_cut_and_sent_again(shop, server, ask):
    server.script(Failure(400, "invalid_parameter_error", "Range of input length should be [1, 6000]"), "OK")
    history = [user_message("word " * 200)] * 70
    assert ask(shop(), "hi", history=history)["success"]
    assert len(server.requests[1]["messages"]) < len(server.requests[0]["messages"])


@pytest.mark.parametrize("word", ["order ", "订单"])
@pytest.mark.parametrize("budget", [250, 700, 3000])
def test_any_budget_keeps_calls_with_results_and_the_latest_message(make_agent, server, word, budget):
    llm = build_llm("qwen-plus", base_url=server.url)
    turn = [user_message(word * 60), tool_message(word * 90, "look"), {"role": "assistant", "content": word}]
    server.script("OK")
    result = make_agent(llm, decision=DecisionLayer(llm, max_prompt_tokens=budget)).run(
        "last", history=turn * 40
    )
    sent = server.requests[0]["messages"]
    assert (sent[1]["role"], sent[-1]["content"], len(result["messages"])) == ("user", "last", 122)
    assert sum(len(message["content"]) for message in sent) <= budget * (3.5 if word.isascii() else 1.2)


def test_chat_tongyi_works_when_passed_in(shop, server, paid, ask, watch, monkeypatch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from langchain_community.chat_models import ChatTongyi

    llm = ChatTongyi(model="qwen-plus", api_key="sk-test", model_kwargs={"base_address": server.native_url})
    server.script(*[call("refund", order="A1", amount=5), "Done."] * 2)
    assert ask(shop(llm), "refund")["usage"]["input_tokens"] > 0
    assert watch(shop(llm), "refund")[1]["answer"] == "Done."
    assert paid == [("A1", 5)] * 2
