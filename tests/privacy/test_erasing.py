"""Exporting and erasing a user, checked on the bytes of every file."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from snowland_agent_base import (
    BaseAgent,
    ConfigurationError,
    GraphAgent,
    Journal,
    OutcomeUnknownError,
    Panels,
    Tool,
    VectorMemory,
)
from snowland_agent_base.store import erasing
from snowland_agent_base.testing import FakeEmbeddings, tool_call

USER = "ann@qzxmail.example"
FILE = b"A receipt of qzxfile " * 3
TRACES = [b"qzx", "麤龘".encode(), json.dumps("麤龘")[1:-1].encode(), base64.b64encode(FILE)]


def traces_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return sorted({path.name for path in files for trace in TRACES if trace in path.read_bytes().lower()})


class Shop:
    def __init__(self, build, folder, **storage):
        self.paid = []
        self.replies = []
        tools = [
            Tool("refund", self.refund, effect="write", key=["order"]),
            Tool("wire", self.wire, effect="write"),
            Tool("orders", lambda tag: [{"item": "qzxitem"}], effect="read", cache_ttl=60),
        ]
        self.agent = build(
            GraphAgent,
            lambda messages: self.replies.pop(0) if self.replies else "OK.",
            tools=tools,
            approval_tools=["refund"],
            memory=VectorMemory(FakeEmbeddings(), folder / "memory"),
            **storage,
        )
        self.clerk = build(BaseAgent, lambda messages: "OK.", memory=VectorMemory(None, folder / "clerk"))
        self.agent.add_subgraph("clerk", self.clerk)
        self.journal = Journal(folder / "journal.db").attach(self.agent)
        self.agent.notify(self.fail)
        self.panels = Panels(folder / "panels.db").attach(self.agent)

    def refund(self, order: str, reason: str):
        self.paid.append(order)
        return f"paid qzxresult {order}"

    def fail(self, notification):
        raise ConnectionError("It stays in the outbox.")

    def wire(self, account: str):
        self.paid.append(account)
        raise OutcomeUnknownError("qzxerror")

    def say(self, text, thread_id, *replies, user=USER, **options):
        self.replies[:] = replies
        return self.agent.run(text, thread_id=thread_id, user_id=user, **options)

    def serve_everyone(self):
        agent = self.agent
        self.say("I keep bees", "bob's", user="bob")
        self.say("I live on Qzxstreet 麤龘", "chat", "Hi qzxanswer", attachments=[FILE], context={"a": "qzx"})
        self.say("Refund", "paid", tool_call("refund", order="qzx1", reason="qzxreason"))
        edit = {"approved": True, "reason": "qzxwhy", "tool_input": {"order": "qzx1", "reason": "qzxedit"}}
        agent.resume(edit, "paid", approver="max")
        self.say("Refund", "waiting", tool_call("refund", order="qzx2", reason="qzxreason"))
        self.say("Wire", "unknown", tool_call("wire", account="qzxaccount"))
        self.say(
            "Pin", "chat", tool_call("create_panel", title="qzx", tool="orders", arguments={"tag": "qzx"})
        )
        self.say("Ask", "chat", tool_call("orders", tag="qzx"), tool_call("clerk", input="qzxclerk"))
        self.say("qzxdeleted", "deleted")
        agent.delete_thread("deleted")
        agent.hand_off("chat", "qzxhandoff")
        agent.post("chat", "qzxpost", author="max")
        self.journal.record("system", "shipped", {"to": "qzxstreet"}, thread_id="chat")
        agent.flush()


@pytest.fixture(params=["one file", "a saver and a ledger", pytest.param("postgres", marks=pytest.mark.real)])
def shop(request, build, tmp_path):
    if request.param == "postgres":
        return Shop(build, tmp_path, checkpointer=request.getfixturevalue("postgres_url"))
    if request.param == "one file":
        return Shop(build, tmp_path, checkpointer=tmp_path / "agent.db")
    connection = sqlite3.connect(tmp_path / "saver.db", check_same_thread=False)
    connection.execute("PRAGMA secure_delete = OFF")
    request.addfinalizer(connection.close)
    return Shop(build, tmp_path, checkpointer=SqliteSaver(connection), ledger=tmp_path / "ledger.db")


def test_all_is_exported_and_then_no_file_holds_a_word_of_it(shop, tmp_path):
    shop.serve_everyone()
    agent = shop.agent
    export = agent.export_user(USER)
    for key, word in {
        "threads": "qzxpost",
        "approvals": "qzxedit",
        "writes": "qzxresult",
        "attachments": base64.b64encode(FILE).decode(),
        "memory": "Qzxstreet",
        "clerk/memory": "qzxclerk",
        "journal": "qzxdeleted",
        "panels": "qzx",
    }.items():
        assert word in json.dumps(export[key]), key
    assert "bees" not in json.dumps(export)
    assert {"journal.db", "journal.db-wal"} & set(traces_in(tmp_path)) and "chroma.sqlite3" in traces_in(
        tmp_path
    )

    assert agent.erase_user(USER) == ["chat", "paid", "unknown", "waiting"]

    assert traces_in(tmp_path) == []
    database = agent.ledger.database
    listing = "SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()"
    for table in [] if hasattr(database, "path") else database.run(listing):
        assert "qzx" not in str(database.run(f"SELECT * FROM {table['name']}")).lower(), table
    after = agent.export_user(USER)
    assert [key for key, value in after.items() if value] == ["format", "user_id", "exported_at"]
    assert agent.pending_approvals() == [] and agent.erase_user(USER) == []
    assert "bees" in json.dumps(agent.export_user("bob")["memory"]) and len(agent.threads("bob")) == 1

    # The audit still has the payment and its approver, and neither write can be made again unasked.
    [approval] = [each for each in agent.past_approvals() if each["status"] == "approved"]
    assert (approval["tool"], approval["approver"], approval["tool_input"]) == ("refund", "max", {})
    assert agent.get_effect(approval["id"])["status"] == "done"
    assert shop.journal.entries(kind="decision")[0]["data"]["approver"] == "max"
    assert shop.say("Refund", "new", tool_call("refund", order="qzx1", reason="again"))["confirmation"]
    assert shop.say("Wire", "newer", tool_call("wire", account="other"))["writes"][0]["status"] == "blocked"
    assert shop.paid == ["qzx1", "qzxaccount"]


def test_every_table_of_the_ledger_is_accounted_for(build, tmp_path):
    agent = build(GraphAgent, ["OK."], checkpointer=tmp_path / "agent.db")
    agent.run("Hello")
    names = {
        row["name"]
        for row in agent.ledger.database.run("SELECT name FROM sqlite_master WHERE type = 'table'")
    }
    ours = {name for name in names if name.startswith("snowland_")}
    assert ours == {*erasing.PERSONAL_TABLES, *erasing.OTHER_TABLES}, (
        "Say in store/erasing.py what becomes of it."
    )


def test_a_user_stored_by_format_1_is_erased(build, tmp_path):
    tests = Path(__file__).parents[1]
    for name in ("durability", "journal"):
        with closing(sqlite3.connect(tmp_path / f"{name}.db")) as connection:
            connection.executescript((tests / name / "format-1.sql").read_text("utf-8"))
    agent = build(GraphAgent, checkpointer=tmp_path / "durability.db")
    Journal(tmp_path / "journal.db").attach(agent)
    assert "long" in agent.erase_user("ann")
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert "消息".encode() not in stored and "请退款".encode() not in stored and b"maria" in stored


def test_both_agents_forget_the_conversation_and_its_events(make_agent):
    agent = make_agent(lambda messages: "OK.", memory=VectorMemory())
    agent.events.cursor()
    agent.run("I live on Qzxstreet", thread_id="t", user_id="ann")
    assert agent.erase_user("ann") == ["t"]
    assert agent.events.after(0).events == []
    agent.run("Where do I live?", thread_id="t", user_id="ann")
    assert "Qzx" not in str(agent.llm.requests[-1])


def test_an_erasure_that_fails_says_so_and_can_be_finished(make_agent):
    class Notes:
        def add(self, texts, metadatas=None, *, user_id=None): ...

        def search(self, query, top_k=4, *, user_id=None): ...

    agent = make_agent(["OK."], memory=Notes())
    agent.run("Hello", thread_id="t", user_id="ann")
    with pytest.raises(ConfigurationError, match="forget"):
        agent.erase_user("ann")
    forgotten = []
    agent.memory.forget = forgotten.append
    assert (agent.erase_user("ann"), forgotten) == (["t"], ["ann"])


def test_what_another_worker_had_queued_does_not_come_back(build, database_url, monkeypatch):
    monkeypatch.setattr("snowland_agent_base.journal.backlog.GATHER_SECONDS", 60)
    agent = build(BaseAgent)
    Journal(database_url).attach(agent)
    with closing(Journal(database_url)) as other:
        other.record("user", "wrote", {"text": "old"}, user_id="ann")
        agent.erase_user("ann")
        other.record("user", "wrote", {"text": "new"}, user_id="ann")
        assert [entry["data"] for entry in other.entries()] == [{"text": "new"}]
        agent.erase_user("ann")
        assert [entry["data"] for entry in other.entries()] == [{}]


def test_no_log_line_quotes_a_customer(make_agent, caplog):
    def refusing(messages):
        raise RuntimeError(f"400 Cannot process {messages[-1].content[5:40]!r}, sorry")

    agent = make_agent(refusing)
    for text in ("Well, I live on Qzxstreet, behind the old mill", "你好啊，我住在麤龘路一号"):
        assert "Cannot process" in agent.run(text)["degraded"][0]["error"]
    assert "Cannot process '[…]', sorry" in caplog.text
    assert "Qzx" not in caplog.text and "麤" not in caplog.text
