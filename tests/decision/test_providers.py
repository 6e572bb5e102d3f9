"""Whole turns against each provider's rules, and what only some providers get wrong."""

import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage
from langchain_core.runnables import ConfigurableField

from snowland_agent_base import (
    AgentAction,
    BaseAgent,
    ConfigurationError,
    DecisionLayer,
    GraphAgent,
    Middleware,
    Rule,
    build_llm,
    skill,
    tool,
)
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.support import providers
from tests.support.model_server import Failure, ModelServer, Raw, Reply, Stream, call

PAID = []


@tool(effect="read")
def look(order: str) -> str:
    return "39 dollars"


@tool(effect="write")
def refund(order: str = "ALL") -> str:
    PAID.append(order)
    return "refunded"


@pytest.fixture(autouse=True)
def nothing_paid():
    PAID.clear()


@pytest.fixture
def server():
    with ModelServer(provider=providers.Provider()) as running:
        yield running


def chat(name, query="", **options):
    return lambda url: build_llm(name, base_url=url + query, api_key="key", **options)


def claude(url):
    return init_chat_model("anthropic:claude-fable-5-1", base_url=url.removesuffix("/v1"), api_key="key")


def own_chat_openai(url):
    return init_chat_model(
        "openai:gpt-6", base_url=url, api_key="key", use_responses_api=True, output_version="v1"
    )


# The provider, its model, and whether it signs its replies.
SETUPS = {
    "deepseek": (providers.DeepSeek, chat("deepseek-v4"), True),
    "groq": (providers.Groq, chat("openai/gpt-oss-120b"), True),
    "gemini": (providers.Gemini, chat("gemini-3-pro"), True),
    "azure": (providers.Azure, chat("shop", "/chat/completions?api-version=2024-10-21"), False),
    "openai-chat": (providers.OpenAIChat, chat("gpt-5.6", max_tokens=500), False),
    "responses": (providers.Responses, chat("gpt-6", use_responses_api=True), True),
    "own-responses": (providers.Responses, own_chat_openai, True),
    "claude": (providers.Claude, claude, True),
}


def tokens_of(events):
    return "".join(event["text"] for event in events if event["type"] == "token")


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("name", SETUPS)
def test_a_lookup_a_new_skill_a_pause_a_restart_and_a_write(build, tmp_path, name, streamed):
    kind, model, signs = SETUPS[name]
    provider = kind()

    def start():
        skills = [skill("payouts", "Rules for payouts", instructions="Be exact.", tools=[refund])]
        options = {"tools": [look], "skills": skills, "approval_tools": ["refund"]}
        return build(GraphAgent, model(server.url), checkpointer=f"sqlite:///{tmp_path}/a.db", **options)

    both = Reply(calls=[("look", {"order": "B2"}), ("refund", {"order": "A1"})])
    with ModelServer(
        call("look", order="A1"), call("activate_skill", name="payouts"), both, provider=provider
    ) as server:
        agent = start()
        paused = (
            agent.stream_events("A1 broke", thread_id="t").output
            if streamed
            else agent.run("A1 broke", thread_id="t")
        )
        assert paused["interrupted"], paused["degraded"]
        agent.close()
        server.script("It is on its way.", "You are welcome.")
        agent = start()
        result = agent.resume(True, "t").output
        assert (result["answer"], PAID) == ("It is on its way.", ["A1"])
        assert provider.returned == 3 * signs
        if name == "gemini":  # Only the current turn's signatures are checked.
            provider.issued.clear()
        assert agent.run("Thanks", thread_id="t")["answer"] == "You are welcome."
    assert not re.search(
        "wire|_round|sealed|c2lnbmVk|Thought", json.dumps([paused["messages"], result["messages"]])
    )


@pytest.mark.parametrize("name", ["deepseek", "gemini", "responses", "claude"])
def test_a_chat_between_two_calls_of_one_reply_and_an_edit(build, name):
    kind, model, _ = SETUPS[name]
    provider = kind()
    both = Reply(calls=[("look", {"order": "A1"}), ("refund", {"order": "A1"})])
    with ModelServer(both, "Not yet.", "It is on its way.", provider=provider) as server:
        agent = build(GraphAgent, model(server.url), tools=[look, refund], approval_tools=["refund"])
        agent.run("A1 broke", thread_id="t")
        agent.run("Any news?", thread_id="t")
        result = agent.resume({"approved": True, "tool_input": {"order": "Z9"}}, "t").output
    assert (result["answer"], PAID) == ("It is on its way.", ["Z9"])
    assert provider.returned and "Z9" in json.dumps(server.requests[-1])


@pytest.mark.parametrize("name", ["deepseek", "groq", "gemini", "responses", "claude"])
def test_the_model_goes_on_after_a_rules_call(build, name):
    kind, model, _ = SETUPS[name]
    with ModelServer("It cost 39 dollars.", provider=kind()) as server:
        agent = build(BaseAgent, model(server.url), tools=[look])
        agent.add_rule(
            Rule("look", lambda *_: True, lambda *_: AgentAction(tool="look", tool_input={"order": "A1"}))
        )
        assert agent.run("A1?")["answer"] == "It cost 39 dollars."
    assert "39 dollars" in json.dumps(server.requests[0])


@pytest.mark.parametrize(
    ("kind", "options"),
    [(providers.ThinkingOnly, {"provider": "dashscope"}), (providers.DeepSeek, {}), (providers.Gemini, {})],
)
def test_a_rule_that_the_name_does_not_tell_is_learned_from_one_refusal(build, ask, kind, options):
    history = [{"role": "user", "content": "A1?"}, {"role": "tool", "name": "look", "content": "39"}]
    with ModelServer(default="OK.", provider=kind()) as server:
        agent = build(BaseAgent, chat("alias", **options)(server.url))
        assert [ask(agent, "Hi", history=history)["answer"] for _ in range(2)] == ["OK."] * 2
        assert len(server.refused) == 1
        server.refused.clear()


def test_openais_newest_models_go_to_the_responses_api(monkeypatch):
    with ModelServer("OK.", provider=providers.Responses()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert build_llm("openai:gpt-6", api_key="key").invoke("Hi").text == "OK."
    assert server.requests[0]["store"] is False


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *(
            ("deepseek", each)
            for each in ("length", "content_filter", "insufficient_system_resource", "aborted", "new")
        ),
        *(("claude", each) for each in ("max_tokens", "refusal", "model_context_window_exceeded")),
        *(("responses", each) for each in ("max_output_tokens", "content_filter")),
    ],
)
def test_only_a_known_good_ending_is_an_answer(build, ask, watch, name, reason):
    kind, model, _ = SETUPS[name]
    with ModelServer(
        default=Reply("Your refund will be $12", finish_reason=reason), provider=kind()
    ) as server:
        agent = build(BaseAgent, model(server.url))
        for result in (ask(agent, "How much?"), watch(agent, "How much?")[1]):
            assert not result["success"] and "$12" not in result["answer"]
            assert result["messages"][0].get("withheld", False) == (
                reason in ("content_filter", "refusal")
            ), result["degraded"]


def test_moderation_and_overflow_through_langchains_client_do_not_spoil_the_thread(build, server):
    agent = build(BaseAgent, init_chat_model("openai:m", base_url=server.url, api_key="key"))
    server.script(
        Failure(400, "content_filter", "It was filtered."), Failure(400, "x", "Range of input length"), "OK."
    )
    assert not agent.run("FORBIDDEN", thread_id="t")["success"]
    assert agent.run("Hi", thread_id="t")["answer"] == "OK." and "FORBIDDEN" not in json.dumps(
        server.requests[1:]
    )


def piece(arguments, name=None):
    return {
        "tool_calls": [{"index": 0, "type": "function", "function": {"name": name, "arguments": arguments}}]
    }


CLIENTS = {
    "ours": chat("m", streaming=True),
    "langchains": lambda url: init_chat_model("openai:m", base_url=url, api_key="key", streaming=True),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("reason", [None, "stop", "length", "aborted"])
def test_a_stream_that_stops_before_the_arguments_runs_nothing(build, server, ask, client, reason):
    server.default = Stream([{"role": "assistant"}, piece("", "refund")], finish_reason=reason)
    assert not ask(build(BaseAgent, CLIENTS[client](server.url), tools=[refund]), "Refund A1")["success"]
    assert PAID == []


@pytest.mark.parametrize("client", CLIENTS)
def test_two_streamed_calls_with_one_index_and_no_id_both_run(build, server, client):
    pieces = [piece("", "refund"), piece('{"order": "A1"}'), piece("", "refund"), piece('{"order": "B2"}')]
    server.script(Stream([{"role": "assistant"}, *pieces], finish_reason="tool_calls"), "OK.")
    build(BaseAgent, CLIENTS[client](server.url), tools=[refund]).run("Refund both")
    assert PAID == ["A1", "B2"]


MARKUP = [
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="refund">\n'
    '<｜DSML｜parameter name="order" string="true">A1'
    "</｜DSML｜parameter>\n</｜DSML｜invoke>",
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>refund\n```json\n{"order": "A1"}',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>refund<｜tool▁sep｜>{"order": "A1"}',
    '<function=refund>{"order": "A1"}</function>',
    "<tool_call>\n<function=refund>\n<parameter=order>\nA1\n</parameter>\n</function>",
    '[TOOL_CALLS][{"name": "refund", "arguments": {"order": "A1"}}]',
    '[TOOL_CALLS]refund[ARGS]{"order": "A1"}',
    '<|python_tag|>{"name": "refund", "parameters": {"order": "A1"}}',
    '{"name": "refund", "arguments": {"order": "A1"}}',
    '[{"name": "refund", "arguments": {"order": "A1"}}]',
]


@pytest.mark.parametrize("markup", MARKUP, ids=range(len(MARKUP)))
def test_a_call_written_as_text_runs_only_if_whole_and_is_never_shown(build, markup):
    for text in (markup, *(markup[:-cut] for cut in (1, 4, 11, 20))):
        PAID.clear()
        agent = build(BaseAgent, [text, "OK."], tools=[refund])
        stream = agent.stream_events("Refund A1")
        assert (tokens_of(stream), stream.output["answer"]) == ("OK.", "OK."), text
        assert (["A1"] if text == markup else []) == PAID, text


@pytest.mark.parametrize(
    "text",
    [
        'You wrote {"name": "refund", "arguments": {"order": "A1"}}',
        '[refund(order="A1")]',
        '<|channel|>commentary to=functions.refund<|message|>{"order": "A1"}',
        '{"type": "function", "function": {"name": "refund", "arguments": "{}"}}',
        json.dumps({"final_answer": "<function=refund>{}</function>"}),
    ],
)
def test_other_markup_is_asked_for_again(build, text):
    stream = build(BaseAgent, [text, "OK."], tools=[refund]).stream_events("Refund A1")
    assert tokens_of(stream) in ("OK.", "You wroteOK.")
    assert (stream.output["answer"], PAID) == ("OK.", [])


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ann", "id": 7}',
        '{"response": {"action": "refund", "name": "Ann"}}',
        "refund",
        "See [1] and `x` or {a} < b [",
        "a <function> b",
    ],
)
def test_answers_that_only_resemble_markup_pass(build, text):
    stream = build(BaseAgent, [text], tools=[refund]).stream_events("Hi")
    assert tokens_of(stream) == stream.output["answer"] == text


DRIP = Raw([b'data: {"choices": [{"delta": {"role": "assistant", "content": "a"}}]}\n\n'] * 3000, pause=0.02)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_model_that_drips_meets_the_deadline(build, server, ask, watch, client):
    server.default = DRIP
    llm = CLIENTS[client](server.url)
    agent = build(BaseAgent, llm, decision=DecisionLayer(llm, model_timeout=0.1))
    for result in (ask(agent, "Hi"), watch(agent, "Hi")[1]):
        assert not result["success"] and "within 0.1 s" in result["degraded"][0]["error"]


def test_a_turn_has_a_deadline_too(build, ask):
    llm = FakeChatModel(lambda messages: tool_call("look", order=str(len(messages))), delay=0.05)
    agent = build(BaseAgent, llm, tools=[look], max_steps=500, decision=DecisionLayer(llm, turn_timeout=0.2))
    result = ask(agent, "Look")
    assert "DeadlineError" in result["degraded"][0]["error"] and result["usage"]["model_calls"] <= 4


@pytest.mark.parametrize(
    "failure",
    [
        Failure(503),
        Failure(401),
        Reply("Half", finish_reason="aborted"),
        Stream([{"content": "Half"}], drop=True),
        DRIP,
    ],
    ids=["down", "no key", "aborted", "cut off", "dripping"],
)
def test_a_fallback_takes_over_and_the_dead_model_rests(build, server, ask, watch, failure):
    server.default = failure
    spare = FakeChatModel(
        lambda messages: "OK." if messages[-1].type == "tool" else tool_call("look", order="A1")
    )
    for answer in (ask, lambda *given: watch(*given)[1]):
        server.requests.clear()
        llm = build_llm("m", base_url=server.url, fallbacks=[spare])
        layer = DecisionLayer(llm, model_timeout=0.5 if failure is DRIP else None)
        agent = build(BaseAgent, llm, tools=[look], decision=layer)
        assert [answer(agent, "Hi")["answer"] for _ in range(2)] == ["OK."] * 2
        assert len(server.requests) == 1 and spare.offered_tools[-1] == ["look"]


def test_the_first_model_is_back_after_its_rest_and_keeps_what_it_refused(server):
    llm = build_llm("m", base_url=server.url, fallbacks=[FakeChatModel(["Spare."])])
    llm.rest_seconds = 0
    server.script(Failure(500), "First.", Failure(400, "data_inspection_failed"))
    assert [llm.invoke("Hi").text for _ in range(2)] == ["Spare.", "First."]
    with pytest.raises(Exception, match="moderation"):
        llm.invoke("FORBIDDEN")


def test_a_fallback_by_name_gets_neither_the_key_nor_the_signatures_of_the_first(build, monkeypatch):
    first = ModelServer(call("look", order="A1"), Failure(503), provider=providers.Gemini())
    with first, ModelServer("OK.", provider=providers.Groq()) as second:
        monkeypatch.setenv("OLLAMA_HOST", second.url)
        llm = chat("gemini-3-pro", fallbacks=["ollama:spare"])(first.url)
        assert build(BaseAgent, llm, tools=[look]).run("A1?")["answer"] == "OK."
    assert "authorization" not in second.headers[0]


def test_configurable_models_keep_their_native_calls_and_their_settings(build, server, ask):
    ours = build_llm("plain", base_url=server.url)
    other = build_llm("chosen", base_url=server.url)
    for llm, chosen in [
        (ours.configurable_fields(model=ConfigurableField("model")), "chosen"),
        (ours.configurable_alternatives(ConfigurableField("model"), other=lambda: other), "other"),
        (
            init_chat_model(
                "openai:plain", configurable_fields=["model"], base_url=server.url, api_key="key"
            ),
            "openai:chosen",
        ),
    ]:
        server.script(call("look", order="A1"), "OK.")
        agent = build(BaseAgent, llm.with_config(configurable={"model": chosen}), tools=[look])
        assert ask(agent, "A1?")["answer"] == "OK."
        assert (server.requests[-1]["model"], len(server.requests[-1]["tools"])) == ("chosen", 1)


def test_middleware_may_give_content_blocks(build, ask):
    class Blocks(Middleware):
        async def model(self, run, request, proceed):
            system = [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]
            messages = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
            reply = await proceed(request.replace(system=system, messages=messages))
            return [{"type": "text", "text": reply.text}, " Bye."]

    agent = build(BaseAgent, [AIMessage("Hi.")]).use(Blocks())
    assert ask(agent, "Hi")["answer"] == "Hi. Bye."
    system, user = agent.llm.requests[0]
    assert "cache_control" in system.content[0] and user.text == "Hello"


def test_the_model_knows_the_date_and_the_prompt_stays_the_same(build):
    agent = build(BaseAgent, ["OK."] * 3, system_prompt="Be kind.")
    for zone in ("Pacific/Kiritimati", "Pacific/Kiritimati", "Pacific/Pago_Pago"):
        before = datetime.now(ZoneInfo(zone)).date()
        agent.run("Deliver it tomorrow", context={"timezone": zone})
        days = {before, datetime.now(ZoneInfo(zone)).date()}
        assert agent.llm.requests[-1][0].content in [f"Be kind.\n\nToday is {day:%A, %F}." for day in days]


def test_many_tools_leave_room_for_the_customers_message(build):
    llm = FakeChatModel(["OK."])
    agent = build(BaseAgent, llm, decision=DecisionLayer(llm, max_prompt_tokens=3000))
    for number in range(40):
        agent.register_tool(f"get_{number}", lambda: None, description="word " * 100)
    agent.run("word " * 400)
    assert llm.requests[0][-1].content == "word " * 400


def test_a_region_with_no_shared_host_needs_a_workspace():
    with pytest.raises(ConfigurationError, match="needs workspace="):
        build_llm("qwen-plus", api_key="key", region="eu-central-1")
    assert (
        "w1.eu-central-1"
        in build_llm("qwen-plus", api_key="key", region="eu-central-1", workspace="w1").base_url
    )
