"""What listing, exporting and erasing one user cost as a SQLite database grows.

    python benchmarks/customers.py [--threads 100000]

One real conversation is copied, rows and all, under new thread ids. Half of the copies are one user's.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from snowland_agent_base import GraphAgent
from snowland_agent_base.testing import FakeChatModel


def filled(path, threads):
    agent = GraphAgent(FakeChatModel(lambda messages: "OK."), checkpointer=path, use_perception=False)
    agent.run("Where is my order?", thread_id="first", user_id="first")
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {threads})"
    changed = {
        "thread_id": "'t' || i",
        "user_id": "CASE WHEN i % 2 THEN 'busy' ELSE 'u' || (i / 20) END",
        "updated_at": "updated_at - i",
    }
    with closing(sqlite3.connect(path)) as connection, connection:
        for table in ("snowland_threads", "checkpoints"):
            names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(name, name) for name in names)
            source = f"(SELECT * FROM {table} WHERE thread_id = 'first')"
            connection.execute(f"{numbers} INSERT INTO {table} SELECT {values} FROM n, {source}")
    return agent


def milliseconds(work):
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def costs(agents, work):
    """The sizes take turns, so that a slow moment of the machine falls on both alike."""
    rounds = [[milliseconds(lambda agent=agent: work(agent)) for agent in agents] for _ in range(50)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=100_000)
    sizes = (1000, parser.parse_args().threads)
    with tempfile.TemporaryDirectory() as folder:
        agents = [filled(Path(folder, f"{size}.db"), size) for size in sizes]
        deep = {agent: agent.threads("u30")[0] for agent in agents}
        for name, work in {
            "first page of 100": lambda agent: agent.threads("busy"),
            "a later page": lambda agent: agent.threads("busy", after=deep[agent]),
            "export of 10 threads": lambda agent: agent.export_user("u1"),
        }.items():
            small, large = costs(agents, work)
            print(f"{name}: {small:.2f} ms, then {large:.2f} ms, {large / small:.2f} times")
        for size, agent in zip(sizes, agents, strict=True):
            megabytes = Path(folder, f"{size}.db").stat().st_size / 1e6
            cost = milliseconds(lambda agent=agent: agent.erase_user("u1"))
            print(f"erasing 10 threads of {size:,}: {cost:.0f} ms, in a file of {megabytes:.0f} MB")
            agent.close()


if __name__ == "__main__":
    main()
