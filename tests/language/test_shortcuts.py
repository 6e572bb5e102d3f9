"""Slots take what was meant, and shortcuts answer only what they cover whole."""

from datetime import date, timedelta

import pytest

from snowland_agent_base import AgentAction, BaseAgent, KnowledgeBase, PerceptionLayer, Rule, Scenario, tool
from snowland_agent_base.testing import FakeChatModel

ORDER = {"order_id": r"[A-Z]\d{4}"}


@tool(effect="write")
def refund_order(order_id: str) -> str:
    return "refunded"


@tool(effect="read")
def track(order_id: str) -> str:
    return "Leeds"


def agent_with(*rules):
    model = FakeChatModel(["The model answers."] * 3)
    agent = BaseAgent(model, tools=[refund_order, track], perception=PerceptionLayer(False))
    agent.add_rule(rules)
    return agent


def shop():
    return agent_with(
        Scenario("refund", keywords=["refund", "退款"], slots=ORDER, steps=["refund_order"], answer="Done."),
        Scenario(
            "tracking",
            keywords=["where is", "parcel", "物流", "到哪"],
            slots=ORDER,
            steps=["track"],
            answer="{track}",
        ),
    )


NUMBER_SLOTS = [{"entity": "AMOUNT"}, {"pattern": r"\d+(?:\.\d+)?"}, {"pattern": r"(\d+(?:\.\d+)?)"}, {}]
MEANT = {
    "1万5": "15000",
    "两百5": "250",
    "15萬": "150000",
    "12块五": "12.5",
    "2 grand": "2000",
    "$1 200": "1200",
}
MEANT |= {"$12,50": "12.50", "40": "40", "it was $40": "40"}
UNCLEAR = ["50分", "I bought it 3 days ago", "1.200 euros", "half of $40", "20 or 30", "for 2 kettles", "-5"]
UNCLEAR += ["30 of the $100", "30 out of $100"]


@pytest.mark.parametrize("slot", NUMBER_SLOTS)
def test_an_amount_in_another_currency_goes_to_the_model(slot):
    answer = {"en": "Added ${amount}.", "zh": "已充值{amount}元。"}
    agent = agent_with(Scenario("top_up", keywords=["top up", "充值"], slots={"amount": slot}, answer=answer))
    assert agent.run("top up 20 dollars")["answer"] == "Added $20."
    assert agent.run("充值20块")["answer"] == "已充值20元。"
    assert agent.run("top up 20 euros")["route"] == "model"
    agent.run("top up", thread_id="t")
    assert agent.run("£20", thread_id="t")["route"] == "model"


def test_a_tools_question_tells_the_scenarios_currency():
    agent = agent_with(Scenario("top_up", keywords="top up", slots={"amount": "AMOUNT"}, steps=["top_up"]))
    agent.register_tool("top_up", lambda amount: "ok", effect="write", confirm="Add €{amount}?")
    assert agent.run("top up 20 euros", thread_id="a")["answer"] == "Add €20?"
    assert agent.run("top up $20", thread_id="b")["route"] == "model"


@pytest.mark.parametrize("slot", NUMBER_SLOTS)
def test_a_number_slot_gets_the_amount_meant_or_nothing(slot):
    def answers(text):
        scenario = Scenario("top_up", keywords="top up", slots={"amount": slot}, answer="={amount}")
        agent = agent_with(scenario)
        assert agent.run("top up", thread_id="t")["answer"] == "Could you tell me the amount?"
        return agent.run(text, thread_id="t")["answer"], agent.run(f"top up {text}")["answer"]

    for text, value in MEANT.items():
        assert answers(text) == (f"={value}",) * 2, text
    for text in UNCLEAR:
        assert not any(answer.startswith("=") for answer in answers(text)), text


def test_other_number_slots_keep_what_they_count():
    slots = {"nights": r"\d+", "day": {"entity": "DAY"}}
    agent = agent_with(Scenario("book", keywords="book", slots=slots, answer="{nights} from {day}"))
    assert agent.run("book 3 nights from tomorrow")["answer"] == f"3 from {date.today() + timedelta(1)}"


def test_an_amount_in_words_does_not_fall_back_on_the_default():
    slots = {"amount": {"pattern": r"\d+", "default": "all"}}
    agent = agent_with(Scenario("top_up", keywords="top up", slots=slots, answer="{amount}"))
    assert agent.run("top up a few hundred dollars")["route"] == "model"


@pytest.mark.parametrize(
    "text",
    [
        "Where is A1001, and do you sell hats?",
        "Where is A1001? Also I need an invoice",
        "Refund A1001 and send me a new catalogue",
        "A1001到哪了 你们卖帽子吗",
        "A1001的物流和保修期查一下",
        "Refund A1001 if it has not shipped",
        "如果还没发货，A1001就退款",
        "Refund A1001? No thanks.",
        "A1001別退款",
        "A1001無需退款",
        "Has the refund for A1001 arrived?",
        "I already got the refund for A1001",
        "A1001的退款到账了吗",
        "How do I get a refund for A1001?",
        "The parcel A1001 had a sharp edge that cut my son's hand",
        "My parcel A1001 came smashed",
        "Cancel the parcel A1001",
        "Where is A1001? This is unacceptable",
        "垃圾物流，转人工",
        "Where is A1001? Let me talk to someone",
    ],
)
def test_what_a_scenario_does_not_cover_goes_to_the_model(text):
    assert shop().run(text)["route"] == "model"


@pytest.mark.parametrize(
    "text",
    [
        "Hi, where is A1001? Can you check, please? Thanks!",
        "I ordered last week, where is A1001?",
        "Could you check if the parcel A1001 has shipped?",
        "你好，請問A1001到哪了？麻煩幫我查一下",
        "Can I have a refund for A1001, if possible?",
        "A1001 arrived broken, please refund it",
        "A1001质量不好，我要退款",
    ],
)
def test_one_plain_request_is_still_answered(text):
    assert shop().run(text)["route"] == "scenario"


def test_a_scenario_for_complaints_or_for_a_person_takes_them():
    agent = agent_with(
        Scenario("person", keywords="转人工", answer="One moment."),
        Scenario("complaint", keywords="terrible", answer="Sorry."),
    )
    assert agent.run("垃圾物流，转人工")["answer"] == "One moment."
    assert agent.run("This is terrible")["answer"] == "Sorry."


def test_a_rule_does_not_plan_a_write_that_was_not_asked_for():
    action = AgentAction(tool="refund_order", tool_input={"order_id": "A1001"}, final_answer="Done.")
    rule = Rule("refund", lambda text, ctx: "refund" in text.lower(), action)
    routes = [
        agent_with(rule).run(text)["route"] for text in ("Has my refund arrived?", "No refund", "Refund")
    ]
    assert routes == ["model", "model", "rule"]


@pytest.mark.parametrize("slot", [{}, {"pattern": "^(?!move).+"}])
def test_holding_the_line_is_no_value(slot):
    def reply(text):
        agent = agent_with(Scenario("move", keywords="move", slots={"address": slot}, answer="={address}"))
        agent.run("move", thread_id="t")
        return agent.run(text, thread_id="t")["answer"]

    for text in (
        "hold on",
        "ok",
        "OK, one sec, let me check",
        "稍等",
        "好的，我看一下",
        "人工",
        "真人客服",
        "👍",
    ):
        assert reply(text) == "The model answers.", text
    for text in ("1 Holden Road", "Wells", "好运路8号", "Москва"):
        assert reply(text) == f"={text}"


def test_an_faq_answers_its_polite_forms_and_similar_questions_and_no_other():
    base = KnowledgeBase()
    base.add_faq("怎么开发票", "在订单页。", similar=["发票在哪里开"])
    base.add_faq("How do I turn on renewal?", "In Settings.")
    for question in (
        "请问怎么开发票呀",
        "你好，想問一下發票在哪裡開？謝謝",
        "Hi, how do I turn on renewal, please?",
    ):
        assert base.answer(question)
    for question in ("怎么不开发票", "怎么开发票和退货", "请问", "How do I turn off renewal?", "No thanks"):
        assert base.answer(question) is None
    base.add_faq("怎么开发票", "找客服。")
    assert base.answer("发票在哪里开") is None
    assert base.delete(base.answer("请问怎么开发票")["id"])
    assert base.answer("怎么开发票") is None


def test_what_a_regex_skips_is_not_covered_by_it():
    scenario = Scenario("where", regex=r"(?:where is|查).*(?P<order_id>A\d{4})", answer="Leeds")
    for text, route in {
        "Where is my order A1001?": "scenario",
        "查一下A1001": "scenario",
        "Where is the manager? I want to complain about A1001": "model",
        "查什么查，转人工 A1001": "model",
    }.items():
        assert agent_with(scenario).run(text)["route"] == route


def test_a_day_is_counted_in_the_customers_time_zone():
    agent = agent_with(Scenario("book", keywords="book", slots={"day": "DAY"}, answer="{day}"))
    zones = ("Pacific/Kiritimati", "Pacific/Pago_Pago")  # They are 25 hours apart.
    east, west = (agent.run("book today", context={"timezone": zone})["answer"] for zone in zones)
    assert east > west
