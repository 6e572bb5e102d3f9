"""GraphAgent: a refund pauses for approval, a new agent finishes it, and the conversation goes on.

Run it with `python examples/graph_demo.py`. It uses the model that `build_llm()` finds.
"""

import tempfile
from pathlib import Path

from snowland_agent_base import GraphAgent, build_llm, tool

THREAD = "ann-1"


@tool(effect="write")
def refund_order(order_id: str, amount: float) -> str:
    """Refund an amount in dollars for an order."""
    print(f"    bank: paying ${amount:.2f} for {order_id}")
    return f"Refunded ${amount:.2f} for order {order_id}."


def build_agent(database: Path) -> GraphAgent:
    return GraphAgent(
        build_llm(),
        system_prompt="You are a shop's assistant. Answer in one short sentence.",
        tools=[refund_order],
        approval_tools=["refund_order"],
        checkpointer=f"sqlite:///{database}",
        use_perception=False,
    )


def ask_for_a_refund(agent: GraphAgent) -> None:
    message = "Please refund $39 for order A1001."
    print(f"customer: {message}")
    result = agent.run(message, thread_id=THREAD, user_id="ann")
    for request in result["approvals"]:
        print(f"  paused: {request['question']}")
    if not result["interrupted"]:
        print(f"   agent: {result['answer']}")


def decide(agent: GraphAgent) -> None:
    for request in agent.pending_approvals(THREAD):
        print(" manager: approves $20")
        decision = {"approved": True, "tool_input": {**request["tool_input"], "amount": 20}}
        stream = agent.resume(decision, THREAD, approval_id=request["id"], approver="manager")
        print(f"   agent: {stream.output['answer']}")


def follow_up(agent: GraphAgent) -> None:
    message = "Thanks. How much did I get back?"
    print(f"customer: {message}\n   agent: ", end="")
    for event in agent.stream_events(message, thread_id=THREAD, user_id="ann"):
        if event["type"] == "token":
            print(event["text"], end="", flush=True)
        elif event["type"] == "approval":
            print(f"(paused: {event['approval']['question']})", end="")
    print(f"\n  stored: {len(agent.get_state(THREAD).values['messages'])} messages")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Each part has an agent of its own, as another process would. They share only the database.
        for part in (ask_for_a_refund, decide, follow_up):
            with build_agent(Path(folder, "agent.db")) as agent:
                part(agent)


if __name__ == "__main__":
    main()
