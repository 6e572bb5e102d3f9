"""Eight workers each send a refund to every thread, in the same order, so that they keep meeting."""

import time

from .children import FORK, PATIENCE, Child
from .subjects import paid_lines

WORKERS = 8
FAULTS = ("lost", "doubled", "history differs")


def run(kind, url, bank, count, random, disturb=None):
    """`disturb` is called once about a third of the refunds are made."""
    threads, together = [f"T{number}" for number in range(count)], FORK.Barrier(WORKERS)
    Child(_histories, kind, url, bank, threads[:1]).result()  # LangGraph's set-up cannot run in parallel.
    workers = [Child(_work, kind, url, bank, threads, number, together) for number in range(WORKERS)]
    if disturb:
        moment = random.uniform(0.2, 0.4) * count * WORKERS
        while bank.refunds().total() < moment and not workers[0].has_news(0.01):
            pass
        disturb()
    errors = sum(worker.result() for worker in workers)
    histories, paid = Child(_histories, kind, url, bank, threads).result(), bank.refunds()
    sent = [(histories[thread], f"{thread}W{number}") for thread in threads for number in range(WORKERS)]
    return {
        "messages": len(sent),
        "lost": sum(("user", f"refund {order}") not in history or not paid[order] for history, order in sent),
        "doubled": sum(paid[order] > 1 for _, order in sent),
        "history differs": sum(min(paid_lines(history, order), 1) != paid[order] for history, order in sent),
        "errors seen": errors,
    }


def _work(kind, url, bank, threads, number, together):
    subject, errors = kind(url, bank), 0
    subject.history("none")
    together.wait(PATIENCE)
    for thread in threads:
        for attempt in range(100):
            try:
                _deliver(subject, thread, f"{thread}W{number}", attempt > 0)
                break
            except Exception:
                errors += 1
                time.sleep(0.3)
    yield errors


def _deliver(subject, thread, order, after_an_error):
    """After an error: continue the thread's run, and send the message again if that does not answer it."""
    if after_an_error and ("user", f"refund {order}") in subject.history(thread):
        subject.carry_on(thread)
        if any(role == "assistant" and text.endswith(order) for role, text in subject.history(thread)):
            return
    subject.say(thread, f"refund {order}")


def _histories(kind, url, bank, threads):
    subject = kind(url, bank)
    yield {thread: subject.history(thread) for thread in threads}
