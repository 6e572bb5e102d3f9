"""Format 1, spelled out. Every later release must open these: add samples, and never edit one."""

import sqlite3
from contextlib import closing

import chromadb
import pytest

from snowland_agent_base.core.errors import FormatVersionError
from snowland_agent_base.memory import KnowledgeBase, VectorMemory

SCOPE = "aa36784d67e180fad8514408f1b66990"  # Of the user 张三.
FINGERPRINT = '{"name": "Drinks", "probe": [1.0, 0.0, 0.0], "unrelated": {"en": 0.0, "zh": 0.0}}'
LETTER = (
    '{"format": 1, "user_id": "\\u5f20\\u4e09",'
    ' "entries": [[1700000060.0, "060a241bb1c700aaaaaaaaaa", "I own a cat", "{}"]]}'
)
KNOWLEDGE = f"""
CREATE TABLE state (one INTEGER PRIMARY KEY, revision INTEGER NOT NULL, embedding TEXT NOT NULL);
CREATE TABLE items (
    id TEXT PRIMARY KEY, question TEXT, text TEXT NOT NULL, source TEXT NOT NULL, metadata TEXT NOT NULL,
    question_key TEXT UNIQUE, file TEXT
);
CREATE TABLE passages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL REFERENCES items ON DELETE CASCADE,
    text TEXT NOT NULL, vector BLOB
);
CREATE INDEX passages_by_item ON passages (item);
INSERT INTO state VALUES (1, 4, '{FINGERPRINT}');
INSERT INTO items VALUES
    ('faq-b42ceab80d4b829b', '如何 开发票？', '在订单页。', 'FAQ', '{{}}', '如何开发票', NULL),
    ('doc-ebaf9946fe25d92c', NULL, 'We sell tea.', 's.md', '{{"a": 1}}', NULL, NULL);
INSERT INTO passages VALUES
    (1, 'faq-b42ceab80d4b829b', 'Q: 如何 开发票？\nA: 在订单页。', X'00000000000000000000803F'),
    (2, 'doc-ebaf9946fe25d92c', 'We sell tea.', X'000000000000803F00000000');
PRAGMA user_version = 1;
"""


class Drinks:
    """Knows the sentence by which format 1 recognises a model."""

    def embed_query(self, text):
        if text == "Please send order 42 to my new address. 请把订单寄到我的新地址。":
            return [1.0, 0.0, 0.0]
        return [0.0, 1.0, 0.0] if "tea" in text or "drink" in text else [0.0, 0.0, 1.0]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


@pytest.fixture
def letter(tmp_path):
    """A memory folder with one row in Chroma, and this file in its inbox."""
    with chromadb.PersistentClient(tmp_path, chromadb.Settings(anonymized_telemetry=False)) as client:
        metadata = {"snowland_format": 1, "embedding": FINGERPRINT}
        rows = client.create_collection("agent_memory", metadata=metadata, embedding_function=None)
        fields = {"scope": SCOPE, "user_id": '"\\u5f20\\u4e09"', "time": 1700000000.0, "metadata": '{"a": 1}'}
        rows.add(["060a24181e4000bbbbbbbbbb"], [[0.0, 1.0, 0.0]], [fields], ["I like tea"])
    path = tmp_path / "inbox" / "agent_memory" / f"{SCOPE}-0123.json"
    path.parent.mkdir(parents=True)
    path.write_text(LETTER)
    return path


def test_a_memory_of_format_1_opens(tmp_path, letter):
    with closing(VectorMemory(Drinks(), tmp_path)) as memory:
        assert memory.search("drink", 1, user_id="张三") == ["I like tea"]
        assert not letter.exists()
        assert memory.users() == {"张三": 2}
        exported = memory.export("张三")
    assert (exported["format"], exported["memories"][1]["text"]) == (1, "I own a cat")
    assert exported["memories"][0] == {
        "id": "060a24181e4000bbbbbbbbbb",
        "text": "I like tea",
        "date": "2023-11-14T22:13:20+00:00",
        "metadata": {"a": 1},
    }


def test_a_newer_write_in_the_inbox_is_left_alone(tmp_path, letter):
    letter.write_text('{"format": 2}')
    with closing(VectorMemory(Drinks(), tmp_path)) as memory, pytest.raises(FormatVersionError):
        memory.search("drink", user_id="张三")
    assert letter.read_text() == '{"format": 2}'


def test_a_knowledge_base_of_format_1_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "knowledge.sqlite3")) as connection:
        connection.executescript(KNOWLEDGE)
    with closing(KnowledgeBase(Drinks(), tmp_path)) as kb:
        assert kb.answer("如何开发票")["answer"] == "在订单页。"
        (hit,) = kb.search("drink")
        assert (hit["text"], hit["source"], hit["metadata"]) == ("We sell tea.", "s.md", {"a": 1})
        # The same content keeps its id, so loading it again adds nothing.
        assert kb.add_documents({"text": "We sell tea.", "source": "s.md"}) == ["doc-ebaf9946fe25d92c"]
        assert kb.add_faq("如何开发票", "联系客服。") == "faq-b42ceab80d4b829b"
        assert kb.stats() == {"faqs": 1, "documents": 1, "passages": 2}
