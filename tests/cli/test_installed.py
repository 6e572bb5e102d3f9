"""The package installed outside its checkout. Its dependencies are those of the running environment."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.cli.test_demo import replies
from tests.support.serving import served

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


@pytest.fixture(scope="module", params=[from_a_wheel, from_a_git_url])
def installed(request, tmp_path_factory):
    """The folder that it is installed in, and the URL that it came from."""
    folder = tmp_path_factory.mktemp("installed")
    source = request.param(folder)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", source)
    return folder / "site", source.as_uri() if isinstance(source, Path) else source


def outside(site, folder):
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(site), "PYTHONIOENCODING": "utf-8"}}


def test_an_installed_copy_is_whole_and_runs_the_demo(installed, server, tmp_path):
    site, _ = installed
    tracked = run("git", "ls-tree", "-r", "--name-only", "HEAD", "snowland_agent_base", cwd=ROOT).split()
    assert [name for name in tracked if not (site / name).exists()] == []

    options = outside(site, tmp_path)
    where = run(sys.executable, "-c", "import snowland_agent_base as s; print(s.__file__)", **options)
    assert Path(where.strip()).is_relative_to(site)
    server.script(*replies())
    assert "All 7 steps happened" in run(site / "bin" / "snowland", "demo", **options)


def test_a_new_project_depends_on_where_the_copy_came_from(installed, tmp_path):
    site, url = installed
    run(site / "bin" / "snowland", "new", "my-shop", **outside(site, tmp_path))
    project = tmp_path / "my-shop"
    [dependency] = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    assert dependency.startswith(f"snowland-agent-base[server] @ {url}")


def test_a_new_project_installs_passes_its_tests_and_is_served_with_no_model(installed, tmp_path):
    site, url = installed
    if url.startswith("git+"):
        pytest.skip("Both sources install the same files.")
    run(site / "bin" / "snowland", "new", "my-shop", **outside(site, tmp_path))
    project = tmp_path / "my-shop"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "shop", project)
    assert (tmp_path / "shop/shop/skills/returns/SKILL.md").is_file()

    assert "3 passed" in run(sys.executable, "-m", "pytest", **outside(site, project))
    with served(site / "bin" / "snowland", "serve", **outside(site, project)) as clients:
        for message in ("Refund $480 for A1003", "Yes"):
            result = clients["customer"].post("/v1/chat", json={"message": message, "thread_id": "t1"}).json()
        [request] = result["approvals"]
        done = clients["approver"].post(f"/v1/approvals/{request['id']}", json={"approved": True}).json()
        assert done["answer"] == "I have refunded $480 for order A1003."
