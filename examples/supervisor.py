"""A supervisor hands each message to a specialist. Its gate on `refund` binds the specialist too.

Run it with `python examples/supervisor.py`. It uses the model that `build_llm()` finds.
"""

from snowland_agent_base import BaseAgent, GraphAgent, build_llm, tool

ORDERS = {"A1001": "shipped on 3 May", "A1002": "delivered damaged"}


@tool(effect="read", source="order database")
def order_status(order_id: str) -> str:
    """Look up an order by its number."""
    return ORDERS.get(order_id, "There is no such order.")


@tool(effect="write")
def refund(order_id: str) -> str:
    """Refund an order in full."""
    if order_id not in ORDERS:
        return "There is no such order."
    ORDERS[order_id] = "refunded"
    return f"Order {order_id} is refunded."


def build_supervisor() -> GraphAgent:
    llm = build_llm(max_tokens=120)
    supervisor = GraphAgent(
        llm,
        name="supervisor",
        system_prompt="Pass the customer's whole message to the right specialist, then give their answer.",
        approval_tools=["refund"],
        use_perception=False,
    )
    for name, its_tool, description in [
        ("tracking", order_status, "Finds out where an order is."),
        ("billing", refund, "Refunds an order."),
    ]:
        prompt = f"Call {its_tool.name} with the order's number, and report the result."
        specialist = BaseAgent(llm, name=name, system_prompt=prompt, tools=[its_tool], use_perception=False)
        supervisor.add_subgraph(name, specialist, description)
    return supervisor


def show(event: dict) -> None:
    if event["type"] == "action":
        print(f"{'  ' * (event.get('depth', 0) + 1)}{event['agent']}: {event['tool']} {event['tool_input']}")


def main() -> None:
    with build_supervisor() as supervisor:
        supervisor.on(show)
        for thread_id, message in [("t1", "Where is order A1001?"), ("t2", "Please refund order A1002.")]:
            print(f"customer: {message}")
            result = supervisor.run(message, thread_id=thread_id, user_id="ann")
            while result["interrupted"]:
                request = result["approvals"][0]
                print(f"approver: {request['question']} Yes.")
                result = supervisor.resume(True, thread_id, approval_id=request["id"]).output
            print(f"answer: {result['answer']}\nsources: {result['citations']}; usage: {result['usage']}\n")


if __name__ == "__main__":
    main()
