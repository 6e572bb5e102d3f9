import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from snowland_agent_base import FormatVersionError, Journal, LedgerError, Panels
from snowland_agent_base.store.database import open_database


def test_the_database_refuses_to_change_an_entry(database_url):
    journal = Journal(database_url)
    journal.record("user", "login")
    [entry] = journal.entries()
    statements = ["UPDATE snowland_journal SET actor = 'system'", "DELETE FROM snowland_journal"]
    with closing(open_database(database_url)) as database:
        if database_url.startswith("sqlite"):
            for taken in ("id, 'new'", "99, key"):
                database.run(
                    "INSERT OR REPLACE INTO snowland_journal (id, key, time, actor, kind, data) "
                    f"SELECT {taken}, 0, 'system', kind, data FROM snowland_journal"
                )
        else:
            statements.append("TRUNCATE snowland_journal")
        for statement in statements:
            with pytest.raises(LedgerError, match="append-only"):
                database.run(statement)
    assert journal.entries() == [entry]
    journal.close()


@pytest.mark.parametrize(("kind", "other"), [(Journal, Panels), (Panels, Journal)])
def test_a_newer_format_is_refused_untouched(kind, other, database_url, tmp_path):
    kind(database_url).close()
    with closing(open_database(database_url)) as database:
        database.run("UPDATE snowland_versions SET version = 9")
    before = [path.read_bytes() for path in tmp_path.glob("*.db")]

    with pytest.raises(FormatVersionError, match=f"{kind.__name__.lower()}.*version 9"):
        kind(database_url)

    assert [path.read_bytes() for path in tmp_path.glob("*.db")] == before
    other(database_url).close()  # Its version is its own.
    with closing(open_database(database_url)) as database:
        assert database.version(kind.__name__.lower()) == 9


WORKERS = """
import multiprocessing, sys, threading
from snowland_agent_base import Journal, Panels

def work(url, barrier, name):
    barrier.wait()
    Panels(url).close()
    journal = Journal(url)
    for number in range(150):
        journal.record("system", "tick", {"n": number}, user_id=name)

def last():
    threading.main_thread().join()
    journal.record("system", "last", user_id="parent")

fork = multiprocessing.get_context("fork")
barrier = fork.Barrier(4)
workers = [fork.Process(target=work, args=(sys.argv[1], barrier, f"w{n}")) for n in range(4)]
[worker.start() for worker in workers]
[worker.join() for worker in workers]

journal = Journal(sys.argv[1])
journal.record("system", "before", user_id="parent")
child = fork.Process(target=lambda: journal.record("system", "forked", user_id="child"))
child.start()
child.join()
threading.Thread(target=last).start()
"""


def test_processes_create_it_together_and_lose_nothing_on_exit(database_url):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", WORKERS, database_url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert (done.returncode, done.stderr) == (0, "")
    with closing(Journal(database_url)) as journal:
        for name in ("w0", "w1", "w2", "w3"):
            assert [e["data"]["n"] for e in journal.entries(user_id=name, limit=999)] == list(range(150))
        assert [entry["kind"] for entry in journal.entries(user_id="parent")] == ["before", "last"]
        assert [entry["kind"] for entry in journal.entries(user_id="child")] == ["forked"]


@pytest.mark.real
def test_entries_outlast_a_restart_of_postgres(postgres_server, postgres_url):
    with closing(Journal(postgres_url)) as journal:
        postgres_server.stop()
        try:
            journal.record("system", "during")
        finally:
            postgres_server.start()
        assert [entry["kind"] for entry in journal.entries()] == ["during"]


def test_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((Path(__file__).parent / "format-1.sql").read_text("utf-8"))
    with closing(Journal(tmp_path / "old.db")) as journal:
        journal.record("user", "login", user_id="ann")
        entries = journal.entries(user_id="ann")
        assert [entry["kind"] for entry in entries] == [
            *["message", "call", "request", "decision", "outcome", "answer", "settled", "shipped", "login"]
        ]
        assert [entry["id"] for entry in entries] == list(range(1, 10))
        assert entries[0]["data"] == {"text": "请退款"} and entries[0]["thread_id"] == "t1"
        assert (entries[3]["data"]["approver"], entries[3]["data"]["edited_input"]) == (
            "maria",
            {"amount": 40},
        )
        assert len(journal.summary("ann").splitlines()) == 3 + 8
