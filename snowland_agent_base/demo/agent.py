"""The shop's agent: a rule, a scenario, a skill, an approval policy, a guard, a memory and a way to staff."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from ..core.errors import describe
from ..core.plain import JsonObject
from ..decision import AgentAction, Rule, Scenario
from ..decision.layer import ChatModel
from ..graph import GraphAgent
from ..llm import build_embedding, build_llm
from ..memory import VectorMemory
from ..middleware import IdentifierGuard, Redact
from ..notify.webhook import Format, Webhook
from ..perception import PerceptionLayer
from ..skills import parse_skill_file
from ..state.calls import Approval
from ..state.run import log
from ..tools import Tool, ToolContext, tool
from .dashboard import add_orders_panel
from .shop import Shop

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

#: A refund of more dollars than this needs two supervisors.
LARGE_REFUND = 200
_PERSONA = (
    "You are the assistant of a small online shop. Answer in one short sentence, in the user's language."
)
_GREETINGS = {
    "en": "Hello! I can look up an order or refund one. Yours are A1001 to A1004.",
    "zh": "您好！我可以查询订单或办理退款。您的订单有 A1001 至 A1004。",
}
_ORDER_ID = r"\b[A-Za-z]\d{4}\b"
_TRACKING = [
    rf"\b(?:where is|where's|track|status of) (?:my |the )?(?:order|parcel|package|{_ORDER_ID})",
    rf"(?:订单|快递|包裹|{_ORDER_ID}).{{0,12}}(?:到哪|在哪|状态|发货了)",
]
_STATUSES = {
    "being packed": {"en": "is being packed", "zh": "正在打包"},
    "shipped": {"en": "is on its way", "zh": "已发货，正在运送途中"},
    "delivered": {"en": "has been delivered", "zh": "已送达"},
    "refunded": {"en": "has been refunded", "zh": "已退款"},
}


def build_agent(folder: str | Path | None = None) -> "ShopAgent":
    """The shop's agent on the models that `build_llm()` and `build_embedding()` find."""
    return ShopAgent(build_llm(), _working_embedding(), folder)


def build_served_agent() -> "ShopAgent":
    """What `snowland serve` runs by default. It keeps its state in `SNOWLAND_DEMO_HOME`, or `.snowland/demo`.

    With `SNOWLAND_WEBHOOK_URL` it notifies, using `SNOWLAND_WEBHOOK_FORMAT`, `SNOWLAND_WEBHOOK_SECRET` and
    `SNOWLAND_CONSOLE_URL` if they are set.
    """
    agent = build_agent(os.environ.get("SNOWLAND_DEMO_HOME") or ".snowland/demo")
    if url := os.environ.get("SNOWLAND_WEBHOOK_URL"):
        webhook = Webhook(
            url,
            secret=os.environ.get("SNOWLAND_WEBHOOK_SECRET") or None,
            format=cast(Format, os.environ.get("SNOWLAND_WEBHOOK_FORMAT") or "standard"),
            console_url=os.environ.get("SNOWLAND_CONSOLE_URL") or None,
        )
        agent.notify(webhook)
    return agent


class ShopAgent(GraphAgent):
    """Orders, conversations and memories are kept in `folder`; with none, only until it is closed."""

    def __init__(
        self, llm: ChatModel | None, embedding: "Embeddings | None" = None, folder: str | Path | None = None
    ) -> None:
        home = Path(tempfile.mkdtemp(prefix="snowland-shop-") if folder is None else folder).resolve()
        self._tidy = weakref.finalize(self, shutil.rmtree, home, True) if folder is None else None
        home.mkdir(parents=True, exist_ok=True)
        self.shop = Shop(home / "shop.db")
        super().__init__(
            llm,
            name="shop",
            system_prompt=_PERSONA,
            perception=PerceptionLayer(patterns={"ORDER_ID": _ORDER_ID}),
            memory=VectorMemory(embedding, None if folder is None else home / "memory"),
            checkpointer=f"sqlite:///{home / 'agent.db'}",
            approval_tools=["refund_order"],
            require_approval=_large_refunds,
            handoff=True,
            max_steps=5,
        )
        orders = parse_skill_file(Path(__file__).parent / "skills" / "order-support")
        orders.tools.update({each.name: each for each in _tools(self.shop)})
        self.add_skill(orders)
        self.add_rule(Rule("greeting", lambda text, ctx: ctx["intent"] == "greeting", _greet))
        self.add_rule(_tracking())
        self.use(Redact("card", "cn_id"))
        self.use(IdentifierGuard())
        add_orders_panel(self, self.shop, home / "panels.db")

    def close(self) -> None:
        super().close()
        if self._tidy is not None:
            self._tidy()


def _large_refunds(name: str, arguments: JsonObject) -> Approval | None:
    """Any approver may decide the smaller ones, which `approval_tools` holds."""
    if name == "refund_order" and arguments["amount"] > LARGE_REFUND:
        return Approval("supervisor", count=2, expires_in=3 * 86400, escalate_after=3600, escalate_to="admin")
    return None


def _greet(text: str, ctx: JsonObject) -> AgentAction:
    return AgentAction(final_answer=_GREETINGS.get(ctx["language"], _GREETINGS["en"]))


def _tracking() -> Scenario:
    ask = {"en": "What is the order number?", "zh": "请问订单号是多少？"}
    return Scenario(
        "track-order",
        regex=_TRACKING,
        exclude=["refund", "money back", "cancel", "退", "取消"],
        slots={"order_id": {"entity": "ORDER_ID", "ask": ask}},
        steps=[{"tool": "get_order", "name": "order"}],
        answer=_tell_status,
    )


def _tell_status(values: JsonObject) -> str:
    order = values["order"]
    status = _STATUSES[order["status"]]
    if values["language"] == "zh":
        return f"您的订单 {order['order_id']} {status['zh']}。"
    return f"Your {order['item']}, order {order['order_id']}, {status['en']}."


def _tools(shop: Shop) -> list[Tool]:
    """The customer is taken from the run, never from the model."""

    @tool(effect="read", title={"en": "Look up an order", "zh": "查询订单"})
    def get_order(order_id: str, call: ToolContext) -> dict[str, str]:
        """Look up an order's item, price and status."""
        return shop.order(call.user_id, order_id)

    @tool(
        effect="write",
        key=["order_id"],
        title={"en": "Refund", "zh": "退款"},
        reconcile=lambda effect: shop.receipt(effect["id"]) or False,
    )
    def refund_order(order_id: str, amount: Annotated[float, Field(gt=0)], call: ToolContext) -> str:
        """Refund an amount in dollars for an order."""
        return shop.refund(call.user_id, order_id, amount, call.idempotency_key)

    return [get_order, refund_order]


def _working_embedding() -> "Embeddings | None":
    """None where there is none to be had, as with a chat server alone: memory then ranks by words."""
    try:
        embedding = build_embedding()
        embedding.embed_query("ready")
    except Exception as error:  # Each provider has errors of its own.
        log.info("The shop's memory ranks by words alone. %s", describe(error))
        return None
    return embedding
