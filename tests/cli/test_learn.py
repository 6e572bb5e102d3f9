"""`snowland learn` and `snowland replay`, and the routines in `snowland explain`."""

import csv
import json
import sys
from pathlib import Path

import openpyxl
import pytest

from snowland_agent_base import KnowledgeBase, PerceptionLayer
from tests.learning.shop import CANCELLING, TRACKING, traffic

SHOP = """
from snowland_agent_base import AgentAction, Apprentice, BaseAgent, Rule, Tool
from snowland_agent_base.testing import FakeChatModel

def never(order_id: str):
    raise SystemExit("a tool ran")

def build(ledger="sqlite:///lessons.db"):
    tools = [Tool("get_order", never, effect="read"), Tool("cancel_order", never, effect="write")]
    agent = BaseAgent(FakeChatModel(), tools=tools, use_perception=False)
    agent.add_rule(Apprentice(ledger=ledger))
    agent.add_rule(Rule("no", lambda text, ctx: "Please cancel" in text, AgentAction(final_answer="No.")))
    return agent

def forgetful():
    return build(None)
"""
HOURS = ["What are your opening hours?", "opening hours please", "Tell me your opening hours"]
INVOICES = ["怎么开发票", "发票怎么开", "请问怎么开发票呢"]
ANSWERS = {**dict.fromkeys(HOURS, "We open at 9:00, daily."), **dict.fromkeys(INVOICES, "请在订单页申请。")}


@pytest.fixture
def shop(snowland):
    Path("taught_shop.py").write_text(SHOP, encoding="utf-8")
    yield "taught_shop:build"
    sys.modules.pop("taught_shop", None)


def write_calls(name, count, seed=0):
    lines = []
    for text, user_id in traffic(count, [TRACKING[0], TRACKING[3], TRACKING[0], *CANCELLING], seed):
        order = next(word.strip("?") for word in text.split() if word[1:2].isdigit())
        tool = "cancel_order" if "ancel" in text else "get_order"
        function = {"name": tool, "arguments": json.dumps({"order_id": order})}
        messages = [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": [{"type": "text", "text": text}]},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": '{"status": "shipped"}'},
            {"role": "assistant", "content": f"Order {order}: shipped."},
        ]
        lines.append(json.dumps({"user_id": user_id, "messages": messages}))
    Path(name).write_text("\n".join(lines), encoding="utf-8")


def test_logs_with_calls_seed_the_apprentice_and_replay_shows_where_it_differs(snowland, shop):
    write_calls("old.jsonl", 50)
    for _ in range(2):  # The second time adds nothing.
        outcome = snowland("learn", "old.jsonl", "--agent", shop, "--json")
        (routine,) = json.loads(outcome.out)["routines"]
        assert (routine["tool"], routine["state"], routine["lessons"]) == ("get_order", "active", 30)
    assert routine["proposed_template"] == {"en": "Order {order_id}: {result.status}."}
    assert "Learning: 50/50" in outcome.err

    explained = snowland("explain", shop, "Where is my order B1234?").out
    assert "Winner     learned" in explained
    assert routine["id"] in explained.partition("Routines")[2]

    write_calls("new.jsonl", 10, seed=1)
    report = json.loads(snowland("replay", shop, "new.jsonl", "--json").out)
    tallies = [(rule["route"], rule["taken"], rule["agrees"], rule["differs"]) for rule in report["rules"]]
    assert tallies == [("learned", 6, 6, 0), ("rule", 2, 0, 2)]
    printed = snowland("replay", shop, "new.jsonl").out
    assert "8 of 10 messages" in printed
    assert "new.jsonl, line 5" in printed
    assert "Logged     cancel_order" in printed


def test_lessons_that_would_be_lost_are_refused(snowland, shop):
    write_calls("old.jsonl", 2)
    outcome = snowland("learn", "old.jsonl", "--agent", "taught_shop:forgetful")
    assert outcome.code == 1
    assert "in memory" in outcome.err


def by_message(header=("conversation_id", "role", "content"), roles=("user", "assistant")):
    rows = [header]
    for number, (question, answer) in enumerate(ANSWERS.items()):
        rows += [(number, roles[0], question), (number, roles[1], answer)]
    return rows


def as_csv(rows, encoding="utf-8", delimiter=","):
    with open("log.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return "log.csv"


def as_xlsx(rows):
    workbook = openpyxl.Workbook()
    for row in [("Chats of May",), (), *rows]:
        workbook.active.append(row)
    workbook.save("log.xlsx")
    return "log.xlsx"


def as_lines(wrap):
    pairs = (
        [{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in ANSWERS.items()
    )
    Path("log.jsonl").write_text("\r\n".join(json.dumps(wrap(pair)) for pair in pairs), "utf-8-sig")
    return "log.jsonl"


def latest_first():
    header, *rows = by_message()
    timed = [(*row, f"2025/5/1 9:{minute:02}") for minute, row in enumerate(rows)]
    return as_csv([(*header, "Sent at"), *reversed(timed)])


FORMS = {
    "csv": lambda: as_csv(by_message()),
    "gbk": lambda: as_csv(by_message(("会话ID", "发送方", "消息内容"), ("访客", "客服01")), "gbk", ";"),
    "merged cells": lambda: as_xlsx([(None, *r[1:]) if r[1] == "assistant" else r for r in by_message()]),
    "no ids": lambda: as_csv([row[1:] for row in by_message(roles=("Customer", "Agent"))], "utf-16", "\t"),
    "pairs": lambda: as_xlsx([("Question", "Reply"), *ANSWERS.items()]),
    "latest first": latest_first,
    "messages": lambda: as_lines(lambda pair: {"messages": pair}),
    "bare lists": lambda: as_lines(list),
}


@pytest.mark.parametrize("form", FORMS)
def test_logs_without_calls_become_drafts_that_the_agent_can_load(snowland, form):
    outcome = snowland("learn", FORMS[form](), "--json")
    groups = json.loads(outcome.out)["groups"]
    assert sorted(sorted(group["examples"]) for group in groups) == sorted([sorted(HOURS), sorted(INVOICES)])
    knowledge = KnowledgeBase()
    knowledge.load("learned/faqs.yaml")
    assert {question: knowledge.answer(question)["answer"] for question in ANSWERS} == ANSWERS


def test_drafts_hold_no_personal_answer_and_are_never_overwritten(snowland):
    names = ["Ann", "Bob", "Cy"]
    rows = [(f"Where is order A100{n}?", f"{name}, your order has shipped.") for n, name in enumerate(names)]
    rows += [("Track my parcel", f"{name}, your parcel is in the van today.") for name in names]
    assert "2 groups" in snowland("learn", as_csv([("question", "answer"), *rows])).out
    assert not Path("learned/faqs.yaml").exists()
    assert "A1001" not in Path("learned/intents.yaml").read_text("utf-8")
    assert len(PerceptionLayer(intents="learned/intents.yaml").intent_names) == 2
    assert "exists already" in snowland("learn", "log.csv").err


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "empty"),
        ("price,size\n1,2", "line 1: expected `messages`"),
        ("role,content\nuser,hi\nAlice,hello", "line 3: the role 'Alice'"),
        ("role,content\nassistant,hello", "no message from a customer"),
        ('{"messages": [{"role": "user", "content": "hi"}]}\n{"messages": [', "line 2: not valid JSON"),
        ('{"messages": [{"role": "user", "content": "hi"}]}\n{"messages": 3}', "line 2: expected `messages`"),
        ('{"messages": [{"role": "assistant", "tool_calls": [3]}]}', "line 1: a tool call needs"),
    ],
)
def test_a_bad_log_is_named_with_its_line(snowland, content, problem):
    Path("log.txt").write_text(content, encoding="utf-8")
    outcome = snowland("learn", "log.txt")
    assert outcome.code == 1
    assert problem in outcome.err
