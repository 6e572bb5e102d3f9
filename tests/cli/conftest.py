"""Running the `snowland` command as its script does, against a model server on loopback."""

import io
import sys
from typing import NamedTuple

import pytest

from snowland_agent_base.cli import main
from snowland_agent_base.perception.ner import DEFAULT_MODELS
from tests.support.model_server import ModelServer


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def server(monkeypatch):
    with ModelServer(key="sk-secret-key") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def without_spacy(monkeypatch):
    """As on a machine with neither model, which is also quicker."""
    absent = {"en": "absent_en", "zh": "absent_zh"}
    for language, name in absent.items():
        monkeypatch.setitem(DEFAULT_MODELS, language, name)


@pytest.fixture
def snowland(monkeypatch, capsys, tmp_path, without_spacy):
    """snowland(*arguments, typed=""), in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("SNOWLAND_DEBUG", raising=False)

    def run(*arguments, typed=""):
        monkeypatch.setattr(sys, "argv", ["snowland", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as exited:
            main()
        out, err = capsys.readouterr()
        code = exited.value.code or 0
        return Outcome(1, out, err + code) if isinstance(code, str) else Outcome(code, out, err)

    return run
