"""Workers that notify are killed in a request, a vote, a payment, a handoff or a delivery.

Each dies before or after a random one of its statements, or inside a delivery. At the end one process does
nothing but call `notify`. What the receiver got is then compared with what the ledger says has happened.
"""

import logging
import sys
import time
from collections import defaultdict
from itertools import count as numbers

from benchmarks.trials.children import Child, die

from .shop import append, lines, new_agent

FAULTS = ("lost", "with more than one id")
#: How long the last process may go without a delivery before whatever is missing counts as lost.
PATIENCE = 45


def run(new_url, folder, count, random):
    url = new_url()
    statements = Child(_work, url, folder, "first", None, None).result()
    for number in range(count):
        in_delivery = number % 5 == 4
        fatal = (None, random.randrange(6)) if in_delivery else (random.randrange(statements), None)
        assert Child(_work, url, folder, f"K{number}", *fatal).result() is None
    expected = Child(_drain, url, folder).result()
    ids = defaultdict(list)
    for notification_id, *news in lines(folder / "received"):
        ids[tuple(news)].append(notification_id)
    for news in sorted(expected - ids.keys()):
        print("Lost:", *news, file=sys.stderr)
    return {
        "kills": count,
        "notifications due": len(expected),
        "of unknown outcomes": sum(kind == "unknown" for kind, *_ in expected),
        "received more than once": sum(len(each) > 1 for each in ids.values()),
        "lost": len(expected - ids.keys()),
        "with more than one id": sum(len(set(each)) > 1 for each in ids.values()),
    }


def _notifying_agent(url, folder, fatal_delivery=None):
    """Deliveries are counted twice: before the receiver has them, and after."""
    moments = numbers()

    def receive(notification):
        data = notification["data"]
        if next(moments) == fatal_delivery:
            die()
        votes = len(data["approval"]["votes"]) if notification["type"] == "approval" else 0
        append(folder / "received", [notification["id"], notification["type"], data["thread_id"], votes])
        if next(moments) == fatal_delivery:
            die()

    logging.getLogger("snowland").setLevel(logging.ERROR)
    agent = new_agent(url, folder / "bank")
    agent.notify(receive, events=["approval", "decision", "outcome", "unknown", "handoff"], name="receiver")
    return agent


def _work(url, folder, order, fatal_statement, fatal_delivery):
    agent = _notifying_agent(url, folder, fatal_delivery)
    database = agent.ledger.database
    run_statement = database.run
    moments = numbers()

    def run_or_die(*arguments, **options):
        if next(moments) == fatal_statement:
            die()
        rows = run_statement(*arguments, **options)
        if next(moments) == fatal_statement:
            die()
        return rows

    database.run = run_or_die
    agent.run(f"{order} 500", thread_id=order, user_id=order)
    for name in ("ada", "ben"):
        agent.resume(True, order, approver=name, roles=["supervisor"])
    agent.hand_off(order)
    if fatal_statement is None and fatal_delivery is None:
        yield next(moments)
    time.sleep(PATIENCE)  # The notifier goes on, and so reaches the fatal moment.
    die()


def _drain(url, folder):
    agent = _notifying_agent(url, folder)
    deadline = time.monotonic() + PATIENCE
    received = set()
    while time.monotonic() < deadline:
        time.sleep(0.25)
        latest = {tuple(news) for _, *news in lines(folder / "received")}
        if latest != received:
            deadline = time.monotonic() + PATIENCE
        received = latest
        expected, is_settled = _expected(agent)
        if is_settled and expected <= received:
            break
    yield expected


def _expected(agent):
    """What has happened, and whether no approved call is still on its way."""
    expected = set()
    records = agent.pending_approvals() + agent.past_approvals(limit=100_000)
    for record in records:
        thread = record["thread_id"]
        expected.add(("approval", thread, 0))
        if record["status"] == "pending":
            expected.add(("approval", thread, len(record["votes"])))
        else:
            expected.add(("decision", thread, 0))
            expected.add(("unknown" if record["outcome"] == "unknown" else "outcome", thread, 0))
    for handoff in agent.handoffs(limit=100_000):
        expected.add(("handoff", handoff["thread_id"], 0))
    return expected, all(record["outcome"] != "running" for record in records)
