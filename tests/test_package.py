"""The package as an importer and an installer meet it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import snowland_agent_base

ROOT = Path(__file__).parent.parent
HEAVY = {"spacy", "chromadb", "langgraph", "dashscope", "sklearn", "torch"}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_agent_loads_no_heavy_dependency_that_it_does_not_use():
    program = """
import json, sys
from snowland_agent_base import BaseAgent
from snowland_agent_base.testing import FakeChatModel
BaseAgent(FakeChatModel(["Hi."]))
BaseAgent(FakeChatModel(["Hi."]), use_perception=False).run("Hello")
print(json.dumps([name.partition(".")[0] for name in sys.modules]))
"""
    assert not HEAVY & set(json.loads(run(sys.executable, "-c", program)))


@pytest.mark.parametrize("name", snowland_agent_base.__all__)
def test_every_listed_name_is_there(name):
    assert getattr(snowland_agent_base, name) is not None


def test_unittest_runs_the_suite():
    only = {**os.environ, "PYTEST_ADDOPTS": "tests/llm/test_names.py"}
    assert " passed" in run(
        sys.executable, "-m", "unittest", "discover", "-s", "tests", "-t", ".", cwd=ROOT, env=only
    )
