import pytest

from snowland_agent_base import Scenario, ToolContext, tool
from snowland_agent_base.core.errors import ToolError

ORDER_ID = {"pattern": r"[A-Z]\d{4}", "ask": {"en": "Which order?", "zh": "请问订单号是多少？"}}


class Shop:
    """Tools that record their calls."""

    def __init__(self):
        self.calls = []

        @tool(effect="read")
        def get_order(order_id: str):
            self.calls.append(("get_order", order_id))
            if order_id == "A0000":
                raise ToolError("no such order")
            return {"status": "shipped", "total": 39.5, "parcels": [{"code": f"P-{order_id}"}], "eta": None}

        @tool(effect="read")
        def track(code: str):
            self.calls.append(("track", code))
            return "in Leeds"

        @tool(effect="write", confirm=False)
        def refund(order_id: str, amount: float):
            self.calls.append(("refund", order_id, amount))
            return {"receipt": "R1"}

        @tool(effect="read")
        def balance(call: ToolContext):
            self.calls.append(("balance", call.user_id))
            return f"balance of {call.user_id or call.thread_id}"

        self.tools = [get_order, track, refund, balance]


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def shop_agent(make_agent, shop):
    """shop_agent(*rules, replies=(), **options). The model fails the test if it is asked unexpectedly."""

    def shop_agent(*rules, replies=(), **options):
        agent = make_agent(replies, tools=shop.tools, **options)
        agent.add_rule(rules)
        return agent

    return shop_agent


def lookup(**changes):
    settings = {
        "keywords": ["where is", "到哪"],
        "slots": {"order_id": ORDER_ID},
        "steps": [{"tool": "get_order", "name": "order"}],
        "answer": {"en": "{order_id} is {order.status}.", "zh": "{order_id}：{order.status}。"},
    }
    return Scenario("lookup", **settings | changes)


def refunding(**changes):
    settings = {
        "keywords": ["refund", "退款"],
        "slots": {
            "order_id": ORDER_ID,
            "amount": {"pattern": r"\d+(\.\d+)?", "ask": "How much of {order_id}?"},
        },
        "steps": ["refund", {"tool": "track", "tool_input": {"code": "{refund.receipt}"}}],
        "answer": "Refunded {amount} for {order_id}; {track}.",
    }
    return Scenario("refunding", **settings | changes)
