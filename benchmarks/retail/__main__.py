"""python -m benchmarks.retail --data DIR

Replays the right calls of each task through the HTTP service while workers are killed, and exits with 1 on
any unexplained difference. This tests the framework, not a model: the model is a script.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from snowland_agent_base import SnowlandError

from .replay import replay


def at_least(least):
    def count(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def main():
    parser = argparse.ArgumentParser(usage=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the shop's files and tasks, or a folder with tau_retail/")
    add("--storage", help="an empty postgresql:// database for the agent, in place of SQLite")
    add("--reconcile", action="store_true", help="let the agent look up unknown writes by their receipts")
    add("--workers", type=at_least(1), default=4, help="processes of the service")
    add("--clients", type=at_least(1), default=16, help="tasks at once")
    add("--kills", type=at_least(0), default=100, help="kills at random moments")
    add("--aimed", type=at_least(0), default=60, help="kills inside writing calls")
    add("--seed", type=int, default=1, help="chooses the kills, and the worker for each request")
    add("--limit", type=at_least(1), help="replay only this many tasks")
    add("--json", action="store_true", help="print the figures as JSON")
    options = vars(parser.parse_args())
    data, as_json = options.pop("data"), options.pop("json")
    data = data / "tau_retail" if (data / "tau_retail").is_dir() else data
    with tempfile.TemporaryDirectory(prefix="snowland-retail-") as folder:
        try:
            figures, faults = replay(data, Path(folder), **options)
        except SnowlandError as error:
            sys.exit(str(error))
    if as_json:
        print(json.dumps({name.strip(): value for name, value in figures.items()}, indent=2))
    else:
        print("\n".join(f"{name:<48}{value:>7,}" for name, value in figures.items()))
    sys.exit("\n".join(faults) or 0)


main()
