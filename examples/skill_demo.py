"""Skills from a folder and from code: each message brings in only the ones that it needs.

Run it with `python examples/skill_demo.py`. It uses the model that `build_llm()` finds.
"""

from pathlib import Path

from snowland_agent_base import BaseAgent, build_llm, skill, tool

ORDERS = {"A1001": "shipped on 3 May", "A1002": "being packed"}


@tool(effect="read")
def get_order_status(order_id: str) -> str:
    """Look up an order by its number."""
    return ORDERS.get(order_id, "There is no such order.")


def main() -> None:
    agent = BaseAgent(build_llm(max_tokens=120), use_perception=False)
    agent.load_skills(Path(__file__).parent / "skills")
    agent.add_skill(
        skill(
            name="order-support",
            description="Look up an order's status. Use when the user asks about an order.",
            instructions="Ask for the order number if you do not have it. Then call get_order_status.",
            tools=[get_order_status],
        )
    )
    print(agent.skills.render_catalog())

    conversation = [
        ("ann", "Where is my order?"),
        ("ann", "A1001"),  # This matches nothing; the skill is still active from the turn before.
        ("bob", "How much is postage?"),
        ("chen", "我想开发票"),
    ]
    for thread_id, message in conversation:
        result = agent.run(message, thread_id=thread_id)
        print(f"\n{thread_id}: {message}\nskills: {result['skills']}\nagent: {result['answer']}")
    agent.close()


if __name__ == "__main__":
    main()
