import os
import subprocess
import sys
import tempfile

import pytest

from tests.support.model_server import call


def from_notes(request):
    return "It is 12 Harbour Road." if "12 Harbour Road" in request["messages"][0]["content"] else "No idea."


def replies(**changed):
    script = {
        "look_up": [call("get_order", order_id="A1001"), "You paid $39.00."],
        "refund": [call("refund_order", order_id="A1001", amount=39), "It is refunded."],
        "memory": ["Noted.", from_notes],
    }
    return [reply for scene in (script | changed).values() for reply in scene]


def test_every_step_happens_and_nothing_is_left_behind(snowland, server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for _ in range(2):
        server.script(*replies())
        code, out, _ = snowland("demo")
        assert code == 0 and "All 7 steps happened" in out, out
        assert out.split()[:2] == ["model", "qwen-plus"] and "sk-secret" not in out
        for line in (
            "rule, 1 step, 0 model calls",
            "scenario, 2 steps, 0 model calls",
            "2 model calls",
            "paused",
        ):
            assert line in out
        assert "正在打包" in out and not server.replies and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changed", "claim"),
    [
        ({"look_up": ["You paid $39.00."]}, "The model used the skill's tool"),
        ({"refund": ["Please ask at the counter."]}, "The run paused"),
        ({"refund": [call("refund_order", order_id="A1001", amount=3), "Done."]}, "The shop's database"),
        ({"memory": ["Noted.", "It is 1 Main Street."]}, "The address came back"),
    ],
)
def test_a_step_that_did_not_happen_fails_the_demo(snowland, server, changed, claim):
    server.script(*replies(**changed))
    code, out, _ = snowland("demo")
    assert code == 1 and f"This did not happen: {claim}" in out and "1 step of" in out


def test_a_careful_model_may_look_before_it_refunds(snowland, server):
    refund = [call("get_order", order_id="A1001"), call("refund_order", order_id="A1001", amount=39), "Done."]
    server.script(*replies(refund=refund))
    assert snowland("demo").code == 0


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("DASHSCOPE_API_KEY", "sk-wrong", "401"),
        ("SNOWLAND_MODEL", "deepseek:deepseek-chat", "set DEEPSEEK_API_KEY"),
        ("SNOWLAND_MODEL", "local:./no/such/folder", "neither a folder nor"),
        ("SNOWLAND_MODEL", "nobody:model", "nobody"),
    ],
)
def test_a_wrong_setting_gets_one_line(snowland, server, monkeypatch, variable, value, words):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    monkeypatch.setenv(variable, value)
    code, _, err = snowland("demo")
    assert code == 1 and err.startswith("Error: ") and "\n" not in err and "sk-wrong" not in err
    assert words in err or "'local' extra" in err


def test_a_missing_extra_is_named(snowland, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    code, _, err = snowland("demo")
    assert code == 1 and 'pip install ".[local]"' in err and "DASHSCOPE_API_KEY" in err


def test_help_loads_nothing_heavy():
    program = "import sys; from snowland_agent_base.cli import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    heavy = {"torch", "spacy", "chromadb", "langgraph", "langchain_core", "sklearn", "fastapi", "numpy"}
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.real
@pytest.mark.timeout(1800)
def test_the_local_model_serves_the_customer(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-m", "snowland_agent_base", "demo"],
        cwd=tmp_path,
        env=environment | {"PYTHONIOENCODING": "utf-8", "OMP_WAIT_POLICY": "PASSIVE"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SmolLM2-1.7B-Instruct" in done.stdout and "All 7 steps happened" in done.stdout
