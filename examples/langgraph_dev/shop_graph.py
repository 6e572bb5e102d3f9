"""The agent under LangGraph's server and Studio: run `langgraph dev` in this folder.

It uses the model that `build_llm()` finds. Ask for a refund, and answer the interrupt with `true`.
"""

from snowland_agent_base import GraphAgent, build_llm, tool


@tool(effect="write", key=["order_id"])
def refund_order(order_id: str, amount: float) -> str:
    """Refund an amount in dollars for an order."""
    return f"Refunded ${amount:.2f} for order {order_id}."


agent = GraphAgent(
    build_llm(),
    system_prompt="You are a shop's assistant. Answer in one short sentence.",
    tools=[refund_order],
    approval_tools=["refund_order"],
    checkpointer="sqlite:///shop.db",  # The server keeps the graph's state, and this file the ledger.
    use_perception=False,
    name="shop",
)
graph = agent.build()
