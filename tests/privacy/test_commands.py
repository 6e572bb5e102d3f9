"""`snowland users` and `snowland journal`."""

import csv
import json
import sys

import pytest
from typer.testing import CliRunner

from snowland_agent_base import ConfigurationError
from snowland_agent_base.cli import build_app
from snowland_agent_base.cli.support import load_object

SHOP = """
from snowland_agent_base import GraphAgent, Journal
from snowland_agent_base.testing import FakeChatModel

def agent():
    made = GraphAgent(FakeChatModel(lambda messages: "好的"), checkpointer="a.db", use_perception=False)
    Journal("j.db").attach(made)
    return made
"""
SAID = {
    '=HYPERLINK("http://x")': '\'=HYPERLINK("http://x")',
    " +1+1": "' +1+1",
    "＠SUM(1)": "'＠SUM(1)",
    "0012345678901234567": "'0012345678901234567",
    "a;=1+1": "a;'=1+1",
    'two\nlines, "quoted"\x1b[2J': 'two\nlines, "quoted"\ufffd[2J',
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "privacy_shop.py").write_text(SHOP, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    with load_object("privacy_shop:agent") as agent:
        for text in SAID:
            agent.run(text, thread_id="t", user_id="ann")
        agent.run("Hello", user_id="bob")
    return lambda line, **options: CliRunner().invoke(build_app(), line.split(), **options)


def test_a_user_is_listed_exported_and_erased(run, tmp_path):
    assert "idle" in run("users threads privacy_shop:agent ann").output
    assert run("users export privacy_shop:agent ann -o ann.json").exit_code == 0
    assert len(json.loads((tmp_path / "ann.json").read_bytes())["threads"][0]["messages"]) == 2 * len(SAID)
    assert run("users erase privacy_shop:agent ann", input="n\n").exit_code == 1
    assert "removed: 1" in run("users erase privacy_shop:agent ann --yes").output
    assert run("users threads privacy_shop:agent ann --json").output.strip() == "[]"
    assert isinstance(run("users erase a.db bob --yes").exception, ConfigurationError)


def test_text_stays_text_in_a_spreadsheet(run, tmp_path):
    assert run("journal export j.db --user ann -o out.csv").exit_code == 0
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [text for cell in SAID.values() for text in (cell, "好的")]


def test_json_lines_are_exact_and_a_wrong_database_is_named(run, tmp_path):
    lines = run("journal export privacy_shop:agent --format jsonl --kind message").output.splitlines()
    assert [json.loads(line)["data"]["text"] for line in lines] == [*SAID, "Hello"]
    assert "no journal" in str(run("journal export typo.db").exception)
    assert not (tmp_path / "typo.db").exists()
