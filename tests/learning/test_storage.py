"""What the apprentice knows is shared by workers, bounded, and erased with its customer."""

import json

import pytest

from snowland_agent_base import GraphAgent, InputError, Redact
from snowland_agent_base.evaluation import load_cases, run_cases
from snowland_agent_base.learning import notebook
from snowland_agent_base.testing import FakeEmbeddings
from tests.learning.shop import TRACKING, traffic

WHERE = "Where is my order A1234?"


def test_workers_share_lessons_switches_and_templates(school, database_url):
    options = {"checkpointer": database_url}
    first = school(64, GraphAgent, options=options, embedding=FakeEmbeddings())
    second = school(0, GraphAgent, options=options, embedding=FakeEmbeddings(64))
    assert second.route(WHERE) == "learned"

    routine_id = first.routine("get_order")["id"]
    assert first.apprentice.switch(routine_id, False)["state"] == "off"
    assert second.route(WHERE) == "model"
    first.apprentice.switch(routine_id, True)
    first.apprentice.accept_template(routine_id, {"en": "It is {result.status}."})
    assert second.agent.run(WHERE)["answer"] == "It is shipped."

    version = first.routine("get_order")["version"]
    second.apprentice.study()
    first.apprentice.study()
    assert first.routine("get_order")["calls_saved"] == 3
    assert first.routine("get_order")["version"] > version
    with pytest.raises(InputError, match="no routine"):
        first.apprentice.switch("nothing", False)
    assert school(0, GraphAgent, options={**options, "name": "another"}).apprentice.routines() == []


def test_a_customers_lessons_are_exported_and_erased_down_to_the_file(school, tmp_path):
    ledger = f"sqlite:///{tmp_path}/lessons.db"
    made = school(64, ledger=ledger)
    other_worker = school(0, ledger=ledger)
    made.apprentice.audit = 1
    made.teach([("Zebediah here, where is my order A4242?", "zeb")])
    other_worker.apprentice.study()
    assert "Zebediah" in json.dumps(other_worker.apprentice.routines())
    made.agent.run("Zebediah again, track A4242 please", user_id="zeb")

    exported = [lesson["text"] for lesson in made.agent.export_user("zeb")["apprentice"]]
    assert exported == ["Zebediah here, where is my order A0000?", "Zebediah again, track A0000 please"]
    made.agent.run("Zebediah once more: A4242", user_id="zeb")
    made.agent.erase_user("zeb")
    made.apprentice.study()
    assert "Zebediah" not in json.dumps([made.apprentice.routines(), other_worker.apprentice.routines()])
    assert not any(b"Zebediah" in file.read_bytes() for file in tmp_path.iterdir())
    assert other_worker.route(WHERE) == "learned"


def test_what_redact_keeps_back_is_neither_stored_nor_embedded(school, tmp_path):
    class Listening(FakeEmbeddings):
        def embed_documents(self, texts):
            heard.extend(texts)
            return super().embed_documents(texts)

    heard = []
    made = school(0, ledger=tmp_path / "lessons.db", embedding=Listening())
    made.agent.use(Redact(patterns={"codeword": "swordfish"}))
    asked = [{"role": "assistant", "content": "Is swordfish your word?"}]
    for text, user_id in traffic(30, ["I am swordfish, where is my order {}?"]):
        made.agent.run(text, user_id=user_id, history=asked)
    made.apprentice.study()
    assert made.route("I am swordfish, where is my order A1234?", history=asked) == "learned"
    made.agent.close()
    assert set(heard) == {"I am [CODEWORD], where is my order A0000?"}
    assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_deleted_thread_takes_its_lessons_along(school):
    made = school(0, GraphAgent)
    made.agent.run(WHERE, thread_id="t1", user_id="ann")
    made.apprentice.study()
    made.agent.delete_thread("t1")
    assert made.agent.export_user("ann")["apprentice"] == []


def test_lessons_are_bounded_and_the_count_of_calls_saved_is_not(school, monkeypatch):
    monkeypatch.setattr(notebook, "MAX_TAUGHT", 40)
    monkeypatch.setattr(notebook, "MAX_TAKEN", 10)
    made = school(0)
    made.teach(traffic(60, TRACKING))
    made.teach((text, "ann") for text, _ in traffic(30, TRACKING))
    assert made.routine("get_order")["lessons"] == 36
    assert made.routine("get_order")["calls_saved"] == 30
    assert len(made.agent.export_user("ann")["apprentice"]) == 9


def test_closing_the_agent_stores_what_it_has_seen(school, tmp_path):
    ledger = tmp_path / "lessons.db"
    made = school(0, ledger=ledger)
    for text, user_id in traffic(40, TRACKING):
        made.agent.run(text, user_id=user_id)
    made.agent.close()
    assert school(0, ledger=ledger).route(WHERE) == "learned"


def test_an_evaluation_meets_the_routines_and_teaches_nothing(school, tmp_path):
    made = school(64)
    file = tmp_path / "cases.jsonl"
    file.write_text(json.dumps({"user": WHERE, "user_id": "ann", "expect": {"route": "learned"}}))
    assert [attempt.failures for attempt in run_cases(made.agent, load_cases(file), 2)] == [[], []]
    assert made.agent.export_user("ann")["apprentice"] == []
