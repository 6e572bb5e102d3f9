import json
import sys

import pytest
from typer.testing import CliRunner

from snowland_agent_base.cli.memory import app
from snowland_agent_base.core.errors import SnowlandError
from snowland_agent_base.memory import VectorMemory

from .support import HashedWords


def snowland_memory(*args, typed=None):
    return CliRunner().invoke(app, list(map(str, args)), input=typed, catch_exceptions=False).output


@pytest.fixture
def folder(tmp_path):
    memory = VectorMemory(HashedWords("old"), tmp_path / "memory")
    memory.add(["[red]car\x1b[2J", "喜欢茶"], user_id="ann")
    memory.add("likes gin")
    return tmp_path / "memory"


def test_list_export_and_forget(folder, tmp_path):
    assert "(anonymous)" in snowland_memory("list", folder)
    listed = snowland_memory("list", folder, "--user", "ann")
    assert "[red]car\ufffd" in listed
    assert "gin" not in listed

    snowland_memory("export", folder, "--user", "ann", "-o", tmp_path / "ann.json")
    exported = json.loads((tmp_path / "ann.json").read_text("utf-8"))
    assert exported == json.loads(snowland_memory("export", folder, "--user", "ann"))
    assert "erased" not in snowland_memory("forget", folder, "--user", "ann", typed="n\n")
    assert "erased: 1" in snowland_memory(
        "forget", folder, "-u", "ann", "--id", exported["memories"][0]["id"]
    )
    assert "erased: 1" in snowland_memory("forget", folder, "--anonymous", "--yes")
    assert json.loads(snowland_memory("list", folder, "--json")) == [{"user_id": "ann", "memories": 1}]


def test_reindex_uses_the_model_of_the_named_object(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "reindexed_shop.py").write_text(
        "from snowland_agent_base.memory import VectorMemory\nfrom tests.memory.support import HashedWords\n"
        f"memory = VectorMemory(HashedWords(), {str(folder)!r})"
    )
    assert "3/3" in snowland_memory("reindex", f"{tmp_path}/reindexed_shop.py:memory")
    assert VectorMemory(HashedWords(), folder).search("gin") == ["likes gin"]


def test_mistakes_are_named(folder, tmp_path):
    for args, cause in [
        (("forget", folder), "--user"),
        (("reindex", folder), "--embedding"),
        (("list", tmp_path / "typo"), "not a memory folder"),
    ]:
        with pytest.raises(SnowlandError, match=cause):
            snowland_memory(*args)
    assert not (tmp_path / "typo").exists()
