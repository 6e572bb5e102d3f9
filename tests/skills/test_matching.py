import hashlib
import json
from itertools import combinations

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from snowland_agent_base.skills import skill
from snowland_agent_base.testing import FakeEmbeddings

from .support import FORM, HOURS, ORDERS, PDF, REFUNDS_ZH, names, registry_of

REQUESTS = {
    "Extract the tables from this PDF": PDF,
    "can you read PDFs?": PDF,
    "Where is my order A1001?": ORDERS,
    "I want a refund": ORDERS,
    "ＲＥＦＵＮＤ": ORDERS,
    "Has it shipped?": ORDERS,
    "我要退款谢谢": REFUNDS_ZH,
    "帮我把这个PDF转一下": PDF,
}
SMALL_TALK = [
    *("what is the time", "more information", "A1", "", "thanks, that was useful", "what time is it today?"),
    *("I need help in order to use this", "你好", "我有个问题", "现在几点了", "我快退休了", "/usr/bin"),
]


class DigestEmbedding:
    """Meaningless, and all its vectors point much the same way."""

    def embed_query(self, text):
        return list(hashlib.sha256(text.encode()).digest()[:8])

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


class TopicEmbedding:
    def __init__(self):
        self.embedded = []

    def embed_query(self, text):
        topics = (("refund", "money back"), ("PDF", "scan"))
        return [0.1, *(float(any(word in text for word in topic)) for topic in topics)]

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]


@pytest.mark.parametrize(
    "embedding", [None, DigestEmbedding(), DeterministicFakeEmbedding(size=64), FakeEmbeddings()]
)
@pytest.mark.parametrize("size", range(1, 6))
def test_every_small_registry(size, embedding):
    for skills in combinations([PDF, ORDERS, REFUNDS_ZH, FORM, HOURS], size):
        registry = registry_of(*skills, embedding=embedding)
        for text, wanted in REQUESTS.items():
            if wanted in skills:
                assert registry.match(text) == [wanted], text
            else:
                assert registry.match(text) == [], text
        assert [text for text in SMALL_TALK if registry.match(text)] == []


def test_two_requests_and_a_limit():
    registry = registry_of(PDF, ORDERS, HOURS)
    text = "Extract the tables from this PDF, and I want a refund"
    assert registry.match(text) == [PDF, ORDERS]
    assert registry.match(text, limit=1) == [PDF]
    assert registry.match(text, limit=0) == []
    assert registry.match("lorem ipsum\n" * 50_000 + "I want a refund") == [ORDERS]


def test_a_crowd_does_not_hide_a_skill():
    crowd = [skill(f"plant-{n}", f"Care for species{n} plants. Use when the user asks.") for n in range(1000)]
    registry = registry_of(*crowd, ORDERS)
    assert registry.match("I want a refund") == [ORDERS]
    assert names(registry.match("plant 77 is a species77")) == ["plant-77"]
    assert len(registry.search("plants", top_k=7)) == 7


def test_search_is_more_generous_than_match():
    registry = registry_of(HOURS, skill("coins", "Cryptocurrency prices."))
    for text, wanted in {"crypto": "coins", "time": "time-tracking"}.items():
        assert (names(registry.search(text)), registry.match(text)) == ([wanted], [])
    assert registry.search("zebra") == []


def test_a_whole_name_of_everyday_words_counts():
    assert names(registry_of(skill("job-tool", "Vacancies."), PDF).match("find me a job")) == ["job-tool"]


def test_what_a_skill_is_not_for_does_not_activate_it():
    registry = registry_of(skill("docx", "Edit contracts. Do NOT use for PDFs or slides. Also letters."))
    assert registry.match("open this PDF") == []
    assert names(registry.match("write a letter")) == ["docx"]


def test_keywords_are_whole_phrases():
    registry = registry_of(skill("staff", "Escalation.", keywords=["talk to someone", "转人工"]))
    for text in ("Let me TALK to someone!", "请帮我转人工吧"):
        assert registry.explain(text).candidates[0].reason == "keyword"
    assert registry.match("nice to talk to you") == []


def test_a_slash_forces_even_a_hidden_skill():
    hidden = skill("deploy", "Deploy the site.", disable_model_invocation=True)
    registry = registry_of(hidden, PDF, ORDERS)
    assert registry.match("deploy the site") == registry.search("deploy") == []
    assert "deploy" not in registry.render_catalog()
    for text in ("/deploy", " /Deploy, and no refund", "/deploy现在"):
        assert registry.match(text) == [hidden]
    assert registry.match("/deploy /pdf-processing go") == [hidden, PDF]
    assert registry.match("see /deploy") == registry.match("/deploy/log") == []


def test_an_embedding_finds_what_words_miss_and_embeds_each_skill_once():
    embedding = TopicEmbedding()
    registry = registry_of(PDF, ORDERS, embedding=embedding)
    ranking = registry.explain("give me my money back")
    assert (ranking.matches, ranking.candidates[0].reason) == ([ORDERS], "meaning")
    assert json.loads(json.dumps(ranking.to_dict()))["candidates"][0]["skill"] == "order-support"
    registry.register(FORM)
    assert registry.search("a scan", top_k=1) == [PDF]
    assert registry.match("lovely weather") == []
    assert len(embedding.embedded) == len(set(embedding.embedded))


def test_words_go_on_when_the_embedding_fails(caplog):
    embedding = TopicEmbedding()
    embedding.embed_query = lambda text: 1 / 0
    assert registry_of(PDF, ORDERS, embedding=embedding).match("refund") == [ORDERS]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.real
def test_a_real_embedding_crosses_wording_and_language():
    from snowland_agent_base.llm import build_embedding

    embedding = build_embedding("local:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    registry = registry_of(PDF, ORDERS, embedding=embedding)
    assert registry.search("give me my money back")[0] is ORDERS
    assert registry.match("请查一下订单状态") == [ORDERS]
    assert [text for text in SMALL_TALK if registry.match(text)] == []
