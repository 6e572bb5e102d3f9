import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base.retrieval import WordIndex, best, fuse, question_key, terms, unit_vectors


def test_english_is_stemmed_without_stop_words():
    assert terms("I'm refunding the Customer’s ORDERS") == ["refund", "custom", "order"]


def test_chinese_gives_characters_and_pairs():
    assert {"退款", "退", "款"} <= set(terms("我要退款谢谢"))
    assert terms("是什么呢") == []


def test_identifiers_are_kept():
    assert terms("订单Ａ１００１")[-1:] == terms("a1001") == ["a1001"]
    assert terms("ORD-1001") == ["ord-1001", "ord", "1001"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(), max_size=30))
def test_any_text_has_storable_terms_and_a_key_that_ignores_its_ends(text):
    assert all(term.encode() for term in terms(text))
    assert question_key(f" {text} ？") == question_key(text)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("你好， 怎么退款？", "你好,怎么退款", True),
        ("Hi , how do I pay ?", "hi, HOW do i pay", True),
        ("VIP 如何续费", "vip如何续费。", True),
        ("1.5 kg", "15 kg", False),
        ("sizes 1, 500", "sizes 1,500", False),
        ("what is C++", "what is C", False),
        ("is it -5", "is it 5", False),
        ("开通续费", "关闭续费", False),
    ],
)
def test_question_key(one, other, same):
    assert (question_key(one) == question_key(other)) == same


def test_scores_are_bm25_and_follow_additions():
    index = WordIndex([["a", "a", "b"]])
    assert index.scores(["c"]).tolist() == [0]
    assert index.scores(["a"])[0] > 0
    index.add(["c"])
    expected = math.log(2) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2))
    assert index.scores(["a", "unknown"]).tolist() == pytest.approx([expected, 0])

    twin = WordIndex()
    twin.restore(*index.dump())
    assert twin.scores("abc").tolist() == index.scores("abc").tolist()
    assert twin.add(["a", "c"]) == index.add(["a", "c"]) == 2
    assert twin.scores("abc").tolist() == index.scores("abc").tolist()


def test_the_weight_decides_between_words_and_vectors():
    words, similarities = np.array([9.0, 0, 0]), np.array([0.1, 0.3, 0.1])
    assert best(fuse(words, similarities, 0.2), 2) == [0, 1]
    assert best(fuse(words, similarities, 0.8), 2) == [1, 0]
    assert best(fuse(words, None, 0.8), 5, words > 0) == [0]


def test_unit_vectors():
    assert unit_vectors([[3, 4], [0, 0]]).ravel().tolist() == pytest.approx([0.6, 0.8, 0, 0])
    with pytest.raises(ValueError, match="not finite"):
        unit_vectors([math.nan])
