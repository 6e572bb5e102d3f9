"""A panel of orders for each customer, which costs the model's prompt nothing."""

from pathlib import Path

from ..agent import BaseAgent
from ..panels.fixed import FixedPanels
from ..skills import skill
from ..tools import ToolContext, tool
from .shop import Shop


def add_orders_panel(agent: BaseAgent, shop: Shop, path: Path) -> None:
    @tool(effect="read")
    def list_orders(call: ToolContext) -> list[dict[str, str]]:
        """List the customer's orders."""
        return [{**order, "refunded": order.get("refunded", "$0.00")} for order in shop.orders(call.user_id)]

    # A panel can read the tool of a skill that the model is never shown.
    agent.add_skill(skill("order-list", "List orders.", tools=[list_orders], disable_model_invocation=True))
    # The recipe is given, as a small model could not write it.
    FixedPanels(path, {"orders": {"title": "Orders", "tool": "list_orders"}}).attach(agent)
