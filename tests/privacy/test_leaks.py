"""What is one guest's stays theirs, what is cached is fresh on every worker, and the journal is whole."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from snowland_agent_base import (
    AnswerCache,
    GraphAgent,
    Journal,
    KnowledgeBase,
    PanelNotFoundError,
    Panels,
    Tool,
    VectorMemory,
    memory_tools,
)
from snowland_agent_base.testing import tool_call


def relaying(tool, **arguments):
    """A model that makes one call, and answers with its result."""
    return lambda messages: (
        messages[-1].content.split()[-1] if messages[-1].type == "tool" else tool_call(tool, **arguments)
    )


def test_a_guests_memory_is_their_threads_and_a_script_keeps_one(make_agent, ask):
    memory = VectorMemory()
    replies = [tool_call("remember", fact="Their address is 9 Oak Road"), *["OK."] * 5]
    agent = make_agent(replies, memory=memory, tools=memory_tools(memory))
    Journal(":memory:").attach(agent)

    def prompt(text, **address):
        ask(agent, text, **address)
        return agent.llm.requests[-1][0].content

    prompt("My address is 9 Oak Road", thread_id="one")
    assert "Oak" not in prompt("My address is 1 Elm Street")
    other = prompt("What is my address?", thread_id="two")
    assert "Oak" not in other and "Elm" not in other
    assert "Oak" in prompt("What is my address?", thread_id="one")
    assert "Elm" in prompt("What is my address?")


def test_a_guests_cached_results_and_answers_are_their_threads(make_agent, ask):
    codes = iter("ABCDEF")
    voucher = Tool("voucher", lambda: next(codes), effect="read", cache_ttl=60)
    agent = make_agent(relaying("voucher"), tools=[voucher])
    agent.add_rule(AnswerCache())
    threads = ["one", "two", "one", None, None]
    assert [ask(agent, "Any voucher today?", thread_id=each)["answer"] for each in threads] == list("ABACC")


def test_a_guests_panels_are_their_threads(make_agent, ask):
    replies = [tool_call("create_panel", title="Mine", tool="rows"), "OK.", tool_call("list_panels"), "OK."]
    agent = make_agent(replies, tools=[Tool("rows", lambda: [{"a": 1}], effect="read")])
    panels = Panels(":memory:").attach(agent)
    ask(agent, "Pin it", thread_id="one")
    assert ask(agent, "List them", thread_id="two")["steps"][0]["observation"]["result"] == []
    [panel] = panels.list(None, thread_id="one")
    assert panels.list(None) == [] and panels.compute(panel["id"], None, thread_id="one")["rows"] == [[1]]
    with pytest.raises(PanelNotFoundError):
        panels.compute(panel["id"], None, thread_id="two")


def test_a_guests_memory_and_panels_go_with_their_thread(build):
    replies = [tool_call("create_panel", title="Mine", tool="rows"), "OK.", "OK.", "OK."]
    rows = Tool("rows", lambda: [{"a": 1}], effect="read")
    agent = build(GraphAgent, replies, tools=[rows], memory=VectorMemory())
    panels = Panels(":memory:").attach(agent)
    for thread_id, user_id in {"deleted": None, "pruned": None, "anns": "ann"}.items():
        agent.run("Pin it", thread_id=thread_id, user_id=user_id)
    assert len(agent.memory.users()) == 3 and panels.list(None, thread_id="deleted")
    agent.delete_thread("deleted")
    agent.prune(0)
    assert agent.memory.users() == {"ann": 1} and panels.list(None, thread_id="deleted") == []


def test_an_answer_from_a_tool_without_a_cache_ttl_is_not_kept(make_agent, ask):
    balances = iter(["100", "61"])
    agent = make_agent(relaying("balance"), tools=[Tool("balance", lambda: next(balances), effect="read")])
    agent.add_rule(AnswerCache())
    assert [ask(agent, "Show the balance", user_id="ann")["answer"] for _ in range(2)] == ["100", "61"]


@pytest.mark.parametrize("effect", ["write", None])
@pytest.mark.parametrize("rules", [[], [AnswerCache()]], ids=["results", "answers"])
def test_a_write_on_one_worker_refreshes_the_caches_of_another(build, ask, database_url, rules, effect):
    reads = []
    account = {"balance": 100}
    balance = Tool("balance", lambda: reads.append(1) or account["balance"], effect="read", cache_ttl=600)
    reader = build(GraphAgent, relaying("balance"), tools=[balance], checkpointer=database_url)
    reader.add_rule(rules)
    spend = Tool("zap", lambda: account.update(balance=61), effect=effect)
    writer = build(GraphAgent, relaying("zap"), tools=[spend], checkpointer=database_url)

    def read():
        return ask(reader, "Show the balance", user_id="ann")["answer"]

    assert (read(), read(), len(reads)) == ("100", "100", 1)
    ask(writer, "Zap", user_id="ann")
    assert (read(), read(), len(reads)) == ("61", "61", 2)


@pytest.mark.skipif(os.name != "posix", reason="File modes are POSIX's.")
def test_only_their_owner_can_read_our_files(build, tmp_path):
    agent = build(
        GraphAgent, ["OK."], memory=VectorMemory(None, tmp_path / "m"), checkpointer=tmp_path / "a.db"
    )
    Journal(tmp_path / "j.db").attach(agent)
    Panels(tmp_path / "p.db").attach(agent)
    with closing(KnowledgeBase(None, tmp_path / "k")) as knowledge:
        knowledge.add_faq("Why?", "Because.")
        agent.run("Hello there", user_id="ann")
        agent.flush()
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.rglob("*") if path.is_file()}
    assert len(modes) > 12 and modes == dict.fromkeys(modes, 0o600)


KILLED = """
import os, sys
from snowland_agent_base import GraphAgent, Journal, Tool
from snowland_agent_base.journal import backlog, store
from snowland_agent_base.testing import FakeChatModel, tool_call

backlog.GATHER_SECONDS = 60
replies = [reply for order in range(5) for reply in (tool_call("refund", order=order), "OK.")]
tools = [Tool("refund", lambda order: "paid", effect="write")]
agent = GraphAgent(
    FakeChatModel(replies), tools=tools, approval_tools=tools, checkpointer="a.db", use_perception=False
)
Journal("j.db").attach(agent, recall=False)
if sys.argv[1] == "down":
    store.Store.append = lambda *arguments: 1 / 0
for order in range(5):
    agent.run("Refund", thread_id=order, user_id="ann")
    agent.resume(True, order, approver="max")
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("journal_was", ["up", "down"])
def test_a_kill_just_after_resume_loses_no_entry(build, tmp_path, journal_was):
    assert subprocess.run([sys.executable, "-c", KILLED, journal_was], cwd=tmp_path).returncode == -9
    whole = ["message", "call", "request", "decision", "outcome", "answer"] * 5
    with closing(Journal(tmp_path / "j.db")) as journal:
        assert [entry["kind"] for entry in journal.entries()] == (whole if journal_was == "up" else [])
        journal.attach(build(GraphAgent, checkpointer=tmp_path / "a.db"))
        assert [entry["kind"] for entry in journal.entries()] == whole
