"""A shop's service, as one worker of several. Its tools leave their traces in the folder `SHOP`."""

import asyncio
import os
import re
import socket
import time
from pathlib import Path

import uvicorn

from snowland_agent_base import Approval, GraphAgent, OutcomeUnknownError, ToolError, tool
from snowland_agent_base.server import Principal, create_app
from snowland_agent_base.testing import FakeChatModel, tool_call

ROLES = {
    "mia": ["approver"],
    "lee": ["approver", "supervisor"],
    "kim": ["approver", "supervisor"],
    "dot": ["approver", "director"],
    "sam": ["staff"],
    "sue": ["staff"],
    "root": ["admin"],
    "boss": ["admin", "approver", "staff"],
}
#: Refunds of these amounts go wrong.
FAILING = 12
UNKNOWN = 13
REFUSED = 66
#: Requests for these amounts have a clock. The first two run out in a moment.
ESCALATING = 71
EXPIRING = 72
PATIENT = 73
TIMED = {
    ESCALATING: Approval("supervisor", escalate_after=3, escalate_to="director"),
    EXPIRING: Approval("supervisor", expires_in=3),
    PATIENT: Approval("supervisor", escalate_after=3600, escalate_to="director"),
}


def authenticate(headers):
    user = headers.get("Authorization", "").removeprefix("Bearer ")
    return Principal(user, ROLES.get(user, ())) if user not in ("", "wrong") else None


def shop():
    return Path(os.environ["SHOP"])


@tool(effect="write", key=["order_id"], title={"en": "Refund", "zh": "退款"})
def refund_order(order_id: str, amount: int):
    """Pay an order back."""
    if amount == FAILING:
        raise ToolError("The card has expired.")
    if amount == REFUSED:
        raise ToolError("That is more than the order cost.")
    with (shop() / "paid").open("a") as file:
        print(order_id, amount, file=file)
    if amount == UNKNOWN:
        raise OutcomeUnknownError("The bank hung up.")
    return "Paid."


@tool(effect="write", confirm=True, title={"en": "Cancel an order", "zh": "取消订单"})
def cancel_order(order_id: str):
    """Cancel an order."""
    with (shop() / "paid").open("a") as file:
        print(order_id, "cancelled", file=file)
    return "Cancelled."


@tool(effect="read", title={"en": "Look up an order", "zh": "查询订单"}, timeout=120)
def get_order(order_id: str):
    """Look an order up. It hangs for as long as a file has the order's name."""
    while (shop() / order_id).exists():
        time.sleep(0.02)
    return "shipped"


def shopkeeper(messages):
    last = messages[-1]
    if last.type == "tool":
        asked = next(each.text for each in reversed(messages) if each.type == "human")
        further = re.search(r"then find ([A-Z]\d+)", asked)
        if further and "shipped" not in last.text:
            return tool_call("get_order", order_id=further[1])
        return "请查看上面的**结果**。" if re.search("[一-鿿]", asked) else "That is the **outcome**."
    order = re.search(r"[A-Z]\d+", last.text)
    if order and (amount := re.search(r"\$(\d+)", last.text)):
        return tool_call("refund_order", order_id=order[0], amount=int(amount[1]))
    if order and re.search("cancel|取消", last.text):
        return tool_call("cancel_order", order_id=order[0])
    if order:
        return tool_call("get_order", order_id=order[0])
    return last.text.partition("say ")[2] or "Noted."


class Shopkeeper(FakeChatModel):
    """It stops after its first word for as long as the file `hesitate` is there."""

    def _stream(self, *arguments, **options):
        for chunk in super()._stream(*arguments, **options):
            yield chunk
            while (shop() / "hesitate").exists():
                time.sleep(0.02)

    async def _astream(self, *arguments, **options):
        async for chunk in super()._astream(*arguments, **options):
            yield chunk
            while (shop() / "hesitate").exists():
                await asyncio.sleep(0.02)


def policy(name, arguments):
    amount = arguments.get("amount", 0)
    return Approval("supervisor", count=2) if amount > 200 else TIMED.get(amount)


def pager(notification):
    if (shop() / "pager is down").exists():
        raise ConnectionError("The pager is down.")
    (shop() / notification["id"]).touch()


def serve():
    agent = GraphAgent(
        Shopkeeper(shopkeeper),
        name="shop",
        checkpointer=os.environ["DATABASE"],
        tools=[refund_order, cancel_order, get_order],
        approval_tools=["refund_order"],
        require_approval=policy,
        handoff=True,
        use_perception=False,
    )
    agent.notify(pager, events=["unknown"])
    app = create_app(
        agent, authenticate, origins=[os.environ["ORIGIN"]], heartbeat_seconds=1.5, hold_tokens=False
    )
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    serve()
