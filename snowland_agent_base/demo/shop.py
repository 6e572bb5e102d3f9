"""The shop's orders and refunds, in SQLite. It knows nothing of agents, and trusts no argument."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from ..core.errors import ConfigurationError, FormatVersionError, ToolError
from ..core.text import normalize

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS orders (
    customer TEXT, order_id TEXT, item TEXT NOT NULL, cents INTEGER NOT NULL, status TEXT NOT NULL,
    PRIMARY KEY (customer, order_id)
);
CREATE TABLE IF NOT EXISTS refunds (
    idempotency_key TEXT PRIMARY KEY, customer TEXT NOT NULL, order_id TEXT NOT NULL, cents INTEGER NOT NULL,
    UNIQUE (customer, order_id)
);
INSERT OR IGNORE INTO orders VALUES ('another-customer', 'B2001', 'espresso machine', 42000, 'delivered');
PRAGMA user_version = {FORMAT};
"""
# Every customer finds a copy of these, so that the shop can be tried under any user id.
_SAMPLE_ORDERS = (
    ("A1001", "kettle", 3900, "delivered"),
    ("A1002", "desk lamp", 2450, "shipped"),
    ("A1003", "teapot", 1800, "being packed"),
)


class ShopError(ToolError):
    """The shop refuses a request."""


class Shop:
    """A `customer` of None is the guest."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database:
                if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                    raise FormatVersionError(
                        f"{self.path} was written by a newer release; upgrade to use it."
                    )
                database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise ConfigurationError(f"Cannot open the shop in {self.path}: {error}.") from error

    def order(self, customer: str | None, order_id: str) -> dict[str, str]:
        with self._transaction() as database:
            return _described(_own_order(database, customer, order_id))

    def orders(self, customer: str | None) -> list[dict[str, str]]:
        with self._transaction() as database:
            return [_described(row) for row in _own_orders(database, customer)]

    def refund(self, customer: str | None, order_id: str, amount: float, idempotency_key: str) -> str:
        """Pay back all or part of an order, once. The same key again gives the same receipt."""
        with self._transaction() as database:
            if receipt := _receipt(database, idempotency_key):
                return receipt
            order = _own_order(database, customer, order_id)
            cents, key = Decimal(str(amount)) * 100, (order["customer"], order["order_id"])
            if order["status"] == "refunded":
                raise ShopError(f"Order {order['order_id']} has already been refunded.")
            if not (cents.is_finite() and 0 < cents <= order["cents"] and cents == int(cents)):
                raise ShopError(f"The amount must be whole cents, from $0.01 to {_dollars(order['cents'])}.")
            database.execute("INSERT INTO refunds VALUES (?, ?, ?, ?)", (idempotency_key, *key, int(cents)))
            database.execute("UPDATE orders SET status = 'refunded' WHERE customer = ? AND order_id = ?", key)
            return str(_receipt(database, idempotency_key))

    def receipt(self, idempotency_key: str) -> str | None:
        """The receipt of the refund that was made under this key, if one was."""
        with self._transaction() as database:
            return _receipt(database, idempotency_key)

    def refunds(self) -> list[dict[str, Any]]:
        with self._transaction() as database:
            return [dict(row) for row in database.execute("SELECT * FROM refunds ORDER BY rowid")]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection for each call, since tools run on any thread."""
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.row_factory = sqlite3.Row
            database.execute("BEGIN IMMEDIATE")
            yield database


def _own_orders(database: sqlite3.Connection, customer: str | None) -> list[sqlite3.Row]:
    owner = customer or ""
    database.executemany(
        "INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?, ?)", [(owner, *order) for order in _SAMPLE_ORDERS]
    )
    return database.execute("SELECT * FROM orders WHERE customer = ? ORDER BY order_id", (owner,)).fetchall()


def _own_order(database: sqlite3.Connection, customer: str | None, order_id: str) -> sqlite3.Row:
    order_id = normalize(order_id).lstrip("#").upper()
    for row in _own_orders(database, customer):
        if row["order_id"] == order_id:
            return row
    # The same words for someone else's order as for none, so that they give nothing away.
    raise ShopError(f"This customer has no order {order_id[:40]}.")


def _described(row: sqlite3.Row) -> dict[str, str]:
    paid = _dollars(row["cents"])
    return {"order_id": row["order_id"], "item": row["item"], "paid": paid, "status": row["status"]}


def _receipt(database: sqlite3.Connection, idempotency_key: str) -> str | None:
    row = database.execute("SELECT * FROM refunds WHERE idempotency_key = ?", (idempotency_key,)).fetchone()
    return f"Refunded {_dollars(row['cents'])} for order {row['order_id']}." if row else None


def _dollars(cents: int) -> str:
    return f"${cents // 100}.{cents % 100:02d}"
