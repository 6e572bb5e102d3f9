import asyncio
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core import exceptions

from snowland_agent_base.core.errors import SnowlandError
from snowland_agent_base.llm import build_llm, endpoint
from tests.support.model_server import DROP, Failure, Raw, Reply, Stream

from .ways import WAYS, joined

NOW = {"Retry-After": "0"}


@pytest.fixture
def delays(monkeypatch):
    """The waits between attempts, recorded instead of taken."""
    found, real = [], endpoint.retry_delay
    monkeypatch.setattr(endpoint, "retry_delay", lambda *args: found.append(real(*args)) or 0)
    return found


def test_passing_failures_are_retried(server, ask, delays):
    server.script(Failure(429, headers={"Retry-After": "7"}), Failure(500), DROP, "OK.")
    assert ask(build_llm("m", base_url=server.url, max_retries=3), "Hi").content == "OK."
    assert 7 <= delays[0] <= 8.4 and 0.5 <= delays[1] <= 1 <= delays[2] <= 2


def test_retries_are_bounded(server, llm, ask):
    server.default = Failure(503, "busy", headers=NOW)
    with pytest.raises(exceptions.ModelAPIError, match="HTTP 503, busy"):
        ask(llm, "Hi")
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("failure", "kind", "code"),
    [
        (Failure(401, "InvalidApiKey", "Bad key sk-secret"), "ModelAuthenticationError", "invalid_api_key"),
        (Failure(403, "AccessDenied"), "ModelPermissionDeniedError", "access_denied"),
        (Failure(404, "model_not_found"), "ModelNotFoundError", "model_not_found"),
        (Failure(400, "DataInspectionFailed"), "ModelInvalidRequestError", "data_inspection_failed"),
        (Failure(400, "x", "Range of input length should be [1, 9]"), "ContextOverflowError", "x"),
        (Failure(429, "PrepaidBillOverdue"), "ModelRateLimitError", "prepaid_bill_overdue"),
        (Failure(429, "insufficient_quota", "Free quota spent"), "ModelRateLimitError", "insufficient_quota"),
        (Failure(429, "slow", headers={"Retry-After": "3600"}), "ModelRateLimitError", "slow"),
        (Failure(307, "moved", headers={"Location": "/other"}), "ModelInvalidRequestError", "moved"),
    ],
)
def test_lasting_failures_are_named_and_not_retried(server, failure, kind, code):
    server.script(failure)
    with pytest.raises(getattr(exceptions, kind), match=f"HTTP {failure.status}, {failure.code}") as caught:
        build_llm("m", base_url=server.url, api_key="sk-secret").invoke("Hi")
    assert caught.value.code == code and isinstance(caught.value, SnowlandError)
    assert "sk-secret" not in str(caught.value) and len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Bad", finish_reason="content_filter"),
        Raw(b'data: {"error": {"code": "data_inspection_failed"}}\n\n'),
    ],
)
def test_moderation_inside_a_reply(server, llm, ask, reply):
    server.script(reply)
    with pytest.raises(exceptions.ModelError) as caught:
        ask(llm, "Hi")
    assert caught.value.code == "data_inspection_failed"


@pytest.mark.parametrize("way", ["stream", "astream"])
@pytest.mark.parametrize("drop", [False, True])
def test_a_stream_that_breaks_off_fails_and_is_not_retried(server, llm, way, drop):
    cut = {
        "tool_calls": [{"index": 0, "id": "1", "function": {"name": "refund", "arguments": '{"amount":12'}}]
    }
    server.script(Stream([cut], finish_reason=None, drop=drop))
    with pytest.raises(exceptions.IncompleteStreamError):
        WAYS[way](llm, "Refund")
    assert len(server.requests) == 1


def test_a_damaged_event_is_not_skipped(server, llm):
    pieces = [
        b'{"choices":[{"delta":{"content":"12"}}]}',
        b'{"choi',
        b'{"choices":[{"finish_reason":"stop"}]}',
    ]
    server.script(Raw([b"data: %s\n\n" % piece for piece in pieces]))
    with pytest.raises(exceptions.IncompleteStreamError):
        joined(llm.stream("Hi"))


@pytest.mark.parametrize(
    "body", [b"<html>", b"[]", b"{}", b'{"choices": [1]}', b'{"choices": [{"message": 3}]}']
)
def test_a_server_that_speaks_something_else(server, body):
    server.script(Raw(body, "application/json"))
    with pytest.raises(exceptions.ModelAPIError, match="OpenAI-compatible"):
        build_llm("m", base_url=server.url, max_retries=0).invoke("Hi")


@pytest.mark.parametrize(
    "reply", [Reply(delay=5), Raw([b": wait\n\n"] * 500, pause=0.01)], ids=["silent", "stalling"]
)
def test_timeout(server, ask, reply):
    server.script(reply)
    with pytest.raises(exceptions.ModelTimeoutError, match=r"timeout=0\.05"):
        ask(build_llm("m", base_url=server.url, timeout=0.05, max_retries=0), "Hi")


def test_one_connection_serves_call_after_call(server, llm):
    server.default = "OK."
    for way in ("invoke", "stream", "invoke"):
        WAYS[way](llm, "Hi")
    assert server.connections == 1
    llm.close()
    assert llm.invoke("Hi").content == "OK." and server.connections == 2


def test_each_event_loop_has_its_own_connections(server, llm):
    async def twice():
        return [(await llm.ainvoke("Hi")).content for _ in range(2)]

    server.default = "OK."
    assert [asyncio.run(twice()) for _ in range(3)] == [["OK.", "OK."]] * 3
    assert server.connections == 3


def test_no_call_waits_for_a_connection(server, llm):
    def echo(body):
        everyone.wait(30)
        return body["messages"][0]["content"]

    async def together():
        return await asyncio.gather(*map(llm.ainvoke, prompts))

    prompts = [str(number) for number in range(110)]
    everyone, server.default = threading.Barrier(len(prompts)), echo
    assert [reply.content for reply in asyncio.run(together())] == prompts
    with ThreadPoolExecutor(len(prompts)) as threads:
        assert [reply.content for reply in threads.map(llm.invoke, prompts)] == prompts


def test_an_abandoned_stream_does_not_spoil_the_next_call(server, llm):
    server.script("long " * 200, "OK.")
    stream = llm.stream("Hi")
    next(stream)
    stream.close()
    assert llm.invoke("Hi").content == "OK."


def test_copies_of_a_used_model_work(server, llm):
    server.default = "OK."
    llm.invoke("Hi")
    assert copy.deepcopy(llm).invoke("Hi").content == "OK."
    llm.model_copy(update={"base_url": server.native_url}).invoke("Hi")
    assert server.connections == 3


@pytest.mark.parametrize("between", [b"\n\n", b"\r\n\r\n", b"\n", b"\n\n: wait\n\n"])
def test_events_are_read_however_they_are_framed_and_split(server, llm, ask, between):
    events = ['{"choices":[{"delta":{"content":"退款"}}]}', '{"choices":[{"finish_reason":"stop"}]}']
    body = b"\xef\xbb\xbf" + between.join(b"data: " + event.encode() for event in events)
    server.script(Raw([bytes([byte]) for byte in body], "text/event-stream; charset=ISO-8859-1"))
    assert ask(llm, "Hi").content == "退款"
