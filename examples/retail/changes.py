"""The tools that write. Each is one transaction, and none knows of approvals, retries or crashes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from snowland_agent_base import ToolContext, ToolError

from .account import Account, items_of, paid, price_of
from .shop import Record, Records

OrderId = Annotated[str, "As in the customer's list of orders, with its leading #."]
ItemIds = Annotated[list[str], Field(min_length=1), "Item ids of the order; repeat one for each piece."]
NewItemIds = Annotated[list[str], Field(min_length=1), "The variant that replaces each, in the same order."]
MethodId = Annotated[str, "The id of one of the customer's payment methods."]
Line = Annotated[str, Field(min_length=1, max_length=200)]
SecondLine = Annotated[str, Field(max_length=200), "The flat or suite; may be empty."]


class Changes:
    """`transaction` is `Shop.writing`, or `Shop.reading` to try a change without keeping it."""

    def __init__(self, transaction: Callable[[ToolContext], AbstractContextManager[Records]]) -> None:
        self._transaction = transaction

    @contextmanager
    def _account(self, call: ToolContext) -> Iterator[Account]:
        with self._transaction(call) as records:
            yield Account(records, call)

    def cancel_pending_order(
        self, order_id: OrderId, reason: Literal["no longer needed", "ordered by mistake"], call: ToolContext
    ) -> Record:
        """Cancel a whole order that is still pending, and refund what was paid."""
        with self._account(call) as account:
            order = account.order(order_id, "pending")
            account.refund_all(order)
            order.update(status="cancelled", cancel_reason=reason)
            return order

    def modify_pending_order_address(
        self,
        order_id: OrderId,
        address1: Line,
        address2: SecondLine,
        city: Line,
        state: Line,
        country: Line,
        zip: Line,
        call: ToolContext,
    ) -> Record:
        """Send a pending order to another address."""
        with self._account(call) as account:
            order = account.order(order_id, "pending")
            order["address"] = _address(address1, address2, city, state, country, zip)
            return order

    def modify_pending_order_payment(
        self, order_id: OrderId, payment_method_id: MethodId, call: ToolContext
    ) -> Record:
        """Charge a pending order to another payment method, and refund the present one."""
        with self._account(call) as account:
            order = account.order(order_id, "pending")
            amounts = paid(order)
            if list(amounts) == [payment_method_id]:
                raise ToolError("The order is paid with that method already.")
            account.refund_all(order)
            account.charge(order, payment_method_id, sum(amounts.values(), Decimal()))
            return order

    def modify_pending_order_items(
        self,
        order_id: OrderId,
        item_ids: ItemIds,
        new_item_ids: NewItemIds,
        payment_method_id: MethodId,
        call: ToolContext,
    ) -> Record:
        """Swap items of a pending order for other variants, and settle the difference. Locks the order."""
        with self._account(call) as account:
            order = account.order(order_id, "pending")
            old = items_of(order, item_ids)
            new = account.replacements(old, new_item_ids)
            account.charge(order, payment_method_id, price_of(new) - price_of(old))
            for item, replacement in zip(old, new, strict=True):
                item.update(replacement)
            order["status"] = "pending (items modified)"
            return order

    def return_delivered_order_items(
        self, order_id: OrderId, item_ids: ItemIds, payment_method_id: MethodId, call: ToolContext
    ) -> Record:
        """Open a return for items of a delivered order. An order has one return or exchange at most."""
        with self._account(call) as account:
            order = account.order(order_id, "delivered")
            items_of(order, item_ids)
            if not account.is_gift_card(payment_method_id) and payment_method_id not in paid(order):
                raise ToolError("A refund goes to the method that paid, or to one of their gift cards.")
            order.update(
                status="return requested", return_items=item_ids, return_payment_method_id=payment_method_id
            )
            return order

    def exchange_delivered_order_items(
        self,
        order_id: OrderId,
        item_ids: ItemIds,
        new_item_ids: NewItemIds,
        payment_method_id: MethodId,
        call: ToolContext,
    ) -> Record:
        """Open an exchange of delivered items for other variants. An order has one return or exchange."""
        with self._account(call) as account:
            order = account.order(order_id, "delivered")
            old = items_of(order, item_ids)
            difference = price_of(account.replacements(old, new_item_ids)) - price_of(old)
            account.check_funds(payment_method_id, difference)  # Money moves when the goods come back.
            order.update(
                status="exchange requested",
                exchange_items=item_ids,
                exchange_new_items=new_item_ids,
                exchange_payment_method_id=payment_method_id,
                exchange_price_difference=float(difference),
            )
            return order

    def modify_user_address(
        self,
        user_id: str,
        address1: Line,
        address2: SecondLine,
        city: Line,
        state: Line,
        country: Line,
        zip: Line,
        call: ToolContext,
    ) -> Record:
        """Set the address that the customer's future orders use."""
        with self._account(call) as account:
            user = account.user(user_id)
            user["address"] = _address(address1, address2, city, state, country, zip)
            return user


def _address(*parts: str) -> Record:
    return dict(zip(("address1", "address2", "city", "state", "country", "zip"), parts, strict=True))
