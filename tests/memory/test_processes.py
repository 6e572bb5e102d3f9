import json
import socket
import subprocess
import sys

import pytest

from snowland_agent_base.memory import EmbeddingChangedError, MemoryStoreError, VectorMemory

from .support import HashedWords, in_another_process

GUEST = """
import json
memory, seen = VectorMemory(None, sys.argv[1]), []
memory.add("I moved to Berlin", user_id="ann")
memory.add("I live in Oslo", user_id="bob")
memory.add("I live in Rome", user_id="cat")
seen.append(memory.search("where do I live?", user_id="ann"))
assert memory.search("live", user_id="dan") == []
for refused in (memory.users, lambda: memory.forget("ann"), memory.clear):
    try:
        refused()
    except MemoryStoreError as error:
        seen.append(str(error))
print(json.dumps(seen))
"""


def test_a_second_process_reads_and_leaves_its_writes_for_the_owner(tmp_path):
    owner = VectorMemory(None, tmp_path)
    owner.add("I live in Paris", user_id="ann")
    guest = in_another_process(GUEST, tmp_path)
    found, *refusals = json.loads(guest.stdout or guest.stderr)
    assert found == ["I moved to Berlin", "I live in Paris"]
    assert len(refusals) == 3
    assert all("chroma run" in refusal and "url=" in refusal for refusal in refusals)

    assert owner.search("where do I live?", user_id="ann") == found
    assert owner.users() == {"ann": 2, "bob": 1, "cat": 1}
    assert owner.forget("bob") == 1
    owner.add("likes tea", user_id="ann")
    assert owner.users() == {"ann": 3, "cat": 1}


def test_a_folder_passes_on_after_close_and_after_a_crash(tmp_path):
    memory = VectorMemory(None, tmp_path)
    memory.add("likes tea")
    memory.close()
    code = "import os; m = VectorMemory(None, sys.argv[1]); m.forget(None); m.add('likes rum'); os._exit(7)"
    assert in_another_process(code, tmp_path).returncode == 7
    assert memory.search("tea or rum") == ["likes rum"]


WORKER = """
memory = VectorMemory(url=sys.argv[1], collection_name="workers")
for line in sys.stdin:
    command, _, text = line.strip().partition(" ")
    if command == "add":
        memory.add(text, user_id="ann")
    elif command == "forget":
        memory.forget("ann")
    print(len(memory.search("parcel", 100, user_id="ann")), flush=True)
"""


def test_two_workers_share_a_server(chroma_url):
    memory = VectorMemory(url=chroma_url, collection_name="workers")
    assert memory.search("parcel", user_id="ann") == []
    code = f"import sys; from snowland_agent_base.memory import VectorMemory\n{WORKER}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", code, chroma_url], **pipes) as worker:

        def tell(line):
            worker.stdin.write(line + "\n")
            return int(worker.stdout.readline())

        assert tell("add parcel first") == 1
        assert memory.search("parcel", user_id="ann") == ["parcel first"]
        worker.stdin.write("".join(f"add parcel w{number}\n" for number in range(10)))
        for number in range(10):
            memory.add(f"parcel m{number}", user_id="ann")
        for _ in range(10):
            worker.stdout.readline()
        assert tell("count") == len(memory.list("ann")) == 21
        memory.delete(memory.list("ann")[0]["id"], user_id="ann")
        assert tell("count") == 20
        assert tell("forget") == 0
        assert memory.search("parcel", user_id="ann") == []
        memory.clear()
        assert tell("add parcel again") == 1
        assert memory.users() == {"ann": 1}


def test_a_worker_notices_that_another_has_reindexed(chroma_url):
    # Different timeouts keep the two from sharing this process's cache.
    old = VectorMemory(HashedWords("old"), url=chroma_url, timeout=20)
    new = VectorMemory(HashedWords(), url=chroma_url, timeout=21)
    old.add(["My car is red", "likes tea"])
    assert old.search("car", 1) == ["My car is red"]
    assert new.reindex() == 2
    assert new.search("automobile", 1) == ["My car is red"]
    for use in (old.add, old.search):
        with pytest.raises(EmbeddingChangedError):
            use("car")
    assert new.users() == {None: 2}


def test_a_silent_or_absent_server_is_named():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        memory = VectorMemory(url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        with pytest.raises(MemoryStoreError, match="Timeout"):
            memory.search("tea")
    with pytest.raises(MemoryStoreError, match="chroma run"):
        memory.add("tea")
