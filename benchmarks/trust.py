"""Kills, races, many workers and a long thread, on SQLite and Postgres, beside LangChain's create_agent.

python benchmarks/trust.py [--short] [--database sqlite] [--trial kills] [--subject snowland] [--json]

It starts a throwaway Postgres server, needs fork, and exits with 1 if snowland shows any fault.
"""

import argparse
import gc
import importlib
import json
import logging
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.trials import growth, kills, races, workers
from benchmarks.trials.subjects import Bank, LangChain, Snowland, refund
from tests.support.postgres import PostgresServer

# The module, and its size in full and with --short.
TRIALS = {
    "kills": (kills, 200, 20),
    "races": (races, 200, 12),
    "workers": (workers, 50, 3),
    "restart": (workers, 50, 4),
    "growth": (growth, 500, 70),
}
SUBJECTS = {kind.name: kind for kind in (Snowland, LangChain)}


def warm_up(kinds, postgres, folder):
    """So that a child costs a fork, not an import."""
    if postgres:
        importlib.import_module("langgraph.checkpoint.postgres")
        logging.getLogger("psycopg").setLevel(logging.ERROR)
    for kind in kinds:
        refund(kind(None, Bank(folder / "warm")), "G0")
    gc.freeze()


def measure(options, folder):
    kinds, databases = [SUBJECTS[name] for name in options.subject], options.database
    warm_up(kinds, "postgres" in databases, folder)
    with PostgresServer() if "postgres" in databases else nullcontext() as server:
        for trial, database, kind in ((t, d, k) for t in options.trial for d in databases for k in kinds):
            if (trial, database) == ("restart", "sqlite"):
                continue
            (module, full, short), name = TRIALS[trial], f"{trial}-{database}-{kind.name}"
            url = server.new_database() if database == "postgres" else f"sqlite:///{folder}/{name}.db"
            size = options.size or (short if options.short else full)
            given = (kind, url, Bank(folder / f"{name}.bank"), size)
            extra = (server.restart,) if trial == "restart" else ()
            figures = module.run(*given, Random(options.seed), *extra)
            faults = sum(figures[fault] for fault in module.FAULTS)
            yield {"trial": trial, "database": database, "subject": kind.name, "faults": faults}, figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, choices in (("trial", TRIALS), ("database", ("sqlite", "postgres")), ("subject", SUBJECTS)):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--short", action="store_true", help="the form that the tests run")
    parser.add_argument("--size", type=int, help="how many kills, races or turns, in place of the usual")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        for row, figures in measure(options, Path(folder)):
            failed |= row["subject"] == Snowland.name and row["faults"] > 0
            text = ", ".join(f"{name} {value}" for name, value in figures.items())
            line = f"{row['trial']:8} {row['database']:9} {row['subject']:13} {text}"
            print(json.dumps(row | figures) if options.json else line, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
