"""The rules that the tools share: whose records these are, what may replace what, and how money moves.

They are checked here whatever the model was told. A `ToolError` goes back to it, so each says what to do.
"""

from collections import defaultdict
from decimal import Decimal

from snowland_agent_base import ToolContext, ToolError

from .shop import Record, Records

CUSTOMER = "customer"  # The thread's variable that says whom it serves.


def money(amount: float) -> Decimal:
    return round(Decimal(str(amount)), 2)


class Account:
    """The shop as the conversation's customer may see it. The model cannot name another."""

    def __init__(self, records: Records, call: ToolContext) -> None:
        self._records, self.user_id = records, call.variables.get(CUSTOMER, "")
        user = records.get("users", self.user_id)
        if user is None:
            raise ToolError("Identify the customer first, by email or by name and zip code.")
        self._user = user

    def user(self, user_id: str) -> Record:
        if user_id != self.user_id:
            raise ToolError(f"This conversation serves {self.user_id} only.")
        return self._user

    def order(self, order_id: str, status: str | None = None) -> Record:
        order = self._records.get("orders", order_id) or self._records.get("orders", f"#{order_id}")
        if order is None or order["user_id"] != self.user_id:  # One reply for both, so it reveals nothing.
            raise ToolError(f"This customer has no order {order_id}.")
        if status not in (None, order["status"]):
            raise ToolError(f"This needs an order that is '{status}', and {order_id} is '{order['status']}'.")
        return order

    def replacements(self, items: list[Record], new_item_ids: list[str]) -> list[Record]:
        """Each item as it would be with the new id: the same product, in stock, at today's price."""
        if len(items) != len(new_item_ids):
            raise ToolError("Give one new item id for each item id, in the same order.")
        replaced = []
        for item, new_id in zip(items, new_item_ids, strict=True):
            product = self._records.get("products", item["product_id"])
            variant = product and product["variants"].get(new_id)
            if not variant:
                raise ToolError(f"Item {new_id} is not a variant of product {item['product_id']}.")
            if not variant["available"]:
                raise ToolError(f"Item {new_id} is out of stock.")
            replaced.append(
                item | {"item_id": new_id, "price": variant["price"], "options": variant["options"]}
            )
        return replaced

    def is_gift_card(self, method_id: str) -> bool:
        method = self._user["payment_methods"].get(method_id)
        if method is None:
            raise ToolError(f"This customer has no payment method {method_id}.")
        return bool(method["source"] == "gift_card")

    def check_funds(self, method_id: str, amount: Decimal) -> None:
        if self.is_gift_card(method_id) and (balance := self._balance(method_id)) < amount:
            raise ToolError(f"The gift card holds {balance}, and this needs {amount}.")

    def charge(self, order: Record, method_id: str, amount: Decimal) -> None:
        """Take an amount, or refund a negative one. Of all methods, only a gift card's balance is ours."""
        self.check_funds(method_id, amount)
        if self.is_gift_card(method_id):
            self._user["payment_methods"][method_id]["balance"] = float(self._balance(method_id) - amount)
        if amount:
            kind = "payment" if amount > 0 else "refund"
            entry = {"transaction_type": kind, "amount": float(abs(amount)), "payment_method_id": method_id}
            order["payment_history"].append(entry)

    def refund_all(self, order: Record) -> None:
        for method_id, amount in paid(order).items():
            self.charge(order, method_id, -amount)

    def _balance(self, method_id: str) -> Decimal:
        return money(self._user["payment_methods"][method_id].get("balance", 0))


def paid(order: Record) -> dict[str, Decimal]:
    """What each method has paid, less its refunds: an order whose method changed is refunded only once."""
    net: defaultdict[str, Decimal] = defaultdict(Decimal)
    for entry in order["payment_history"]:
        sign = -1 if entry["transaction_type"] == "refund" else 1
        net[entry["payment_method_id"]] += sign * money(entry["amount"])
    return {method_id: amount for method_id, amount in net.items() if amount}


def items_of(order: Record, item_ids: list[str]) -> list[Record]:
    """The order's own entries. An id that is given twice needs two of them."""
    left, chosen = list(order["items"]), []
    for item_id in item_ids:
        at = next((at for at, item in enumerate(left) if item["item_id"] == item_id), None)
        if at is None:
            raise ToolError(f"The order does not hold item {item_id}, or not that many.")
        chosen.append(left.pop(at))
    return chosen


def price_of(items: list[Record]) -> Decimal:
    return sum((money(item["price"]) for item in items), Decimal())
