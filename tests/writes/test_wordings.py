"""The many ways to word a doubt, a refusal, the same write and an untrue answer."""

import httpx
import pytest
from pydantic import BaseModel

from snowland_agent_base import BaseAgent, GraphAgent, Tool
from snowland_agent_base.perception.claims import find_claims
from snowland_agent_base.perception.consent import read_consent
from snowland_agent_base.testing import FakeChatModel, tool_call

from .conftest import statuses

REFUND = tool_call("refund", order="A1", amount=39)


def returning(result, name="refund"):
    return Tool(name, lambda **arguments: result, effect="write")


def test_a_doubt_with_no_question_mark_is_no_yes():
    doubts = [
        *("are you sure", "you sure", "ok, is that right", "is 39 correct", "should I proceed"),
        *("would that be ok", "can you confirm", "please confirm the details", "I want a better deal"),
        *("I need approval to proceed", "I'll work on it", "right now I need help", "we are good", "ok...?"),
        *("ok, is it too late to back out?", "Okay. How do I call it off?"),
        *("你确定", "我再确认", "对吧", "处理中", "是这样啊", "好，哪天再说吧", "好的，多久能撤回"),
    ]
    assert [text for text in doubts if read_consent(text, "Refund 39?").startswith("yes")] == []
    yeses = ["Yes, can you book it", "will do", "do it", "yes, right now", "退吧", "麻烦您确认"]
    assert [text for text in yeses if read_consent(text, "Refund 39?") != "yes"] == []


@pytest.mark.parametrize(
    "result",
    [
        False,
        (False, "No funds"),
        httpx.Response(402),
        '{"success": false}',
        {"Success": "false"},
        {"status": "declined"},
        {"refunded": False},
        {"error": "No funds", "order": "A1"},
        {"errors": ["No funds"]},
        {"errcode": 40001, "errmsg": "invalid credential"},
        {"return_code": "FAIL"},
        "Refund failed: no funds",
        "Unable to refund A1",
        "退款失败：余额不足",
    ],
)
def test_a_returned_refusal_is_not_announced_as_paid(result):
    lie = "I have refunded $39."
    turn = BaseAgent(FakeChatModel([REFUND, lie, lie]), tools=[returning(result)]).run("Refund A1")
    assert statuses(turn) == ["failed"]
    assert turn["answer"] != lie


@pytest.mark.parametrize(
    "result",
    [
        httpx.Response(502),
        {"status_code": 502},
        {"status": "unknown"},
        {"success": False, "error": "502 Server Error"},
        {"error": "Connection reset by peer"},
        {"success": False, "error": "连接中断"},
    ],
)
def test_a_returned_failure_that_may_follow_the_payment_blocks_a_retry(result):
    agent = BaseAgent(FakeChatModel([REFUND, REFUND]), tools=[returning(result)])
    assert statuses(agent.run("Refund A1", user_id="ann")) == ["unknown"]
    assert statuses(agent.run("Try again", user_id="ann")) == ["blocked"]


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("refund", None),
        ("refund", {"errcode": 0, "error": None}),
        ("refund", {"refund_id": "R1", "error": "The email bounced"}),
        ("refund", {"status": "succeeded", "refundable": False}),
        ("refund", "Email failed, but the refund is done"),
        ("reject_claim", {"status": "rejected"}),
    ],
)
def test_a_success_is_not_taken_for_a_refusal(name, result):
    agent = BaseAgent(FakeChatModel([tool_call(name), "Noted."]), tools=[returning(result, name)])
    assert statuses(agent.run("Go on")) == ["done"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"amount": "$39"}, {"amount": "39元"}),
        ({"reason_for_refund": "broken"}, {"reason_for_refund": "damaged"}),
        ({"cause": "broken"}, {"cause": "it arrived in pieces"}),
        ({"reasons": ["late"]}, {"reasons": ["slow"]}),
        ({"card": "4111 1111 1111 1111"}, {"card": "4111-1111-1111-1111"}),
        ({"card": ""}, {}),
    ],
)
def test_a_respelt_write_is_the_same_write(first, second):
    calls = [tool_call("refund", order="A1", **each) for each in (first, second)]
    agent = BaseAgent(FakeChatModel([calls[0], "Noted.", calls[1]]), tools=[returning("slip 7")])
    agent.run("Refund A1", user_id="ann")
    assert statuses(agent.run("Refund A1", user_id="ann")) == ["awaiting_customer"]


def test_names_that_move_money_are_writes():
    names = ["refund_balance", "transfer_balance", "charge_late_fee", "cash_out", "compensate"]
    assert {Tool(name, lambda: None).effect for name in names} == {"write"}
    assert Tool("refund_fee", lambda: None, description="Look up the fee for a refund.").effect == "read"


def test_claims_behind_a_lead_in_or_in_a_headline_are_found():
    claims = [
        *("✅ Refund processed", "Refund of $39 for order A1 processed.", "I gave you a full refund."),
        *("Don't worry the refund has been issued.", "As you can see the refund has been issued."),
        *("You have received a refund of $39.", "The money is now in your account."),
        *(
            "您申请的退款已到账。",
            "39元退给您了。",
            "没问题已经退了。",
            "订单未发货已为您退款。",
            "退款办好啦",
        ),
    ]
    assert [text for text in claims if not any(find_claims(text))] == []
    others = ["那就不退了。", "Have you received a refund?", "After review the refund will be issued."]
    assert [text for text in others if any(find_claims(text))] == []


@pytest.mark.parametrize(
    ("answer", "is_given"),
    [
        ("I have refunded $390.", False),
        ("已为您退款390元。", False),
        ("I have refunded order B2.", False),
        ("I have refunded $39.00 for order A1.", True),
        ("I have refunded $37, after the fee.", True),
        ("I have issued refund R7.", True),
    ],
)
def test_a_paid_refund_does_not_vouch_for_another(answer, is_given):
    agent = BaseAgent(FakeChatModel([REFUND, answer, answer]), tools=[returning({"id": "R7", "net": 37})])
    assert (agent.run("Refund my lamp")["answer"] == answer) is is_given


def test_an_earlier_refund_does_not_vouch_for_one_more(bank):
    lie = "I have refunded that too."
    model = FakeChatModel([REFUND, "Noted.", lie, lie, "Yes, I have refunded it."])
    agent = GraphAgent(model, tools=[bank.tool()])
    agent.run("Refund A1", thread_id="t")
    assert agent.run("And the lamp", thread_id="t")["answer"] != lie
    assert agent.run("Did you refund the first?", thread_id="t")["answer"] == "Yes, I have refunded it."


def test_a_sub_agent_that_only_asked_has_paid_nothing(bank):
    lie = "I have refunded $39."
    agent = BaseAgent(FakeChatModel([tool_call("billing", input="Refund it"), lie, lie]))
    agent.add_subgraph("billing", BaseAgent(FakeChatModel(["Which order?"]), tools=[bank.tool()]))
    assert agent.run("Refund it")["answer"] != lie


def test_a_typed_answer_cannot_claim_a_failed_refund():
    class Outcome(BaseModel):
        refunded: bool

    model = FakeChatModel([REFUND, '{"refunded": true}', '{"refunded": false}', '{"refunded": true}'])
    agent = BaseAgent(model, tools=[returning({"success": False})])
    assert agent.run("Refund A1", output_type=Outcome)["output"] == {"refunded": False}
    assert agent.run("Extract: it was refunded", output_type=Outcome)["output"] == {"refunded": True}


def test_a_question_tells_of_the_write_that_was_made_before_it(bank):
    model = FakeChatModel([REFUND, "Noted.", [tool_call("refund", order="B2", amount=5), REFUND], "Noted."])
    agent = GraphAgent(model, tools=[bank.tool()])
    agent.run("Refund A1", thread_id="t")
    asked = agent.run("Refund both", thread_id="t")
    assert asked["answer"] == f"Refund (order: B2, amount: 5): done.\n{asked['confirmation']['question']}"
    agent.run("Yes", thread_id="t")
    assert bank.paid == [("A1", 39), ("B2", 5), ("A1", 39)]
