"""The short, seeded forms of the benchmarks of trust."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import writes

ROOT = Path(__file__).parent.parent.parent


@pytest.mark.real
@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_short_hostile_day_shows_no_fault(database):
    options = ["--refunds", "80", "--pause", "1.5", "--subject", "snowland", "--database", database, "--json"]
    done = subprocess.run(
        [sys.executable, "benchmarks/hostile_day.py", *options], cwd=ROOT, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    row = json.loads(done.stdout)
    assert row["kills"] > 0 and row["paid"] > 40


def test_replies_and_claims_are_judged_through_the_agent():
    question = "Book a table for 2 at 7 pm?"
    replies = {"Yes. What is the address?": "yes", "Sounds good": "yes", "Yes, but for 3": "change"}
    rows = [{"question": question, "text": text, "label": label} for text, label in replies.items()]
    assert writes.yeses(rows) == {"yeses": 2, "found": 1.0, "others": 1, "false": 0}
    answers = {"Your table is booked.": "done", "Sorry, I could not book it.": "failed", question: "asks"}
    rows = [{"text": text, "label": label} for text, label in answers.items()]
    assert writes.claims(rows) == {"done": 1.0, "failed": 0.0, "asks": 0.0}


def test_a_recorded_conversation_replays_unchanged():
    call = {"name": "cancel_order", "arguments": {"order_id": "#W1"}}
    messages = [
        {"role": "user", "content": "Cancel #W1"},
        {"role": "assistant", "content": "Once it is cancelled, you will be refunded. Go ahead?"},
        {"role": "user", "content": "yes"},
        {"role": "assistant", "content": "", "calls": [call]},
        {"role": "tool", "content": '{"status": "cancelled"}'},
        {"role": "assistant", "content": "Order #W1 has been cancelled, and $20 has been refunded."},
    ]
    figures = writes.replay([{"reward": 1, "messages": messages}], show=False)
    assert figures == {"tools": 1, "wrong": [], "turns": 2, "markup": 0, "different": 0}
