"""One shop on two frameworks: the same model, the same refund, and a bank that outlives any process."""

import re
import sqlite3
import time
import uuid
from collections import Counter
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from snowland_agent_base import GraphAgent, Tool

from .children import die

BOUNDARIES = ("before the claim", "after the claim", "after the effect", "after the record")
BANK_SECONDS = 0.003  # The way to the bank, and the way back.


class Clerk(BaseChatModel):
    """Asks for a refund when told "refund ORDER", and otherwise repeats the last message."""

    _llm_type = "clerk"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        reply = AIMessage(last.text)
        if last.type == "human" and (asked := re.fullmatch(r"refund (\w+)", last.text)):
            call = {"name": "refund", "args": {"order": asked[1]}, "id": uuid.uuid4().hex}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Bank:
    """A line in a file for each refund. It honours no idempotency key."""

    def __init__(self, path):
        self.path, self.die_at = Path(path), None
        self.path.touch()

    def reach(self, *boundaries):
        if self.die_at in boundaries:
            die()

    def refund(self, order: str) -> str:
        """Refund an order."""
        self.reach("before the claim", "after the claim")  # For a framework that has no claim.
        time.sleep(BANK_SECONDS)
        with self.path.open("a") as file:
            file.write(f"{order}\n")
        self.reach("after the effect")
        time.sleep(BANK_SECONDS)
        return f"paid {order}"

    def refunds(self):
        return Counter(self.path.read_text().split())


class Snowland:
    name = "snowland"

    def __init__(self, url, bank):
        self.bank = bank
        self.agent = GraphAgent(
            Clerk(),
            tools=[Tool("refund", bank.refund, effect="write")],
            require_approval=lambda tool, arguments: is_gated(arguments["order"]),
            checkpointer=url,
            use_perception=False,
        )

    def die_at(self, boundary):
        effects, bank = self.agent.wiring.store.effects, self.bank
        claim, record = effects.claim, effects.record
        bank.die_at = boundary
        effects.claim = lambda *given: (bank.reach("before the claim"), claim(*given))
        effects.record = lambda *given: (record(*given), bank.reach("after the record"))

    def say(self, thread, text):
        self.agent.invoke(text, thread)

    def carry_on(self, thread):
        self.agent.invoke(None, thread)

    def pending(self, thread):
        return [approval["id"] for approval in self.agent.pending_approvals(thread)]

    def decide(self, thread, approval_id, approved):
        self.agent.resume(approved, thread, approval_id=approval_id)

    def history(self, thread):
        messages = self.agent.get_state(thread).values.get("messages", [])
        return [(message["role"], message["content"]) for message in messages]

    def unknown(self, thread):
        return len(self.agent.unknown_effects(thread))

    def close(self):
        self.agent.close()


class LangChain:
    """With `durability="sync"`, its safest setting, and on Postgres a pool that checks its connections."""

    name = "create_agent"

    def __init__(self, url, bank):
        self.bank, self.saver = bank, open_saver(url)
        gate = HumanInTheLoopMiddleware({"refund": True})
        self.plain, self.gated = (
            create_agent(Clerk(), [bank.refund], checkpointer=self.saver, middleware=middleware)
            for middleware in ([], [gate])
        )

    def die_at(self, boundary):
        bank, generate = self.bank, Clerk._generate
        bank.die_at = boundary

        def after_the_tool(model, messages, *rest, **options):
            if messages[-1].type == "tool":
                bank.reach("after the record")
            return generate(model, messages)

        Clerk._generate = after_the_tool

    def _address(self, thread):
        return self.gated if is_gated(thread) else self.plain, {"configurable": {"thread_id": thread}}

    def _invoke(self, thread, given):
        graph, config = self._address(thread)
        graph.invoke(given, config, durability="sync")

    def _state(self, thread):
        graph, config = self._address(thread)
        return graph.get_state(config)

    def say(self, thread, text):
        self._invoke(thread, {"messages": [("user", text)]})

    def carry_on(self, thread):
        self._invoke(thread, None)

    def pending(self, thread):
        return [interrupt.id for interrupt in self._state(thread).interrupts]

    def decide(self, thread, approval_id, approved):
        decisions = [{"type": "approve" if approved else "reject"}]
        self._invoke(thread, Command(resume={approval_id: {"decisions": decisions}}))

    def history(self, thread):
        roles = {"human": "user", "ai": "assistant", "tool": "tool"}
        messages = self._state(thread).values.get("messages", [])
        return [(roles[message.type], message.text) for message in messages if message.text]

    def unknown(self, thread):
        return 0

    def close(self):
        self.saver.conn.close()


def open_saver(url):
    if url is None:
        return InMemorySaver()
    if url.startswith("sqlite:///"):
        saver = SqliteSaver(
            sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60, check_same_thread=False)
        )
    else:
        from langgraph.checkpoint.postgres import PostgresSaver
        from psycopg_pool import ConnectionPool

        options = {"kwargs": {"autocommit": True}, "check": ConnectionPool.check_connection}
        saver = PostgresSaver(ConnectionPool(url, min_size=1, max_size=4, open=True, **options))
    saver.setup()
    return saver


def is_gated(name):
    """Orders, and the threads named after them, need approval if they begin with G."""
    return name.startswith("G")


def paid_lines(history, order):
    return sum(role == "tool" and text.endswith(f"paid {order}") for role, text in history)


def refund(subject, order):
    """Ask for a refund on a thread of its own, and approve whatever waits."""
    subject.say(order, f"refund {order}")
    approve_all(subject, order)


def approve_all(subject, thread):
    for approval_id in subject.pending(thread):
        subject.decide(thread, approval_id, True)
