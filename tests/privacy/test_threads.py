"""Listing a user's threads."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from snowland_agent_base import GraphAgent, InputError
from snowland_agent_base.testing import FakeChatModel, tool_call


def ids(records):
    return [record["thread_id"] for record in records]


def test_threads_are_the_users_own_and_the_latest_comes_first(make_agent):
    agent = make_agent(["OK."] * 5)
    agent.run("Where is\n  my order? " + "x" * 200, thread_id="a", user_id="ann")
    agent.run("我要退货", thread_id="b", user_id="ann")
    agent.run("Hello", thread_id="c", user_id="bob")
    agent.run("Hello", thread_id="guest")
    assert ids(agent.threads("ann")) == ["b", "a"]
    agent.run("And now?", thread_id="a", user_id="ann")
    first, second = agent.threads("ann")
    assert set(first) == {"thread_id", "title", "status", "updated_at"}
    assert first["title"] == ("Where is my order? " + "x" * 200)[:80]
    assert (second["title"], second["status"]) == ("我要退货", "idle")
    assert first["updated_at"] > second["updated_at"]
    assert agent.threads("cy") == []
    assert sorted(agent.thread_ids()) == ["a", "b", "c", "guest"]


def test_pages_hold_each_thread_once(make_agent):
    agent = make_agent(["OK."] * 5)
    for number in range(5):
        agent.run("Hello", thread_id=number, user_id=7)
    pages = [agent.threads(7, 2)]
    while pages[-1]:
        pages.append(agent.threads(7, 2, after=pages[-1][-1]))
    assert list(map(ids, pages)) == [["4", "3"], ["2", "1"], ["0"], []]


@pytest.mark.parametrize("arguments", [{"user_id": None}, {"limit": 0}, {"limit": "5"}, {"after": "t1"}])
def test_bad_arguments_are_named(make_agent, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        make_agent().threads(**{"user_id": "ann", **arguments})


def test_another_worker_sees_a_thread_run_wait_and_go(build, database_url):
    other = build(GraphAgent, checkpointer=database_url)
    seen = []

    def look(order: str):
        seen.extend(other.threads("ann"))

    replies = [tool_call("look", order="A1"), tool_call("refund", order="A1"), "Done."]
    tools = {"look": look, "refund": lambda order: "paid"}
    agent = build(GraphAgent, replies, tools=tools, approval_tools=["refund"], checkpointer=database_url)
    agent.run("Refund A1", thread_id="t", user_id="ann")
    assert [(each["title"], each["status"]) for each in seen] == [("Refund A1", "running")]
    assert other.threads("ann")[0]["status"] == "waiting"
    agent.resume(True, "t")
    [record] = other.threads("ann")
    assert record["status"] == "idle"
    assert other.threads("ann", after=record) == []
    agent.delete_thread("t")
    assert other.threads("ann") == []


def test_threads_stored_by_format_1_are_listed(tmp_path):
    sample = Path(__file__).parents[1] / "durability" / "format-1.sql"
    with closing(sqlite3.connect(tmp_path / "agent.db")) as connection:
        connection.executescript(sample.read_text("utf-8"))
    with GraphAgent(FakeChatModel([]), checkpointer=tmp_path / "agent.db", use_perception=False) as agent:
        listed = {each["thread_id"]: each for user in ("ann", "bob") for each in agent.threads(user)}
    assert (listed["long"]["title"], listed["long"]["status"]) == ("A1 500", "idle")
    assert listed["waiting"]["status"] == "waiting"
