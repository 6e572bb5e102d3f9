"""A person takes a conversation, writes in it, and hands it back."""

import asyncio

import pytest

from snowland_agent_base import AgentAction, BaseAgent, HandoffError, InputError, Rule
from snowland_agent_base.testing import tool_call
from tests.durability.shop import Crash
from tests.support.conditions import until
from tests.support.faults import Fault, intercept


def test_a_person_answers_until_the_thread_is_handed_back(make_agent, ask):
    agent = make_agent(["Hello.", "Sam's voucher is on its way."])
    events = []
    agent.on(events.append)
    ask(agent, "Hi", thread_id="t", user_id="ann")
    assert not agent.staff_may_open("t")
    agent.hand_off("t", "An angry customer")

    stored = ask(agent, "Anyone there?", thread_id="t", user_id="ann")
    assert (stored["route"], stored["answer"], stored["interrupted"]) == ("human", None, False)
    [waiting] = agent.handoffs("waiting")
    assert (waiting["user_id"], waiting["reason"]) == ("ann", "An angry customer") and agent.staff_may_open(
        "t"
    )

    agent.post("t", "You get a voucher.", author="sam")
    with pytest.raises(HandoffError, match="sam"):
        agent.take("t", "kim")
    assert agent.handoffs(taken_by="sam")[0]["status"] == "taken"
    assert asyncio.run(agent.atake("t", "kim", force=True))["taken_by"] == "kim"
    agent.hand_back("t", "Promised 5 dollars")
    agent.hand_back("t")
    assert agent.handoffs() == [] and agent.handoffs("closed")[0]["closed_at"]

    result = ask(agent, "And now?", thread_id="t", user_id="ann")
    prompt = " ".join(message.text for message in agent.llm.requests[-1])
    assert all(said in prompt for said in ("Anyone there?", "You get a voucher.", "Promised 5 dollars"))
    assert {"role": "assistant", "content": "You get a voucher.", "author": "sam"} in result["messages"]
    kinds = [event["type"] for event in events if event["type"] in ("handoff", "taken", "post", "hand_back")]
    assert kinds == ["handoff", "taken", "post", "taken", "hand_back"]


@pytest.mark.parametrize(
    ("words", "answer"), [("Can I talk to a person?", "colleague"), ("转人工", "人工客服")]
)
def test_the_customer_needs_no_model_to_reach_a_person(make_agent, ask, words, answer):
    agent = make_agent([], handoff=True)
    assert answer in ask(agent, words, thread_id="t")["answer"]
    assert agent.get_handoff("t")["by"] == "customer" and ask(agent, "?", thread_id="t")["route"] == "human"


def test_without_the_option_the_words_go_to_the_model(make_agent):
    assert make_agent(["I am all there is."]).run("talk to a person")["route"] == "model"


def test_the_model_and_a_rule_hand_off_with_the_same_tool(make_agent, ask):
    agent = make_agent(
        [tool_call("hand_off", reason="Injury")], handoff=True, require_approval=lambda *_: True
    )
    lawyer = AgentAction(tool="hand_off", tool_input={"reason": "Legal"}, final_answer="One moment.")
    agent.add_rule(Rule("legal", lambda text, ctx: "lawyer" in text, lawyer))
    assert "colleague" in ask(agent, "The parcel cut my hand", thread_id="a")["answer"]
    assert ask(agent, "My lawyer will write", thread_id="b")["answer"] == "One moment."
    assert [(each["by"], each["reason"]) for each in agent.handoffs()] == [
        ("model", "Injury"),
        ("rule", "Legal"),
    ]


def test_a_sub_agent_hands_off_the_whole_conversation(make_agent, build):
    agent = make_agent([tool_call("billing", input="Help")])
    agent.add_subgraph("billing", build(BaseAgent, [tool_call("hand_off")], handoff=True))
    assert "colleague" in agent.run("Help", thread_id="t")["answer"]
    assert agent.run("Hello?", thread_id="t")["route"] == "human"


def test_a_takeover_outlasts_a_restart_and_a_decision_meanwhile_calls_no_model(shop):
    shop.say(shop.agent(), "A1 5")
    shop.agent().hand_off("t")
    agent = shop.agent([])
    assert shop.say(agent, "Well?")["route"] == "human"
    assert "has gone through" in shop.decide(agent, True)["answer"] and shop.refunds == [("A1", 5)]
    assert agent.prune(0) == []
    agent.delete_thread("t")
    assert agent.handoffs() == []


def test_a_yes_to_a_person_confirms_no_write(open_shop):
    shop = open_shop("memory")
    agent = shop.agent(tools=[shop.tool(confirm=True)], gated=False)
    assert shop.say(agent, "A1 5")["confirmation"]
    agent.take("t", "sam")
    assert shop.say(agent, "Yes")["route"] == "human" and shop.refunds == []


@pytest.mark.parametrize("handing_back", [False, True])
def test_a_handoff_that_a_crash_cut_short_is_finished(url_shop, handing_back):
    dying = url_shop.agent()
    url_shop.say(dying, "A1 5")
    if handing_back:
        dying.hand_off("t")
    intercept(dying, **{"after" if handing_back else "before": Fault("save", Crash())})
    with pytest.raises(Crash):
        (dying.hand_back if handing_back else dying.hand_off)("t")
    agent = url_shop.agent()
    agent.notify(lambda notification: None)
    expected = ("bot", "closed") if handing_back else ("human", "waiting")
    until(lambda: (agent.read_thread("t")["handler"], agent.get_handoff("t")["status"]) == expected)


def test_bad_input_is_named(make_agent):
    agent = make_agent(["Hello."])
    agent.run("Hi", thread_id="t")
    calls = {
        "no thread": lambda: agent.hand_off("other"),
        "empty": lambda: agent.post("t", " ", author="sam"),
        "author": lambda: agent.post("t", "Hi", author=None),
        "reason": lambda: agent.hand_off("t", "x" * 3000),
        "status": lambda: agent.handoffs("all"),
        "after": lambda: agent.handoffs(after="nonsense"),
        "limit": lambda: agent.handoffs(limit=0),
    }
    for cause, call in calls.items():
        with pytest.raises(InputError, match=cause):
            call()
