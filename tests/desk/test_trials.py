"""The short form of `python -m benchmarks.desk`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("database", "trials"),
    [
        ("sqlite", ["races", "kills", "scale"]),
        pytest.param("postgres", ["races", "kills"], marks=pytest.mark.real),
    ],
)
def test_races_kills_and_a_large_ledger_show_no_fault(database, trials):
    command = [sys.executable, "-m", "benchmarks.desk", "--short", "--json", "--database", database]
    done = subprocess.run(
        [*command, "--trial", *trials],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    races, kills, *_ = map(json.loads, done.stdout.splitlines())
    assert races["paid as asked"] + races["paid as edited"] > 0 and kills["notifications due"] > 10
