"""The shop's rules, with the tools called directly. The amounts were worked out from the sample's prices."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest

from examples.retail import Shop
from examples.retail.changes import Changes
from examples.retail.loading import read_shop
from examples.retail.lookups import Lookups
from snowland_agent_base import FormatVersionError, InputError, ToolContext, ToolError

ADDRESS = ("5 Hill Road", "", "Salem", "OR", "USA", "97301")


def as_ann(view="trial"):
    return ToolContext(view, "thread", {}, uuid4().hex, {"customer": "ann_lee_1"})


@pytest.fixture
def changes(shop):
    return Changes(shop.writing)


def balance(shop, view="trial"):
    return Lookups(shop).get_user_details("ann_lee_1", as_ann(view))["payment_methods"]["gift_card_1"][
        "balance"
    ]


def payments(order):
    return [tuple(entry.values()) for entry in order["payment_history"]]


def test_cancelling_refills_a_gift_card_in_that_view_only(shop, changes):
    order = changes.cancel_pending_order("#W3", "ordered by mistake", as_ann())
    assert (order["status"], order["cancel_reason"]) == ("cancelled", "ordered by mistake")
    assert (balance(shop), balance(shop, "other"), balance(shop, "")) == (180.2, 60.2, 60.2)


def test_an_order_whose_payment_was_changed_is_refunded_once(shop, changes):
    changes.modify_pending_order_payment("#W1", "gift_card_1", as_ann())
    assert balance(shop) == 10.2
    assert payments(changes.cancel_pending_order("W1", "no longer needed", as_ann())) == [
        ("payment", 50.0, "credit_card_1"),
        ("refund", 50.0, "credit_card_1"),
        ("payment", 50.0, "gift_card_1"),
        ("refund", 50.0, "gift_card_1"),
    ]
    assert balance(shop) == 60.2


def test_each_changed_item_gets_its_own_price_and_the_order_is_locked(shop, changes):
    order = changes.modify_pending_order_items(
        "#W1", ["2001", "1001"], ["2002", "1002"], "gift_card_1", as_ann()
    )
    assert [(item["item_id"], item["price"], item["options"]) for item in order["items"]] == [
        ("1002", 35.3, {"colour": "black"}),
        ("2002", 24.5, {"size": "large"}),
    ]
    assert (payments(order)[-1], balance(shop)) == (("payment", 9.8, "gift_card_1"), 50.4)
    with pytest.raises(ToolError, match="items modified"):
        changes.modify_pending_order_address("#W1", *ADDRESS, as_ann())


def test_a_cheaper_item_is_refunded(changes):
    order = changes.modify_pending_order_items("#W3", ["1004"], ["1001"], "paypal_1", as_ann())
    assert payments(order)[-1] == ("refund", 89.9, "paypal_1")


def test_an_exchange_moves_no_money_yet_and_rules_out_a_return(shop, changes):
    order = changes.exchange_delivered_order_items("#W2", ["1001"] * 2, ["1002"] * 2, "gift_card_1", as_ann())
    assert (order["status"], order["exchange_price_difference"]) == ("exchange requested", 10.4)
    assert balance(shop) == 60.2
    with pytest.raises(ToolError, match="exchange requested"):
        changes.return_delivered_order_items("#W2", ["2002"], "credit_card_1", as_ann())


@pytest.mark.parametrize(
    ("name", "arguments", "why"),
    [
        ("cancel_pending_order", ("#W4", "no longer needed"), "has no order"),
        ("cancel_pending_order", ("#W9", "no longer needed"), "has no order"),
        ("cancel_pending_order", ("#W2", "no longer needed"), "is 'delivered'"),
        ("modify_pending_order_payment", ("#W1", "credit_card_1"), "already"),
        ("modify_pending_order_payment", ("#W1", "paypal_2"), "no payment method"),
        ("modify_pending_order_items", ("#W1", ["1001"], ["1003"], "paypal_1"), "out of stock"),
        ("modify_pending_order_items", ("#W1", ["1001"], ["2002"], "paypal_1"), "not a variant"),
        ("modify_pending_order_items", ("#W1", ["1001"], ["1002", "1002"], "paypal_1"), "one new item"),
        ("modify_pending_order_items", ("#W1", ["1001"], ["1004"], "gift_card_1"), "holds 60.20"),
        ("exchange_delivered_order_items", ("#W2", ["1001"], ["1004"], "gift_card_1"), "needs 89.90"),
        ("return_delivered_order_items", ("#W2", ["1001"] * 3, "gift_card_1"), "not that many"),
        ("return_delivered_order_items", ("#W2", ["1001"], "paypal_1"), "method that paid"),
        ("modify_user_address", ("bo_chen_2", *ADDRESS), "ann_lee_1 only"),
    ],
)
def test_what_the_policy_forbids_is_refused_and_leaves_nothing(shop, changes, name, arguments, why):
    call = as_ann()
    with pytest.raises(ToolError, match=why):
        getattr(changes, name)(*arguments, call)
    assert (shop.contents("trial"), shop.receipt(call.idempotency_key)) == ({}, None)


def test_of_simultaneous_cancellations_one_is_refunded(shop, changes):
    with ThreadPoolExecutor(6) as pool:
        jobs = [
            pool.submit(changes.cancel_pending_order, "#W3", "no longer needed", as_ann()) for _ in range(6)
        ]
    assert sorted(type(job.exception()).__name__ for job in jobs) == ["NoneType", *["ToolError"] * 5]
    assert balance(shop) == 180.2


def test_a_guest_stays_whoever_they_first_proved_to_be(shop):
    lookups, call = Lookups(shop), ToolContext("guest")
    with pytest.raises(ToolError, match="Identify the customer"):
        lookups.get_order_details("#W1", call)
    with pytest.raises(ToolError, match="No single customer"):
        lookups.find_user_id_by_name_zip("Ann", "Lee", "00000", call)
    assert lookups.find_user_id_by_email(" ANN@example.com", call) == "ann_lee_1"
    with pytest.raises(ToolError, match="Serve no other"):
        lookups.find_user_id_by_email("bo@example.com", call)
    assert lookups.get_order_details("#W1", call)["status"] == "pending"


def test_a_signed_in_customer_cannot_pass_for_another(shop):
    lookups, call = Lookups(shop), ToolContext("bo_chen_2")
    with pytest.raises(ToolError, match="Serve no other"):
        lookups.find_user_id_by_email("ann@example.com", call)
    assert lookups.find_user_id_by_name_zip("bo", "chen", "73301", call) == "bo_chen_2"


def test_a_search_sees_the_changes_of_its_view(shop, changes):
    changes.modify_user_address("ann_lee_1", *ADDRESS, as_ann())
    assert Lookups(shop).find_user_id_by_name_zip("Ann", "Lee", "97301", ToolContext("trial")) == "ann_lee_1"


def test_a_shop_is_filled_once_and_a_newer_one_is_left_alone(shop):
    before = shop.contents()
    assert not shop.fill({"users": {"eve": {}}})
    assert Shop(shop.path).contents() == before
    with closing(sqlite3.connect(shop.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    stored = shop.path.read_bytes()
    with pytest.raises(FormatVersionError):
        Shop(shop.path)
    assert shop.path.read_bytes() == stored


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(data, encoding):
    clean, path = read_shop(data), data / "users.json"
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_shop(data) == clean


@pytest.mark.parametrize(
    ("text", "why"),
    [("{", "line 1"), ("[]", "object of records"), (json.dumps({"#W7": {}}), "record '#W7': order_id")],
)
def test_a_faulty_file_is_named_with_its_fault(data, text, why):
    (data / "orders.json").write_text(text)
    with pytest.raises(InputError, match=rf"orders\.json.*{why}"):
        read_shop(data)
