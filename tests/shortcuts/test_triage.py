import json

import pytest

from snowland_agent_base import BaseAgent, ConfigurationError, Scenario, Triage
from snowland_agent_base.testing import FakeChatModel

from .conftest import ORDER_ID, lookup, refunding


def light(*replies):
    return FakeChatModel([json.dumps(reply) if isinstance(reply, dict) else reply for reply in replies])


def chooses(scenario, **slots):
    return {"route": "scenario", "scenario": scenario, "slots": slots}


@pytest.fixture
def triaged(build, shop):
    def triaged(*replies, rules=None, **options):
        agent = build(BaseAgent, ["main"], tools=shop.tools)
        agent.add_rule([Triage(light(*replies), **options), *(rules or (lookup(), refunding()))])
        return agent

    return triaged


def test_one_light_call_picks_a_scenario_with_its_slots(shop_agent, ask):
    llm = light(chooses("weather", city="paris"))
    weather = Scenario("weather", description="Forecasts", slots=["city"], answer="Sunny in {city}.")
    result = ask(shop_agent(Triage(llm, instructions="Be brief."), weather), "Umbrella for Paris?")
    assert (result["answer"], result["route"], result["usage"]["model_calls"]) == (
        "Sunny in Paris.",
        "triage",
        1,
    )
    assert all(part in llm.requests[0][0].content for part in ("Forecasts", "city", "Be brief."))


def test_a_direct_reply_is_streamed_as_text_alone(shop_agent, watch):
    llm = light('<think>{"route": "model"}</think>```json\n{"route": "reply", "reply": "不客气"}\n```')
    events, result = watch(shop_agent(Triage(llm), system_prompt="You are Bo."), "谢谢")
    assert (result["answer"], result["route"]) == ("不客气", "triage")
    assert "".join(event["text"] for event in events if event["type"] == "token") == "不客气"
    assert "You are Bo." in llm.requests[0][0].content


def test_it_is_not_asked_when_a_trigger_matches_or_a_slot_is_given(triaged):
    agent = triaged(chooses("lookup"))
    said = [agent.run(text, thread_id="t")["answer"] for text in ("my parcel?", "A1001", "where is A1002")]
    assert said == ["Which order?", "A1001 is shipped.", "A1002 is shipped."]


@pytest.mark.parametrize(
    "reply",
    [
        {"route": "model", "scenario": "lookup", "reply": "Hm."},
        chooses("nothing"),
        {"route": ["x"], "scenario": {"a": 1}},
        {"route": "reply", "reply": " "},
        {"route": "reply", "reply": "<your reply>"},
        {},
    ],
)
def test_anything_else_goes_to_the_main_model(triaged, reply):
    result = triaged(reply).run("hm")
    assert (result["answer"], result["route"], result["usage"]["model_calls"]) == ("main", "model", 2)


@pytest.mark.parametrize(
    "reply", ["no idea", '{"route": "scenario", "scenario": "look', TimeoutError("slow")]
)
def test_a_failing_light_model_is_named_and_skipped(triaged, reply):
    result = triaged(reply).run("hm")
    assert (result["answer"], result["success"]) == ("main", True)
    assert result["degraded"][0]["error"].startswith("triage:")


def test_direct_replies_can_be_turned_off(triaged):
    assert triaged({"route": "reply", "reply": "Hi"}, direct_replies=False).run("hi")["answer"] == "main"


@pytest.mark.parametrize("value", ["A1234", "money", ["A1234"], None])
def test_a_value_that_the_customer_did_not_write_or_that_does_not_fit_is_asked_for(triaged, shop, value):
    assert (
        triaged(chooses("refunding", order_id=value, amount=9)).run("money back")["answer"] == "Which order?"
    )
    assert not shop.calls


def test_values_come_from_earlier_messages_too_and_numbers_as_written(triaged, shop):
    scenario = refunding(slots={"order_id": ORDER_ID, "amount": None})
    agent = triaged(chooses("refunding", order_id="A1001", amount=12.5), rules=[lookup(), scenario])
    agent.run("where is A1001", thread_id="t")
    assert agent.run("give me 12.50 back", thread_id="t")["answer"].startswith("Refunded 12.50 for A1001")


def test_it_may_not_drop_one_of_two_orders_nor_fill_a_slot_of_the_context(triaged):
    assert triaged(chooses("lookup", order_id="A1001")).run("A1001 and A1002?")["answer"] == "main"
    plan = Scenario("plan", description="Plans", slots={"account": {"context": "id"}}, answer="{account}")
    agent = triaged(chooses("plan", account="bob"), rules=[plan])
    assert agent.run("the plan of bob", context={"id": "ann"})["answer"] == "ann"


def test_it_needs_a_model():
    with pytest.raises(ConfigurationError, match="chat model"):
        Triage("qwen-turbo")
