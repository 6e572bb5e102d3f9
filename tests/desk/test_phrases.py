"""The messages are model-labelled."""

import random

import pytest

from snowland_agent_base.desk.phrases import asks_for_a_person, withdrawal_of


def lines(text):
    return [line.strip() for line in text.replace("\n", "|").split("|") if line.strip()]


WITHDRAWS = lines("""
    Never mind, I am keeping it | never mind I'll keep it | Actually, I've decided to keep it. Thanks!
    Please cancel my refund request | I don't want the refund anymore | Withdraw my request for A1001
    Don't refund it, I'm keeping it | Hold on, no need to refund | 不用了，我自己留着
    I changed my mind | Forget it | Forget the refund, I’m keeping it | I no longer need a refund
    算了，不退了 | 不用退款了 | 我不想退了，谢谢 | 撤回申请
    取消退款 | 請撤銷退款申請 | 算了我留着用吧 | A1001不退了
""")
KEEPS_WAITING = lines("""
    Don't refund it to that card | 不用退款到原卡 | Don't refund it yet | Why don't you refund it
    I am not keeping it | Never mind the delay, I still want my refund | Can I cancel my refund request?
    Don't cancel my request | What if I keep it | I'm keeping it unless you pay today | Cancel my order
    Cancel it
    Cancel the refund for A1002 | Cancel the exchange | I'm keeping the receipt | thanks | ok
    no | Any news?
    I changed my mind, refund 20 instead
    你们不退了？ | 不退了吗 | 怎么撤回申请 | 不要取消退款
    别撤回 | 取消订单
    算了，还是退吧
    再不退款我就投诉了 | 不换货了 | 他们说不退了 | 取消换货申请
""")
WANTS_A_PERSON = lines("""
    No, I want to talk to a person about my order | 转人工，不要机器人
    talk to a person | Can I speak to a human, please? | I want to talk to a real person! | human | Live agent
    This is useless. Get me a manager | Transfer me to customer service | 转人工 | 人工 | 垃圾物流，转人工
    我要找人工客服 | 轉人工 | 能转人工吗？ | 请帮我转接人工客服，谢谢 | 转人工转人工
""")
WANTS_THE_AGENT = lines("""
    I don't want to talk to a person | Are you a real person? | Is this human hair?
    I spoke to a person yesterday
    Refund me, or get me a manager | If it fails, transfer me to a human | Talk to a person. No, never mind
    不用转人工 | 人工智能是什么 | 人工客服几点上班 | 这是人工草坪吗 | 别转人工 | 再不发货，我要找人工 | hello
""")


@pytest.mark.parametrize("text", WITHDRAWS + KEEPS_WAITING)
def test_only_a_message_that_means_it_withdraws(text):
    assert bool(withdrawal_of(text, "refund_order", ["A1001", "39"])) == (text in WITHDRAWS)


def test_keeping_the_goods_says_nothing_about_a_change_of_address():
    assert withdrawal_of("I am keeping it", "change_address", []) is None


@pytest.mark.parametrize("text", WANTS_A_PERSON + WANTS_THE_AGENT)
def test_only_a_message_that_means_it_hands_off(text):
    assert asks_for_a_person(text) == (text in WANTS_A_PERSON)


def test_a_clause_that_is_not_understood_always_prevents_a_withdrawal():
    chance = random.Random(1)
    for _ in range(300):
        clauses = [*chance.sample(WITHDRAWS, 2), chance.choice(["but not yet", "还是退吧", "just kidding"])]
        chance.shuffle(clauses)
        assert withdrawal_of(", ".join(clauses), "refund_order", ["A1001"]) is None
