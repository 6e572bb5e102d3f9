"""What the agent can do. The customer comes from `call`, never from an argument that a model fills in."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field
from snowland_agent_base import Tool, ToolContext, tool

from .orders import Orders


def make_tools(orders: Orders) -> list[Tool]:
    @tool(effect="read", title={"en": "Look up an order", "zh": "查询订单"})
    def get_order(order_id: str, call: ToolContext) -> dict:
        """Look up an order's item, price and status.

        Args:
            order_id: Such as A1001.
        """
        return orders.find(call.user_id, order_id)

    @tool(
        effect="write",
        # Any second refund of an order is a repeat, whatever its amount, and the customer is told so.
        key=["order_id"],
        confirm={
            "en": "Refund ${amount} for order {order_id}?",
            "zh": "为订单 {order_id} 退款 {amount} 美元吗？",
        },
        title={"en": "Refund", "zh": "退款"},
        # After a crash, this tells the agent whether the refund was made.
        reconcile=lambda effect: orders.receipt(effect["id"]) or False,
    )
    def refund(
        order_id: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)], call: ToolContext
    ) -> str:
        """Refund an amount in dollars for an order."""
        return orders.refund(call.user_id, order_id, amount, call.idempotency_key)

    return [get_order, refund]
