"""A hostile day: refunds through two service workers with default settings, judged by the bank's own book.

python benchmarks/hostile_day.py [--refunds 2000] [--database sqlite] [--subject snowland] [--json]

Customers submit twice and retry on new threads. The model rewords and lies. The bank fails after paying, or
is slow. Workers are killed and frozen, and Postgres connections fall silent. It needs fork, and exits with 1
if snowland shows any fault. To try another release, put a folder with only its package on PYTHONPATH.
"""

import argparse
import asyncio
import gc
import json
import logging
import os
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random

import uvicorn

sys.path.append(str(Path(__file__).resolve().parent.parent))  # Last, so that PYTHONPATH wins.

from benchmarks.hostile import bank
from benchmarks.hostile.customers import Day
from benchmarks.hostile.shops import SHOPS
from benchmarks.trials.children import FORK, Child
from tests.support.postgres import PostgresServer
from tests.support.proxy import StallingProxy

FAULTS = ("paid_twice", "paid_unasked", "contradicted", "stuck")


def start(stack, work, *arguments):
    process = FORK.Process(target=work, args=arguments, daemon=True)
    process.start()
    stack.callback(process.kill)
    return process


def listener(stack):
    opened = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened, f"http://127.0.0.1:{opened.getsockname()[1]}"


def work(subject, storage, bank_url, port):
    logging.disable()
    app = SHOPS[subject](storage, bank_url)
    asyncio.run(uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none")).serve([port]))


def silence_connections(proxy, seed, calm):
    chance = Random(seed)
    with proxy:
        while not calm.wait(20):
            if proxy.connections:
                chance.choice(proxy.connections).set()
        signal.pause()


def customers(urls, options, book):
    day = Day(urls, options.seed)
    with asyncio.Runner() as runner:
        runner.run(day.serve(options.refunds, options.seed))
        yield "served"
        stuck = runner.run(day.stuck_threads())
    time.sleep(2 * bank.PATIENCE)  # The slowest payment is in the book by then.
    paid = Counter(book.read_text().split())
    yield {
        "requested": len(day.requested),
        "paid": len(paid),
        "paid_twice": sum(count > 1 for count in paid.values()),
        "paid_unasked": len(paid.keys() - day.requested),
        "contradicted": len(day.contradicted(paid)),
        "stuck": len(stuck),
    }


def storage_for(stack, database, folder, seed, calm):
    if database == "sqlite":
        return f"sqlite:///{folder}/agent.db"
    server = stack.enter_context(PostgresServer())
    proxy = StallingProxy(server.port)
    start(stack, silence_connections, proxy, seed, calm)
    return server.new_database().replace(f":{server.port}/", f":{proxy.port}/")


def one_day(subject, database, options):
    chance, calm, tally = Random(options.seed), FORK.Event(), Counter(kills=0, freezes=0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        book = folder / "book"
        book.touch()
        counter, bank_url = listener(stack)
        start(stack, bank.serve, counter, book, options.seed)
        storage = storage_for(stack, database, folder, options.seed, calm)
        ports, urls = zip(*(listener(stack) for _ in range(2)), strict=True)
        workers = [start(stack, work, subject, storage, bank_url, port) for port in ports]
        day = Child(customers, urls, options, book)
        stack.callback(day.kill)
        while not day.has_news(chance.uniform(0.5, 1.5) * options.pause):
            slot = chance.randrange(2)
            if (tally["kills"] + tally["freezes"]) % 4 == 3:
                os.kill(workers[slot].pid, signal.SIGSTOP)
                time.sleep(2 * options.pause)  # By default, for longer than a lease lasts.
                os.kill(workers[slot].pid, signal.SIGCONT)
                tally["freezes"] += 1
                continue
            workers[slot].kill()
            workers[slot].join()
            workers[slot] = start(stack, work, subject, storage, bank_url, ports[slot])
            tally["kills"] += 1
        day.read()
        calm.set()
        for slot, worker in enumerate(workers):  # `create_agent` can die of the day's faults while it starts.
            if not worker.is_alive():
                start(stack, work, subject, storage, bank_url, ports[slot])
        return day.result() | tally


def warm_up():
    """So that a new worker costs a fork, not an import."""
    from snowland_agent_base import GraphAgent
    from snowland_agent_base.server import create_app
    from snowland_agent_base.testing import FakeChatModel

    agent = GraphAgent(FakeChatModel(["Hi."]), use_perception=False)
    agent.run("Hi")
    create_app(agent, lambda request: None)
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, choices in (("database", ["sqlite", "postgres"]), ("subject", list(SHOPS))):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--refunds", type=int, default=2000)
    parser.add_argument("--pause", type=float, default=3.0, help="seconds between two kills")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    options, failed = parser.parse_args(), False
    warm_up()
    for subject in options.subject:
        for database in options.database:
            row = {"subject": subject, "database": database} | one_day(subject, database, options)
            failed |= subject == "snowland" and any(row[fault] for fault in FAULTS)
            print(
                json.dumps(row) if options.json else ", ".join(f"{k} {v}" for k, v in row.items()), flush=True
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
