"""What `snowland serve` loads in the tests of whole processes. Its tools leave their traces in a folder."""

import os
import time
from pathlib import Path

from snowland_agent_base import GraphAgent, VectorMemory
from snowland_agent_base.testing import FakeChatModel

from .support import shopkeeper


def refund(order: str, amount: float):
    with Path(os.environ["SHOP"], "refunds").open("a") as file:
        print(amount, file=file)
    return look_up(order) if amount == 13 else "Paid."


def look_up(order: str):
    Path(os.environ["SHOP"], "looking").touch()
    while not Path(os.environ["SHOP"], "open").exists():
        time.sleep(0.01)
    return "Found."


def agent():
    return GraphAgent(
        FakeChatModel(shopkeeper),
        checkpointer=os.environ["DATABASE"],
        memory=VectorMemory(url=os.environ["CHROMA"]) if "CHROMA" in os.environ else None,
        tools=[refund, look_up],
        approval_tools=["refund"],
        use_perception=False,
    )
