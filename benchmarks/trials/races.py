"""Two processes decide one approval at the same moment. In every fourth race, one of them rejects it."""

import time

from snowland_agent_base import ApprovalError

from .children import FORK, PATIENCE, Child
from .subjects import paid_lines

FAULTS = ("doubled", "lost", "both accepted", "history differs")


def run(kind, url, bank, count, random):
    orders = [f"G{number}" for number in range(count)]
    approvals = Child(_request, kind, url, bank, orders).result()
    together = FORK.Barrier(2)
    yes = [(True, 0.0)] * count
    mixed = [(True, 0.0) if n % 4 else (False, random.choice((0.0, 0.02))) for n in range(count)]
    racers = [Child(_race, kind, url, bank, approvals, plan, together) for plan in (yes, mixed)]
    accepted = [first + second for first, second in zip(*(racer.result() for racer in racers), strict=True)]
    recorded, paid = Child(_recorded, kind, url, bank, orders).result(), bank.refunds()
    return {
        "races": count,
        "doubled": sum(paid[order] > 1 for order in orders),
        "lost": sum(
            not told or (True in told and not paid[o]) for o, told in zip(orders, accepted, strict=True)
        ),
        "both accepted": sum(len(told) > 1 for told in accepted),
        "history differs": sum(recorded[order] != paid[order] for order in orders),
    }


def _request(kind, url, bank, orders):
    subject = kind(url, bank)
    for order in orders:
        subject.say(order, f"refund {order}")
    yield {order: subject.pending(order)[0] for order in orders}


def _race(kind, url, bank, approvals, plan, together):
    """For each approval: a list that holds this racer's decision, unless it was refused."""
    subject, accepted = kind(url, bank), []
    subject.history("none")
    for (order, approval_id), (approved, delay) in zip(approvals.items(), plan, strict=True):
        together.wait(PATIENCE)
        time.sleep(delay)
        try:
            subject.decide(order, approval_id, approved)
            accepted.append([approved])
        except ApprovalError:
            accepted.append([])
    yield accepted


def _recorded(kind, url, bank, orders):
    subject = kind(url, bank)
    yield {order: paid_lines(subject.history(order), order) for order in orders}
