import shutil
import subprocess
import sys

import pytest

from snowland_agent_base.skills import SkillError, SkillRegistry, skill

from .support import ORDERS, PDF, names, registry_of, write_skill


def test_registering_and_removing():
    registry = registry_of(PDF, ORDERS)
    assert registry.names == names(registry.list_skills()) == ["pdf-processing", "order-support"]
    with pytest.raises(SkillError, match="overwrite=True"):
        registry.register(skill("pdf-processing", "Other."))
    registry.register(skill("pdf-processing", "Merge\nscans."), overwrite=True)
    assert (
        registry.render_catalog() == f"- order-support: {ORDERS.description}\n- pdf-processing: Merge scans."
    )
    assert names(registry.match("merge these")) == ["pdf-processing"]
    assert registry.unregister("order-support") is ORDERS
    assert registry.unregister("order-support") is registry.get("order-support") is None
    assert registry.match("refund") == []


def test_one_tool_name_means_one_tool():
    registry = registry_of(skill("a", "A", tools={"refund": len}), skill("b", "B", tools={"refund": len}))
    with pytest.raises(SkillError, match="different tools named 'refund'"):
        registry.register(skill("c", "C", tools={"refund": abs}))
    with pytest.raises(SkillError, match="built-in"):
        registry.register(skill("c", "C", tools={"run_skill_script": abs}))


def test_nested_folders_and_one_bad_skill(tmp_path, caplog):
    for name in ("a", "team/b", ".agents/skills/c", "a/examples/inner", "node_modules/x", ".git/y"):
        write_skill(tmp_path, name)
    bad = write_skill(tmp_path, "bad", "name: bad\ndescription:")
    registry = SkillRegistry()
    assert names(registry.load_directory(tmp_path)) == ["a", "b", "c"]
    inner, problem = registry.diagnostics
    assert (inner.level, inner.path) == ("warning", tmp_path / "a/examples/inner/SKILL.md")
    assert (problem.level, problem.path, problem.line) == ("error", bad / "SKILL.md", 3)
    assert f"{bad}/SKILL.md:3: error" in caplog.text


def test_a_missing_empty_or_single_folder(tmp_path):
    registry = SkillRegistry()
    with pytest.raises(SkillError, match="no such folder"):
        registry.load_directory(tmp_path / "absent")
    assert registry.load_directory(tmp_path) == []
    assert "No SKILL.md" in registry.diagnostics[0].message
    assert names(registry.load_directory(write_skill(tmp_path, "only"))) == ["only"]
    registry.load_directory(tmp_path)
    assert (registry.names, registry.diagnostics) == (["only"], [])


def test_linked_skills_load_and_loops_end(tmp_path):
    root = write_skill(tmp_path / "root", "a").parent
    write_skill(tmp_path, "neighbour")
    (root / "installed").symlink_to(write_skill(tmp_path / "store", "installed"))
    for name, target in {"self": root / "self", "back": root, "up": tmp_path}.items():
        (root / name).symlink_to(target)
    write_skill(root, "1/2/3/4/5/6/deep")
    registry = SkillRegistry()
    assert names(registry.load_directory(root)) == ["a", "installed"]
    assert sorted(problem.path.name for problem in registry.diagnostics) == ["6", "back", "self", "up"]


def test_the_project_beats_the_user(tmp_path, monkeypatch):
    ours = write_skill(tmp_path, "project/.agents/skills/same")
    write_skill(tmp_path, "home/.agents/skills/same")
    write_skill(tmp_path, "home/.claude/skills/mine")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    registry = SkillRegistry()
    assert names(registry.load_directory()) == ["same", "mine"]
    registry.reload()
    assert registry.get("same").path == ours
    assert [problem.message for problem in registry.diagnostics] == [
        f"Skipped: the name 'same' is taken by {ours}."
    ]


def test_reloading(tmp_path):
    for name in ("edited", "deleted", "broken", "dropped"):
        write_skill(tmp_path, name)
    registry = registry_of(PDF)
    registry.load_directory(tmp_path)
    registry.get("edited").tools["count"] = len
    registry.unregister("dropped")
    write_skill(tmp_path, "edited", "name: edited\ndescription: Invoices.")
    write_skill(tmp_path, "broken", "name: [")
    write_skill(tmp_path, "added")
    shutil.rmtree(tmp_path / "deleted")
    registry.reload()
    assert sorted(registry.names) == ["added", "broken", "edited", "pdf-processing"]
    assert names(registry.match("my invoice")) == ["edited"]
    assert registry.get("edited").tools == {"count": len}
    assert [problem.path.parent.name for problem in registry.diagnostics] == ["broken"]
    assert "dropped" in names(registry.load_directory(tmp_path))
    shutil.rmtree(tmp_path)
    registry.reload()
    assert "edited" in registry and "no such folder" in registry.diagnostics[0].message


def test_an_empty_registry_is_light():
    code = (
        "import sys, snowland_agent_base.skills as s; s.SkillRegistry().match('hello');"
        "print({'numpy', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
