"""The tools that only read the shop."""

from collections.abc import Callable

from snowland_agent_base import ToolContext, ToolError

from .account import CUSTOMER, Account
from .shop import Record, Shop


def _same(stored: str, given: str) -> bool:
    """A blank proves nothing, although an account may have no email address."""
    return bool(stored) and stored.casefold() == given.strip().casefold()


class Lookups:
    def __init__(self, shop: Shop) -> None:
        self._shop = shop

    def find_user_id_by_email(self, email: str, call: ToolContext) -> str:
        """Identify the customer by the email address of their account."""
        return self._identify(lambda user: _same(user["email"], email), call)

    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str, call: ToolContext) -> str:
        """Identify a customer who has no email address to give, by name and zip code."""

        def fits(user: Record) -> bool:
            stored = (user["name"]["first_name"], user["name"]["last_name"], user["address"]["zip"])
            return all(map(_same, stored, (first_name, last_name, zip)))

        return self._identify(fits, call)

    def _identify(self, fits: Callable[[Record], bool], call: ToolContext) -> str:
        """A signed-in customer can only be themselves. A guest stays whoever they first proved to be."""
        with self._shop.reading(call) as records:
            users = records.scan("users")
        known = call.variables.get(CUSTOMER) or (call.user_id if call.user_id in users else None)
        found = [user_id for user_id, user in users.items() if known in (None, user_id) and fits(user)]
        # setdefault, since two look-ups in one reply run at the same time.
        if len(found) == 1 and call.variables.setdefault(CUSTOMER, found[0]) == found[0]:
            return found[0]
        if known or len(found) == 1:
            raise ToolError("These are not the details of this conversation's customer. Serve no other.")
        raise ToolError("No single customer has these details. Check them, or ask for other ones.")

    def get_user_details(self, user_id: str, call: ToolContext) -> Record:
        """Show the customer's address, payment methods and order ids."""
        with self._shop.reading(call) as records:
            return Account(records, call).user(user_id)

    def get_order_details(self, order_id: str, call: ToolContext) -> Record:
        """Show one of the customer's orders: its status, items, address and payments."""
        with self._shop.reading(call) as records:
            return Account(records, call).order(order_id)

    def get_product_details(self, product_id: str, call: ToolContext) -> Record:
        """Show a product's variants, each with its item id, options, price and availability."""
        with self._shop.reading(call) as records:
            product = records.get("products", product_id)
        if product is None:
            raise ToolError(f"There is no product {product_id}. An item id is not a product id.")
        return product

    def list_all_product_types(self, call: ToolContext) -> dict[str, str]:
        """Show the name of every product, by its product id."""
        with self._shop.reading(call) as records:
            return {product_id: product["name"] for product_id, product in records.scan("products").items()}

    def think(self, thought: str) -> str:
        """Make a note to yourself before a hard step. The customer does not see it."""
        return "Noted."  # The call itself stays in the conversation, which is all that it is for.
