import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from snowland_agent_base.core.errors import ConfigurationError, FormatVersionError, InputError
from snowland_agent_base.memory import EmbeddingChangedError, MemoryStoreError, VectorMemory, chroma, store
from snowland_agent_base.memory.clients import embedded_client
from snowland_agent_base.memory.entries import scope_of

from .support import HashedWords


@pytest.fixture(params=["words", "vectors on disk"])
def memory(request, tmp_path):
    memory = VectorMemory() if request.param == "words" else VectorMemory(HashedWords(), tmp_path)
    yield memory
    memory.close()


def texts(memory, user_id=None):
    return [entry["text"] for entry in memory.list(user_id)]


def test_each_user_sees_only_their_own(memory):
    users = [None, "", "None", "null", "张三", "../a"]
    for number, user in enumerate(users):
        memory.add([f"My address is {number} Elm Street"], [{"user_id": "张三", "scope": "x"}], user_id=user)
    for number, user in enumerate(users):
        assert memory.search("address", user_id=user) == [f"My address is {number} Elm Street"]
    assert memory.search("address", user_id="stranger") == []
    assert memory.users() == dict.fromkeys(users, 1)


def test_objects_in_memory_share_nothing():
    first, second = VectorMemory(), VectorMemory(HashedWords())
    first.add("I like tea")
    second.add("I like coffee")
    second.clear()
    assert (texts(first), texts(second)) == (["I like tea"], [])


def test_without_an_embedding_only_shared_words_match():
    memory = VectorMemory()
    memory.add(["I ordered two lamps", "我对花生过敏", "Order A1001 is late"])
    assert memory.search("lamp") == ["I ordered two lamps"]
    assert memory.search("花生") == ["我对花生过敏"]
    assert memory.search("Ａ１００１") == ["Order A1001 is late"]
    assert memory.search("weather") == memory.search("") == memory.search("lamp", 0) == []


def test_nothing_is_stored_twice(memory):
    memory.add(["I like tea", "i like  TEA.", " "])
    memory.add("I like tea!")
    assert texts(memory) == ["I like tea!"]
    assert memory.users() == {None: 1}


def test_export_delete_forget_and_clear(memory):
    metadata = {"tags": [], "nested": {"a": None}, "$odd": 1}
    memory.add(["likes tea", "owns a\0cat\ud800"], [metadata, {}], user_id="ann")
    memory.add("likes rum", user_id="bob")
    memory.add("likes gin")
    first, second = json.loads(json.dumps(memory.export("ann")))["memories"]
    assert (first["metadata"], second["text"]) == (metadata, "owns a\ufffdcat\ufffd")
    assert memory.delete(first["id"], user_id="bob") == 0
    assert memory.delete(first["id"], user_id="ann") == 1
    assert texts(memory, "ann") == [second["text"]]
    assert (memory.forget("ann"), memory.forget(None), memory.forget("ann")) == (1, 1, 0)
    memory.close()
    assert memory.users() == {"bob": 1}
    assert memory.search("cat", user_id="ann") == []
    memory.clear()
    assert memory.search("rum", user_id="bob") == []
    memory.add("likes milk", user_id="bob")
    assert texts(memory, "bob") == ["likes milk"]


def test_retriever_keeps_to_its_user(memory):
    memory.add(["likes tea", "likes green tea"], {"topic": "drink"}, user_id="ann")
    (found,) = memory.as_retriever(user_id="ann", search_kwargs={"k": 1}).invoke("green tea")
    assert (found.page_content, found.metadata["topic"]) == ("likes green tea", "drink")
    assert memory.as_retriever().invoke("tea") == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.add(["fine", 3]), "must be text"),
        (lambda m: m.add(None), "must be text"),
        (lambda m: m.add(["fine", "b"], [{}]), "2 texts but 1"),
        (lambda m: m.add(["fine", "x" * 100_001]), "limit"),
        (lambda m: m.add("fine", user_id=["a"]), "user_id"),
        (lambda m: m.search(None), "must be text"),
        (lambda m: m.search("a", -1), "top_k"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(call, cause):
    memory = VectorMemory()
    with pytest.raises(InputError, match=cause):
        call(memory)
    assert memory.list() == []


@pytest.mark.parametrize(
    "options",
    [
        {"collection_name": "记忆"},
        {"collection_name": "a/../b"},
        {"url": "localhost:8000"},
        {"url": "http://localhost:8000", "persist_directory": "x"},
        {"embedding": "text-embedding-v4"},
        {"timeout": 0},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ConfigurationError):
        VectorMemory(**options)


def test_construction_opens_nothing(tmp_path):
    VectorMemory(HashedWords(), tmp_path / "memory")
    assert not list(tmp_path.iterdir())


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "memory").touch()
    with pytest.raises(MemoryStoreError, match="memory"):
        VectorMemory(None, tmp_path / "memory").add("tea")


def test_two_objects_on_one_folder_see_each_other(tmp_path):
    first, second = VectorMemory(HashedWords(), tmp_path), VectorMemory(HashedWords(), tmp_path)
    other = VectorMemory(None, tmp_path, "other")
    assert second.search("tea") == []
    first.add("likes tea")
    other.add("likes iced tea")
    first.close()
    assert (second.search("tea"), other.search("tea")) == (["likes tea"], ["likes iced tea"])
    second.forget(None)
    assert first.search("tea") == []


def test_threads_lose_nothing(memory):
    def work(number):
        user = f"user{number % 3}"
        memory.add(f"parcel p{number}", user_id=user)
        return memory.search(f"p{number}", 1, user_id=user) == [f"parcel p{number}"]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(24)))
    assert memory.users() == {"user0": 8, "user1": 8, "user2": 8}


def test_large_batches_are_paged_and_evicted_users_come_back(tmp_path, monkeypatch):
    monkeypatch.setattr(chroma, "PAGE", 3)
    monkeypatch.setattr(store, "CACHE_BYTES", 5000)
    memory = VectorMemory(HashedWords(), tmp_path)
    for user in "ab":
        memory.add([f"parcel {user}{number}" for number in range(20)], user_id=user)
    assert memory.search("a17", 1, user_id="a") == ["parcel a17"]
    assert memory.reindex() == 40
    assert memory.search("b19", 1, user_id="b") == ["parcel b19"]


@pytest.mark.parametrize("harm", ["UPDATE snapshots SET snapshot = substr(snapshot, 1, 99)", None])
def test_snapshots_are_only_a_cache(tmp_path, harm):
    memory = VectorMemory(HashedWords(), tmp_path)
    memory.add(["My car is red", "likes tea"])
    memory.close()
    sidecar = tmp_path / "agent_memory.snowland.sqlite3"
    if harm:
        with closing(sqlite3.connect(sidecar, isolation_level=None)) as connection:
            connection.execute(harm)
    else:
        sidecar.unlink()
    assert memory.search("automobile", 1) == ["My car is red"]


@pytest.mark.parametrize("before", [None, HashedWords("old"), HashedWords(size=8)])
def test_a_changed_model_is_detected_and_reindex_mends_it(tmp_path, before):
    VectorMemory(before, tmp_path).add(["My car is red", "likes tea"], user_id="ann")
    memory, progress = VectorMemory(HashedWords(), tmp_path), []
    for use in (memory.search, memory.add):
        with pytest.raises(EmbeddingChangedError, match="snowland memory reindex"):
            use("car", user_id="ann")
    listed = memory.list("ann")
    assert memory.reindex(lambda *step: progress.append(step)) == 2
    assert (progress[-1], memory.list("ann")) == ((2, 2), listed)
    assert memory.search("automobile", 1, user_id="ann") == ["My car is red"]


def test_an_emptied_memory_takes_any_model(tmp_path):
    old = VectorMemory(HashedWords(size=8), tmp_path)
    old.add("likes tea")
    old.forget(None)
    new = VectorMemory(HashedWords(), tmp_path)
    new.add("likes rum")
    assert new.search("rum") == ["likes rum"]


def test_an_interrupted_reindex_loses_nothing(tmp_path, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    old, new = VectorMemory(HashedWords("old"), tmp_path), VectorMemory(HashedWords(), tmp_path)
    old.add("likes tea")
    with pytest.raises(KeyboardInterrupt):
        new.reindex(interrupt)
    assert old.search("tea") == ["likes tea"]

    # Now between dropping the old collection and renaming the new one.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("chromadb.Collection.modify", interrupt)
        new.reindex()
    old.close()
    new.close()
    assert new.search("tea") == ["likes tea"]


@pytest.mark.parametrize(
    ("metadata", "error"), [({"snowland_format": 99}, FormatVersionError), (None, ConfigurationError)]
)
def test_a_newer_or_foreign_collection_is_left_alone(tmp_path, metadata, error):
    with embedded_client(tmp_path) as client:
        collection = client.create_collection("theirs", metadata=metadata, embedding_function=None)
        collection.add(["a"], [[1.0]])
        with pytest.raises(error):
            VectorMemory(None, tmp_path, "theirs").clear()
        assert collection.count() == 1


def test_forgetting_a_user_also_erases_their_writes_that_were_set_aside(tmp_path):
    inbox = tmp_path / "inbox" / "agent_memory"
    inbox.mkdir(parents=True)
    for user in ("ann", "bob"):
        (inbox / f"{scope_of(user)}-1.json").write_text(f'{{"entries": ["{user} lives in')
    memory = VectorMemory(persist_directory=tmp_path)
    assert memory.users() == {}
    memory.forget("ann")
    memory.close()
    assert ["bob" in path.read_text() for path in inbox.iterdir()] == [True]


@pytest.mark.parametrize("timeout", [None, "10"])
def test_a_timeout_that_is_no_number_is_named(timeout):
    with pytest.raises(ConfigurationError, match="timeout"):
        VectorMemory(timeout=timeout)
