import pytest
from langchain_core import exceptions

from snowland_agent_base.core.errors import InputError
from snowland_agent_base.llm import DashScopeEmbeddings, build_embedding
from tests.support.model_server import Failure, Raw, vector

TEXTS = [f"text {number}" for number in range(26)]


@pytest.fixture(params=["native", "compatible"])
def embedding(request, server):
    make = DashScopeEmbeddings if request.param == "native" else build_embedding
    embedding = make("text-embedding-v4", base_url=server.url, api_key="sk-secret", dimensions=128)
    yield embedding
    embedding.close()


def test_vectors_come_in_order(server, embedding):
    assert embedding.embed_documents(TEXTS) == [vector(text, 128) for text in TEXTS]
    assert embedding.embed_query("退款") == vector("退款", 128)
    assert embedding.embed_documents([]) == []
    assert (len(server.requests), embedding.model) == (4, "text-embedding-v4")


def test_the_old_models_take_larger_batches_and_shorter_texts(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    DashScopeEmbeddings(model="text-embedding-v2").embed_documents([*TEXTS, "长" * 9000])
    batches = [request["input"]["texts"] for request in server.requests]
    assert list(map(len, batches)) == [25, 2] and 2000 < len(batches[1][1]) < 2048
    assert server.headers[0]["authorization"] == "Bearer sk-test"


def test_failures(server, embedding):
    server.script(Failure(429, headers={"Retry-After": "0"}), Failure(401, "InvalidApiKey", "Bad sk-secret"))
    with pytest.raises(exceptions.ModelAuthenticationError, match=r"HTTP 401, InvalidApiKey\): Bad \*\*\*"):
        embedding.embed_query("a")
    assert len(server.requests) == 2
    server.script(Raw(b"{}", "application/json"))
    with pytest.raises(exceptions.ModelAPIError, match="vector for each text"):
        embedding.embed_query("a")


@pytest.mark.parametrize("texts", ["one text", [None], ["a", ""]])
def test_what_is_not_text_is_refused_before_a_request(server, embedding, texts):
    with pytest.raises(InputError):
        embedding.embed_documents(texts)
    assert not server.requests


def test_the_sdk_does_not_send_dashscopes_key_elsewhere(server, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "sk-secret")
    DashScopeEmbeddings(base_url=server.url).embed_query("a")
    assert "sk-secret" not in str(server.headers)
