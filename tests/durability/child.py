"""What the other process does in test_processes.py: python -m tests.durability.child PART URL."""

import multiprocessing
import sys

from snowland_agent_base import GraphAgent, Ledger, ThreadBusyError

from .shop import Shop, clerk


def hold_on():
    print("here", flush=True)
    sys.stdin.readline()


def stall(url):
    """Wait once inside the model and once inside the tool, for the test to stop this process there."""
    shop, ledger = Shop(GraphAgent, url), Ledger(url, lease_seconds=0.3)
    shop.before += [hold_on]
    for thread_id, model in (("model", lambda messages: hold_on() or clerk(messages)), ("tool", clerk)):
        try:
            shop.say(shop.agent(model, gated=False, ledger=ledger), "A1 5", thread_id)
        except ThreadBusyError:
            print("fenced", len(shop.refunds), flush=True)


def hang(url):
    shop = Shop(GraphAgent, url)
    shop.after += [hold_on]
    shop.say(shop.agent(gated=False, ledger=Ledger(url, lease_seconds=3600)), "A1 5")


def start_together(url):
    fork, shop = multiprocessing.get_context("fork"), Shop(GraphAgent, url)
    together, agent = fork.Barrier(6), shop.agent()
    shop.say(shop.agent(checkpointer=None), "A1 5")  # Imports what the children need.

    def work(number):
        together.wait()
        shop.say(agent, f"A{number} 5")

    for first in (0, 6):  # The second time, from a parent whose connections are open.
        children = [fork.Process(target=work, args=(first + number,)) for number in range(6)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        print(len(agent.pending_approvals()), shop.say(agent, "hello")["success"], flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
