"""A knowledge base on a Chroma server, which workers share."""

import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from snowland_agent_base import ConfigurationError, KnowledgeBase, VectorMemory
from snowland_agent_base.core.plain import new_id
from snowland_agent_base.memory import EmbeddingChangedError, MemoryStoreError

from .support import HashedWords


@pytest.fixture
def served(chroma_url):
    name = new_id()
    return lambda embedding=None: KnowledgeBase(embedding, url=chroma_url, collection_name=name)


@pytest.mark.parametrize("embedding", [None, HashedWords()], ids=["words", "vectors"])
def test_workers_share_it_and_it_ranks_as_a_local_one_does(served, embedding):
    one, other, local = served(embedding), served(embedding), KnowledgeBase(embedding)
    assert (other.search("tea"), other.answer("tea"), other.stats()["passages"]) == ([], None, 0)
    documents = [f"Parcel rule {number} covers shipping in zone z{number}." for number in range(150)]
    documents += [{"id": "long", "text": "Returns take ten days. " * 300}, "会员可以免运费。"]
    for knowledge in (one, local):
        knowledge.add_documents(documents)
        knowledge.add_faq("怎么开发票", "在订单页。", similar=["Where is my invoice?"], metadata={"a": [1]})
    assert other.stats() == local.stats()
    for query in ("shipping to z77", "运费", "returns", "where is my invoice"):
        assert other.search(query, 1)[0] | {"score": 0} == local.search(query, 1)[0] | {"score": 0}
    assert other.search("violin") == []
    assert other.answer("请问怎么开发票呀") == local.answer("where is my invoice") != None  # noqa: E711

    one.add_documents([{"id": "long", "text": "Returns take a week."}])
    one.add_documents([{"id": "new", "question": "怎么开发票？", "answer": "联系客服。"}])
    assert [hit["text"] for hit in other.search("returns")] == ["Returns take a week."]
    assert other.answer("怎么开发票")["answer"] == "联系客服。"
    assert (other.delete("new"), other.delete("new"), one.answer("怎么开发票")) == (True, False, None)
    assert one.stats() == {"faqs": 0, "documents": 152, "passages": 152}


def test_loading_again_embeds_only_what_changed_and_drops_what_went(served, tmp_path):
    embedding = HashedWords()
    for name in ("tea", "rum"):
        (tmp_path / f"{name}.md").write_text(f"We sell {name}.")
    served(embedding).load(tmp_path)
    (tmp_path / "rum.md").unlink()
    embedding.embedded.clear()
    served(embedding).load(tmp_path)
    assert embedding.embedded == []
    assert [hit["text"] for hit in served(embedding).search("sell")] == ["We sell tea."]


def test_a_changed_model_is_noticed_and_mended(served):
    old, new = served(), served(HashedWords())
    old.add_documents("My car is red")
    with pytest.raises(EmbeddingChangedError, match="reindex"):
        new.search("automobile")
    assert new.reindex() == 1
    assert new.search("automobile")[0]["text"] == "My car is red"
    with pytest.raises(EmbeddingChangedError):
        old.search("car")


def test_an_agent_answers_from_it(served, make_agent, ask):
    served().add_faq("When are you open?", "Nine to five.")
    agent = make_agent()
    agent.set_knowledge_base(served())
    assert ask(agent, "when are you open")["answer"] == "Nine to five."


def test_a_memory_is_not_taken_for_a_knowledge_base(chroma_url):
    VectorMemory(url=chroma_url, collection_name="private").add("I live in Paris")
    with pytest.raises(ConfigurationError, match="not made by KnowledgeBase"):
        KnowledgeBase(url=chroma_url, collection_name="private").search("Paris")


@pytest.mark.parametrize("kind", [KnowledgeBase, VectorMemory])
def test_the_token_is_sent_but_never_shown_and_a_server_that_stalls_is_given_up(kind):
    seen = []

    class Stalling(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.headers["X-Chroma-Token"], self.headers["Authorization"]))
            if self.path.endswith("heartbeat"):
                self.send_response(200)
                self.end_headers()
            else:
                stalled.append(self.connection.dup())
                self.server.shutdown_request = socket.socket.close

        def log_message(self, *arguments):
            pass

    stalled = []
    with HTTPServer(("127.0.0.1", 0), Stalling) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        store = kind(url=f"http://127.0.0.1:{server.server_port}", token="s3cret", timeout=3)
        with pytest.raises(MemoryStoreError, match="no reply") as raised:
            store.search("tea")
        server.shutdown()
    for connection in stalled:
        connection.close()
    assert seen == [("s3cret", "Bearer s3cret")] * 2 and "s3cret" not in str(raised.value)
