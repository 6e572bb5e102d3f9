"""A program that follows the last release's manual keeps working: its blocks and its examples still run."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RELEASE = "5e90b86"
PARTS = ("docs", "examples", "skills", "README.md", "README.zh-CN.md", "tests/test_docs.py")


@pytest.mark.real  # It needs the repository's history.
@pytest.mark.timeout(900)
def test_the_released_manual_and_examples_run_on_todays_package(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, *PARTS], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    shutil.copytree(ROOT / "tests/support", tmp_path / "tests/support")
    (tmp_path / "tests/__init__.py").touch()
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/test_docs.py", "-k", "not link"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-6000:]
