import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base.core.errors import ConfigurationError, InputError
from snowland_agent_base.perception import PerceptionLayer, ner

BUILT_IN = {
    "greeting": [
        "Hi!",
        "hello there 👋",
        "你好呀～",
        "ＨＥＬＬＯ",
        "您好，在吗？",
        "Good morning, how are you?",
    ],
    "farewell": ["bye", "Thanks, bye!", "好的，再见"],
    "question": ["Has this order shipped?", "hi, how do I cancel", "发货了吗", "你好，怎么退款"],
    "search": ["find a red coat", "帮我查一下订单"],
    "execute": ["can you cancel it?", "删除这条记录"],
    "unknown": [
        "你好，我要退款",
        "hi I want a refund",
        "this",
        "hi 1001",
        "thanks",
        "research",
        "你好慢",
        "",
    ],
}


@pytest.mark.parametrize(("intent", "texts"), BUILT_IN.items())
def test_built_in_intents(intent, texts):
    assert {text: PerceptionLayer().classify_intent(text) for text in texts} == dict.fromkeys(texts, intent)


def test_keywords():
    keywords = {"refund": ["退款"], "form": ["form"], "tax": ["tax form"], "greeting": ["ahoy"]}
    layer = PerceptionLayer(intent_keywords=keywords)
    expected = {
        "我要退款谢谢": "refund",
        "more information": "unknown",
        "填ＦＯＲＭ吧": "form",
        "the tax form": "tax",
        "Ahoy there!": "greeting",
        "ahoy, it broke": "unknown",
        "bye": "farewell",
    }
    assert {text: layer.classify_intent(text) for text in expected} == expected
    assert {"refund", "question"} <= set(layer.intent_names)


@pytest.mark.parametrize(
    ("pattern", "text", "values"),
    [
        (r"\b[A-Z]\d{4}\b", "订单Ａ１００１和B2002呢, not XA1003 or a1004", ["A1001", "B2002"]),
        (r"\b退款\b", "我要退款谢谢", ["退款"]),
        (r"单号：（(?P<value>[０-９]+)）", "单号：（１２）单号:(34)", ["12", "34"]),
        (re.compile(r"a\d+", re.I), "A1 a2 A1", ["A1", "a2"]),
        (r"A\d+", "A100①", ["A100"]),
        (["南京", "new york", "form", "C++"], "南京市 New York information c++", ["南京", "New York", "c++"]),
        pytest.param(r"\w+@\w+", "x" * 20_000 + " a@b", ["a@b"], id="long"),
    ],
)
def test_patterns(pattern, text, values):
    found = PerceptionLayer(False, patterns={"x": pattern}).extract_entities(text)
    assert found == [{"text": value, "label": "x"} for value in values]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.integers(1, 900), max_size=12))
def test_long_messages_give_the_matches_of_a_plain_search(gaps):
    text = "".join(" " * gap + f"A{gap:04}" + "7" * (gap % 3) for gap in gaps)
    found = PerceptionLayer(False, patterns={"id": r"\bA\d{4,5}\b"}).extract_entities(text)
    assert [entity["text"] for entity in found] == list(dict.fromkeys(re.findall(r"\bA\d{4,5}\b", text)))


def test_a_match_inside_a_longer_one_is_dropped():
    layer = PerceptionLayer(False, patterns={"amount": r"\d+", "order": r"A\d+"})
    assert layer.entity_labels == ["amount", "order", "DAY"]
    assert layer.perceive("Ａ１００１退50\ud800") == {
        "text": "Ａ１００１退50\ud800",
        "language": "zh",
        "intent": "unknown",
        "confidence": 0.0,
        "entities": [{"text": "A1001", "label": "order"}, {"text": "50", "label": "amount"}],
    }


@pytest.mark.parametrize(
    "options",
    [{"patterns": {"x": "("}}, {"patterns": {"x": [1]}}, {"precision": 98}, {"intent_keywords": {"x": [""]}}],
)
def test_bad_options(options):
    with pytest.raises(ConfigurationError):
        PerceptionLayer(**options)


def test_a_message_must_be_text():
    with pytest.raises(InputError, match="not bytes"):
        PerceptionLayer().perceive(b"hi")


def test_a_named_model_that_is_missing_fails_every_time():
    layer = PerceptionLayer("xx_missing_sm")
    for _ in range(2):
        with pytest.raises(ConfigurationError, match="spacy download xx_missing_sm"):
            layer.perceive("hi")


def test_without_a_model_nothing_heavy_loads_and_the_remedy_is_said_once():
    script = """
import sys
sys.modules["en_core_web_sm"] = None
from snowland_agent_base.perception import PerceptionLayer
for _ in range(2):
    assert PerceptionLayer(patterns={"id": "A1"}).perceive("find A1")["entities"]
assert not {"spacy", "numpy", "sklearn"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr.count("python -m spacy download en_core_web_sm") == 1


@pytest.mark.real
def test_spacy_by_script_from_many_threads():
    layer = PerceptionLayer(patterns={"order": r"A\d+"})
    texts = ["Send A1001 to London", "我明天去北京，订单A1001"] * 10
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(layer.extract_entities, texts))
    assert found == found[:2] * 10
    for entities, city in zip(found, ["London", "北京"], strict=False):
        assert {"text": city, "label": "GPE"} in entities
        assert [e["label"] for e in entities if "A1001" in e["text"]] == ["order"]


@pytest.mark.real
def test_long_messages_keep_their_patterns_and_leave_no_strings_behind():
    layer = PerceptionLayer("en_core_web_sm", patterns={"order": r"A\d+"})
    assert {"order", "GPE"} <= set(layer.entity_labels)
    layer.perceive("Paris")
    strings = ner.pipeline("en_core_web_sm")._nlp.vocab.strings
    before = len(strings)
    found = layer.extract_entities(" ".join(f"word{n}" for n in range(10_000)) + " A7")
    assert found[-1] == {"text": "A7", "label": "order"}
    assert len(strings) == before
