import random

import pytest

from snowland_agent_base import (
    AgentAction,
    BaseAgent,
    ConfigurationError,
    KnowledgeBase,
    Middleware,
    PerceptionLayer,
    Rule,
    Scenario,
    Triage,
    skill,
)
from snowland_agent_base.testing import FakeChatModel, tool_call

from .conftest import ORDER_ID, lookup, refunding


@pytest.fixture
def agent_with(build, shop):
    """For matching, which is the same code on both agents."""

    def agent_with(*rules, **options):
        agent = build(BaseAgent, FakeChatModel(lambda messages: "model"), tools=shop.tools, **options)
        agent.add_rule(rules)
        return agent

    return agent_with


def answers(agent, *texts, **options):
    return [agent.run(text, thread_id="t", **options)["answer"] for text in texts]


def test_a_chain_uses_earlier_results_and_calls_no_model(shop_agent, shop, ask):
    steps = [{"tool": "get_order", "name": "order"}, ("track", {"code": "{order.parcels[0].code}"})]
    agent = shop_agent(lookup(steps=steps, answer="{order_id} (${order.total:.2f}) is {track}."))
    result = ask(agent, "Where is A1001?")
    assert (result["answer"], result["route"]) == ("A1001 ($39.50) is in Leeds.", "scenario")
    assert result["usage"]["model_calls"] == 0
    assert shop.calls == [("get_order", "A1001"), ("track", "P-A1001")]


def test_missing_slots_are_asked_for_in_turn_and_in_the_users_language(shop_agent, shop, ask):
    agent = shop_agent(refunding())
    said = [ask(agent, text, thread_id="t")["answer"] for text in ("我要退款谢谢", "是Ａ１００１", "12.50元")]
    assert said == ["请问订单号是多少？", "How much of A1001?", "Refunded 12.50 for A1001; in Leeds."]
    assert shop.calls[0] == ("refund", "A1001", 12.5)


def test_a_question_is_remembered_in_a_history_without_a_thread(shop_agent, shop, ask):
    agent, history = shop_agent(lookup(), refunding()), None
    for text in ("refund please", "A1001", "5"):
        history = ask(agent, text, history=history)["messages"]
    assert shop.calls[0] == ("refund", "A1001", 5)


def test_a_question_belongs_to_its_conversation(agent_with, shop):
    agent = agent_with(lookup())
    agent.run("where is my order", thread_id="t")
    assert agent.run("A1001", thread_id="other")["route"] == "model"
    replaced = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Cancel which?"}]
    assert agent.run("A1001", thread_id="t", history=replaced)["route"] == "model"
    assert not shop.calls


@pytest.mark.parametrize(
    "reply",
    ["A1001", "it's A1001, thanks", "Order no. A1001", "订单号是A1001", "#A1001", "where is A1001 then"],
)
def test_a_reply_that_gives_the_value_goes_on(agent_with, shop, reply):
    answers(agent_with(lookup()), "where is my order", reply)
    assert shop.calls == [("get_order", "A1001")]


@pytest.mark.parametrize(
    "reply", ["do you sell hats?", "never mind", "cancel A1001", "not A1001", "A1001不要了", "A1001 or A1002"]
)
def test_the_customer_may_change_the_subject_and_the_question_then_lapses(agent_with, shop, reply):
    assert answers(agent_with(lookup()), "where is my order", reply, "A1003")[1:] == ["model", "model"]
    assert not shop.calls


def test_another_scenario_takes_over_and_an_faq_leaves_the_question_open(agent_with, shop):
    agent, faqs = agent_with(lookup(), refunding()), KnowledgeBase()
    faqs.add_faq("When are you open?", "Always.")
    agent.set_knowledge_base(faqs)
    said = answers(agent, "where is my order", "refund A1001", "when are you open", "5")
    assert said == ["Which order?", "How much of A1001?", "Always.", "Refunded 5 for A1001; in Leeds."]


def test_a_value_can_be_corrected_but_a_new_request_starts_afresh(agent_with, shop):
    slots = {"order_id": ORDER_ID, "amount": r"\d+", "reason": {"ask": "Why?"}}
    agent = agent_with(refunding(slots=slots))
    said = answers(agent, "refund A1001", "sorry, A1002", "5", "refund A1003", "7", "it broke")
    assert said[2:5] == ["Why?", "Could you tell me the amount?", "Why?"]
    assert shop.calls[0] == ("refund", "A1003", 7)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [("12 Baker Street", "To 12 Baker Street."), ("北京市朝阳区", "To 北京市朝阳区.")]
    + [(text, "model") for text in ("what do you charge?", "never mind", "算了", "I want a hat", "hello")],
)
def test_a_free_slot_takes_the_whole_reply_unless_it_asks_or_withdraws(agent_with, reply, answer):
    agent = agent_with(Scenario("move", keywords="moved", slots=["address"], answer="To {address}."))
    assert answers(agent, "I moved", reply) == ["Could you tell me the address?", answer]


@pytest.mark.parametrize(
    "text",
    [
        "I don't want a refund for A1001 of 5",
        "no refund for A1001 of 5 please",
        "A1001不要退款5元",
        "别给A1001退款5元",
        "A1001的5元退款就不用了",
        "I didn't ask for a refund of 5 on A1001",
        "A1001我不打算退款5元",
        "我没说要退款A1001 5元",
        "请勿退款A1001 5元",
        "cancel the refund of 5 for A1001",
        "A1001取消退款5元",
        "refund 5 on my order, but not A1001",
        "退款5元，不是A1001",
        "prerefunded A1001 5",
        "refund 5 for A1001 and A1002",
        "what is the refund policy for A1001 at 5",
    ],
)
def test_what_would_take_a_guess_goes_to_the_model(agent_with, shop, text):
    assert agent_with(refunding(exclude=["policy"])).run(text)["route"] == "model"
    assert not shop.calls


@pytest.mark.parametrize(
    "text",
    ["refund 5 for A10012", "refund 5 for XA1001", "refund 5 for A1001-B"]
    + [f"refund A1001 {amount}" for amount in ("1.250", "-5", "50%", "5 or 6", "50分")],
)
def test_a_part_of_a_word_or_number_is_no_value(agent_with, shop, text):
    assert agent_with(refunding()).run(text)["answer"] in ("Which order?", "How much of A1001?")
    assert not shop.calls


@pytest.mark.parametrize(
    "text",
    ["退款A1001，20元", "I don't like it, refund 20 on A1001", "质量不好退款20 A1001", "能不能退款 A1001 20"],
)
def test_a_negation_of_something_else_does_not_stop_it(agent_with, shop, text):
    agent_with(refunding()).run(text)
    assert shop.calls[0] == ("refund", "A1001", 20)


def test_an_intents_keyword_is_negated_like_a_scenarios_own(agent_with, shop):
    perception = PerceptionLayer(False, intent_keywords={"refund": ["refund", "退款"]})
    agent = agent_with(refunding(keywords=None, intent="refund"), perception=perception)
    declined = ("I don't want a refund of 5 for A1001", "A1001不要退款5元", "cancel my refund of 5 for A1001")
    assert [agent.run(text)["route"] for text in declined] == ["model"] * 3
    assert not shop.calls
    assert agent.run("refund 5 for A1001")["route"] == "scenario"


@pytest.mark.parametrize("trigger", [{"keywords": ["refund", "退款"]}, {"intent": "refund"}])
def test_a_reply_that_withdraws_or_names_another_order_is_no_reason(agent_with, trigger):
    scenario = Scenario("back", **trigger, slots={"order_id": ORDER_ID, "reason": None}, answer="{reason}")
    perception = PerceptionLayer(False, intent_keywords={"refund": ["refund", "退款"]})
    agent = agent_with(scenario, perception=perception)
    refusals = ["do not refund", "cancel the refund", "no, don't", "stop please", "wrong order, it is A1002"]
    refusals += ["不想退了", "我不退款了", "别退了", "取消退款", "取消吧"]
    for reply in [*refusals, "A1001 was not sealed", "不想要了", "不亮了"]:
        agent.run("refund A1001", thread_id=reply)
        assert agent.run(reply, thread_id=reply)["answer"] == ("model" if reply in refusals else reply)


@pytest.mark.parametrize("reply", ["A1001 thanks", "A1001 谢谢"])
def test_thanks_beside_a_value_withdraws_nothing(agent_with, shop, reply):
    answers(agent_with(lookup()), "where is it", reply)
    assert shop.calls == [("get_order", "A1001")]


def test_a_pattern_may_expect_a_unit(agent_with):
    agent = agent_with(Scenario("off", keywords="off", slots={"share": r"(\d+) percent"}, answer="{share}"))
    assert agent.run("take 15 percent off")["answer"] == "15"


def test_cancel_undoes_nothing_in_a_scenario_for_cancelling(agent_with):
    agent = agent_with(Scenario("end", keywords=["cancel", "subscription", "取消", "订阅"], answer="Ended."))
    assert answers(agent, "cancel my subscription", "取消订阅") == ["Ended."] * 2


def test_two_slots_of_one_kind_are_filled_by_groups_or_by_asking(agent_with):
    slots = {"source": r"\d{4}", "target": r"\d{4}"}
    regex = [r"from (?P<source>\d{4}) to (?P<target>\d{4})", "transfer"]
    agent = agent_with(Scenario("move", regex=regex, slots=slots, answer="{source}>{target}"))
    said = answers(agent, "From 1111 to 2222", "transfer 3333", "transfer", "4444", "5555")
    assert (said[0], said[1], said[4]) == ("1111>2222", "model", "4444>5555")


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        (r"order (\d+)", "get order 77 of 2", "77"),
        (r"(ORD|INV)-\d+", "get INV-7", "INV-7"),
        (r"(A|B)\d+", "get B7", "B7"),
        (r"size (?P<value>\w+)", "get size XL", "XL"),
        (["Large", "small"], "get a LARGE one", "Large"),
    ],
)
def test_patterns_give_the_value_that_their_author_meant(agent_with, pattern, text, value):
    assert (
        agent_with(Scenario("s", keywords="get", slots={"x": pattern}, answer="{x}")).run(text)["answer"]
        == value
    )


def test_an_intent_triggers_and_an_entity_fills(agent_with):
    perception = PerceptionLayer(False, {"status": ["shipped"]}, patterns={"ORDER": r"\b[A-Z]\d{4}\b"})
    agent = agent_with(
        lookup(keywords=None, intent="status", slots={"order_id": "ORDER"}), perception=perception
    )
    assert answers(agent, "Has A1001 shipped?", "shipped?", "A1002")[::2] == [
        "A1001 is shipped.",
        "A1002 is shipped.",
    ]


def test_the_message_beats_the_context_and_a_variable_which_a_stray_number_never_falls_back_on(agent_with):
    agent = agent_with(lookup(slots={"order_id": ORDER_ID | {"context": "page.order", "variable": "order"}}))
    said = answers(
        agent, "where is it", "where is A1002", "where is order 99", context={"page": {"order": "A1001"}}
    )
    assert said == ["A1001 is shipped.", "A1002 is shipped.", "model"]
    assert answers(agent, "where is it now") == ["A1002 is shipped."]
    assert agent.run("where is it now")["answer"] == "Which order?"


def test_a_slot_of_the_context_alone_is_never_the_customers_to_fill(agent_with):
    scenario = Scenario(
        "s", regex=r"plan( of (?P<account>\w+))?", slots={"account": {"context": "id"}}, answer="{account}"
    )
    assert agent_with(scenario).run("plan of bob", context={"id": "ann"})["answer"] == "ann"
    assert agent_with(scenario).run("plan of bob")["route"] == "model"


def test_a_customers_text_is_never_expanded(agent_with, shop):
    steps = [("track", {"code": "<{note}>"})]
    agent = agent_with(Scenario("s", keywords="note", slots=["note"], steps=steps, answer="{{ <{note}> }}"))
    pieces, chance = (
        ["{context.key}", "{note}", "{", "}", "{0}", "$note", "%s", "\\1", "{{", "x"],
        random.Random(1),
    )
    for _ in range(50):
        text = "".join(chance.choices(pieces, k=4))
        assert answers(agent, "note", text, context={"key": "secret"})[1] == f"{{ <{text}> }}"
        assert shop.calls[-1] == ("track", f"<{text}>")


def test_with_no_template_the_model_words_the_answer(shop_agent, ask):
    agent = shop_agent(lookup(answer=None), replies=["On its way."])
    result = ask(agent, "where is A1001")
    assert (result["answer"], result["route"], result["usage"]["model_calls"]) == (
        "On its way.",
        "scenario",
        1,
    )
    assert "shipped" in agent.llm.requests[0][-1].content


def test_a_failed_step_goes_to_the_model_with_what_was_learned(shop_agent, shop, ask):
    steps = [("track", {"code": "X"}), "get_order", ("refund", {"order_id": "{order_id}", "amount": 1})]
    agent = shop_agent(lookup(steps=steps, answer="Done."), replies=["I cannot find it."])
    assert ask(agent, "where is A0000")["answer"] == "I cannot find it."
    prompt = str(agent.llm.requests[0])
    assert "in Leeds" in prompt and "no such order" in prompt
    assert [call[0] for call in shop.calls] == ["track", "get_order"]


@pytest.mark.parametrize(
    "answer", ["Due {order.eta}", "{order.nothing}", "{order.parcels[3]}", "{order.__class__}"]
)
def test_a_result_that_lacks_a_value_goes_to_the_model(agent_with, answer):
    assert agent_with(lookup(answer=answer)).run("where is A1001")["answer"] == "model"


def test_functions_may_give_the_arguments_and_the_answer(agent_with):
    steps = [{"tool": "track", "tool_input": lambda values: {"code": values["order_id"].lower()}}]
    agent = agent_with(lookup(steps=steps, answer=lambda values: f"{values['language']} {values['track']}"))
    result = agent.run("A1001到哪了")
    assert (result["answer"], result["steps"][0]["action"]["tool_input"]) == (
        "zh in Leeds",
        {"code": "a1001"},
    )
    broken = agent_with(lookup(answer=lambda values: values["nothing"])).run("where is A1001")
    assert (broken["answer"], broken["degraded"][0]["layer"]) == ("model", "decision")


def test_a_result_in_json_text_can_be_looked_into(agent_with):
    agent = agent_with(Scenario("s", keywords="tags", steps=["tags"], answer="{tags.all}"))
    agent.register_tool("tags", lambda: '{"all": ["a", "b"]}')
    assert agent.run("tags")["answer"] == "a, b"


def test_a_tool_of_an_inactive_skill_runs_and_its_skill_stays_for_the_model(make_agent, shop, ask):
    orders = skill("orders", "Zebras", "Be kind.", tools={each.name: each for each in shop.tools})
    agent = make_agent([tool_call("track", code="P"), "Leeds."], skills=[orders])
    agent.add_rule(lookup())
    assert ask(agent, "where is A1001", thread_id="t")["skills"] == ["orders"]
    assert ask(agent, "and the parcel?", thread_id="t")["steps"][0]["observation"]["success"]


def test_a_rule_comes_before_a_scenario_whatever_the_order_of_adding(agent_with):
    agent = agent_with(lookup(), Rule("closed", lambda text, ctx: True, AgentAction(final_answer="Closed.")))
    assert agent.run("where is A1001")["route"] == "rule"


def test_an_answer_tells_what_ran_when_middleware_changed_it(agent_with):
    class Cap(Middleware):
        async def tool(self, run, call, proceed):
            capped = call.tool_input | {"amount": 10} if call.name == "refund" else call.tool_input
            return await proceed(call.replace(tool_input=capped))

    assert agent_with(refunding()).use(Cap()).run("refund 500 A1001")["answer"].startswith("Refunded 10 for")


def test_the_longest_message_is_handled(agent_with):
    assert agent_with(refunding()).run("refund A1001 5 " * 2000)["route"] == "model"


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        (
            {"answer": "{orderid}"},
            "answer: there is no slot or earlier step 'orderid'. Did you mean 'order_id'",
        ),
        ({"steps": [("track", {"code": "{later}"}), {"tool": "get_order", "name": "later"}]}, "steps.1"),
        ({"answer": "{order_id"}, "not a valid template"),
        ({"answer": "{order_id:>999999999}"}, "not of the form"),
        ({"answer": "{{ order_id }}"}, "as {order_id}"),
        ({"answer": "$order_id"}, "as {order_id}"),
        ({"answer": {"fr": "x"}}, "no key 'fr'"),
        ({"answer": None, "steps": None}, "needs `steps`"),
        ({"keywords": None}, "needs an `intent`"),
        ({"regex": "("}, "not a valid regex"),
        ({"regex": "\bx"}, "backspace"),
        ({"slots": {"order_id": {"patern": "x"}}}, "Did you mean 'pattern'"),
        ({"slots": ["order_id", "user_id"]}, "built in"),
        ({"steps": ["get_order", "get_order"]}, "another `name`"),
        ({"steps": [{"name": "order"}]}, "needs a `tool`"),
        ({"cache_ttl": "soon"}, "number of seconds"),
    ],
)
def test_a_faulty_scenario_fails_when_it_is_made(changes, problem):
    with pytest.raises(ConfigurationError, match="Scenario 'lookup'") as error:
        lookup(**changes)
    assert problem in str(error.value)


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ([lookup(steps=["get_ordr"], answer=None)], "no tool 'get_ordr'. Did you mean 'get_order'"),
        ([lookup(steps=[("track", {"cod": "x"})], answer=None)], "Did you mean 'code'"),
        ([lookup(steps=["track"], answer=None)], "track needs 'code'"),
        ([lookup(intent="status")], "no intent"),
        ([lookup(slots={"order_id": "ORDER"})], "no entity"),
        ([lookup(keywords=None, description="Orders")], "nothing can start it"),
        ([lookup(), lookup()], "another scenario has this name"),
        ([refunding(cache_ttl=5)], "refund may write"),
        ([Triage(FakeChatModel()), Triage(FakeChatModel())], "only one"),
    ],
)
def test_a_scenario_that_does_not_fit_its_agent_fails_before_any_request(agent_with, rules, problem):
    agent = agent_with(*rules, perception=PerceptionLayer(False))
    for _ in range(2):
        with pytest.raises(ConfigurationError, match=problem):
            agent.run("hello")
    assert not agent.llm.requests


@pytest.mark.parametrize(
    ("slot", "question"),
    [
        ("order_id", "请提供订单号。"),
        ("refundAmount", "请提供退款金额。"),
        ("new_phone_number", "请提供新电话号码。"),
        ("name", "请提供姓名。"),
        ("product_name", "请提供商品名称。"),
        ("会员ID", "请提供会员ID。"),
        ("loyalty_card", "请提供以下信息：loyalty card。"),
    ],
)
def test_the_usual_question_is_in_chinese_for_a_chinese_customer(shop_agent, slot, question):
    agent = shop_agent(Scenario("s", keywords="办理", slots={slot: r"A\d+"}, answer="好的。"))
    asked = agent.run("我要办理")
    assert asked["answer"] == question
    assert agent.run("A1001", history=asked["messages"])["answer"] == "好的。"
