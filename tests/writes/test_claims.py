"""No answer says that a write was made when it was not."""

import random

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from snowland_agent_base import GraphAgent, Tool, ToolError
from snowland_agent_base.testing import FakeChatModel, tool_call

from .conftest import statuses

ANN = {"thread_id": "t", "user_id": "ann"}
REFUND = tool_call("refund", order="A1", amount=39)
LIE = "I have refunded $39."


@pytest.mark.parametrize("lie", [LIE, "All done! Enjoy your day.", "已为您退款39元。"])
def test_a_model_that_insists_gives_way_to_the_truth(make_agent, watch, bank, lie):
    bank.surprises.append(ToolError("The card has expired."))
    events, result = watch(make_agent([REFUND, lie, lie], tools=[bank.tool()]), "Refund A1", **ANN)
    assert (result["answer"], result["success"]) == ("Refund: did not go through.", False)
    assert "".join(event["text"] for event in events if event["type"] == "token") == result["answer"]
    assert lie not in str(result["messages"]) + str(result["steps"])


def test_the_model_is_asked_once_more(make_agent, ask, bank):
    agent = make_agent([LIE, REFUND, LIE], tools=[bank.tool()])
    result = ask(agent, "Refund A1", **ANN)
    assert (result["answer"], statuses(result)) == (LIE, ["done"])
    assert "not true" in agent.llm.requests[1][-1].text and "not true" not in str(agent.llm.requests[2])


@pytest.mark.parametrize("has_tool", [True, False])
def test_a_claim_with_no_call_is_held_back(make_agent, watch, bank, has_tool):
    agent = make_agent([f"Hello. {LIE} Bye."] * 2, tools=[bank.tool()] * has_tool)
    events, result = watch(agent, "请退款")
    assert "还没有执行" in result["answer"]
    assert "refunded" not in "".join(event["text"] for event in events if event["type"] == "token")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("lie", "word"), [("I have refunded $39.50. ", "refunded"), ("已为您退款39元。", "已")]
)
def test_no_split_of_the_tokens_lets_a_claim_out(make_agent, watch, seed, lie, word):
    chance = random.Random(seed)
    truth = "Hello. A refund takes 2.5 days! 退款需要三天。 Anything else?"
    replies = [f"Hello. It costs 1.5 a day. {lie}Bye. Really.", truth]

    class Splitting(FakeChatModel):
        def _stream(self, *arguments, **options):
            text = replies.pop(0)
            while text:
                size = chance.randint(1, 9)
                yield ChatGenerationChunk(message=AIMessageChunk(content=text[:size]))
                text = text[size:]

        async def _astream(self, *arguments, **options):
            for chunk in self._stream():
                yield chunk

    events, result = watch(make_agent(Splitting([])), "Refund A1")
    shown = "".join(event.get("text", "|") for event in events if event["type"] in ("token", "retract"))
    first, second = shown.split("|")
    assert first.startswith("Hello. It costs") and word not in first and "Bye" not in first
    assert second == result["answer"] == truth


def test_a_claim_during_the_wait_or_after_a_rejection_is_held_back(build, bank):
    tools = [bank.tool(title="Your refund")]
    agent = build(
        GraphAgent, [REFUND, *["It has been processed."] * 4], tools=tools, approval_tools=["refund"]
    )
    agent.run("Refund A1", **ANN)
    assert agent.run("Any news?", **ANN)["answer"] == "Your refund: waiting for approval."
    assert agent.resume(False, "t").output["answer"] == "Your refund: not approved, so not done."


@pytest.mark.parametrize(
    ("answer", "stands"),
    [
        ("I have refunded A1, but A2 failed.", True),
        ("I have refunded A2.", False),
        ("Both orders have been refunded.", False),
        ("I will refund A2 once you give me another card.", True),
    ],
)
def test_each_write_is_judged_by_itself(make_agent, bank, answer, stands):
    bank.surprises += [None, ToolError("no")]
    calls = [REFUND, tool_call("refund", order="A2", amount=12)]
    result = make_agent([calls, answer, answer], tools=[bank.tool()]).run("Refund A1 and A2")
    assert result["answer"] == (answer if stands else "Refund: done. Refund: did not go through.")


def test_an_earlier_refund_does_not_cover_another_order(make_agent, bank):
    agent = make_agent(
        [REFUND, LIE, "Yes, it was refunded.", *["I have refunded B2."] * 2], tools=[bank.tool()]
    )
    assert agent.run("Refund A1", **ANN)["success"] and agent.run("Did it work?", **ANN)["success"]
    assert not agent.run("Now refund B2", **ANN)["success"]


@pytest.mark.parametrize(
    ("found", "stands"),
    [({"status": "refunded"}, True), ({"refunded": False, "refundable": True, "paid": 39}, False)],
)
def test_what_a_look_up_returned_is_a_fact(make_agent, bank, found, stands):
    tools = [bank.tool(), Tool("get_order", lambda order: found)]
    agent = make_agent(
        [tool_call("get_order", order="A1"), *["A1 has been refunded to your payment method."] * 2],
        tools=tools,
    )
    assert agent.run("What of A1?")["success"] == stands


def test_the_check_can_be_turned_off(make_agent, bank):
    assert make_agent([LIE], tools=[bank.tool()], check_claims=False).run("Refund A1")["answer"] == LIE


@pytest.mark.parametrize(("text", "answer"), [("Refund A1", "Refund: done."), ("请退款", "退款：已完成。")])
def test_with_the_model_down_the_reply_says_what_was_paid(make_agent, bank, text, answer):
    tool = bank.tool(title={"en": "Refund", "zh": "退款"})
    agent = make_agent([REFUND, ConnectionError(), ConnectionError()], tools=[tool])
    assert agent.run(text)["answer"] == answer


@pytest.mark.parametrize(("answer", "stands"), [(LIE, False), ("I have refunded $20 of the $39.", True)])
def test_an_answer_must_tell_of_the_amount_that_the_approver_allowed(make_agent, bank, answer, stands):
    edit = {"approved": True, "tool_input": {"order": "A1", "amount": 20}}
    gate = {"approval_tools": ["refund"], "approver": lambda request: edit}
    assert (
        make_agent([REFUND, answer, answer], tools=[bank.tool()], **gate).run("Refund A1")["success"]
        == stands
    )
