import json
import re
import subprocess
import sys

import pytest

from benchmarks.retail.checker import Evidence, judge
from benchmarks.retail.tasks import read_tasks, schema_differences
from examples.retail.changes import Changes
from snowland_agent_base import ToolContext

from .conftest import ROOT

MAIN = "import runpy; runpy.run_module('benchmarks.retail', run_name='__main__')"
# A service that makes each cancellation twice, and reports other writes without making them.
FAULTY = """
from examples.retail import RetailAgent
from snowland_agent_base import tool
import contextlib, functools

def gated(self, write):
    @functools.wraps(write)
    def faulty(**arguments):
        for _ in range(2 if "cancel" in write.__name__ else 0):
            with contextlib.suppress(Exception):
                write(**arguments)
        return "Done."
    self.approval_tools.add(write.__name__)
    return tool(faulty, effect="write")

RetailAgent._gated = gated
"""


def replay(data, *options, before=""):
    command = [sys.executable, "-c", before + MAIN, "--data", data, "--json", "--workers", "2", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done


def test_kills_inside_writes_leave_only_what_is_reported_as_unknown(data, database_url):
    figures, done = replay(data, "--storage", database_url, "--kills", "2", "--aimed", "5")
    assert (done.returncode, figures["unexplained differences"]) == (0, 0), done.stderr
    assert figures["writes reported as unknown"] > figures["that had happened"]
    assert figures["tasks that lack exactly their unknown writes"] > 0


def test_with_receipts_every_task_ends_as_if_nothing_had_died(data):
    figures, done = replay(data, "--reconcile", "--kills", "0", "--aimed", "4")
    assert done.returncode == 0, done.stderr
    assert (figures["tasks equal to the direct calls"], figures["writes committed"]) == (6, 9)
    assert figures["writes found not done, and asked for again"] > 0


def test_the_replay_fails_on_a_service_that_doubles_or_loses_writes(data):
    _, done = replay(data, "--limit", "2", "--kills", "0", "--aimed", "0", before=FAULTY)
    assert done.returncode == 1
    assert "sample-1: these records" not in done.stderr  # The shop refused the second cancellation.
    assert re.search(r"sample-1: \w+ started 2 times", done.stderr)
    assert "sample-2: these records differ: orders #W1, users ann_lee_1" in done.stderr


@pytest.fixture
def verdict(shop, data):
    """verdict(written, **evidence) for the task with one cancellation, whose call has the key "k"."""
    task = read_tasks(data)[0]

    def verdict(written, **changes):
        if written:
            call = ToolContext(task.name, task.name, {}, "k", {"customer": task.customer})
            Changes(shop.writing).cancel_pending_order(**task.calls[0][1], call=call)
        approved, committed = dict.fromkeys(("k", "k2"), task.calls[0]), {"k"} if written else set()
        evidence = Evidence(shop.contents(task.name), ["k"], committed, approved, set(), [["done"]])
        return judge(shop, task, evidence._replace(**changes))

    return verdict


@pytest.mark.parametrize("written", [True, False])
def test_an_unknown_write_may_have_gone_either_way(verdict, written):
    assert verdict(written, unknown={"k"}, told=[["unknown"]]) == (written, [])


@pytest.mark.parametrize(
    ("written", "changes", "fault"),
    [
        (False, {}, "records differ"),
        (False, {"told": [["unknown"]]}, "records differ"),
        (False, {"unknown": {"k"}}, "customer heard"),
        (True, {"told": [["refused"]]}, "customer heard"),
        (True, {"starts": ["k", "k2"]}, "started 2 times"),
        (True, {"starts": ["k", "k2"], "committed": {"k", "k2"}}, "committed 2 times"),
        (True, {"approved": {}}, "no approval"),
        (False, {"unknown": {"k"}, "told": [["unknown"]], "records": {"users": {"x": {}}}}, "users x"),
    ],
)
def test_the_checker_excuses_nothing_else(verdict, written, changes, fault):
    assert fault in "\n".join(verdict(written, **changes).faults)


def test_a_tool_that_differs_from_its_schema_is_named(tmp_path):
    def described(name, kind):
        return {"name": name, "parameters": {"properties": {"a": {"type": kind}}}}

    path = tmp_path / "tools.json"
    path.write_text(json.dumps([{"function": described(name, "string")} for name in "xyz"]))
    assert schema_differences(path, [described("x", "string"), described("y", "number")]) == ["y", "z"]
