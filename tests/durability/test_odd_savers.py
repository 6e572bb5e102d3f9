"""Savers that encrypt, and savers whose latest checkpoint is the last one put."""

import os
import sqlite3
from base64 import b64encode

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from snowland_agent_base import GraphAgent
from snowland_agent_base.testing import tool_call

from .shop import Shop, said

pytestmark = pytest.mark.filterwarnings("ignore:.*ShallowPostgresSaver is deprecated")
REAL = pytest.mark.real


class Aes:
    def __init__(self):
        self.aes = AESGCM(AESGCM.generate_key(128))

    def encrypt(self, plaintext):
        nonce = os.urandom(12)
        return "aes", nonce + self.aes.encrypt(nonce, plaintext, None)

    def decrypt(self, ciphername, ciphertext):
        return self.aes.decrypt(ciphertext[:12], ciphertext[12:], None)


class LastPut(BaseCheckpointSaver):
    """As `RedisSaver` does, it keeps every checkpoint, and a pointer to the last one put."""

    def __init__(self):
        super().__init__()
        self.inner = InMemorySaver()
        self.pointers = {}

    def get_tuple(self, config):
        address = config["configurable"]
        if "checkpoint_id" in address:
            return self.inner.get_tuple(config)
        pointer = self.pointers.get(address["thread_id"])
        return pointer and self.inner.get_tuple(pointer)

    def put(self, config, *rest):
        self.pointers[config["configurable"]["thread_id"]] = self.inner.put(config, *rest)

    def delete_thread(self, thread_id):
        self.inner.delete_thread(thread_id)


@pytest.fixture
def open_saver(request, tmp_path):
    def open_saver(kind, serde=None):
        if kind == "LastPut":
            return LastPut()
        if kind == "SqliteSaver":
            connection = sqlite3.connect(tmp_path / "agent.db", check_same_thread=False)
            request.addfinalizer(connection.close)
            return SqliteSaver(connection, serde=serde)
        import psycopg
        from langgraph.checkpoint import postgres

        connection = psycopg.connect(request.getfixturevalue("postgres_url"), autocommit=True)
        request.addfinalizer(connection.close)
        return getattr(postgres, kind)(connection, serde=serde)

    return open_saver


@pytest.mark.parametrize("kind", ["LastPut", pytest.param("ShallowPostgresSaver", marks=REAL)])
def test_a_stalled_workers_late_checkpoint_erases_no_turn(kind, open_saver, tmp_path, monkeypatch):
    saver = open_saver(kind)
    puts = []
    put = saver.put
    monkeypatch.setattr(saver, "put", lambda *arguments: (puts.append(arguments), put(*arguments)))
    shop = Shop(GraphAgent, saver)
    ledger = {"ledger": tmp_path / "ledger.db"} if kind == "LastPut" else {}
    shop.say(shop.agent(**ledger), "one")
    late = puts[0]
    shop.say(shop.agent(**ledger), "two")
    put(*late)

    agent = shop.agent(**ledger)
    assert said(shop.say(agent, "three"), "user") == ["one", "two", "three"]
    agent.delete_thread("t")
    assert said(shop.say(agent, "anew"), "user") == ["anew"]
    assert said(shop.agent(**ledger).get_state("t").values, "user") == ["anew"]
    shop.close()


def stored_bytes(saver):
    """Every value of every table, by the table's name."""
    if isinstance(saver, SqliteSaver):
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    else:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    names = [name for (name,) in saver.conn.execute(tables).fetchall()]
    return {name: repr(saver.conn.execute(f"SELECT * FROM {name}").fetchall()) for name in names}


@pytest.mark.parametrize(
    "kind",
    [
        "SqliteSaver",
        pytest.param("PostgresSaver", marks=REAL),
        pytest.param("ShallowPostgresSaver", marks=REAL),
    ],
)
def test_with_an_encrypting_serializer_nothing_said_is_stored_in_clear(kind, open_saver):
    saver = open_saver(kind, EncryptedSerializer(Aes()))
    shop = Shop(GraphAgent, saver)

    def pay(note: str):
        if "fail" in note:
            raise TimeoutError(f"The bank said {note}.")
        return f"Paid for {note}."

    def model(messages):
        last = messages[-1]
        return [tool_call("pay", note=last.text)] if last.type == "human" else "About swordfish: see above."

    agent = shop.agent(model, tools=[pay], approval_tools=["pay"])
    agent.run("swordfish", thread_id="t", user_id="ann", attachments=[("swordfish.txt", b"swordfish")])
    agent.resume({"approved": True, "tool_input": {"note": "swordfish 2"}, "reason": "swordfish"}, "t")
    agent.run("fail swordfish", thread_id="t", user_id="ann", context={"word": "swordfish"})
    agent.resume(True, "t", approver="max")
    agent.settle_effect(agent.unknown_effects()[0]["id"], happened=True, result="swordfish")
    agent.hand_off("t", reason="swordfish")
    agent.post("t", "swordfish", author="max")

    assert "swordfish" in said(shop.agent().get_state("t").values, "user")[0]
    forms = ("swordfish", b64encode(b"swordfish").decode())
    assert [table for table, text in stored_bytes(saver).items() if any(each in text for each in forms)] == []
    shop.close()
