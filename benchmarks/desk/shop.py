"""An agent whose scripted model refunds whatever is named, and whose bank is a file outside the database."""

import json

from snowland_agent_base import Approval, GraphAgent, tool
from snowland_agent_base.testing import FakeChatModel, tool_call


def people_needed(amount):
    if amount > 1000:
        return 3
    return 2 if amount > 200 else 1


def append(path, value):
    with path.open("a") as file:
        file.write(f"{json.dumps(value)}\n")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _clerk(messages):
    if messages[-1].type != "human":
        return "Noted."
    order, amount = messages[-1].text.split()
    return tool_call("refund", order=order, amount=int(amount))


def _policy(name, arguments):
    needed = people_needed(arguments["amount"])
    return Approval("supervisor", count=needed) if needed > 1 else True


def new_agent(url, bank):
    @tool(effect="write")
    def refund(order: str, amount: int):
        """Refund an order."""
        append(bank, [order, amount])
        return "refunded"

    options = {"require_approval": _policy, "checkpointer": url, "use_perception": False, "handoff": True}
    return GraphAgent(FakeChatModel(_clerk), tools=[refund], **options)
