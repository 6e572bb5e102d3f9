import threading
from contextlib import ExitStack

import pytest

from snowland_agent_base import BaseAgent, GraphAgent, Tool, current_run
from snowland_agent_base.testing import FakeChatModel

from .support import Client, authenticate, on_fastapi, shopkeeper


class Shop:
    """The tools' side of things. While `open` is cleared, a look-up hangs."""

    def __init__(self):
        self.refunds, self.lookups, self.open = [], [], threading.Event()
        self.open.set()

    def refund(self, order: str, amount: float):
        """Pay an order back."""
        self.refunds.append(amount)
        return "SECRET receipt"

    def look_up(self, order: str):
        """Find an order."""
        self.lookups.append(order)
        current_run().artifacts["note"] = "SECRET artifact"
        current_run().emit("progress", note="SECRET progress")
        self.open.wait(60)
        return "SECRET address"


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def shop_agent(build, shop):
    def make(kind=GraphAgent, model=shopkeeper, **options):
        tools = {"refund": Tool("refund", shop.refund, secret=["order"]), "look_up": shop.look_up}
        if kind is not BaseAgent:
            options.setdefault("checkpointer", "memory")
        return build(kind, FakeChatModel(model), tools=tools, approval_tools=["refund"], **options)

    return make


@pytest.fixture
def framework():
    """Flask serves the same application, so only the tests marked `both_frameworks` try its adapter."""
    return on_fastapi


@pytest.fixture
def serve(framework, shop_agent, shop):
    """serve(agent=the shop's, **options) -> a client of a real socket."""
    with ExitStack() as stack:

        def start(agent=None, check=authenticate, **options):
            url = stack.enter_context(framework(agent or shop_agent(), check, **options))
            return stack.enter_context(Client(url))

        yield start
        shop.open.set()
