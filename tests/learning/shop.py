"""A small shop whose scripted model decides by keywords, and traffic for it."""

import json
import random
import re
from typing import Literal

from langchain_core.messages import HumanMessage, ToolMessage

from snowland_agent_base import tool
from snowland_agent_base.testing import FakeChatModel, tool_call

TRACKING = [
    "Where is my order {}?",
    "Has order {} shipped yet?",
    "Track {} please",
    "What is the status of order {}?",
    "我的订单{}到哪了",
]
SHIPPING = ["How much is shipping?", "What does shipping cost?", "Is shipping free?"]
POINTS = ["How many points do I have?", "Show my points", "What is my points balance?"]
CANCELLING = ["Cancel my order {}", "Please cancel order {}"]
CHAT = ["Tell me a joke", "Who are you?", "Nice weather today"]


@tool(effect="read")
def get_order(order_id: str) -> dict:
    """Look an order up."""
    status = "lost" if order_id.endswith("000") else "shipped"
    return {"status": status, "city": f"City{order_id[-3:]}ville", "parcel": f"P-{order_id[1:]}"}


@tool(effect="read")
def get_parcel(parcel_id: str) -> str:
    """Look a parcel up."""
    return "in the van"


@tool(effect="read")
def get_policy(topic: Literal["shipping", "returns"]) -> str:
    """Read a policy."""
    return f"The {topic} policy is generous."


@tool(effect="read")
def get_points(member: str) -> int:
    """A member's points."""
    return 120


@tool(effect="write")
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    return "cancelled"


TOOLS = [get_order, get_parcel, get_policy, get_points, cancel_order]


class Teacher:
    """`member` is the customer who is being served, whom a real model would be told of."""

    def __init__(self, follows_parcels=False):
        self.follows_parcels = follows_parcels
        self.topic = "shipping"
        self.member = None
        self.model = FakeChatModel(self.reply)

    def reply(self, messages):
        text = next(each.text for each in reversed(messages) if isinstance(each, HumanMessage))
        order = re.search(r"[A-Z]\d{4}", text)
        if isinstance(messages[-1], ToolMessage):
            found = re.search(r"\{.*\}", messages[-1].text)
            if not found:
                return "Here you are."
            result = json.loads(found[0])
            if self.follows_parcels:
                return tool_call("get_parcel", parcel_id=result["parcel"])
            if result["status"] == "lost":
                return "I am sorry, it is lost."
            return f"Order {order[0]} is on its way to {result['city']}."
        if order:
            return tool_call("cancel_order" if "ancel" in text else "get_order", order_id=order[0])
        if "shipping" in text:
            return tool_call("get_policy", topic=self.topic)
        return tool_call("get_points", member=self.member) if "points" in text else "Happy to chat."


def traffic(count, wordings=(*TRACKING, *SHIPPING, *POINTS, *CANCELLING, *CHAT), seed=0):
    """Each message with a customer of its own."""
    chance = random.Random(seed)
    for number in range(count):
        order = f"A{chance.randint(1, 9)}{chance.randint(1, 999):03}"
        yield wordings[number % len(wordings)].format(order), f"customer-{seed}-{number}"


def serve(agent, teacher, messages):
    results = []
    for text, user_id in messages:
        teacher.member = f"member-{user_id}"
        results.append(agent.run(text, user_id=user_id, context={"member": teacher.member}))
    return results
