import json
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from snowland_agent_base.cli.intents import app
from snowland_agent_base.core.errors import InputError
from tests.perception.shop import MANY


def snowland(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.json").write_text(json.dumps(MANY))


def test_evaluate_holds_out_a_fifth_and_plots(tmp_path):
    output = snowland("evaluate", "shop.json", "--plot", "plot.svg")
    assert "Tested on 24 messages" in output and "Accuracy: 100.0%" in output and "100.0% |" in output
    assert ElementTree.parse(tmp_path / "plot.svg").find("{*}polyline").get("points")


def test_train_then_evaluate_on_other_messages(tmp_path):
    assert "Saved 3 intents" in snowland("train", "shop.json", "-o", "shop.model")
    cases = {"track": ["track my parcel", "send the invoice\x1b"], "refund": ["申请退款"], "oos": ["zebra"]}
    (tmp_path / "test.json").write_text(json.dumps(cases))
    figures = json.loads(snowland("evaluate", "shop.model", "--test", "test.json", "--json"))
    assert (figures["accuracy"], figures["precision"], figures["coverage"]) == (2 / 3, 2 / 3, 3 / 4)
    assert [(c["expected"], c["got"]) for c in figures["confusions"]] == [("track", "invoice")]
    output = snowland("evaluate", "shop.model", "--test", "test.json")
    assert "Worst confusions" in output and "\x1b" not in output
    with pytest.raises(InputError, match="--test"):
        snowland("evaluate", "shop.model")


def test_train_does_not_overwrite_other_files():
    with pytest.raises(InputError, match="not a saved model"):
        snowland("train", "shop.json", "-o", "shop.json")
