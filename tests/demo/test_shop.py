import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from snowland_agent_base import ConfigurationError, FormatVersionError
from snowland_agent_base.demo import Shop, ShopError


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.db")


def test_any_customer_has_orders_of_their_own(shop):
    assert shop.refund("ann", "#ａ１００１", 39, "key") == "Refunded $39.00 for order A1001."
    statuses = [shop.order(customer, "A1001")["status"] for customer in ("ann", "陈'--", None)]
    assert statuses == ["refunded", "delivered", "delivered"]
    with pytest.raises(ShopError, match="no order B2001"):
        shop.order("ann", "B2001")


@pytest.mark.parametrize("amount", [0, -1, 39.01, 0.001, float("nan"), float("inf")])
def test_a_wrong_amount_is_refused(shop, amount):
    with pytest.raises(ShopError, match="whole cents"):
        shop.refund("ann", "A1001", amount, "key")
    assert shop.refunds() == []


def test_no_more_is_refunded_than_was_paid(shop):
    def refund(key):
        with suppress(ShopError):
            return shop.refund("ann", "A1002", 19.99, key)

    with ThreadPoolExecutor() as threads:
        receipts = list(filter(None, threads.map(refund, "abcd")))
    (made,) = shop.refunds()
    assert receipts == [refund(made["idempotency_key"])] and made["cents"] == 1999


def test_a_part_refund_that_the_last_release_stored_leaves_the_rest_refundable(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("""
            CREATE TABLE orders (customer TEXT, order_id TEXT, item TEXT NOT NULL, cents INTEGER NOT NULL,
                status TEXT NOT NULL, PRIMARY KEY (customer, order_id));
            CREATE TABLE refunds (idempotency_key TEXT PRIMARY KEY, customer TEXT NOT NULL,
                order_id TEXT NOT NULL, cents INTEGER NOT NULL, UNIQUE (customer, order_id));
            INSERT INTO orders VALUES ('ann', 'A1001', 'kettle', 3900, 'refunded');
            INSERT INTO refunds VALUES ('old', 'ann', 'A1001', 500);
            PRAGMA user_version = 1;
        """)
    shop = Shop(tmp_path / "shop.db")
    assert shop.order("ann", "A1001")["status"] == "delivered" and "$5.00" in shop.receipt("old")
    shop.refund("ann", "A1001", 34, "new")
    assert shop.order("ann", "A1001")["status"] == "refunded"


def test_a_newer_database_is_refused(shop):
    with closing(sqlite3.connect(shop.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(FormatVersionError):
        Shop(shop.path)


def test_a_damaged_shop_is_named(tmp_path):
    (tmp_path / "shop.db").write_text("This is no database.")
    with pytest.raises(ConfigurationError, match=r"shop\.db: file is not a database"):
        Shop(tmp_path / "shop.db")
