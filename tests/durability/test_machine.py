"""Any order of messages, decisions, expiries, crashes and restarts keeps the promise."""

import tempfile
import time
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from snowland_agent_base import ApprovalError, GraphAgent, InputError
from tests.support.faults import intercept

from .shop import Crash, Shop, said

TTL = 3600
THREADS = st.sampled_from(["a", "b"])
# How many durable steps succeed before the process dies. Steps are counted before and after each write.
FUSES = st.none() | st.integers(0, 14)
REAL_TIME = time.time


class Refunds(RuleBasedStateMachine):
    """Orders that begin with G need approval. A customer repeats a request only until it is answered."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.shop = Shop(GraphAgent, f"sqlite:///{self.folder.name}/agent.db")
        self.fuse, self.ahead, self.orders = None, 0, 0
        self.seen, self.decided, self.unanswered = {}, {}, {}
        self.acknowledged = {"a": [], "b": []}
        self.clock = patch("time.time", lambda: REAL_TIME() + self.ahead)
        self.clock.start()
        self.restart()

    def burn(self, write):
        if self.fuse == 0:
            raise Crash
        if self.fuse is not None:
            self.fuse -= 1

    def attempt(self, fuse, work, *arguments):
        self.fuse = fuse
        try:
            result = work(self.agent, *arguments)
        except Crash:
            self.restart()
            return None
        finally:
            self.fuse = None
        self.acknowledged[result["thread_id"]] = result["messages"]
        return result

    @rule()
    def restart(self):
        self.shop.close()
        gate = lambda tool, arguments: arguments["order"].startswith("G")  # noqa: E731
        self.agent = self.shop.agent(gated=False, require_approval=gate, approval_ttl=TTL)
        intercept(self.agent, self.burn, self.burn)

    @rule(thread=THREADS, kinds=st.sampled_from(["", "G", "U", "GG", "UG", "UU"]), fuse=FUSES)
    def message(self, thread, kinds, fuse):
        self.orders += 2
        text = " ".join(f"{kind}{self.orders + n} 500" for n, kind in enumerate(kinds)) or "any news?"
        if self.attempt(fuse, self.shop.say, text, thread) is None and "G" not in kinds:
            self.unanswered[thread] = text
        else:
            self.unanswered.pop(thread, None)

    @precondition(lambda self: self.unanswered)
    @rule(fuse=FUSES)
    def retry(self, fuse):
        thread, text = self.unanswered.popitem()
        state = self.agent.get_state(thread)
        if state.next and self.attempt(fuse, self.shop.say, text, thread) is None:
            self.unanswered[thread] = text

    @precondition(lambda self: self.seen)
    @rule(data=st.data(), verdict=st.sampled_from(["approve", "reject", "edit"]), fuse=FUSES)
    def decide(self, data, verdict, fuse):
        approval = list(self.seen.values())[-data.draw(st.integers(1, len(self.seen)))]
        was_open = approval in self.agent.pending_approvals()
        edit = {"tool_input": approval["tool_input"] | {"amount": 50}} if verdict == "edit" else {}
        decision = {"approved": verdict != "reject", **edit}
        try:
            self.attempt(fuse, self.shop.decide, decision, approval, approval["thread_id"])
            assert was_open
        except ApprovalError:
            assert not was_open

    @rule()
    def expire(self):
        self.ahead += TTL + 1
        assert self.agent.pending_approvals() == []

    @rule(thread=THREADS, fuse=FUSES)
    def carry_on(self, thread, fuse):
        self.unanswered.pop(thread, None)
        try:
            self.attempt(fuse, self.shop.say, None, thread)
        except InputError:
            assert self.agent.get_state(thread).values == {}

    @rule()
    def settle(self):
        for effect in self.agent.unknown_effects():
            happened = tuple(effect["tool_input"].values()) in self.shop.refunds
            self.agent.settle_effect(effect["id"], happened=happened, result="found" if happened else None)

    @invariant()
    def no_order_is_refunded_twice(self):
        assert max(Counter(order for order, _ in self.shop.refunds).values(), default=0) <= 1

    @invariant()
    def only_what_was_approved_has_run_and_decisions_stand(self):
        self.seen |= {approval["id"]: approval for approval in self.agent.pending_approvals()}
        past = {record["id"]: record for record in self.agent.past_approvals()}
        assert all(past[key] == record for key, record in self.decided.items())
        self.decided = past
        assert {refund for refund in self.shop.refunds if refund[0].startswith("G")} <= self.approved()

    def approved(self):
        records = (record for record in self.decided.values() if record["status"] == "approved")
        return {tuple((record["edited_input"] or record["tool_input"]).values()) for record in records}

    @invariant()
    def nothing_that_was_acknowledged_is_lost(self):
        for thread, messages in self.acknowledged.items():
            assert self.agent.get_state(thread).values.get("messages", [])[: len(messages)] == messages

    def check_the_books(self):
        """No thread is stuck, the histories match the bank, and every approved call has an outcome."""
        results = [self.shop.say(self.agent, "hello", thread) for thread in self.acknowledged]
        assert all(said(result, "assistant")[-1] == "Noted: hello" for result in results)
        self.settle()
        results = [self.shop.say(self.agent, "and now?", thread) for thread in self.acknowledged]
        lines = [message for result in results for message in result["messages"] if message["role"] == "tool"]
        calls = [(tuple(line["tool_input"].values()), line["content"]) for line in lines]
        assert {call for call, text in calls if "Call succeeded" in text} == set(self.shop.refunds)
        assert self.approved() <= {call for call, _ in calls}
        self.no_order_is_refunded_twice()

    def teardown(self):
        try:
            self.check_the_books()
        finally:
            self.shop.close()
            self.clock.stop()
            self.folder.cleanup()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("examples", [8, pytest.param(60, marks=pytest.mark.real)])
def test_the_promise_holds_in_any_order(examples):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=20,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Refunds, settings=chosen)
