"""A panel of orders for each customer, which costs the model's prompt nothing."""

import builtins
from pathlib import Path
from typing import Any

from ..agent import BaseAgent
from ..execution import Tool, ToolContext, tool
from ..panels import Panels
from ..panels.recipe import Recipe
from ..skills import skill
from .shop import Shop

_ORDERS = Recipe(title="Orders", tool="list_orders")


class _OrdersPanel(Panels):
    """The panel is given, as a small model could not write its recipe."""

    def list(self, user_id: str | None) -> builtins.list[dict[str, Any]]:
        self._store.add(user_id or "", "orders", _ORDERS)
        return super().list(user_id)

    def _tools(self) -> builtins.list[Tool]:
        return []


def add_orders_panel(agent: BaseAgent, shop: Shop, path: Path) -> None:
    @tool(effect="read")
    def list_orders(call: ToolContext) -> list[dict[str, str]]:
        """List the customer's orders."""
        return shop.orders(call.user_id)

    # A panel can read the tool of a skill that the model is never shown.
    agent.add_skill(skill("order-list", "List orders.", tools=[list_orders], disable_model_invocation=True))
    _OrdersPanel(path).attach(agent)
