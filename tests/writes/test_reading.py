"""Reading replies, claims and tools' names. The Chinese replies in replies_zh.tsv are model-labelled."""

import csv
import random
from pathlib import Path

import pytest

from snowland_agent_base import Tool
from snowland_agent_base.perception.claims import find_claims
from snowland_agent_base.perception.consent import read_consent

ASKED = "Shall I go ahead with this? Refund (order: A1001, amount: 39)"
ASKED_ZH = "请确认是否执行：退款（订单：A1001，金额：39）？"
with Path(__file__).with_name("replies_zh.tsv").open(encoding="utf-8") as file:
    CHINESE = list(csv.DictReader(file, delimiter="\t"))

YES = [
    "yes",
    "Y",
    "Yes please!",
    "ＹＥＳ",
    "ok",
    "Sure, go ahead.",
    "That's right, thanks",
    "yes, refund A1001",
    "Yep. Sounds good to me",
    "👍",
    "confirm",
]
NEITHER = [
    "yes, but to my other card",
    "Yes, refund A1002",
    "yes 20",
    "yes, make it one",
    "Yes if there is no fee",
    "yes, only the shipping",
    "Yes. Can you send it to PayPal?",
    "ok wait",
    "yes... actually no",
    "not sure",
    "I guess",
    "right?",
    "ok?",
    "Is that right?",
    "thanks",
    "I'm good, thanks",
    "yeah right",
    "yesterday",
    "that's incorrect",
    "That is not right",
    "Great, what about store credit?",
    "ok let me check",
    "ok I will confirm",
    "I need to confirm",
    "fine, I'll do it",
    "ok 👎",
    "good morning",
    "yes yes " * 100,
]


def test_chinese_replies():
    read = {row["text"]: read_consent(row["text"], ASKED_ZH).partition("_")[0] for row in CHINESE}
    assert {row["text"]: read[row["text"]] for row in CHINESE if read[row["text"]] != row["label"]} == {}


def test_english_replies():
    assert [text for text in YES if read_consent(text, ASKED) != "yes"] == []
    assert [text for text in NEITHER if read_consent(text, ASKED).startswith("yes")] == []
    assert {read_consent(text, ASKED) for text in ("no", "No thanks.", "never mind", "cancel", "Don't")} == {
        "no"
    }
    assert read_consent("Yes, and when will it arrive?", ASKED) == "yes_and_asks"


def test_an_acknowledgement_does_not_ask_for_a_repeat():
    assert {read_consent(text, explicit=True) for text in ("ok", "Great, thanks!", "好的", "嗯")} == {"other"}
    assert {read_consent(text, explicit=True) for text in ("yes", "Yes, again please", "是的", "要")} == {
        "yes"
    }


def test_a_yes_with_a_reservation_anywhere_is_no_yes():
    chance = random.Random(7)
    for _ in range(500):
        parts = [
            *chance.sample(YES, 2),
            chance.choice(["but not yet", "no", "wait", "for 12", "不对", "先别"]),
        ]
        chance.shuffle(parts)
        text = chance.choice([", ", " ", ". ", "，", "\n"]).join(parts)
        assert not read_consent(text, ASKED).startswith("yes"), text


@pytest.mark.parametrize(
    "text",
    [
        "I have refunded $39.",
        "I've gone ahead and cancelled it",
        "Your refund has been processed.",
        "**Refund issued!** Anything else?",
        "Good news: the transfer went through.",
        "Your money is on its way back.",
        "Done!",
        "After checking the order I have refunded it",
        "It has been refunded as the parcel is lost.",
        "退款已审核通过并已打款",
        "Refunded $39.50 to your Visa.",
        "The refund was successful, is there anything else I can do?",
        "已为您退款",
        "退款成功，请注意查收。",
        "您的訂單已經取消。",
        "好的，帮您退了39元",
        "39元已原路退回，预计3天后到账。",
    ],
)
def test_claims_are_found(text):
    assert list(find_claims(text))


@pytest.mark.parametrize(
    "text",
    [
        "I will refund $39.",
        "Once it has been approved, you will be refunded.",
        "If the order is cancelled, the money is refunded to your card.",
        "Has it been refunded?",
        "Once it is cancelled, the link stops working.",
        "I will write once I have refunded it.",
        "我帮您查了一下，订单还在路上",
        "I have not refunded it.",
        "Sorry, the refund could not be processed.",
        "Nothing was charged.",
        "I have sent your request to a manager for approval.",
        "Refunds are processed within 5 days.",
        "I found your order.",
        "退款成功后会短信通知您。",
        "如果已经退款，请忽略。",
        "还没有退款。",
        "抱歉，退款未成功。",
        "需要我为您退款吗？",
        "您的退款申请已提交审批。",
        "已为您查询到订单。",
    ],
)
def test_promises_conditions_questions_and_denials_are_no_claims(text):
    assert list(find_claims(text)) == []


@pytest.mark.parametrize(
    ("name", "description", "effect"),
    [
        ("refund", None, "write"),
        ("send_sms", None, "write"),
        ("updateAddress", None, "write"),
        ("退款", None, "write"),
        ("update_status", None, "write"),
        ("order_pizza", None, "write"),
        ("get_or_create_customer", None, "write"),
        ("check_in", None, "write"),
        ("add_to_cart", None, "write"),
        ("shop.issueRefund", None, "write"),
        ("handle", "Cancels an order.", "write"),
        ("get_money", "Look up the order and refund it.", "write"),
        ("f1", "为客户办理退款", "write"),
        ("get_refund_status", None, "read"),
        ("refund_policy", None, "read"),
        ("order_status", None, "read"),
        ("search_direct_flight", None, "read"),
        ("order", "Look up an order.", "read"),
        ("查询退款进度", None, "read"),
        ("f2", "退款状态查询", "read"),
        ("weather", "Returns the forecast.", None),
        ("add", "Add two numbers.", None),
        ("think", None, None),
    ],
)
def test_an_unmarked_tools_effect_is_guessed(name, description, effect):
    tool = Tool(name, lambda: None, description=description)
    assert (tool.effect, tool.effect_is_guessed) == (effect, effect is not None)
