"""LangChain's own ways of watching a model work, although an unwatched model is called directly."""

import asyncio
import functools
import logging
from contextlib import ExitStack

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.globals import set_debug, set_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.context import collect_runs

from snowland_agent_base import GraphAgent, Middleware, build_llm
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.support.model_server import INPUT_TOKENS, ModelServer, call


class Seen(BaseCallbackHandler):
    def __init__(self):
        self.events, self.tags = [], []

    def on_chat_model_start(self, serialized, messages, *, tags=None, **kwargs):
        self.events.append("start")
        self.tags += tags or []

    def on_llm_end(self, response, **kwargs):
        self.events.append("end")

    def on_llm_error(self, error, **kwargs):
        self.events.append("error")

    def on_tool_end(self, output, **kwargs):
        self.events.append("tool")


@tool
def lookup() -> str:
    """Look the order up."""
    return "shipped"


def fake(**fields):
    return FakeChatModel(lambda m: "Sent." if m[-1].type == "tool" else tool_call("lookup"), **fields)


@pytest.fixture(params=["run", "stream"])
def turn(request, make_agent, ask, watch):
    """turn(model, *middleware): one turn of two model calls, plain or streamed."""

    def turn(llm, *middleware):
        agent = make_agent(llm, tools=[lookup])
        for each in middleware:
            agent.use(each)
        result = ask(agent, "Where?") if request.param == "run" else watch(agent, "Where?")[1]
        assert (result["answer"], result["usage"]["model_calls"]) == ("Sent.", 2)

    return turn


ATTACHED = {
    "field": lambda seen: fake(callbacks=[seen]),
    "with_config": lambda seen: fake().with_config(callbacks=[seen]),
    "with_retry": lambda seen: fake().with_config(callbacks=[seen]).with_retry(),
    "inside_fallbacks": lambda seen: fake().with_config(callbacks=[seen]).with_fallbacks([fake()]),
    "around_fallbacks": lambda seen: fake().with_fallbacks([fake()]).with_config(callbacks=[seen]),
}


@pytest.mark.parametrize("way", ATTACHED)
def test_callbacks_on_the_model(turn, way):
    turn(ATTACHED[way](seen := Seen()))
    assert seen.events == ["start", "end"] * 2


def test_a_wrapper_keeps_its_options_and_the_tools(turn):
    with ModelServer(call("lookup"), "Sent.") as server:
        llm = build_llm("qwen-plus", base_url=server.url).bind(temperature=0.25)
        turn(llm.with_config(callbacks=[seen := Seen()], tags=["shop"]))
    assert [(body["temperature"], len(body["tools"])) for body in server.requests] == [(0.25, 1)] * 2
    assert seen.tags.count("shop") == 2


def test_a_failure_is_seen(make_agent, ask):
    agent = make_agent(FakeChatModel(lambda _: RuntimeError("down"), callbacks=[seen := Seen()]))
    assert not ask(agent, "Hi")["success"] and seen.events[:2] == ["start", "error"]


def test_context_managers(turn):
    with ModelServer(call("lookup"), "Sent.") as server, get_usage_metadata_callback() as usage:
        turn(build_llm("qwen-plus", base_url=server.url))
    assert usage.usage_metadata["qwen-plus"]["input_tokens"] == 2 * INPUT_TOKENS

    def kinds(runs):
        return [kind for run in runs for kind in (run.run_type, *kinds(run.child_runs))]

    with collect_runs() as collected:
        turn(fake())
    assert kinds(collected.traced_runs).count("llm") == 2


def test_an_outer_runnable(turn):
    RunnableLambda(lambda _: turn(fake())).invoke(None, {"callbacks": [seen := Seen()]})
    assert seen.events == ["start", "end", "tool", "start", "end"]


def test_the_compiled_graph(build, mode):
    graph, seen = build(GraphAgent, fake(), tools=[lookup]).build(), Seen()
    arguments = ({"input": "Where?"}, {"callbacks": [seen]})
    graph.invoke(*arguments) if mode == "sync" else asyncio.run(graph.ainvoke(*arguments))
    assert seen.events == ["start", "end", "tool", "start", "end"]


def test_an_outer_astream_events_gets_tokens(make_agent):
    async def tokens(runnable):
        events = [event async for event in runnable.astream_events("Where?")]
        return "".join(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream")

    assert asyncio.run(tokens(RunnableLambda(make_agent(fake(), tools=[lookup]).arun))) == "Sent."


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack.callback


def test_set_debug_even_from_the_middle_of_a_run(turn, undo, capsys):
    class Debug(Middleware):
        async def tool(self, run, call, proceed):
            set_debug(True)
            return await proceed(call)

    undo(set_debug, False)
    turn(fake(), Debug())
    assert capsys.readouterr().out.count("[llm/start]") == 1


def test_a_context_manager_entered_in_the_middle_of_a_run(turn):
    class Second(Middleware):
        async def model(self, run, request, proceed):
            if not run.steps:
                return await proceed(request)
            with collect_runs() as self.collected:
                return await proceed(request)

    turn(fake(), second := Second())
    assert len(second.collected.traced_runs) == 1


@pytest.mark.parametrize("where", ["global", "model"])
def test_an_llm_cache(make_agent, ask, watch, undo, where):
    undo(set_llm_cache, None)
    set_llm_cache(InMemoryCache() if where == "global" else None)
    agent = make_agent(FakeChatModel(["Once."], cache=InMemoryCache() if where == "model" else None))
    assert ask(agent, "Hi")["answer"] == ask(agent, "Hi")["answer"] == "Once."
    assert [event["text"] for event in watch(agent, "Hi")[0] if event["type"] == "token"] == ["Once."]


def test_a_rate_limiter(turn):
    class Limiter(BaseRateLimiter):
        taken = 0

        def acquire(self, *, blocking=True):
            self.taken += 1

        async def aacquire(self, *, blocking=True):
            self.taken += 1

    turn(fake(rate_limiter=(limiter := Limiter())))
    assert limiter.taken == 2


def test_a_monitor_that_wraps_langchains_methods(make_agent, monkeypatch):
    agent, original, seen = make_agent(["One.", "Two."]), BaseChatModel.generate, []
    agent.run("Hi")

    @functools.wraps(original)
    def generate(*args, **kwargs):
        seen.append("generate")
        return original(*args, **kwargs)

    monkeypatch.setattr(BaseChatModel, "generate", generate)
    assert agent.run("Hi")["answer"] == "Two." and seen == ["generate"]


def test_log_lines_carry_the_runs_id(make_agent, ask, caplog):
    agent, events = make_agent(lambda _: RuntimeError("100% down")), []

    @agent.on
    def broken(event):
        events.append(event["type"])
        raise ValueError("broken")

    with caplog.at_level(logging.WARNING, "snowland"):
        run_id = ask(agent, "Where?")["run_id"]
    assert (events[0], events[-1]) == ("start", "end") and len(caplog.records) > len(events)
    assert {(record.run_id, record.message.split("]")[0]) for record in caplog.records} == {
        (run_id, f"[run {run_id}")
    }
