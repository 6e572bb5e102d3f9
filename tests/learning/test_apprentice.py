"""What the apprentice takes over, and what it leaves to the model."""

import random

import pytest
from langchain_core.messages import ToolMessage

from snowland_agent_base import Apprentice, BaseAgent, ConfigurationError, InputError, KnowledgeBase, Tool
from snowland_agent_base.testing import FakeChatModel, FakeEmbeddings, tool_call
from tests.learning.shop import CANCELLING, SHIPPING, TOOLS, TRACKING, Teacher, get_order, traffic
from tests.support.conditions import until


def calls(result):
    return [(s["action"]["tool"], s["action"]["tool_input"]) for s in result["steps"] if s["observation"]]


def scripted(decide, answer="Here you are."):
    """A teacher whose first decision is `decide(text)`."""
    teacher = Teacher()
    teacher.model = FakeChatModel(lambda m: answer if isinstance(m[-1], ToolMessage) else decide(m[-1].text))
    return teacher


def test_it_takes_a_lookup_over_and_the_model_words_the_answer(school, agent_class, ask):
    result = ask(school(64, agent_class).agent, "Where is my order B7312?")
    assert result["route"] == "learned"
    assert calls(result) == [("get_order", {"order_id": "B7312"})]
    assert result["answer"] == "Order B7312 is on its way to City312ville."
    assert result["usage"]["model_calls"] == 1


@pytest.mark.parametrize("embedding", [None, FakeEmbeddings()], ids=["words", "embedding"])
def test_arguments_come_from_the_message_the_context_or_a_constant(school, embedding):
    made = school(embedding=embedding)
    made.agent.llm = FakeChatModel(lambda messages: "Here you are.")
    for text, call in {
        "我的订单Ｂ７３１２到哪了": ("get_order", {"order_id": "B7312"}),
        "where is my order b7312": ("get_order", {"order_id": "B7312"}),
        "How much is shipping?": ("get_policy", {"topic": "shipping"}),
        "Show my points": ("get_points", {"member": "zoe"}),
    }.items():
        result = made.agent.run(text, context={"member": "zoe"})
        assert (result["route"], calls(result)) == ("learned", [call])
    made.apprentice.study()
    routine = made.routine("get_order")
    assert routine["calls"] == ["get_order(order_id=<message.a9>)"]
    assert (routine["state"], routine["calls_saved"]) == ("active", 2)
    assert routine["agreement"] >= 0.95
    assert routine["coverage"] == pytest.approx(5 / 16, abs=0.03)
    assert "我的订单A0000到哪了" in routine["examples"]


def test_it_stands_back_from_what_no_routine_covers_whole(school):
    made = school()
    for text in [
        "Cancel my order A1234",
        "Where is my order A1234? Also, how much is shipping?",
        "Where is my order A1234? If it has not shipped, refund it",
        "Where is my order A1234? This is unacceptable",
        "Where is my order A1234? Let me talk to a human",
        "Where is my order A1234 and A4321?",
        "Where is my order?",
        "Where is my refund for order A1234?",
        "I never placed order A1234",
        "Who invented the kettle A1234?",
        "Show my points",  # There is no member in the context.
        "Where is my order A1234? " + "la " * 500,
    ]:
        assert made.route(text) == "model", text


def test_it_waits_for_evidence_from_several_customers(school):
    made = school(0)
    made.teach(traffic(10, TRACKING))
    assert made.route("Where is my order A1234?") == "model"
    assert made.routine("get_order")["state"] == "learning"
    made.teach((text, "one-customer") for text, _ in traffic(60, SHIPPING))
    assert [routine["tool"] for routine in made.apprentice.routines()] == ["get_order"]


def test_a_decision_that_the_model_makes_unevenly_is_not_carried_by_a_steady_one(school):
    chance = random.Random(1)

    def decide(text):
        if "shipping" in text:
            return tool_call("get_policy", topic="shipping" if chance.random() < 0.8 else "returns")
        return tool_call("get_order", order_id=text[-6:-1])

    made = school(0, teacher=scripted(decide))
    made.teach(traffic(300, [TRACKING[0], TRACKING[3], SHIPPING[0]]))
    assert made.route("Where is my order A1234?") == "learned"
    assert made.route(SHIPPING[0]) == "model"


@pytest.mark.parametrize("effect", ["write", "idempotent", None, "approval"])
def test_it_plans_nothing_but_plain_reads(school, effect):
    frob = Tool("frob", lambda order_id: "ok", effect="read" if effect == "approval" else effect)
    options = {"tools": [frob]}
    if effect == "approval":
        options |= {"approval_tools": ["frob"], "approver": lambda request: True}
    made = school(0, teacher=scripted(lambda text: tool_call("frob", order_id=text[-5:])), options=options)
    made.teach(traffic(40, CANCELLING))
    assert made.apprentice.routines() == []
    assert made.route("Cancel my order A1234") == "model"


def test_one_customers_value_is_never_used_for_another(school):
    weather = Tool("get_weather", lambda city: "sunny", effect="read")
    made = school(
        0, teacher=scripted(lambda _: tool_call("get_weather", city="Paris")), options={"tools": [weather]}
    )
    made.teach(traffic(40, ["What is the weather like today in Paris?"]))
    assert made.route("What is the weather like today in Paris?") == "learned"
    assert made.route("What is the weather like today in Rome?") == "model"
    assert made.route("What is the weather like today?") == "model"

    made = school(0, teacher=scripted(lambda _: tool_call("get_order", order_id="A1001")))
    made.teach(traffic(40, ["Where is my order?"]))
    assert made.apprentice.routines() == []


def test_a_lookup_that_always_came_after_a_check_is_not_made_without_it(school):
    made = school(0)
    checked = [
        {"role": "user", "content": "I am Ann"},
        {"role": "tool", "name": "verify_identity", "content": "Call succeeded: true"},
        {"role": "assistant", "content": "Thank you."},
    ]
    for text, user_id in traffic(40, TRACKING):
        made.agent.run(text, user_id=user_id, history=checked)
    made.apprentice.study()
    assert made.route("Where is my order A1234?", history=checked) == "learned"
    assert made.route("Where is my order A1234?") == "model"
    checked[1]["content"] = "Call failed: no such customer"
    assert made.route("Where is my order A1234?", history=checked) == "model"


def test_it_goes_on_to_a_lookup_that_always_follows(school):
    made = school(teacher=Teacher(follows_parcels=True))
    result = made.agent.run("Where is my order B7312?")
    assert calls(result) == [("get_order", {"order_id": "B7312"}), ("get_parcel", {"parcel_id": "P-7312"})]
    assert result["usage"]["model_calls"] == 1

    made.teacher.follows_parcels = False
    made.apprentice.audit = 1
    made.teach(traffic(3, TRACKING, seed=1))
    assert len(made.routine("get_order")["calls"]) == 1


def test_audits_notice_that_the_model_has_changed_its_mind(school):
    random.seed(0)
    made = school(audit=0.2)
    made.teacher.topic = "returns"
    for seed in range(1, 9):
        results = made.teach(traffic(8, SHIPPING, seed))
    assert {calls(result)[0][1]["topic"] for result in results} == {"returns"}
    assert {result["route"] for result in results} >= {"learned"}
    assert "shipping" not in str([each["calls"] for each in made.apprentice.routines()])


@pytest.mark.parametrize("change", ["persona", "tools", "model"])
def test_it_steps_back_when_the_agent_changes_until_it_has_new_evidence(school, change):
    class NewerModel(FakeChatModel):
        pass

    made = school(64)
    if change == "persona":
        made.agent.decision.system_prompt = "You are terse."
    elif change == "tools":
        made.agent.register_tool("get_stock", lambda: 3, effect="read")
    else:
        made.agent.llm = NewerModel(made.teacher.reply)
    assert made.route("Where is my order A1234?") == "model"
    assert {routine["state"] for routine in made.apprentice.routines()} == {"learning"}
    made.teach(traffic(64, seed=1))
    assert made.route("Where is my order A1234?") == "learned"


def test_an_accepted_template_needs_no_model_and_is_given_only_where_it_is_true(school):
    made = school()
    routine = made.routine("get_order")
    assert routine["proposed_template"]["en"] == "Order {order_id} is on its way to {result.city}."
    assert made.apprentice.accept_template(routine["id"])["template"] == routine["proposed_template"]

    result = made.agent.run("Where is my order B7312?")
    assert (result["answer"], result["usage"]["model_calls"]) == (
        "Order B7312 is on its way to City312ville.",
        0,
    )
    assert made.agent.run("Where is my order B7000?")["answer"] == "I am sorry, it is lost."
    asked = [{"role": "assistant", "content": "Which order shall I cancel?"}]
    assert made.agent.run("Where is my order B7312?", history=asked)["usage"]["model_calls"]

    made.apprentice.accept_template(routine["id"], {"en": "{order_id}: {result.status}"})
    assert made.agent.run("Where is my order B7000?")["answer"] == "B7000: lost"
    made.apprentice.accept_template(routine["id"], {})
    assert made.agent.run("Where is my order B7312?")["usage"]["model_calls"] == 1
    for bad in [{"en": "{password}"}, {"en": "{order_id"}, {"fr": "Oui"}, {"en": ""}, "text"]:
        with pytest.raises(InputError, match="template"):
            made.apprentice.accept_template(routine["id"], bad)


def test_a_template_does_not_answer_another_question_that_needs_the_same_lookup(school):
    def reply(messages):
        text = messages[1].text
        if not isinstance(messages[-1], ToolMessage):
            return tool_call("get_order", order_id=text[-6:-1])
        return "Sorry, I have no prices." if "cost" in text else "It is on its way."

    made = school(0)
    made.agent.llm = FakeChatModel(reply)
    made.teach(traffic(60, [TRACKING[0], TRACKING[3], "What was the cost of order {}?"]))
    made.apprentice.accept_template(made.routine("get_order")["id"])
    assert made.agent.run("Where is my order B7312?")["usage"]["model_calls"] == 0
    result = made.agent.run("What was the cost of order B7312?")
    assert (result["route"], result["answer"]) == ("learned", "Sorry, I have no prices.")


def test_an_answer_with_a_customers_own_words_is_never_proposed(school):
    made = school(0, teacher=Teacher())
    made.agent.llm = FakeChatModel(
        lambda m: (
            f"Dear {made.teacher.member}, it has shipped."
            if isinstance(m[-1], ToolMessage)
            else made.teacher.reply(m)
        )
    )
    made.teach(traffic(40, TRACKING))
    routine = made.routine("get_order")
    assert routine["proposed_template"] == {}
    with pytest.raises(InputError, match="No template has been proposed"):
        made.apprentice.accept_template(routine["id"])


def test_it_learns_which_faq_a_message_leads_to(school):
    knowledge = KnowledgeBase()
    knowledge.add_faq("When are you open?", "We are open from nine to five.")
    knowledge.add_faq("Do you wrap gifts?", "Gift wrapping is free.")
    queries = iter(f"open hours {'x' * number}" for number in range(100))
    teacher = scripted(
        lambda _: tool_call("search_knowledge_base", query=next(queries)), "Open nine to five!"
    )
    made = school(0, teacher=teacher)
    made.agent.set_knowledge_base(knowledge)
    made.teach(traffic(40, ["What are your hours?", "What time do you close?"]))
    result = made.agent.run("What time do you close?")
    assert calls(result) == [("search_knowledge_base", {"query": "When are you open?"})]

    made.apprentice.accept_template(made.routine("search_knowledge_base")["id"])
    knowledge.add_faq("When are you open?", "We are open from ten to six.")
    result = made.agent.run("What time do you close?")
    assert (result["answer"], result["usage"]["model_calls"]) == ("We are open from ten to six.", 0)


def test_it_learns_in_the_background(build):
    agent = build(BaseAgent, Teacher().model, tools=[get_order])
    agent.add_rule(Apprentice(audit=0))
    for text, user_id in traffic(40, TRACKING):
        agent.run(text, user_id=user_id)
    until(lambda: agent.run("Where is my order A1234?")["route"] == "learned")


def test_a_failing_embedding_leaves_the_turn_to_the_model(school):
    embedding = FakeEmbeddings()
    made = school(64, embedding=embedding)
    embedding.embed_documents = lambda texts: 1 / 0
    result = made.agent.run("Where is my order A1234?")
    assert (result["route"], result["success"]) == ("model", True)
    del embedding.embed_documents


@pytest.mark.parametrize(
    "options",
    [{"precision": 95}, {"precision": 1}, {"precision": "high"}, {"audit": -1}, {"embedding": "minilm"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        Apprentice(**options)


def test_it_belongs_to_one_agent(build):
    apprentice = Apprentice(background=False)
    with pytest.raises(ConfigurationError, match="add_rule"):
        apprentice.study()
    build(BaseAgent, tools=TOOLS).add_rule(apprentice)
    with pytest.raises(ConfigurationError, match="one agent"):
        build(BaseAgent).add_rule(apprentice)
