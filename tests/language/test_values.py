"""The built-in entities AMOUNT and DAY."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base import PerceptionLayer

LAYER = PerceptionLayer(model=False)
TUESDAY = date(2022, 3, 15)
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def found(text, label):
    return [each for each in LAYER.extract_entities(text, today=TUESDAY) if each["label"] == label]


@pytest.mark.parametrize(
    ("text", "value", "currency"),
    [
        ("1万5", "15000", None),
        ("两百5", "250", None),
        ("退我15萬", "150000", None),
        ("12块五", "12.5", "CNY"),
        ("3块05", "3.05", "CNY"),
        ("50元6角三分", "50.63", "CNY"),
        ("五毛钱", "0.5", "CNY"),
        ("50块一个", "50", "CNY"),
        ("订单1001，50元", "50", "CNY"),
        ("￥３９．９", "39.9", "CNY"),
        ("一点五万港币", "15000", "HKD"),
        ("壹佰贰拾元整", "120", "CNY"),
        ("2 grand", "2000", None),
        ("$1 200", "1200", "USD"),
        ("$12,50", "12.50", "USD"),
        ("1.200,50 €", "1200.50", "EUR"),
        ("a hundred and five quid", "105", "GBP"),
        ("five dollars and 20 cents", "5.2", "USD"),
        ("50 cents", "0.5", None),
        ("order 12 $5 CAD", "5", "CAD"),
        ("10 Swiss francs", "10", "CHF"),
        ("I paid 20 3 days ago", "20", None),
        ("send 50 to 12345", "50", None),
    ],
)
def test_an_amount_has_the_value_that_was_meant(text, value, currency):
    assert [(each["value"], each["currency"]) for each in found(text, "AMOUNT")] == [(value, currency)]


@pytest.mark.parametrize(
    "text",
    [
        "退我50分",
        "1.200 euros",
        "1 200 €",
        "订单1001,50元",
        "1，200元",
        "20-30 dollars",
        "三四百块",
        "100多块",
        "十几块",
        "1万50",
        "-$5",
        "$5m",
        "10 dollars and 20",
        "two fifty dollars",
        "refund 50%",
        "refund 2 items",
        "I bought it 3 days ago",
        "五角大楼",
        "千万别退",
        "一块去吧",
        "3块蛋糕",
        "5 pounds of apples",
        "A1001",
        "order 1001",
    ],
)
def test_what_is_unclear_or_no_money_is_no_amount(text):
    assert found(text, "AMOUNT") == []


@seeded
@given(
    st.decimals(Decimal("0.01"), 10**9, places=2), st.sampled_from(["${:,}", "{} euros", "退款{}元", "£{}."])
)
def test_an_amount_in_digits_comes_back(amount, form):
    assert [Decimal(each["value"]) for each in found(form.format(amount), "AMOUNT")] == [amount]


PIECES = [
    *"019.,，$ -/块万五十零点半毛分月号周天前",
    "dollars",
    "one",
    "point",
    "and",
    "a",
    "half",
    "grand",
    "may",
    "th",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=9), st.sampled_from(["", " "]))
def test_any_text_gives_only_sound_values(pieces, gap):
    text = gap.join(pieces)
    assert all(Decimal(each["value"]) >= 0 for each in found(text, "AMOUNT"))
    assert all(date.fromisoformat(each["value"]) for each in found(text, "DAY"))


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("Deliver it the day after tomorrow", "2022-03-17"),
        ("I bought it 3 days ago", "2022-03-12"),
        ("in two weeks", "2022-03-29"),
        ("Come on Friday", "2022-03-18"),
        ("I ordered it on Friday", "2022-03-11"),
        ("Monday next week", "2022-03-21"),
        ("on the twenty-first of June", "2022-06-21"),
        ("It was sent on Dec 8th", "2021-12-08"),
        ("22/04/2024", "2024-04-22"),
        ("2024-02-29", "2024-02-29"),
        ("後天送", "2022-03-17"),
        ("三天前买的", "2022-03-12"),
        ("下週五", "2022-03-25"),
        ("二零二四年八月十五日，星期四", "2024-08-15"),
        ("下个月3号", "2022-04-03"),
    ],
)
def test_a_day_has_its_date(text, day):
    assert [each["value"] for each in found(text, "DAY")] == [day]


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2024",
        "Feb 30",
        "every Monday",
        "2 days after Friday",
        "the 2nd item",
        "you may 2x it",
        "open 24/7",
        "中山路18号",
        "3号楼",
        "农历八月十五",
        "每周一",
        "一周一次",
        "以后天天来",
    ],
)
def test_what_is_unclear_or_no_day_is_none(text):
    assert found(text, "DAY") == []


def test_a_pattern_goes_before_a_bare_number():
    layer = PerceptionLayer(False, patterns={"ORDER": r"\b\d{4}\b"})
    assert layer.extract_entities("refund 1001") == [{"text": "1001", "label": "ORDER"}]


@pytest.mark.real
def test_values_stand_beside_spacys_entities():
    entities = PerceptionLayer().extract_entities("I paid $40 in London yesterday", today=TUESDAY)
    assert {"MONEY", "GPE", "DATE"} <= {each["label"] for each in entities}
    assert [each["value"] for each in entities if "value" in each] == ["40", "2022-03-14"]
