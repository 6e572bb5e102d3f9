"""A sample order system, which yours replaces. Every customer has the same three orders."""

import sqlite3
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

from snowland_agent_base import ToolError

SAMPLES = {
    "A1001": {"item": "kettle", "price": 39, "status": "delivered", "status_zh": "已送达"},
    "A1002": {"item": "desk lamp", "price": 25, "status": "on its way", "status_zh": "正在运送途中"},
    "A1003": {"item": "armchair", "price": 480, "status": "delivered", "status_zh": "已送达"},
}


class Orders:
    """A refusal is a `ToolError`, which tells the agent that nothing happened."""

    def __init__(self, path: Path):
        self.path = path
        with self._transaction() as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, customer, order_id, cents, receipt)"
            )

    def numbers(self, customer: str | None) -> list[str]:
        return list(SAMPLES)

    def find(self, customer: str | None, order_id: str) -> dict:
        with self._transaction() as database:
            return self._order(database, customer, order_id)

    def refund(self, customer: str | None, order_id: str, amount: Decimal, key: str) -> str:
        with self._transaction() as database:
            order = self._order(database, customer, order_id)
            left = order["price"] - order["refunded"]
            if amount > left:
                raise ToolError(f"Only ${left:.2f} of order {order['order_id']} is left to refund.")
            receipt = f"Refunded ${amount:.2f} for order {order['order_id']}."
            row = (key, customer, order["order_id"], int(amount * 100), receipt)
            database.execute("INSERT INTO refunds VALUES (?, ?, ?, ?, ?)", row)
            return receipt

    def receipt(self, key: str) -> str | None:
        """The receipt of the refund that was made under this idempotency key, if one was."""
        with self._transaction() as database:
            row = database.execute("SELECT receipt FROM refunds WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def _order(self, database: sqlite3.Connection, customer: str | None, order_id: str) -> dict:
        order_id = order_id.upper()
        if order_id not in self.numbers(customer):
            raise ToolError(f"This customer has no order {order_id}.")
        query = "SELECT coalesce(sum(cents), 0) FROM refunds WHERE customer IS ? AND order_id = ?"
        [cents] = database.execute(query, (customer, order_id)).fetchone()
        return {"order_id": order_id, **SAMPLES[order_id], "refunded": Decimal(cents) / 100}

    @contextmanager
    def _transaction(self):
        """Each call has its own connection, since tools run on any thread."""
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database
