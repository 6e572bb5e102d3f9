import json

import psutil
import pytest

from snowland_agent_base import BaseAgent, GraphAgent
from snowland_agent_base.testing import tool_call

from .support import registry_of, write_skill

FILES = {
    "scripts/show.py": "import json, os, sys\n"
    "print(json.dumps([sys.argv[1:], dict(os.environ), sys.stdin.read()]))",
    "scripts/mark.sh": "echo ran >> mark; echo oops >&2; exit 3",
    "scripts/hang.sh": "sleep 60 & echo $! > pid; wait",
    "scripts/long.py": "print('x' * 100_000)",
    "scripts/flood.py": "import time; print('x' * 11_000_000, flush=True); time.sleep(60)",
    "scripts/notes.txt": "Not a program.",
    "references/example.py": "print('ran')",
}


@pytest.fixture
def agent_running(build, tmp_path):
    def make(path, arguments=(), kind=BaseAgent, **options):
        registry = registry_of(**options)
        registry.load_directory(write_skill(tmp_path, "kit", files=FILES))
        call = tool_call("run_skill_script", name="kit", path=path, arguments=list(arguments))
        return build(kind, [call, "OK."], skills=registry)

    return make


@pytest.fixture
def run(agent_running):
    def run(path, arguments=(), **options):
        agent = agent_running(path, arguments, allow_scripts=True, approve_scripts=False, **options)
        return agent.run("/kit")["steps"][0]["observation"]

    return run


@pytest.mark.parametrize("options", [{}, {"approve_scripts": False}, {"allow_scripts": True}])
def test_nothing_runs_unless_switched_on_and_approved(agent_running, tmp_path, options):
    agent = agent_running("scripts/mark.sh", **options)
    assert not agent.run("/kit")["steps"][0]["observation"]["success"]
    assert ("run_skill_script" in agent.llm.offered_tools[0]) == ("allow_scripts" in options)
    assert not (tmp_path / "kit/mark").exists()


def test_an_approved_script_runs_once(agent_running, tmp_path):
    agent = agent_running("scripts/mark.sh", kind=GraphAgent, allow_scripts=True)
    assert agent.run("/kit", thread_id="t")["interrupted"] and not (tmp_path / "kit/mark").exists()
    observation = agent.resume(True, "t").output["steps"][0]["observation"]
    assert observation["result"] == {"exit_code": 3, "stdout": "", "stderr": "oops\n"}
    assert (tmp_path / "kit/mark").read_text() == "ran\n"


def test_arguments_stay_text_and_secrets_stay_here(run, monkeypatch):
    monkeypatch.setenv("ANY_NAME", "made-up-secret")
    arguments = ["a b; echo c", "$HOME", "*", "退款"]
    seen, environment, typed = json.loads(run("scripts/show.py", arguments)["result"]["stdout"])
    assert (seen, typed) == (arguments, "")
    assert "PATH" in environment and "made-up-secret" not in environment.values()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("references/example.py", "under scripts/"),
        ("scripts/../references/example.py", "under scripts/"),
        ("../outside.py", "outside"),
        ("scripts/notes.txt", "nor an executable"),
    ],
)
def test_only_the_skills_scripts_run(run, path, message):
    assert message in run(path)["error"]


def test_output_is_capped(run):
    shown = run("scripts/long.py")["result"]["stdout"]
    assert len(shown) < 8200 and "truncated" in shown
    assert "output passed" in run("scripts/flood.py")["error"]


def test_a_timeout_ends_the_script_and_its_children(run, tmp_path):
    observation = run("scripts/hang.sh", script_timeout=1)
    assert observation["status"] == "unknown" and "timed out" in observation["error"]
    pid = int((tmp_path / "kit/pid").read_text())
    children = [process for process in psutil.process_iter() if process.pid == pid]
    _, alive = psutil.wait_procs(children, timeout=0.5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
