"""One turn with one tool, beside other frameworks. Linux only.

    make bench [ARGS="--only cpu http"]

Every contender has a process of its own, and they take turns round by round, so that a slow moment of the
machine falls on all alike. A ratio is the median of the rounds' ratios.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).parents[2]
OURS = ("floor", "snowland")
NO_TELEMETRY = {"AGNO_TELEMETRY": "false", "LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
FLOOR = {"floor": ("floor", "")}
BASE_AGENT = {"BaseAgent": ("snowland", "")}
CREATE_AGENT = {"create_agent": ("create_agent", "")}
PEERS = CREATE_AGENT | {
    name: (name.replace("-", "_"), "") for name in ("agno", "openai-agents", "pydantic-ai")
}
VARIANTS = {
    "  writing tool (ledger)": ("snowland", "write"),
    "  LangChain callback": ("snowland", "callback"),
    "  5 middlewares, listener": ("snowland", "middleware"),
    "  perception": ("snowland", "perception"),
    "  memory": ("snowland", "memory"),
}
ROUND_SECONDS = 0.25
CONCURRENT_TURNS, MODEL_SECONDS = 1000, 0.2


@contextmanager
def _child(python, module, *arguments):
    with subprocess.Popen(
        [python, "-m", f"{__package__}.{module}", *arguments],
        cwd=ROOT,
        env=os.environ | NO_TELEMETRY,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _reply(process):
    return json.loads(process.stdout.readline() or sys.exit("A contender failed; see above."))


def _serve(process, turns):
    print(turns, file=process.stdin, flush=True)
    return _reply(process)


class Bench:
    def __init__(self, peers_python, rounds, folder, port):
        self.peers_python, self.rounds, self.folder, self.port = peers_python, rounds, folder, port

    def cpu(self):
        for mode in ("sync", "async"):
            self._per_turn(f"Scripted model, {mode}", FLOOR | BASE_AGENT | VARIANTS | PEERS, mode)

    def http(self):
        for mode in ("sync", "async"):
            self._per_turn(f"Over HTTP, {mode}", CREATE_AGENT | BASE_AGENT | PEERS, mode, url=self._url(0))

    def sqlite(self):
        ours = {"GraphAgent": ("snowland", ""), "  writing tool (ledger)": ("snowland", "write")}
        ours |= {
            "  everything on": ("snowland", "everything"),
            "  the same, 20 users": ("snowland", "regulars"),
        }
        self._per_turn("On SQLite, sync", CREATE_AGENT | ours, "sync", database=True)

    def concurrent(self):
        for async_tool in (True, False):
            title = f"1,000 turns at once, 200 ms model, {'async' if async_tool else 'sync'} tool"
            self._at_once(title, FLOOR | BASE_AGENT | PEERS, async_tool=async_tool)
        title = "1,000 turns at once, 200 ms model over HTTP, sync tool"
        self._at_once(title, CREATE_AGENT | BASE_AGENT | PEERS, url=self._url(MODEL_SECONDS))

    def start(self):
        contenders = CREATE_AGENT | FLOOR | BASE_AGENT | PEERS
        costs = {name: [] for name in contenders}
        for _ in range(self.rounds + 1):
            for name, contender in contenders.items():
                with self._worker(*contender, "sync") as process:
                    costs[name].append(_reply(process))
        _report("Import and construct", {name: runs[1:] for name, runs in costs.items()}, "cpu")

    def _url(self, seconds):
        return f"http://127.0.0.1:{self.port}/{round(seconds * 1000)}/v1"

    def _worker(self, module, variant, mode, database=False, **setup):
        if database:
            setup["database"] = f"{self.folder}/{module}-{variant}.db"
        python = sys.executable if module in OURS else self.peers_python
        return _child(python, "worker", module, mode, json.dumps(setup | {"variant": variant}))

    def _interleaved(self, contenders, mode, rounds, turns, **setup):
        with ExitStack() as stack:
            workers = {}
            for name, contender in contenders.items():
                process = stack.enter_context(self._worker(*contender, mode, **setup))
                _reply(process)
                _serve(process, 20)
                # By CPU, not by the clock, or a busy machine would shrink a round to two or three cold turns.
                workers[name] = process, turns or int(ROUND_SECONDS / _serve(process, 20)["cpu"]) + 1
            table = [{name: _serve(*worker) for name, worker in workers.items()} for _ in range(rounds)]
        return {name: [row[name] for row in table] for name in contenders}

    def _per_turn(self, title, contenders, mode, **setup):
        costs = self._interleaved(contenders, mode, self.rounds, None, async_tool=mode == "async", **setup)
        _report(title, costs, "cpu")

    def _at_once(self, title, contenders, **setup):
        costs = self._interleaved(contenders, "concurrent", 3, CONCURRENT_TURNS, delay=MODEL_SECONDS, **setup)
        _report(title, costs, "wall")


def _report(title, costs, measure):
    reference = next(iter(costs))
    table = Table("", f"{measure}, ms", f"against {reference}", "peak MB", title=title, title_justify="left")
    for name, runs in costs.items():
        ratios = (run[measure] / base[measure] for run, base in zip(runs, costs[reference], strict=True))
        memory = f"{runs[-1]['memory']:.0f}" if measure == "wall" else ""
        table.add_row(
            name, f"{median(run[measure] for run in runs) * 1000:.2f}", f"{median(ratios):.2f}", memory
        )
    Console().print(table)


def main():
    cases = ["cpu", "http", "sqlite", "concurrent", "start"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", required=True, type=Path, help="the Python that has requirements.txt")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as folder, _child(sys.executable, "server") as server:
        bench = Bench(options.peers.absolute(), options.rounds, folder, _reply(server))
        for case in options.only:
            getattr(bench, case)()


main()
