"""`snowland new`, and the project that it writes."""

import json
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.support.model_server import call

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def project(snowland, tmp_path, monkeypatch):
    """The working folder is a new project."""
    assert snowland("new", "tea-house").code == 0
    monkeypatch.chdir(tmp_path / "tea-house")
    yield tmp_path / "tea-house"
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def settings(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_the_project_is_named_and_depends_on_this_checkout(project, snowland):
    assert settings(project)["name"] == "tea-house"
    assert settings(project)["dependencies"] == [f"snowland-agent-base[server] @ {ROOT.as_uri()}"]
    assert (project / ".gitignore").is_file() and not list(project.rglob("*.pyc"))
    assert snowland("skills", "lint", "shop/skills").code == 0


def test_the_projects_own_tests_pass(project):
    sys.path.insert(0, str(project))
    module = runpy.run_path("tests/test_agent.py")
    tests = {name: test for name, test in module.items() if name.startswith("test_")}
    assert len(tests) == 3
    for name, test in tests.items():
        with module["ShopAgent"](module["FakeChatModel"]([]), project / name) as agent:
            test(agent)


def test_with_no_model_it_refunds_by_its_rules_and_remembers_that(project, snowland):
    typed = "你好\n营业时间\n我要退款\nA1003\n480\n是的\na\n"
    code, out, _ = snowland("chat", "--user", "ann", typed=typed)
    assert code == 0 and "周一至周五" in out and "订单 A1003 已退款 480 美元。" in out
    assert "already done" in snowland("chat", "--user", "ann", typed="Refund $480 for A1003\n").out


def test_its_cases_pass_on_a_model(project, snowland, server):
    server.script(call("get_order", order_id="A1001"), "I can refund it in full. Shall I?")
    code, out, _ = snowland("eval", "shop:build_agent", "cases.yaml", "--json")
    assert code == 0 and json.loads(out)["pass_rate"] == 1, out


def test_its_service_lets_in_only_the_tokens_that_are_set(project, monkeypatch):
    monkeypatch.setenv("SHOP_CUSTOMER_TOKEN", "1f3a")
    monkeypatch.setenv("SHOP_MANAGER_TOKEN", "")
    sys.path.insert(0, str(project))
    from shop.service import authenticate, build_agent, create_app

    with build_agent() as agent, TestClient(create_app(agent, authenticate)) as client:

        def ask(header):
            return client.post("/v1/chat", json={"message": "Track A1002"}, headers={"Authorization": header})

        assert ask("Bearer 1f3a").json()["answer"] == "Order A1002 is on its way."
        assert {ask(header).status_code for header in ("Bearer ", "Bearer None", "")} == {401}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("my shop", "cannot name a Python project"),
        ("商店", "cannot name a Python project"),
        ('a"\nb', "cannot name a Python project"),
        ("shop-", "cannot name a Python project"),
        ("x" * 300, "up to 100"),
        ("Snowland_Agent.Base", "a package that the project needs"),
        ("fastapi", "a package that the project needs"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(snowland, tmp_path, name, words):
    code, _, err = snowland("new", name)
    assert code == 1 and words in err and not list(tmp_path.iterdir())


def test_it_overwrites_nothing(snowland, tmp_path):
    (tmp_path / "taken").mkdir()
    for file in ("taken/README.md", "file"):
        (tmp_path / file).write_text("mine")
        code, _, err = snowland("new", Path(file).parts[0])
        assert code == 1 and "nothing is overwritten" in err and (tmp_path / file).read_text() == "mine"


def test_it_fills_an_empty_repository(snowland, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", "bakery"], check=True)
    monkeypatch.chdir("bakery")
    assert snowland("new", ".").code == 0 and settings(tmp_path / "bakery")["name"] == "bakery"


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("https://git.example/us/base", "git+https://git.example/us/base"),
        ("git+https://git.example/us/base.git@v1", "git+https://git.example/us/base.git@v1"),
        ("git@git.example:us/base.git", "git+ssh://git@git.example/us/base.git"),
        (ROOT, ROOT.as_uri()),
    ],
)
def test_a_source_becomes_the_dependency(snowland, tmp_path, source, url):
    assert snowland("new", "a", "--source", source).code == 0
    assert settings(tmp_path / "a")["dependencies"] == [f"snowland-agent-base[server] @ {url}"]


@pytest.mark.parametrize("source", ["snowland-agent-base", ".", "https://me:hunter2@git.example/base"])
def test_a_bad_source_is_refused(snowland, tmp_path, source):
    code, _, err = snowland("new", "a", "--source", source)
    assert code == 1 and "--source" in err and "hunter2" not in err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["[tool.snowland", "tool = 1", "[tool.snowland]\nagent = 1"])
def test_a_broken_project_file_is_named(snowland, tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    code, _, err = snowland("chat")
    assert code == 1 and "pyproject.toml" in err
