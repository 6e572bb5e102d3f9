import re

import pytest

from snowland_agent_base import Tool, ToolContext
from snowland_agent_base.testing import tool_call


class Bank:
    """`surprises` are raised, or called, one after each payment."""

    def __init__(self):
        self.paid, self.keys, self.surprises = [], [], []

    def refund(self, order: str, amount: float, call: ToolContext, reason: str = ""):
        """Refund an order."""
        self.paid.append((order, amount))
        self.keys.append(call.idempotency_key)
        surprise = self.surprises.pop(0) if self.surprises else None
        if isinstance(surprise, BaseException):
            raise surprise
        return surprise() if surprise else "slip 7"

    def tool(self, **options):
        return Tool("refund", self.refund, **{"effect": "write"} | options)


def clerk(messages):
    """Refunds each "A1 5" of a new message, and otherwise says something that claims nothing."""
    last = messages[-1]
    orders = re.findall(r"([A-Za-z]\d+) (\d+)", last.text) if last.type == "human" else ()
    return [tool_call("refund", order=o, amount=int(a), reason=last.text) for o, a in orders] or "Noted."


def statuses(result):
    return [write["status"] for write in result["writes"]]


@pytest.fixture
def bank():
    return Bank()
