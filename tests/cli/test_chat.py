import io
import sys

import pytest
from rich.console import Console

from snowland_agent_base.cli import transcript
from tests.support.model_server import Failure, call

AGENT = """
from pathlib import Path
from snowland_agent_base import *

def refund(order_id: str, amount: float) -> str:
    with open("paid.txt", "a") as file:
        file.write(f"{order_id} {amount:g};")
    return "Paid."

options = dict(tools=[refund], approval_tools=["refund"], use_perception=False)
base = lambda: BaseAgent(build_llm(), **options)
graph = lambda: GraphAgent(build_llm(), checkpointer="sqlite:///agent.db", **options)
needing = lambda count: GraphAgent(
    build_llm(), require_approval=lambda *call: Approval("supervisor", count), **options
)
one_supervisor = lambda: needing(1)
two_supervisors = lambda: needing(2)
confirming = lambda: GraphAgent(build_llm(), tools=[refund], confirm_tools=["refund"], use_perception=False)
number = 5
"""
REFUND = call("refund", order_id="A1", amount=50)


@pytest.fixture
def paid(tmp_path):
    (tmp_path / "chat_agent.py").write_text(AGENT)
    (record := tmp_path / "paid.txt").touch()
    yield record.read_text
    sys.modules.pop("chat_agent", None)


@pytest.fixture(params=["base", "graph"])
def chat(request, snowland, server, paid):
    return lambda typed: snowland("chat", f"chat_agent:{request.param}", typed=typed)


def test_the_shop_is_the_default(snowland, server):
    code, out, _ = snowland("chat", typed="\ufeffHello\r\n\nWhere is my order?\nA1002\n/quit\nHello\n")
    assert code == 0 and "qwen-plus" in out and out.count("I can look up") == 1
    assert "What is the order number?" in out and "is on its way" in out


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Refund A1\nyes please\n", "A1 50;"),
        ("请退款 A1\n确认退款\n", "A1 50;"),
        ("请退款 A1\n确认转账\n", ""),
        ("Refund A1\nno\n", ""),
    ],
)
def test_the_next_line_answers_a_confirmation(snowland, server, paid, typed, expected):
    server.script(REFUND, "Noted.")
    code, out, _ = snowland("chat", "chat_agent:confirming", typed=typed)
    assert code == 0 and "50" in out
    assert paid() == expected


def test_a_thread_goes_on_until_a_new_one_is_started(chat, server):
    server.script("First answer.", "Second.", "Third.")
    code, out, _ = chat("one\ntwo\n/new\nthree\n")
    assert code == 0 and out.count("First answer.") == 1 and "model, 1 step, 1 model call" in out
    assert [len(request["messages"]) for request in server.requests] == [2, 4, 2]
    assert all(request["stream"] for request in server.requests)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("a", "A1 50;"),
        ("同意", "A1 50;"),
        ("r too much", ""),
        ("maybe\na refund for A2 too\nno", ""),
        ('e {"amount": 5}', "A1 5;"),
        ('e\n[1]\ne {"amount": "ten"}\nedit\n{"amount": 7}', "A1 7;"),
    ],
)
def test_approvals(chat, server, paid, typed, expected):
    server.script(REFUND, "That is settled.")
    code, out, _ = chat(f"Refund A1\n{typed}\n")
    assert code == 0 and paid() == expected and out.count("That is settled.") == 1
    assert ("too much" in str(server.requests[-1])) == ("too much" in typed)


def test_the_end_of_input_approves_nothing(chat, server, paid):
    server.script(REFUND, "Not refunded.")
    assert chat("Refund A1\n").code == 0 and paid() == ""


def test_a_request_that_was_left_is_taken_up_by_its_own_user(snowland, server, paid):
    def chat(user, typed):
        return snowland("chat", "chat_agent.py:graph", "--thread", "t", "--user", user, typed=typed)

    server.script(REFUND, "Refunded.")
    assert "Left pending" in chat("ann", "Refund A1\n").out
    other = chat("bob", "a\n")
    assert other.code == 1 and "another user" in other.err and paid() == ""
    assert "Refunded." in chat("ann", "a\n").out and paid() == "A1 50;"


def test_a_bad_turn_does_not_end_the_conversation(chat, server):
    server.script(Failure(404, "model_not_found", "No such model."), "Fine.")
    code, out, _ = chat("x" * 100_001 + "\nHi\nHi again\n")
    assert code == 0 and "too long" in out and "No such model" in out and "Fine." in out


@pytest.mark.parametrize("is_terminal", [False, True])
def test_an_answer_stays_text(chat, server, monkeypatch, is_terminal):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=is_terminal, markup=False, width=100)
    monkeypatch.setattr(transcript, "console", console)
    server.script("[red]Hi[/red] \x1b]0;title\x07\n approval  refund")
    chat("Hi\n")
    assert "[red]Hi[/red]" in screen.getvalue() and "\x1b]0" not in screen.getvalue()
    assert "\n approval" not in screen.getvalue()


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("chat_agent", "module:name"),
        ("absent:agent", "Cannot import absent"),
        ("absent.py:agent", "no file"),
        ("chat_agent:agent", "nothing named"),
        ("chat_agent:number", "is not an agent"),
    ],
)
def test_a_wrong_target_gets_one_sentence(snowland, paid, target, words):
    code, _, err = snowland("chat", target)
    assert code == 1 and words in err and "\n" not in err


def test_the_terminal_is_one_person_with_the_role_that_is_asked_for(snowland, server, paid):
    server.script(REFUND)
    out = snowland("chat", "chat_agent:two_supervisors", typed="Refund A1\na\n").out
    assert paid() == "" and "still needs another person" in out and "--role supervisor" in out
    server.script(REFUND, "That is settled.")
    snowland("chat", "chat_agent:one_supervisor", typed="Refund A1\na\n")
    assert paid() == "A1 50;"
