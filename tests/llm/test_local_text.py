"""The parts of the local adapter that need no model."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base.llm.local.choosing import choose_call
from snowland_agent_base.llm.local.conversation import Conversation
from snowland_agent_base.llm.local.output import Output

from .ways import spec

TEXT = {"type": "string"}
TOOLS = [
    spec("lookup_order", "Look up an order.", order_id=TEXT)["function"],
    spec("refund_order", "Refund an order.", order_id=TEXT)["function"],
    spec("get_balance", "The account balance.")["function"],
]
EVERY = [tool["name"] for tool in TOOLS]


def conversation(question, *made, system="Be kind."):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    for name, order in made:
        function = {"name": name, "arguments": json.dumps({"order_id": order})}
        messages.append(
            {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": "c", "content": "done"})
    return Conversation(messages, TOOLS)


@pytest.mark.parametrize(
    ("question", "made", "offered"),
    [
        ("Where is A1001?", [], EVERY),
        ("Where is order A1001?", [("lookup_order", "A1001")], []),
        ("Check order A1001 and refund it", [("lookup_order", "A1001")], ["refund_order"]),
        ("Check A1001 and A1002", [("lookup_order", "A1001")], EVERY),
        ("What is my shoe size?", [], []),
        ("我的收货地址是什么？", [], []),
        ("What is my balance?", [], EVERY),
    ],
)
def test_which_tools_are_worth_offering(question, made, offered):
    notes = "Be kind.\n\nNotes:\n- My shoe size is 42.\n- 我的收货地址是南京路。\n- The balance was 5."
    assert [
        tool["name"] for tool in conversation(question, *made, system=notes).tools_worth_offering()
    ] == offered


@pytest.mark.parametrize(
    ("question", "is_offered"),
    [
        ("Refunds?", True),
        ("And A1001?", True),
        ("My address is 120 Harbour Road.", False),
        ("Thanks!", False),
    ],
)
def test_a_skill_is_offered_once_and_its_activation_is_no_result(question, is_offered):
    tools = [spec("activate_skill", "Load a skill.", name=TEXT)["function"]]
    system = "Be kind.\n\nSkills (load one with activate_skill):\n- orders: Refund an order."
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    assert bool(Conversation(messages, tools).tools_worth_offering()) == is_offered
    function = {"name": "activate_skill", "arguments": '{"name": "orders"}'}
    messages.append({"role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": function}]})
    messages.append({"role": "tool", "tool_call_id": "c", "content": "It is active."})
    after = Conversation(messages, [*tools, *TOOLS])
    assert after.tools_worth_offering() == TOOLS and after.for_answering()[-1]["content"] == question


@pytest.mark.parametrize(
    ("question", "name", "is_allowed"),
    [
        ("Thanks. How much did I get back?", "refund_order", False),
        ("Try the refund again", "refund_order", True),
        ("Make it 20", "refund_order", True),
        ("Where is it?", "lookup_order", True),
    ],
)
def test_an_earlier_turns_call_is_repeated_only_if_asked_for(question, name, is_allowed):
    function = {"name": "refund_order", "arguments": '{"order_id": "A1001"}'}
    messages = [
        {"role": "user", "content": "Refund A1001"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": function}]},
        {"role": "tool", "tool_call_id": "c", "content": "done"},
        {"role": "user", "content": question},
    ]
    assert Conversation(messages, TOOLS).allows(name, {"order_id": "A1001"}) == is_allowed


class Writer:
    """An engine that would write `text`, from wherever the prompt has got to."""

    def __init__(self, text):
        self.text, self.written = text, 0

    def generate(self, prompt, *_):
        for character in self.text[len(prompt.partition("<tool_call>[")[2]) :]:
            self.written += 1
            yield character


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{"name": "refund_order", "arguments": {"order_id": "A1001", "x": 1}}{"',
            ("refund_order", {"order_id": "A1001"}),
        ),
        ('{"name": "get_balance", "arguments": {}}', ("get_balance", {})),
        ('{"name": "refund_order", "arguments": {"order_id": "12345"}}', None),
        ('{"name": "refund_order", "arguments": {"order_id": "A100"}}', None),
        ('{"name": "refund_order", "arguments": {"order_id": "A1001", "amount": 12', None),
        ('{"name": "unknown", "arguments": {}}', None),
        ("]</tool_call>", None),
    ],
)
def test_only_a_whole_and_grounded_call_is_believed(text, expected):
    writer = Writer(text)
    assert choose_call(writer, "", conversation("退款Ａ１００１"), TOOLS, False, None) == expected
    assert writer.written < 30


RAW = '<think>No <tool_call>.</think>\n1 < 2? <tool_call>{"name": "a", "arguments": {"x": 1}}</tool_call>'


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sets(st.integers(0, len(RAW))))
def test_markup_is_never_shown_wherever_the_text_is_cut(cuts):
    edges = [0, *sorted(cuts), len(RAW)]
    output = Output(())
    texts, thoughts = zip(*output.read(RAW[a:b] for a, b in pairwise(edges)), strict=True)
    assert ("".join(texts), "".join(thoughts)) == ("1 < 2? ", "No <tool_call>.")
    assert output.calls() == [("a", {"x": 1})]


def test_a_call_that_is_cut_off_keeps_its_raw_text():
    output, raw = Output(()), '{"name": "refund", "arguments": {"amount": 12'
    assert list(output.read(["<tool_call>", raw])) == []
    assert output.calls() == [("refund", raw)]
