import json
import logging
import os
import random
import threading
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from pydantic import BaseModel, SecretStr

from snowland_agent_base import ConfigurationError, GraphAgent, ToolExecutor, http_tool
from snowland_agent_base.testing import tool_call
from tests.outside.support import DROP, Service, dead_url, first, reply, schema
from tests.support.conditions import until

REFUND = tool_call("refund", order="A1", amount=5)
KEY = "sk-live/0123456789+abcdef"


@pytest.fixture
def service():
    with Service() as service:
        yield service


def refund_tool(url, **options):
    parameters = schema("amount", amount="number")
    return http_tool(
        "refund", url + "/orders/{order}/refund", method="POST", parameters=parameters, **options
    )


def execute(tool, /, **arguments):
    executor = ToolExecutor(retry_interval=0.001)
    executor.register(tool.name, tool)
    return executor.execute(tool.name, **arguments)


def test_a_read_is_retried_on_one_connection(make_agent, ask, service):
    service.replies = [reply("busy", 503), reply("slow down", 429), reply({"status": "已发货"})]
    tool = http_tool("order", service.url + "/orders/{id}", parameters=schema(full="boolean"))
    result = ask(make_agent([tool_call("order", id=77310, full=True), "Sent."], tools=[tool]), "Where is it?")
    assert first(result)["result"] == {"status": "已发货"}
    assert [request.path for request in service.requests] == ["/orders/77310?full=true"] * 3
    assert len({request.peer for request in service.requests}) == 1
    assert "idempotency-key" not in service.requests[0].headers


def test_a_write_sends_json_and_a_key(make_agent, ask, service):
    assert ask(make_agent([REFUND, "Done."], tools=[refund_tool(service.url)]), "Refund A1")["success"]
    (request,) = service.requests
    assert (request.method, request.path) == ("POST", "/orders/A1/refund")
    assert json.loads(request.body) == {"amount": 5}
    assert request.headers["idempotency-key"]


@pytest.mark.parametrize(
    "answer",
    [
        DROP,
        reply("oops", 500),
        reply("", 504),
        reply("", 303, location="/x"),
        reply({"error": "A request with this key is in progress."}, 409),
        reply('{"ref', 201, content_length=99),
        reply('{"ref', 200, content_type="application/json"),
        reply("<html>Down for maintenance</html>", 200),
    ],
)
def test_a_write_that_may_have_arrived_is_unknown_and_not_sent_again(make_agent, ask, service, answer):
    service.replies = [answer]
    agent = make_agent([REFUND, REFUND], tools=[refund_tool(service.url)])
    for _ in range(2):
        result = ask(agent, "Refund A1", thread_id="t", user_id="ann")
        assert (result["success"], first(result)["status"]) == (False, "unknown")
    assert len(service.requests) == len(agent.unknown_effects()) == 1


@pytest.mark.parametrize("status", [400, 403, 409, 429])
def test_a_refused_write_has_failed_and_is_not_retried(make_agent, ask, service, status):
    service.default = reply({"why": "too much"}, status)
    agent = make_agent([REFUND, "Sorry."], tools=[refund_tool(service.url)])
    error = first(ask(agent, "Refund A1"))["error"]
    assert f"HTTP {status}" in error and "too much" in error
    assert (len(service.requests), agent.unknown_effects()) == (1, [])


def test_a_write_to_a_dead_server_has_failed(make_agent, ask):
    with dead_url() as url:
        agent = make_agent([REFUND, "Sorry."], tools=[refund_tool(url)])
        result = ask(agent, "Refund A1")
    assert "Cannot reach 127.0.0.1" in first(result)["error"]
    assert (result["answer"], agent.unknown_effects()) == ("Sorry.", [])


def test_a_failed_tls_handshake_is_a_failure(build, service):
    agent = build(GraphAgent, [REFUND, "Sorry."], tools=[refund_tool(service.url.replace("http", "https"))])
    assert "Cannot reach" in first(agent.run("Refund A1"))["error"]
    assert agent.unknown_effects() == service.requests == []


def test_a_late_reply_settles_the_write(make_agent, ask, service):
    go = threading.Event()
    service.replies = [lambda request: go.wait(60) and reply({"refund": "R1"})]
    agent = make_agent([REFUND], tools=[refund_tool(service.url, timeout=0.3)])
    assert first(ask(agent, "Refund A1"))["status"] == "unknown"
    go.set()
    until(lambda: not agent.unknown_effects())
    assert len(service.requests) == 1


def test_an_idempotent_write_is_retried_under_one_key(make_agent, ask, service):
    service.replies = [reply("", 502), reply("", 409)]
    tool = refund_tool(service.url, effect="idempotent", idempotency_header="X-Request-Id")
    assert first(ask(make_agent([REFUND, "Done."], tools=[tool]), "Refund A1"))["success"]
    keys = [request.headers["x-request-id"] for request in service.requests]
    assert keys[0] and keys == keys[:1] * 3


def test_an_approved_write_goes_out_as_edited(build, service):
    agent = build(GraphAgent, [REFUND, "Done."], tools=[refund_tool(service.url)], approval_tools=["refund"])
    assert agent.run("Refund A1", thread_id="t")["interrupted"] and not service.requests
    agent.resume({"approved": True, "tool_input": {"order": "A1", "amount": 2}}, "t")
    assert [json.loads(request.body) for request in service.requests] == [{"amount": 2}]


def test_a_read_whose_body_is_cut_off_has_failed(service):
    service.default = reply('{"ref', 201, content_length=99)
    assert "No whole reply" in execute(http_tool("get", service.url))["error"]


def test_secrets_reach_the_service_and_nothing_else(make_agent, watch, service, caplog):
    caplog.set_level(logging.DEBUG)

    def echo(status):
        return lambda request: reply({"path": request.path, "headers": dict(request.headers)}, status)

    service.replies = [echo(200), echo(403)]
    headers = {"Authorization": f"Bearer {KEY}", "X-Pin": SecretStr("pin-7391")}
    tool = http_tool("get", service.url + "/?sign=hush-hush", headers=headers, query={"api_key": KEY})
    agent = make_agent([tool_call("get"), tool_call("get"), "OK."], tools=[tool])
    seen = repr((watch(agent, "Go"), agent.llm.requests, tool.schema, caplog.text))
    assert service.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "[hidden]" in seen
    assert [part for part in ("0123456789", "pin-7391", "hush-hush") if part in seen] == []


def test_headers_can_depend_on_the_user_and_cookies_are_not_kept(make_agent, ask, service):
    service.default = reply("hello", set_cookie="session=ann")
    tool = http_tool("me", service.url, headers=lambda context: {"X-User": context.user_id})
    agent = make_agent([tool_call("me"), "OK."] * 2, tools=[tool])
    for user in ("ann", "bob"):
        ask(agent, "Who am I?", user_id=user)
    sent = [(request.headers["x-user"], request.headers["cookie"]) for request in service.requests]
    assert sent == [("ann", None), ("bob", None)]


def test_any_text_arrives_as_one_value(service):
    tool = http_tool("get", service.url + "/a/{id}/b?q={q}&v=1", parameters=schema(more="string"))
    chance = random.Random(1)
    for _ in range(100):
        text = "x" + "".join(chance.choices([*"/?#&=%+ @:\\{}\r\n退é", "%2F", "{q}"], k=6))
        assert execute(tool, id=text, q=text, more=text)["success"]
        url = urlsplit(service.requests[-1].path)
        assert [unquote(part) for part in url.path.split("/")] == ["", "a", text, "b"]
        assert parse_qsl(url.query) == [("q", text), ("v", "1"), ("more", text)]


@pytest.mark.parametrize("value", ["", " ", ".", "..", "../other", "x" * 70_000], ids=range(6))
def test_a_value_that_would_change_the_path_is_not_sent(service, value):
    assert not execute(http_tool("get", service.url + "/orders/{id}"), id=value)["success"]
    assert service.requests == []


def test_arguments_cannot_replace_fixed_query_values(service):
    tool = http_tool("get", service.url, query={"shop": "1"}, parameters={"type": "object"})
    assert "'shop' cannot be set" in execute(tool, shop="2")["error"]
    assert execute(tool, tag=["a", "b"])["success"]
    assert [request.path for request in service.requests] == ["/?shop=1&tag=a&tag=b"]


def test_redirects_stay_on_the_origin(service):
    with Service() as other:
        service.replies = [reply("", 302, location="/new"), reply("here"), reply("", 302, location=other.url)]
        tool = http_tool("get", service.url)
        assert execute(tool)["result"] == "here"
        assert "not followed" in execute(tool)["error"] and other.requests == []
    service.default = reply("", 302, location="/")
    assert "more than 5 times" in execute(tool)["error"]


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (reply("已发货".encode("gbk")), "已发货"),
        (reply("é".encode("latin-1"), content_type="text/plain; charset=latin-1"), "é"),
        (reply('\ufeff{"a": 1}', content_type="text/html"), {"a": 1}),
        (reply("{broken", content_type="application/json"), "{broken"),
        (reply("", 204), {"status": 204}),
        (reply(b"\x89PNG", content_type="image/png"), "[image/png, 4 bytes]"),
    ],
)
def test_replies_are_read_as_they_were_meant(service, answer, result):
    service.default = answer
    assert execute(http_tool("get", service.url))["result"] == result


def test_a_huge_reply_is_refused(service):
    service.default = reply(b"x" * 10_000_001)
    assert "larger than 10,000,000" in execute(http_tool("get", service.url))["error"]


def test_parameters_can_be_a_model(service):
    class Address(BaseModel):
        city: str

    class Move(BaseModel):
        order: int
        to: Address

    tool = http_tool("move", service.url + "/{order}", method="put", parameters=Move)
    assert execute(tool, order="7", to={"city": "杭州"})["success"] and tool.effect == "write"
    assert (service.requests[0].path, json.loads(service.requests[0].body)) == (
        "/7",
        {"to": {"city": "杭州"}},
    )


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("/orders", {}, "must begin with http"),
        ("http://{host}/", {}, "fixed, valid host"),
        ("http://127.0.0.1:port/", {}, "fixed, valid host"),
        (None, {"method": "FETCH"}, "FETCH"),
        (None, {"headers": {"X-Key": KEY + "\nmore"}}, "X-Key"),
        (None, {"headers": {"X-Key": None}}, "X-Key"),
        (None, {"method": "POST", "cache_ttl": 5}, "cannot be cached"),
        (None, {"parameters": {"id": "string"}}, "looks like"),
    ],
)
def test_a_bad_setup_is_refused_without_quoting_secrets(service, url, options, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised:
        http_tool("get", url or service.url, **options)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("exempt", ["", "127.0.0.2", "example.com, 127.0.0.0/24", "*"])
def test_a_proxy_is_used_unless_no_proxy_exempts_the_host(monkeypatch, service, exempt):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", service.url)
    monkeypatch.setenv("NO_PROXY", exempt)
    with Service("127.0.0.2") as shop:
        assert execute(http_tool("get", shop.url))["success"]
    assert (len(service.requests), len(shop.requests)) == ((0, 1) if exempt else (1, 0))
