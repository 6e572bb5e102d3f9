"""Races of approvers, kills of notifying workers, and listings of a large ledger, on SQLite and Postgres.

python -m benchmarks.desk [--short] [--database sqlite] [--trial kills] [--json]

It starts a throwaway Postgres server, needs fork, and exits with 1 on any fault.
"""

import argparse
import gc
import importlib
import json
import sys
import tempfile
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from random import Random

from tests.support.postgres import PostgresServer

from . import kills, races, scale
from .shop import new_agent

# The module, and its size in full and with --short.
TRIALS = {"races": (races, 200, 12), "kills": (kills, 200, 12), "scale": (scale, 100_000, 5000)}


def warm_up(folder, databases):
    """So that a child costs a fork, not an import."""
    importlib.import_module("snowland_agent_base.store.sqlite_saver")
    if "postgres" in databases:
        importlib.import_module("langgraph.checkpoint.postgres")
    with new_agent(None, folder / "warm") as agent:
        agent.run("W1 5", thread_id="warm")
        agent.resume(True, "warm")
    gc.freeze()


def measure(options, folder, server):
    numbers = count()
    for database in options.database:

        def new_url(database=database):
            return (
                server.new_database() if database == "postgres" else f"sqlite:///{folder}/{next(numbers)}.db"
            )

        for trial in options.trial:
            module, full, short = TRIALS[trial]
            own = folder / f"{trial}-{database}"
            own.mkdir()
            figures = module.run(new_url, own, short if options.short else full, Random(options.seed))
            faults = sum(figures[fault] for fault in module.FAULTS)
            yield {"trial": trial, "database": database, "faults": faults} | figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, choices in (("trial", list(TRIALS)), ("database", ["sqlite", "postgres"])):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--short", action="store_true", help="the form that the tests run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    options = parser.parse_args()
    faults = 0
    with tempfile.TemporaryDirectory() as folder:
        warm_up(Path(folder), options.database)
        with PostgresServer() if "postgres" in options.database else nullcontext() as server:
            for row in measure(options, Path(folder), server):
                faults += row["faults"]
                text = ", ".join(f"{name} {value}" for name, value in row.items())
                print(json.dumps(row) if options.json else text, flush=True)
    return int(faults > 0)


sys.exit(main())
