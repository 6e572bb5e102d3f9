import json

import pytest
from typer.testing import CliRunner

from snowland_agent_base.cli.skills import app
from snowland_agent_base.skills import SkillError, parse_skill_file
from tests.skills.support import write_skill


@pytest.fixture
def skills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_new_skill_is_listed_passes_lint_and_matches(skills):
    assert skills("new", "refunds", "--description", "Use for: refunds, ticket #42, 退款").exit_code == 0
    assert parse_skill_file("skills/refunds").description == "Use for: refunds, ticket #42, 退款"
    assert skills("lint").output == "Skills checked: 1. Problems: 0.\n"
    assert "ticket #42" in skills("list").output
    assert [row["name"] for row in json.loads(skills("list", "skills", "--json").output)] == ["refunds"]
    assert "Activated: refunds" in skills("match", "我要退款").output
    assert "Activated: none" in skills("match", "hello").output
    ranking = json.loads(skills("match", "a refund", "--json").output)
    assert ranking["candidates"][0]["score"] > ranking["threshold"]


def test_new_overwrites_nothing_and_stays_in_its_folder(skills, tmp_path):
    with pytest.raises(SkillError, match=r"no \./skills folder"):
        skills("list")
    folder = write_skill(tmp_path / "skills", "taken")
    with pytest.raises(SkillError, match="already exists"):
        skills("new", "taken")
    assert parse_skill_file(folder).instructions == "Do it."
    with pytest.raises(SkillError, match="lower-case"):
        skills("new", "../Out")


def test_lint_fails_on_what_loading_forgives(skills, tmp_path):
    root = tmp_path / "skills"
    write_skill(root, "colon", "name: colon\ndescription: Use for: this")
    write_skill(root, "empty", body="")
    write_skill(root, "long", body="step\n" * 501)
    write_skill(root, "marked", files={"SKILL.md": "\ufeff---\nname: marked\ndescription: D\n---\nGo."})
    write_skill(root, "missing", body="[web](https://example.com)\n```\n[a](b)\n```\nRun `scripts/gone.py`.")
    write_skill(root, "more/colon")
    (write_skill(root, "stray") / "out").symlink_to(tmp_path)
    assert len(json.loads(skills("list", "--json").stdout)) == 6
    result = skills("lint", "--json")
    assert result.exit_code == 1
    assert [(p["path"].removeprefix("skills/"), p["line"]) for p in json.loads(result.output)] == [
        ("colon/SKILL.md", 3),
        ("empty/SKILL.md", 4),
        ("long/SKILL.md", 6),
        ("marked/SKILL.md", 1),
        ("missing/SKILL.md", 10),
        ("stray/out", None),
        ("more/colon/SKILL.md", 1),
    ]
    assert "skills/colon/SKILL.md:3: warning: " in skills("lint", "skills/colon/SKILL.md").output


def test_a_description_cannot_steer_the_terminal(skills, tmp_path):
    write_skill(tmp_path / "skills", "loud", 'name: loud\ndescription: "\\e[2J [bold]x"')
    output = skills("list").output
    assert "\x1b" not in output and "[bold]x" in output
