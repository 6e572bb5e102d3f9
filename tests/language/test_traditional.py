"""Traditional characters read as simplified ones, also in what the last release stored.

`released/traditional.zip` was written by that release. Never regenerate it.
"""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from snowland_agent_base import KnowledgeBase, PerceptionLayer, VectorMemory
from snowland_agent_base.core.text import contains_phrase, normalize, simplified


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / "traditional.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("traditional", "plain"),
    [
        ("別退款", "别退款"),
        ("無需退款", "无需退款"),
        ("帳號裡的１５萬", "账号里的15万"),
        ("妳等著", "你等着"),
    ],
)
def test_both_scripts_have_one_form(traditional, plain):
    assert normalize(traditional) == normalize(plain) == plain
    assert contains_phrase(f"說{traditional}吧", plain)


def test_simplifying_keeps_positions_and_is_final():
    everything = "".join(map(chr, range(0x3400, 0xA000)))
    once = simplified(everything)
    assert len(once) == len(everything)
    assert simplified(once) == once


def test_the_converter_loads_only_for_chinese():
    program = (
        "import sys; from snowland_agent_base.core.text import normalize\n"
        "normalize('Café – 12 €'); assert 'opencc' not in sys.modules\n"
        "normalize('運費'); assert 'opencc' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_patterns_match_either_script_and_keep_the_customers_own():
    patterns = {"CITY": ["广州", "臺北"], "ORDER": r"(?P<订单>订单)[号码](?P<value>[一-龥]\d+)"}
    found = PerceptionLayer(model=False, patterns=patterns).extract_entities("訂單號滬7從廣州到台北")
    assert [entity["text"] for entity in found] == ["滬7", "廣州", "台北"]


def test_a_released_knowledge_base_is_found_in_both_scripts(released):
    with closing(KnowledgeBase(persist_directory=released / "knowledge")) as base:
        for question in ("運費怎麼算？", "运费怎么算"):
            assert base.answer(question)["answer"] == "滿 99 元免運費。"
        for query in ("會員積分", "会员积分"):
            assert base.search(query)[0]["source"] == "會員.md"
        assert base.answer("請問如何開發票")["answer"] == "請到訂單頁申請。"
        assert base.answer("请问如何开发票")["answer"] == "请到订单页申请。"
        base.add_faq("運費怎麼算", "免運費。")
        assert base.answer("运费怎么算")["answer"] == "免運費。"
        assert base.stats()["faqs"] == 3


def test_a_released_memory_is_found_in_both_scripts(released):
    with closing(VectorMemory(None, released / "memory")) as memory:
        for query in ("發票抬頭", "发票抬头"):
            assert memory.search(query, 1, user_id="陳") == ["我的發票抬頭是遠東貿易"]
        for query in ("貓", "猫"):
            assert memory.search(query, 1, user_id="陳") == ["我養了一隻貓"]


def test_released_intents_are_found_in_both_scripts(released):
    layer = PerceptionLayer.load(released / "intents.model")
    expected = {
        "怎麼退貨": "refund",
        "電子發票怎麼補開": "invoice",
        "我的快遞還沒送達": "shipping",
        "轉專員": "human",
    }
    for message, intent in expected.items():
        assert layer.classify_intent(message) == layer.classify_intent(simplified(message)) == intent
    assert layer.intent_scores("怎么退货", 1) == [("refund", 1.0)]
    assert layer.intent_scores("電子發票怎麼補開", 1)[0][1] > 0.8
