"""An agent that needs fewer model calls as its traffic grows.

Run it with `python examples/apprentice.py`. It uses the model that `build_llm()` finds, for 150 messages,
which takes a while on the small local one. The customers are made up; what is learned depends on the model.
"""

import random
from typing import Literal

from snowland_agent_base import Apprentice, BaseAgent, build_llm, tool

MESSAGES = [
    "Where is my order {order}?",
    "Has {order} shipped yet?",
    "Track order {order} please",
    "我的订单{order}到哪了？",
    "How much is shipping?",
    "What does shipping cost?",
]
DAYS = 5
MESSAGES_A_DAY = 30


@tool(effect="read")
def get_order(order_id: str) -> dict[str, str]:
    """Look up where an order is."""
    return {"status": "shipped", "arrives": random.choice(["Monday", "Tuesday", "Friday"])}


@tool(effect="read")
def get_policy(topic: Literal["shipping", "returns"]) -> str:
    """Read what the shop's policy says about a topic."""
    return {"shipping": "Shipping costs $4.", "returns": "Returns are free for 30 days."}[topic]


def main() -> None:
    persona = "You serve a shop's customers. Look things up, then answer in one short sentence."
    apprentice = Apprentice()
    with BaseAgent(build_llm(), tools=[get_order, get_policy], system_prompt=persona) as agent:
        agent.add_rule(apprentice)
        for day in range(1, DAYS + 1):
            calls = 0
            for _ in range(MESSAGES_A_DAY):
                text = random.choice(MESSAGES).format(order=f"A{random.randint(1000, 9999)}")
                calls += agent.run(text)["usage"]["model_calls"]
            print(f"day {day}: {calls / MESSAGES_A_DAY:.2f} model calls a message  {'#' * calls}")
            apprentice.study()  # A service leaves this to the background.
            if day == 3:
                accept_templates(apprentice)
        for routine in apprentice.routines():
            print(f"{routine['state']}: {routine['calls'][0]} saved {routine['calls_saved']} calls")


def accept_templates(apprentice: Apprentice) -> None:
    """An admin does this in the console, after reading each template."""
    for routine in apprentice.routines():
        if routine["proposed_template"]:
            print(f"  accepted: {apprentice.accept_template(routine['id'])['template']}")


if __name__ == "__main__":
    main()
