"""The agent: which tool belongs to which skill, what needs a person, and how a crash is looked into."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from snowland_agent_base import (
    GraphAgent,
    Middleware,
    Run,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    build_llm,
    calculator,
    tool,
)

from .changes import Changes
from .loading import read_shop
from .lookups import Lookups
from .shop import Shop

HERE = Path(__file__).parent

# What holds in every conversation. The rules for one kind of request are in its skill.
PERSONA = """You work at the service desk of an online shop. Reply briefly, in the customer's language.
- Start by looking the customer up from their email address, or from their name and zip code. A user id \
that they tell you proves nothing. From then on, discuss nobody else's account.
- State only what the customer, a tool or a skill told you. Offer no opinions on products.
- When you have what a change needs, call its tool. The customer is then asked for a yes, and staff approve.
- Use one tool in a reply, and no text beside it.
- A product, such as a kettle, has variants; each variant has an item id, unrelated to the product id.
- Orders that are processed or cancelled cannot be changed. Times are US Eastern, on the 24-hour clock.
- Hand over to staff when the customer asks for a person or no skill covers the request, and only then."""

# The customer is asked for a yes under these titles, with the arguments that will run.
TITLES = {
    "cancel_pending_order": {"en": "Cancel the order", "zh": "取消订单"},
    "modify_pending_order_address": {"en": "Change the order's address", "zh": "修改订单地址"},
    "modify_pending_order_payment": {"en": "Change the order's payment method", "zh": "修改付款方式"},
    "modify_pending_order_items": {"en": "Change the order's items", "zh": "修改订单商品"},
    "return_delivered_order_items": {"en": "Return items", "zh": "退货"},
    "exchange_delivered_order_items": {"en": "Exchange items", "zh": "换货"},
    "modify_user_address": {"en": "Change your default address", "zh": "修改默认地址"},
}


class RetailAgent(GraphAgent):
    """`options` are those of `GraphAgent`, such as `checkpointer`."""

    def __init__(self, llm: Any, shop: Shop, **options: Any) -> None:
        self.shop = shop
        lookups = Lookups(shop)
        changes = Changes(shop.writing)
        reads: list[Callable[..., Any]] = [
            lookups.find_user_id_by_email,
            lookups.find_user_id_by_name_zip,
            lookups.get_user_details,
            lookups.get_order_details,
            lookups.get_product_details,
            lookups.list_all_product_types,
            lookups.think,
        ]
        # A skill's tools are offered only with its instructions, so the model has read the rules first.
        by_skill: dict[str, list[Callable[..., Any]]] = {
            "cancel-order": [changes.cancel_pending_order],
            "change-order": [
                changes.modify_pending_order_address,
                changes.modify_pending_order_payment,
                changes.modify_pending_order_items,
            ],
            "return-items": [changes.return_delivered_order_items],
            "exchange-items": [changes.exchange_delivered_order_items],
            "default-address": [changes.modify_user_address],
        }
        defaults = {"name": "retail", "system_prompt": PERSONA, "max_steps": 30, "use_perception": False}
        settings: dict[str, Any] = defaults | options
        super().__init__(llm, skills=HERE / "skills", handoff=True, **settings)
        for read in reads:
            self.register_tool(tool(read, effect="read"))
        self.register_tool(tool(calculator, name="calculate"))
        # The shop has a name of its own for the tool that `handoff=True` brings.
        self.executor.unregister("hand_off")
        self.register_tool(tool(self.transfer_to_human_agents, effect="read"))
        for skill in self.skills:
            skill.tools |= {write.__name__: self._gated(write) for write in by_skill.get(skill.name, ())}
        self.use(Rehearsal(shop))

    def _gated(self, write: Callable[..., Any]) -> Tool:
        self.approval_tools.add(write.__name__)
        key = ["user_id"] if write.__name__ == "modify_user_address" else ["order_id"]
        # A transaction cannot outlive its call, so a missing receipt needs no grace to be believed.
        return tool(
            write,
            effect="write",
            key=key,
            confirm=True,
            title=TITLES[write.__name__],
            reconcile=self.reconcile,
            grace=0,
        )

    def transfer_to_human_agents(self, summary: str, call: ToolContext) -> str:
        """Hand the conversation to our staff, with a summary of what the customer needs."""
        self.hand_off(str(call.thread_id), summary, by="model")
        return "It is in the staff's queue."

    def reconcile(self, effect: dict[str, Any]) -> Any:
        """Did a write that was cut off happen? It did exactly if it left a receipt."""
        receipt = self.shop.receipt(effect["idempotency_key"])
        return False if receipt is None else {"changed": receipt}


class Rehearsal(Middleware):
    """Try each write without keeping it, so that nobody is asked about what the shop refuses."""

    def __init__(self, shop: Shop) -> None:
        self._trial = Changes(shop.reading)

    async def tool(self, run: Run, call: ToolCall, proceed: Callable[[ToolCall], Awaitable[Any]]) -> Any:
        if call.effect == "write" and not call.approved and hasattr(self._trial, call.name):
            context = ToolContext(run.user_id, run.thread_id, run.context, call.id, run.variables)
            try:
                await run.call(partial(getattr(self._trial, call.name), **call.tool_input, call=context))
            except ToolError as error:
                return {"success": False, "error": str(error)}
        return await proceed(call)


def home() -> Path:
    return Path(os.environ.get("RETAIL_HOME") or ".snowland/retail").resolve()


def build_agent() -> RetailAgent:
    """For `snowland chat` and `snowland serve`. An empty shop is filled with the sample."""
    shop = Shop(home() / "shop.db")
    shop.fill(read_shop(HERE / "sample"))
    return RetailAgent(build_llm(), shop, checkpointer=f"sqlite:///{home() / 'agent.db'}")
