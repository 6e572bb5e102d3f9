"""The package installed outside its checkout. Its dependencies are those of the running environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_demo import replies

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_a_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


def from_a_git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, from_a_git_url])
def test_an_installed_copy_is_whole_and_runs_the_demo(source, server, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source(tmp_path))
    tracked = run("git", "ls-tree", "-r", "--name-only", "HEAD", "snowland_agent_base", cwd=ROOT).split()
    assert [name for name in tracked if not (site / name).exists()] == []

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "PYTHONIOENCODING": "utf-8"}}
    where = run(sys.executable, "-c", "import snowland_agent_base as s; print(s.__file__)", **outside)
    assert Path(where.strip()).is_relative_to(site)
    server.script(*replies())
    assert "All 7 steps happened" in run(site / "bin" / "snowland", "demo", **outside)
