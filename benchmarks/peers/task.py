"""The turn that every contender serves: a question, one tool call, an answer."""

import itertools
from dataclasses import dataclass

PERSONA = "You are the assistant of a shop."
QUESTION = "Where is my order A1001?"
ARGUMENTS = {"order_id": "A1001"}
ANSWER = "Your order has shipped."

tool_runs = []
#: Called at the end of each round, within its time, to finish what a contender does in the background.
finishers = []
_ids = itertools.count()


@dataclass
class Setup:
    url: str = ""  # Of the loopback server; without one, the model is scripted in process.
    delay: float = 0.0
    async_tool: bool = False
    database: str = ""
    variant: str = ""

    @property
    def tool(self):
        return _async_tool() if self.async_tool else order_status


def order_status(order_id: str) -> str:
    """Look up an order."""
    tool_runs.append(order_id)
    return "shipped"


def _async_tool():
    async def order_status(order_id: str) -> str:
        """Look up an order."""
        tool_runs.append(order_id)
        return "shipped"

    return order_status


def new_id():
    return f"id-{next(_ids)}"
