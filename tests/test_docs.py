"""Every Python block of the manual and every example runs, against a model server on loopback."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from snowland_agent_base import BaseAgent
from tests.support.model_server import ModelServer

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def by_name(paths):
    return pytest.mark.parametrize("path", paths, ids=[path.name for path in paths])


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture
def model_server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with ModelServer(default="OK.") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


# The guide's blocks belong to several files, and test_guide.py runs them.
@by_name([page for page in PAGES if BLOCK.search(read(page)) and not page.name.startswith("guide")])
def test_the_blocks_of_a_page_run_in_order(path, model_server, tmp_path_factory):
    text, program = read(path), ""
    for block in BLOCK.finditer(text):  # Each line keeps its number, so a traceback points into the page.
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n")) + block[1]
    script = tmp_path_factory.mktemp("page") / f"{path.stem}.py"
    script.write_text(program, encoding="utf-8")
    for value in runpy.run_path(str(script)).values():
        if isinstance(value, BaseAgent):
            value.close()
    assert not model_server.refused


@by_name(EXAMPLES)
def test_an_example_runs(path, model_server):
    done = subprocess.run(
        [sys.executable, path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "PYTHONIOENCODING": "utf-8"},
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()


@by_name(PAGES)
def test_the_links_of_a_page_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(path), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], target
