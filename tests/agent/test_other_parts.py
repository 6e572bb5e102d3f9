"""Models, executors, layers and results that were written without this package in mind."""

import asyncio

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel

from snowland_agent_base import (
    AgentAction,
    BaseAgent,
    ConfigurationError,
    GraphAgent,
    Middleware,
    Rule,
    SlidingWindow,
    ToolContext,
    ToolExecutor,
    build_llm,
    skill,
)
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.decision.test_model_faults import Streaming
from tests.support.model_server import ModelServer, Stream

CUT = [(0, '{"order":"A1","amount":12', "refund", "c1")]


def refund(order: str, amount: int) -> int:
    return amount


def results(result):
    return [step["observation"]["result"] for step in result["steps"] if step["observation"]]


class Redact(Middleware):
    async def answer(self, run, text, proceed):
        return await proceed(text.replace("secret", "***"))


class AlwaysStreaming(Streaming):
    streaming: bool = False


def test_a_model_that_streams_under_invoke_cannot_complete_a_cut_call(make_agent, ask):
    llm = AlwaysStreaming(script=[CUT, "Sorry."], streaming=True)
    result = ask(make_agent(llm, tools=[refund]), "refund 1250")
    assert (results(result), result["answer"]) == ([], "Sorry.")


def test_nor_can_one_that_langgraph_makes_stream(build):
    agent = build(GraphAgent, Streaming(script=[CUT, "Sorry."]), tools=[refund]).use(Redact())
    last = [chunk for kind, chunk in agent.stream("refund", "t", ["messages", "values"]) if kind == "values"]
    assert (results(last[-1]), last[-1]["answer"]) == ([], "Sorry.")


def test_values_hold_no_answer_that_middleware_has_yet_to_see(make_agent):
    values = [str(v) for v in make_agent(["a secret"]).use(Redact()).stream_events("Tell me").values]
    assert "secret" not in "".join(values)
    assert "a ***" in values[-1]


class Homemade(BaseChatModel):
    """Keeps its tools on itself, and has no default for `stop`."""

    names: tuple = ()

    @property
    def _llm_type(self):
        return "homemade"

    def bind_tools(self, tools, **kwargs):
        self.names = tuple(tool["function"]["name"] for tool in tools)
        return self

    def _generate(self, messages, stop, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(" ".join(self.names)))])


def test_a_model_that_binds_in_place_sees_the_tools_of_this_turn(make_agent, ask):
    agent = make_agent(Homemade(), skills=skill("refunds", "Refund orders.", tools=[refund]))
    answers = [ask(agent, text)["answer"] for text in ("weather", "/refunds", "weather")]
    assert answers == ["activate_skill", "refund", "activate_skill"]


@pytest.mark.parametrize("answer", ['{"tool": "saw", "price": 3}', '{"thought": "Be kind", "by": "Ann"}'])
def test_an_answer_in_json_is_not_taken_for_the_protocol(make_agent, ask, answer):
    assert ask(make_agent([answer], tools=[refund]), "As JSON, please")["answer"] == answer


def test_an_empty_stream_is_retried_in_one_layer(make_agent, watch):
    with ModelServer() as server:
        server.script(*[Stream([], finish_reason=None)] * 4)
        _, result = watch(make_agent(build_llm("m", base_url=server.url, max_retries=1)), "Hello")
        assert (result["route"], len(server.requests)) == ("fallback", 2)


@pytest.mark.parametrize("window", [SlidingWindow(1), None])
def test_a_repair_keeps_the_question_in_a_long_turn(make_agent, ask, window):
    llm = FakeChatModel([[tool_call("read", page=1), tool_call("read", page=2)], "", "Done."])
    agent = make_agent(llm, tools={"read": lambda page: "退" * 20_000})
    ask(agent.use(window) if window else agent, "The question")
    assert [m.type for m in llm.requests[-1]] == ["system", "human", "ai", "tool", "tool", "human"]


def test_steering_keeps_its_turn_whole(make_agent):
    llm = FakeChatModel([tool_call("refund", order="A1", amount=1), "Done."])
    agent = make_agent(llm, tools=[refund]).use(SlidingWindow(2))
    stream = agent.stream_events("Refund A1")
    agent.on(lambda event: event["type"] == "observation" and stream.steer("Be brief"))
    assert stream.output["messages"][2] == {"role": "user", "content": "Be brief"}
    assert [m.type for m in llm.requests[-1]] == ["system", "human", "ai", "tool", "human"]


class BareExecutor(dict):
    register = dict.__setitem__

    def list_tools(self):
        return list(self)

    def execute(self, name, /, **kwargs):
        return {"success": True, "name": name, "result": self[name](**kwargs), "error": None}


class Parcel(BaseModel):
    weight: int


def test_every_kind_of_tool_works_on_an_executor_of_ones_own(make_agent, ask):
    async def weigh(parcel: Parcel, call: ToolContext):
        return [parcel.weight, call.user_id]

    calls = [tool_call("weigh", weight="2"), tool_call("refund", order="A1", amount=5)]
    skills = [skill("refunds", "Refund orders.", tools=[refund])]
    agent = make_agent([*calls, "Done."], executor=BareExecutor(), tools=[weigh], skills=skills)
    assert results(ask(agent, "/refunds", user_id="ann")) == [[2, "ann"], 5]


def test_results_that_resist_copying_do_not_stop_the_run(make_agent, ask):
    class Detached:
        def __str__(self):
            raise RuntimeError("The session is closed.")

    def rows(size: int):
        yield 1 / size

    tree = {"children": []}
    tree["children"] += [{"parent": tree}, {"parent": tree}]
    calls = [tool_call("tree"), tool_call("row"), tool_call("rows", size=1), tool_call("rows", size=0)]
    agent = make_agent(
        [calls, "Done."], tools={"tree": lambda: tree, "row": lambda: Detached(), "rows": rows}
    )
    result = ask(agent, "Go")
    cut = {"children": [{"parent": "[nested too deeply]"}] * 2}
    assert results(result) == [cut, "[an unreadable Detached]", [1.0], None]
    assert "ZeroDivisionError" in result["steps"][3]["observation"]["error"]


def test_an_endless_timeout_is_none():
    executor = ToolExecutor(timeout=float("inf"), max_retries=1)
    executor.register("nap", lambda: asyncio.sleep(0.05, "rested"))
    assert executor.execute("nap")["result"] == "rested"


def test_a_perception_that_is_no_dict_degrades(make_agent, ask):
    class Labeller:
        def perceive(self, text):
            return "greeting"

    agent = make_agent(perception=Labeller())
    agent.add_rule(Rule("any", lambda text, ctx: True, AgentAction(None, final_answer="Hello.")))
    result = ask(agent, "Hi")
    assert (result["answer"], result["perception"]) == ("Hello.", None)
    assert [entry["layer"] for entry in result["degraded"]] == ["perception"]


def test_a_changed_key_reaches_the_model_but_the_context_does_not(build, agent_class, ask):
    class Shop(agent_class):
        def _build_prompt_context(self, user_input, perception_result):
            known = super()._build_prompt_context(user_input, perception_result)
            return {**known, "language": "French", "context": {**known["context"], "tier": "gold"}}

    llm = FakeChatModel(["Bonjour."])
    ask(build(Shop, llm), "Hello", user_id="ann", context={"token": "hidden"})
    assert llm.requests[0][0].content.endswith('{"language": "French"}')


def test_the_second_action_of_an_approved_call_is_marked(make_agent, watch):
    script = [tool_call("refund", order="A1", amount=500), "Done."]
    edit = {"approved": True, "tool_input": {"order": "A1", "amount": 50}}
    events, _ = watch(
        make_agent(script, tools=[refund], approval_tools=["refund"], approver=lambda _: edit), "Go"
    )
    actions = [(e["resumed"], e["tool_input"]["amount"]) for e in events if e["type"] == "action"]
    assert actions == [(False, 500), (True, 50)]


@pytest.mark.parametrize(
    "option", [{"tools": refund}, {"require_approval": True}, {"approver": "bob"}, {"system_prompt": 5}]
)
def test_an_option_of_the_wrong_kind_is_named_at_once(option):
    with pytest.raises(ConfigurationError, match=next(iter(option))):
        BaseAgent(None, **option)


def test_langgraph_is_given_no_text_that_middleware_has_yet_to_see(build):
    agent = build(GraphAgent, Streaming(script=["a secret"])).use(Redact())
    assert "secret" not in str(list(agent.stream("Tell me", "t", ["messages", "updates", "values"])))
