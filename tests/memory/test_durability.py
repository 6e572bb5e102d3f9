"""What a memory folder keeps through a crash or an outage, and what it must not keep."""

import os
import sqlite3
from contextlib import closing

import chromadb
import numpy as np
import pytest

from snowland_agent_base import BaseAgent, ConfigurationError, VectorMemory
from snowland_agent_base.memory import MemoryStoreError
from snowland_agent_base.testing import FakeEmbeddings

from .support import HashedWords, in_another_process


def texts(memory, user_id):
    return [entry["text"] for entry in memory.list(user_id)]


def test_a_kill_just_after_the_answer_loses_nothing(tmp_path):
    code = """
import os, threading
from snowland_agent_base import BaseAgent
from snowland_agent_base.testing import FakeChatModel, FakeEmbeddings

class Stuck(FakeEmbeddings):
    def embed_documents(self, texts):
        threading.Event().wait()

agent = BaseAgent(FakeChatModel(["OK."] * 5), memory=VectorMemory(Stuck(), sys.argv[1]), use_perception=False)
for user in range(5):
    agent.run("I like tea", user_id=user)
os.kill(os.getpid(), 9)
"""
    assert in_another_process(code, tmp_path).returncode == -9
    with closing(VectorMemory(FakeEmbeddings(), tmp_path)) as memory:
        assert memory.users() == dict.fromkeys("01234", 1)
        assert memory.search("tea", user_id="4") == ["User: I like tea\nAssistant: OK."]


class Moody(HashedWords):
    is_down = False

    def embed_documents(self, texts):
        if self.is_down or any("forbidden" in text for text in texts):
            raise ConnectionError("refused")
        return super().embed_documents(texts)


def test_an_outage_or_a_refused_text_loses_nothing_and_blocks_nobody(build, tmp_path):
    embedding = Moody()
    agent = build(BaseAgent, lambda messages: "OK.", memory=VectorMemory(embedding, tmp_path))
    embedding.is_down = True
    agent.run("My car is red", user_id="ann")
    agent.run("I like forbidden fruit", user_id="bob")
    agent.close()
    embedding.is_down = False
    agent.run("I like tea", user_id="cy")
    agent.close()
    (tmp_path / "agent_memory.snowland.sqlite3").unlink()  # All of it is in Chroma by now.
    assert "car" in agent.memory.search("automobile", user_id="ann")[0]
    assert "fruit" in agent.memory.search("fruit", user_id="bob")[0]


def test_a_repeat_replaces_its_twin_and_deleting_it_brings_back_neither(build, tmp_path):
    memory = VectorMemory(HashedWords(), tmp_path)
    agent = build(BaseAgent, lambda messages: "OK.", memory=memory)
    for _ in range(3):
        agent.run("I like tea", user_id="ann")
        agent.run("I like tea", user_id="bob")
        assert memory.users() == {"ann": 1, "bob": 1}
    agent.run("I like tea", user_id="ann")
    assert memory.delete(memory.list("ann")[0]["id"], user_id="ann") == 1
    assert memory.users() == {"bob": 1}


@pytest.mark.parametrize("erase", ["forget", "delete", "clear"])
def test_erased_text_and_its_vector_leave_the_folder(tmp_path, erase):
    embedding = FakeEmbeddings()
    secret = "I live on Qzxjvw Street"
    vector = np.array(embedding.embed_query(secret), "f4")
    vector = (vector / np.linalg.norm(vector)).tobytes()
    with closing(VectorMemory(embedding, tmp_path)) as memory:
        memory.add(secret, user_id="ann")
        memory.reindex()
        memory.add([f"parcel {number}" for number in range(1010)], user_id="bob")
        memory.add(secret + " too", user_id="ann")
        assert any(vector in path.read_bytes() for path in tmp_path.glob("*/*.bin"))
        if erase == "delete":
            memory.delete([entry["id"] for entry in memory.list("ann")], user_id="ann")
        else:
            memory.forget("ann") if erase == "forget" else memory.clear()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    for trace in (b"Qzxjvw", b"qzxjvw", b"zxj", vector):
        assert [path.name for path in files if trace in path.read_bytes()] == []
    if os.name == "posix":
        assert {path.name: path.stat().st_mode & 0o777 for path in files} == {p.name: 0o600 for p in files}
    with closing(sqlite3.connect(tmp_path / "chroma.sqlite3")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with closing(memory):
        memory.add("likes tea", user_id="cy")
        assert memory.forget("cy") == 1
        assert memory.users() == ({} if erase == "clear" else {"bob": 1010})


def test_tenants_and_databases_of_a_server_are_kept_apart(chroma_url):
    settings = chromadb.Settings(
        chroma_api_impl="chromadb.api.fastapi.FastAPI",
        chroma_server_host=chroma_url,
        chroma_server_http_port=int(chroma_url.rpartition(":")[2]),
        anonymized_telemetry=False,
    )
    admin = chromadb.AdminClient(settings)
    admin.create_tenant("shop")
    admin.create_database("live", "shop")
    VectorMemory(url=chroma_url, token="secret", tenant="shop", database="live").add("likes tea")
    assert VectorMemory(url=chroma_url, tenant="shop", database="live").search("tea") == ["likes tea"]
    assert VectorMemory(url=chroma_url).search("tea") == []
    with pytest.raises(MemoryStoreError, match="nowhere"):
        VectorMemory(url=chroma_url, tenant="shop", database="nowhere").search("tea")
    with pytest.raises(ConfigurationError, match="url"):
        VectorMemory(token="secret")
