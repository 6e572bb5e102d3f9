"""The shop's orders and refunds, in SQLite. It knows nothing of agents, and trusts no argument."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

from ..core.errors import ConfigurationError, FormatVersionError, ToolError
from ..core.text import normalize

FORMAT = 2
_TABLES = """
CREATE TABLE IF NOT EXISTS orders (
    customer TEXT, order_id TEXT, item TEXT NOT NULL, cents INTEGER NOT NULL, status TEXT NOT NULL,
    PRIMARY KEY (customer, order_id)
);
CREATE TABLE IF NOT EXISTS refunds (
    idempotency_key TEXT PRIMARY KEY, customer TEXT NOT NULL, order_id TEXT NOT NULL, cents INTEGER NOT NULL
);
INSERT OR IGNORE INTO orders VALUES ('another-customer', 'B2001', 'espresso machine', 42000, 'delivered');
"""
# Format 1 allowed one refund of an order, and wrote "refunded" over its status even for a part.
_FROM_FORMAT_1 = f"""
ALTER TABLE refunds RENAME TO old_refunds;
{_TABLES}
INSERT INTO refunds SELECT * FROM old_refunds ORDER BY rowid;
DROP TABLE old_refunds;
UPDATE orders SET status = CASE order_id WHEN 'A1002' THEN 'shipped' WHEN 'A1003' THEN 'being packed'
    ELSE 'delivered' END WHERE status = 'refunded';
"""
_ORDERS = """
SELECT *, (SELECT coalesce(sum(cents), 0) FROM refunds WHERE customer = o.customer AND order_id = o.order_id)
    AS refunded
FROM orders o WHERE customer = ? ORDER BY order_id
"""
# Every customer finds a copy of these, so that the shop can be tried under any user id.
_SAMPLE_ORDERS = (
    ("A1001", "kettle", 3900, "delivered"),
    ("A1002", "desk lamp", 2450, "shipped"),
    ("A1003", "teapot", 1800, "being packed"),
    ("A1004", "armchair", 48000, "delivered"),
)


class ShopError(ToolError):
    """The shop refuses a request."""


class Shop:
    """A `customer` of None is the guest."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database:
                found = database.execute("PRAGMA user_version").fetchone()[0]
                if found > FORMAT:
                    raise FormatVersionError(
                        f"{self.path} was written by a newer release; upgrade to use it."
                    )
                if found < FORMAT:
                    changes = _FROM_FORMAT_1 if found == 1 else _TABLES
                    database.executescript(
                        f"BEGIN IMMEDIATE; {changes} PRAGMA user_version = {FORMAT}; COMMIT"
                    )
        except sqlite3.Error as error:
            raise ConfigurationError(f"Cannot open the shop in {self.path}: {error}.") from error

    def order(self, customer: str | None, order_id: str) -> dict[str, str]:
        with self._transaction() as database:
            return _described(_own_order(database, customer, order_id))

    def orders(self, customer: str | None) -> list[dict[str, str]]:
        with self._transaction() as database:
            return [_described(row) for row in _own_orders(database, customer)]

    def refund(
        self, customer: str | None, order_id: str, amount: Decimal | float, idempotency_key: str
    ) -> str:
        """Pay back all or part of what is left of an order. The same key again gives the same receipt."""
        with self._transaction() as database:
            if receipt := _receipt(database, idempotency_key):
                return receipt
            order = _own_order(database, customer, order_id)
            cents = Decimal(str(amount)) * 100
            left = order["cents"] - order["refunded"]
            if not left:
                raise ShopError(f"Order {order['order_id']} has already been refunded in full.")
            if not (cents.is_finite() and 0 < cents <= left and cents == int(cents)):
                raise ShopError(f"The amount must be whole cents, from $0.01 to {_dollars(left)}.")
            refund = (idempotency_key, order["customer"], order["order_id"], int(cents))
            database.execute("INSERT INTO refunds VALUES (?, ?, ?, ?)", refund)
            return str(_receipt(database, idempotency_key))

    def receipt(self, idempotency_key: str) -> str | None:
        """The receipt of the refund that was made under this key, if one was."""
        with self._transaction() as database:
            return _receipt(database, idempotency_key)

    def refunds(self) -> list[dict[str, str | int]]:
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
    return database.execute(_ORDERS, (owner,)).fetchall()


def _own_order(database: sqlite3.Connection, customer: str | None, order_id: str) -> sqlite3.Row:
    order_id = normalize(order_id).lstrip("#").upper()
    for row in _own_orders(database, customer):
        if row["order_id"] == order_id:
            return row
    # The same words for someone else's order as for none, so that they give nothing away.
    raise ShopError(f"This customer has no order {order_id[:40]}.")


def _described(row: sqlite3.Row) -> dict[str, str]:
    status = "refunded" if row["refunded"] == row["cents"] else row["status"]
    order = {
        "order_id": row["order_id"],
        "item": row["item"],
        "paid": _dollars(row["cents"]),
        "status": status,
    }
    if row["refunded"]:
        order["refunded"] = _dollars(row["refunded"])
    return order


def _receipt(database: sqlite3.Connection, idempotency_key: str) -> str | None:
    row = database.execute("SELECT * FROM refunds WHERE idempotency_key = ?", (idempotency_key,)).fetchone()
    return f"Refunded {_dollars(row['cents'])} for order {row['order_id']}." if row else None


def _dollars(cents: int) -> str:
    return f"${cents // 100}.{cents % 100:02d}"
