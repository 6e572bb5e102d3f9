"""Spans as a collector receives them, through the real OTLP exporter."""

import json
import threading
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from snowland_agent_base import (
    BaseAgent,
    ConfigurationError,
    Flow,
    GraphAgent,
    Middleware,
    OutcomeUnknownError,
    ToolError,
    build_llm,
    instrument,
    tool,
)
from snowland_agent_base.testing import tool_call
from tests.outside.support import Service, reply
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer, call

ERROR, INTERNAL, CLIENT = 2, 1, 3


class Collector:
    def __init__(self, service):
        self.service, service.default = service, reply()
        self.provider = TracerProvider()
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(service.url + "/v1/traces")))
        self.tracer = self.provider.get_tracer("test")

    def received(self):
        self.provider.force_flush()
        return [request.body for request in self.service.requests]

    def spans(self):
        batches = map(ExportTraceServiceRequest.FromString, self.received())
        spans = [s for b in batches for r in b.resource_spans for scope in r.scope_spans for s in scope.spans]
        names = {span.span_id: span.name for span in spans}
        return [
            SimpleNamespace(
                name=span.name,
                parent=names.get(span.parent_span_id),
                raw=span,
                values={pair.key: value_of(pair.value) for pair in span.attributes},
            )
            for span in sorted(spans, key=lambda span: span.start_time_unix_nano)
        ]


def value_of(value):
    inner = getattr(value, value.WhichOneof("value"))
    return [value_of(item) for item in inner.values] if value.HasField("array_value") else inner


@pytest.fixture
def collector():
    with Service() as service:
        collector = Collector(service)
        yield collector
        collector.provider.shutdown()


@pytest.fixture(params=["run", "stream"])
def answer(request, ask, watch):
    return ask if request.param == "run" else lambda *args, **options: watch(*args, **options)[1]


@tool(effect="read")
def lookup(order: str):
    return f"private result for {order}"


@tool(effect="write")
def refund(order: str):
    if order == "lost":
        raise OutcomeUnknownError("private doubt")
    raise ToolError("private error")


def test_a_turn_is_one_tree_under_the_callers_span(make_agent, answer, collector):
    def inner():
        with collector.tracer.start_as_current_span("query"):
            return "shipped"

    with ModelServer(call("inner"), "Sent.") as server:
        agent = make_agent(build_llm("qwen-plus", base_url=server.url), tools=[inner], name="shop")
        with collector.tracer.start_as_current_span("request"):
            result = answer(instrument(agent, collector.provider), "Where?", thread_id="t")
    spans = collector.spans()
    assert [(span.name, span.parent, span.raw.kind) for span in spans[1:]] == [
        ("invoke_agent shop", "request", INTERNAL),
        ("chat qwen-plus", "invoke_agent shop", CLIENT),
        ("execute_tool inner", "invoke_agent shop", INTERNAL),
        ("query", "execute_tool inner", INTERNAL),
        ("chat qwen-plus", "invoke_agent shop", CLIENT),
    ]
    whole, model, used = (span.values for span in spans[1:4])
    assert (whole["snowland.run.id"], whole["gen_ai.conversation.id"]) == (result["run_id"], "t")
    assert (whole["gen_ai.usage.input_tokens"], whole["snowland.route"]) == (2 * INPUT_TOKENS, "model")
    assert model["gen_ai.usage.output_tokens"] == OUTPUT_TOKENS
    assert model["gen_ai.response.finish_reasons"] == ["tool_calls"]
    assert model["gen_ai.provider.name"] != "unknown"
    assert (used["gen_ai.operation.name"], used["gen_ai.tool.name"]) == ("execute_tool", "inner")
    assert not any(span.raw.status.code for span in spans)


def test_no_content_leaves_by_default(make_agent, answer, collector):
    script = [tool_call("lookup", order="private"), tool_call("refund", order="private"), "private answer"]
    agent = make_agent(
        script + [RuntimeError("private")] * 2, tools=[lookup, refund], system_prompt="private"
    )
    instrument(agent, collector.provider)
    for _ in range(2):
        answer(agent, "private question", user_id="private", context={"private": 1})
    assert b"private" not in b"".join(collector.received())
    failed = [span.values["error.type"] for span in collector.spans() if span.raw.status.code == ERROR]
    assert failed == ["ToolError", "fallback", "RuntimeError", "RuntimeError"]


def test_content_is_opt_in_and_masked_input_stays_masked(make_agent, answer, collector):
    class Mask(Middleware):
        async def input(self, run, text, proceed):
            return await proceed(text.replace("card-4111", "****"))

    agent = make_agent([tool_call("lookup", order="A1"), "已发货"], tools=[lookup]).use(Mask())
    answer(instrument(agent, collector.provider, content=True), "My card-4111")
    whole, _, used, model = (span.values for span in collector.spans())
    assert json.loads(whole["gen_ai.input.messages"])[0]["parts"] == [{"type": "text", "content": "My ****"}]
    assert json.loads(used["gen_ai.tool.call.arguments"]) == {"order": "A1"}
    assert used["gen_ai.tool.call.result"] == "private result for A1"
    parts = [message["parts"][0]["type"] for message in json.loads(model["gen_ai.input.messages"])]
    assert parts[-3:] == ["text", "tool_call", "tool_call_response"]
    assert json.loads(model["gen_ai.output.messages"])[0]["parts"][0]["content"] == "已发货"
    assert b"card-4111" not in b"".join(collector.received())


def test_sub_agents_and_parallel_calls_keep_their_parents(build, make_agent, ask, collector):
    reads = [tool_call("lookup", order="A1"), tool_call("lookup", order="A2")]
    agent = instrument(make_agent([tool_call("orders"), "Done."], name="top"), collector.provider)
    agent.add_subgraph("orders", build(BaseAgent, [reads, "Both."], tools=[lookup], name="child"))
    ask(agent, "Where?")
    assert [(span.name, span.parent) for span in collector.spans() if not span.name.startswith("chat")] == [
        ("invoke_agent top", None),
        ("execute_tool orders", "invoke_agent top"),
        ("invoke_agent child", "execute_tool orders"),
        *[("execute_tool lookup", "invoke_agent child")] * 2,
    ]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_flow_is_a_workflow_above_its_agents(build, ask, collector, compiled):
    flow = instrument(
        Flow({"write": build(BaseAgent, ["Hi."], name="writer")}, name="post"), collector.provider
    )
    ask(flow.compile() if compiled else flow, "Go")
    names = [span.name for span in collector.spans()]
    assert names[0] == "invoke_workflow post" and names[-2:] == ["invoke_agent writer", "chat FakeChatModel"]
    assert all(span.parent for span in collector.spans()[1:])


def test_a_pause_is_no_error_and_its_resumption_has_the_same_run_id(build, collector):
    script = [tool_call("lookup", order="A1"), "Done."]
    agent = instrument(build(GraphAgent, script, tools=[lookup], approval_tools=[lookup]), collector.provider)
    agent.run("Go", thread_id="t")
    agent.resume(True, "t")
    spans = collector.spans()
    operations = [span.values["gen_ai.operation.name"] for span in spans]
    assert operations == ["invoke_agent", "chat", "invoke_agent", "execute_tool", "chat"]
    assert spans[0].values["snowland.paused"] and not any(span.raw.status.code for span in spans)
    assert len({span.values["snowland.run.id"] for span in spans}) == 1
    tokens = [span.values.get("gen_ai.usage.input_tokens") for span in spans]
    assert (tokens[0], tokens[2]) == (tokens[1], tokens[4])


def test_an_unknown_outcome_is_named(make_agent, ask, collector):
    ask(instrument(make_agent([tool_call("refund", order="lost")], tools=[refund]), collector.provider), "Go")
    assert [s.values.get("error.type") for s in collector.spans()] == [
        "outcome_unknown",
        None,
        "outcome_unknown",
    ]


def test_an_abort_ends_its_spans_without_an_error(make_agent, watch, collector):
    released = threading.Event()
    agent = instrument(make_agent([tool_call("hang")]), collector.provider)
    agent.register_tool("hang", lambda: released.wait(60), effect="read")
    watch(agent, "Go", lambda stream, event: event["type"] == "action" and stream.abort())
    released.set()
    spans = collector.spans()
    assert spans[0].values["snowland.aborted"] and not any(span.raw.status.code for span in spans)


def test_a_failing_middleware_fails_the_span_and_still_raises(make_agent, ask, collector):
    class Broken(Middleware):
        async def input(self, run, text, proceed):
            raise KeyError("private")

    with pytest.raises(KeyError):
        ask(instrument(make_agent().use(Broken()), collector.provider), "Go")
    assert [span.values["error.type"] for span in collector.spans()] == ["KeyError"]


def test_only_agents_are_instrumented():
    with pytest.raises(ConfigurationError, match="got str"):
        instrument("agent")
