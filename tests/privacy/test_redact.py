"""`Redact`: models, embeddings, memory and logs never see a value, and tools always do."""

import json
import logging
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base import (
    BaseAgent,
    ConfigurationError,
    GraphAgent,
    Journal,
    KnowledgeBase,
    Redact,
    TokenBudget,
    Tool,
    Triage,
    VectorMemory,
    memory_tools,
)
from snowland_agent_base.core.redacting import Vault, masked
from snowland_agent_base.testing import FakeChatModel, FakeEmbeddings, tool_call

CARD = "4111 1111 1111 1111"
OTHER_CARD = "5500005555555559"


class Watched(FakeEmbeddings):
    def __init__(self):
        super().__init__()
        self.texts = []

    def embed_query(self, text):
        self.texts.append(text)
        return super().embed_query(text)

    def embed_documents(self, texts):
        self.texts += texts
        return super().embed_documents(texts)


def sent(llm):
    return str(llm.requests)


def charging(charged, **options):
    def charge(card: str):
        charged.append(card)
        return f"charged {card}; receipt sent to ann@example.com"

    return Tool("charge", charge, effect="write", **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"card {CARD} 12 25, {OTHER_CARD}.", "card [CARD] 12 25, [CARD]."),
        ("卡号６２１２ ３４５６ ７８９０ １２３２吧", "卡号[CARD]吧"),
        ("order 2024 3782-822463-10005", "order 2024 [CARD]"),
        ('{"note": "a\\n4111111111111111\\nann@example.com"}', '{"note": "a\\n[CARD]\\n[EMAIL]"}'),
        ("DE89 3704 0044 0532 0130 00 is mine, gb82west12345698765432 too", "[IBAN] is mine, [IBAN] too"),
        ("身份证11010519491231002X，电话13812345678", "身份证[CN_ID]，电话[PHONE]"),
        ("110105 19491231 002x or +86 138-1234-5678", "[CN_ID] or [PHONE]"),
        ("(415) 555-2671, 555-123-4567, +49 30 901820, 020 7946 0958", "[PHONE], [PHONE], [PHONE], [PHONE]"),
        ("座机010-62345678，邮箱a.b+c@mail.example.cn。", "座机[PHONE]，邮箱[EMAIL]。"),
        ("member M12345678", "member [MEMBER]"),
        ("A1001, #W2378156, 2024-01-15 10:30:00, $1,234,567.89, 4111111111111112, SF4152345671, a@b", None),
    ],
)
def test_values_are_found_as_people_write_them(text, expected):
    redact = Redact("card", "iban", "cn_id", "phone", "email", patterns={"member": r"M\d{8}"})
    assert masked(text, [redact]) == (expected or text)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([CARD, OTHER_CARD, "a@b.cn", "13812345678", " ", "1", "-", "好", "\\n", "["]))
)
def test_what_is_concealed_comes_back_whole(parts):
    vault = Vault([Redact()])
    assert vault.reveal(vault.conceal("".join(parts))) == "".join(parts)


def test_only_the_tool_and_the_customer_get_the_value(make_agent, watch, caplog):
    charged = []
    embedding = Watched()
    memory = VectorMemory(embedding)
    memory.add("likes tea", user_id="ann")
    replies = [
        tool_call("search_knowledge_base", query="fees for [CARD_1]"),
        tool_call("remember", fact="The user's card is [CARD_1]"),
        tool_call("charge", card="[CARD_1]"),
        "Your card [CARD_1] is on file, [EMAIL_1]",
    ]
    agent = make_agent(replies, tools=[charging(charged), *memory_tools(memory)], memory=memory)
    agent.set_knowledge_base(KnowledgeBase(embedding))
    agent.knowledge_base.add_documents("There are no fees.")
    light = FakeChatModel(['{"route": "model"}'])
    agent.add_rule(Triage(light))
    agent.use(Redact())
    journal = Journal(":memory:").attach(agent)
    agent.on(lambda event: event["type"] == "end" and int(event["result"]["answer"]))  # Its error is logged.

    with caplog.at_level(logging.DEBUG, "snowland"):
        events, result = watch(agent, f"Charge {CARD}", user_id="ann")

    assert charged == [CARD]
    assert result["answer"] == f"Your card {CARD} is on file, ann@example.com"
    tokens = [event.get("text") for event in events if event["type"] in ("token", "retract")]
    assert "".join(tokens) == result["answer"]
    others = [event for event in events if event["type"] not in ("token", "answer", "end")]
    assert len(memory.list("ann")) == 3 and "A listener failed" in caplog.text and light.requests
    for kept in (
        sent(agent.llm),
        sent(light),
        memory.list("ann"),
        embedding.texts,
        journal.entries(),
        others,
    ):
        assert "4111 " not in str(kept) and "ann@" not in str(kept)
    assert "4111 " not in caplog.text


def test_a_value_outlasts_a_pause_and_a_restart_inside_a_sub_agent(build, tmp_path):
    charged = []

    def desk(outer, inner):
        clerk = build(BaseAgent, inner, tools=[charging(charged)], approval_tools=["charge"])
        agent = build(GraphAgent, outer, checkpointer=tmp_path / "agent.db").use(Redact("card"))
        agent.add_subgraph("clerk", clerk)
        return agent, clerk

    first = desk(["OK.", tool_call("clerk", input="Use [CARD_2]")], [tool_call("charge", card="[CARD_2]")])
    first[0].run(f"I have {OTHER_CARD}", thread_id="t")
    first[0].run(f"Use {CARD} though", thread_id="t")
    second = desk(["It was [CARD_2], not [CARD_1]."], ["Used [CARD_2]."])
    assert second[0].pending_approvals()[0]["tool_input"] == {"card": CARD}
    assert second[0].resume(True, "t").output["answer"] == f"It was {CARD}, not {OTHER_CARD}."
    assert charged == [CARD]
    assert not re.search("4111 |55555", "".join(sent(agent.llm) for agent in (*first, *second)))


def test_history_and_its_summary_are_concealed(make_agent):
    charged = []
    light = FakeChatModel(lambda messages: "Their card is [CARD_1].")
    agent = make_agent([tool_call("charge", card="CARD_1"), "OK."], tools=[charging(charged)])
    agent.use(Redact("card")).use(TokenBudget(200, llm=light))
    history = [{"role": "user", "content": f"My card is {CARD}"}, {"role": "assistant", "content": "Noted."}]
    history += [{"role": role, "content": "words " * 40} for role in ("user", "assistant") * 4]
    agent.run("Charge it", history=history)
    assert charged == [CARD] and "[CARD_1]" in sent(light)
    assert "4111 " not in sent(light) + sent(agent.llm)


def test_two_cards_with_one_placeholder_are_two_writes(make_agent):
    charged = []
    agent = make_agent([tool_call("charge", card="[CARD_1]"), "OK."] * 3, tools=[charging(charged)])
    agent.use(Redact("card"))
    results = [agent.run(f"Charge {card}", user_id="ann") for card in (CARD, OTHER_CARD, CARD)]
    assert charged == [CARD, OTHER_CARD] and results[2]["confirmation"]


def test_a_placeholder_without_a_value_never_reaches_a_tool(make_agent):
    charged = []
    agent = make_agent([tool_call("charge", card="[CARD]"), "Which card?"], tools=[charging(charged)])
    result = agent.use(Redact()).run("Charge my usual card")
    assert charged == [] and "Ask the user" in result["steps"][0]["observation"]["error"]


def test_a_value_known_by_its_context_stays_hidden_without_it(make_agent):
    pins = []
    tools = {"check": lambda pin: pins.append(pin) or f"{pin} is right"}
    agent = make_agent([tool_call("check", pin="[PIN_1]"), "OK."], tools=tools)
    agent.use(Redact(patterns={"pin": r"(?<=PIN )[a-z\"]{4}"})).run('My PIN zq"x')
    assert pins == ['zq"x'] and "zq" not in json.dumps(sent(agent.llm))


@pytest.mark.parametrize(
    ("kinds", "options", "cause"),
    [
        (["ssn"], {}, "ssn"),
        ([["card"]], {}, "card"),
        ([], {"patterns": {"a": "("}}, "regular expression"),
        ([], {"patterns": {"a": "x*"}}, "empty"),
        ([], {"patterns": {"a b": "x"}}, "name"),
        ([], {"regions": ["China"]}, "China"),
    ],
)
def test_bad_options_are_named(kinds, options, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Redact(*kinds, **options)
