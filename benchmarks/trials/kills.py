"""SIGKILL in the middle of a refund. A new process then continues the run, or gets the message again."""

import time
from collections import Counter

from .children import Child
from .subjects import BOUNDARIES, approve_all, paid_lines, refund

FAULTS = ("doubled", "unaccounted", "lost", "stuck")


def run(kind, url, bank, count, random):
    """Two in five kills fall on a boundary, and the rest at a random moment."""
    tally = Counter(dict.fromkeys(("kills", *FAULTS, "unknown"), 0))
    on_boundaries, seconds, left, number = count * 2 // 5, 0.05, None, 0
    while left or tally["kills"] < count:
        kills, number = tally["kills"], number + 1
        boundary = BOUNDARIES[kills % 4] if kills < on_boundaries else None
        order = f"{random.choice('GU')}{number}" if kills < count else None
        child = Child(_life, kind, url, bank, left, order, boundary)
        tally.update(child.read())
        if order and not boundary and not child.has_news(random.uniform(0, seconds)):
            child.kill()
        if (took := child.result()) is None:
            tally["kills"] += 1
            left, seconds = (order, random.random() < 0.5), seconds * (1 if boundary else 1.05)
        elif boundary and order:
            raise RuntimeError(f"The run never came to the boundary {boundary!r}.")
        else:  # It ended before the kill, which therefore does not count.
            left, seconds = None, took
    return dict(tally)


def _life(kind, url, bank, left, order, boundary):
    """Each process first takes over from the one before it, and is then the next to be killed."""
    subject = kind(url, bank)
    subject.history("none")
    yield _take_over(subject, bank, *left) if left else {}
    if boundary:
        subject.die_at(boundary)
    started = time.perf_counter()
    if order:
        refund(subject, order)
    yield time.perf_counter() - started


def _take_over(subject, bank, order, resend):
    try:
        history = subject.history(order)
        answered = history and history[-1][0] == "assistant"
        if history and not resend:
            subject.carry_on(order)
        elif not answered and not subject.pending(order):
            subject.say(order, f"refund {order}")
        approve_all(subject, order)
        subject.say(order, "hello")
        history = subject.history(order)
    except Exception as error:
        print(f"{subject.name}, {order}: {error!r}")
        return {"stuck": 1}
    paid, recorded, unknown = bank.refunds()[order], paid_lines(history, order), subject.unknown(order)
    return {
        "doubled": int(paid > 1),
        "unaccounted": int(paid > recorded + unknown or bool(recorded and not paid)),
        "lost": int(not paid and not unknown),
        "stuck": int(history[-1] != ("assistant", "hello")),
        "unknown": unknown,
    }
