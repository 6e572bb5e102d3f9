"""What langchain-community's DashScope clients need from whoever calls them."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.support.model_server import call, vector

from .ways import calls_of, joined, spec

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def tongyi(server):
    from langchain_community.chat_models import ChatTongyi

    return ChatTongyi(api_key="sk-test", max_retries=1, model_kwargs={"base_address": server.native_url})


def test_chat_tongyi_sends_only_the_calls_in_additional_kwargs(server, tongyi):
    server.script(call("lookup", order="A1"), "Shipped.")
    bound = tongyi.bind_tools([spec("lookup")])
    reply = bound.invoke("Where is A1?")
    assert calls_of(reply) == [("lookup", {"order": "A1"})]
    raw = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": json.dumps({})}}
    history = [
        HumanMessage("Hi"),
        AIMessage("", additional_kwargs={"tool_calls": [raw]}),
        ToolMessage("ok", tool_call_id="c"),
    ]
    assert bound.invoke(history).content == "Shipped."


def test_chat_tongyi_streams(server, tongyi):
    server.script("haha ha!", call("lookup", order="A1"))
    tongyi.streaming = True
    bound = tongyi.bind_tools([spec("lookup")], incremental_output=True)
    assert joined(bound.stream("Hi")).content == "haha ha!"
    assert calls_of(joined(bound.stream("Hi"))) == [("lookup", {"order": "A1"})]


def test_its_embeddings(server, monkeypatch):
    import dashscope
    from langchain_community.embeddings import DashScopeEmbeddings

    monkeypatch.setattr(dashscope, "base_http_api_url", server.native_url)
    monkeypatch.setattr(dashscope, "api_key", None)
    embedding = DashScopeEmbeddings(model="text-embedding-v4", dashscope_api_key="sk-test")
    assert embedding.embed_documents(["a"] * 11) == [vector("a")] * 11
