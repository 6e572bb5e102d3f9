"""Properties of the readers of a model's reply, and the shortcut around LangChain's `invoke`."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda

from snowland_agent_base import Middleware
from snowland_agent_base.decision.reply import UnreadableReplyError, read_reply
from snowland_agent_base.decision.tokens import AnswerText
from snowland_agent_base.testing import FakeChatModel

seeded = settings(derandomize=True, max_examples=200, deadline=None)
answers = st.text(st.sampled_from('ab 退款😀"\\\n<>{}/'), min_size=1).map(lambda text: f"x{text}x")


def streamed(text, size, native):
    reader = AnswerText(native)
    return "".join(reader.feed(text[start : start + size]) for start in range(0, len(text), size))


@seeded
@given(answers, st.integers(1, 9), st.booleans())
def test_tokens_add_up_to_the_answer_however_the_reply_is_split(answer, size, escaped):
    reply = json.dumps({"thought": 'say "final_answer": "no"', "final_answer": answer}, ensure_ascii=escaped)
    for text, native in ((answer, True), (reply, False), (f"```json\n{reply}\n```", True)):
        text = f'<think>{{"final_answer": "no"}}</think>\n{text}'
        assert (
            streamed(text, size, native) == read_reply(AIMessage(text), {}, native)[0].final_answer == answer
        )


@seeded
@given(st.integers(10, 10**9), st.data())
def test_no_prefix_of_a_call_is_ever_taken_for_a_call(amount, data):
    for opening, key, native in (('<tool_call>{"name"', "arguments", True), ('{"tool"', "tool_input", False)):
        whole = f'{opening}: "pay", "{key}": {{"amount": {amount}}}}}'
        assert read_reply(AIMessage(whole), {"pay": "pay"}, native)[0].tool_input == {"amount": amount}
        prefix = whole[: data.draw(st.integers(1, len(whole) - 1))]
        with suppress(UnreadableReplyError):
            assert read_reply(AIMessage(prefix), {"pay": "pay"}, native)[0].tool is None
        assert streamed(prefix, 3, native) == ""


@seeded
@given(
    st.lists(
        st.sampled_from(
            ["<think>", "</think>", "<tool_call>", "{", "}", "[", '"tool"', '"name"', ":", '"a"', "1", ","]
        )
    )
)
def test_any_reply_is_read_or_refused(pieces):
    for native in (True, False):
        try:
            assert read_reply(AIMessage("".join(pieces)), {"a": "a"}, native)
        except UnreadableReplyError as error:
            assert str(error)


class Counter(BaseCallbackHandler):
    calls = 0

    def on_llm_end(self, response, **kwargs):
        self.calls += 1


def test_whatever_watches_langchain_still_sees_the_call(make_agent, ask):
    counter, totals = Counter(), []

    class Metered(Middleware):
        async def model(self, run, request, proceed):
            with get_usage_metadata_callback() as meter:
                reply = await proceed(request)
            totals.append(meter.usage_metadata["m"]["total_tokens"])
            return reply

    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    ask(
        make_agent([AIMessage("OK", usage_metadata=usage, response_metadata={"model_name": "m"})]).use(
            Metered()
        ),
        "hi",
    )
    ask(make_agent(FakeChatModel(["OK"], callbacks=[counter])), "hi")
    RunnableLambda(lambda text: ask(make_agent(["OK"]), text)).invoke("hi", {"callbacks": [counter]})
    assert (counter.calls, totals) == (2, [3])


def test_a_models_own_cache_and_invoke_are_honoured(make_agent):
    class Loud(FakeChatModel):
        def invoke(self, *args, **kwargs):
            return AIMessage(super().invoke(*args, **kwargs).content.upper())

    cached = make_agent(FakeChatModel(["Once."], cache=InMemoryCache()))
    assert [cached.run("hi")["answer"] for _ in range(2)] == ["Once."] * 2
    assert make_agent(Loud(["quiet"])).run("hi")["answer"] == "QUIET"
