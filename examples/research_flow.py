"""Research, then write: two agents and two functions in a flow.

Run it with `python examples/research_flow.py`. It uses the model that `build_llm()` finds.
"""

from snowland_agent_base import BaseAgent, Flow, KnowledgeBase, build_llm, current_run

QUESTION = "What does it cost to return a lamp, and how long do I have?"
POLICIES = [
    {"source": "returns.md", "text": "A lamp or any other item can be returned within 30 days of delivery."},
    {"source": "postage.md", "text": "The cost to return an item is 4 euros. A damaged item goes back free."},
    {"source": "warranty.md", "text": "Electrical goods have a warranty of two years."},
]


def check(payload: dict) -> str | tuple[str, dict]:
    """Notes that rest on no source go back to the researcher, once."""
    if current_run().citations:
        return "sourced"
    if payload.get("reminded"):
        return "unsourced"
    return "again", {"reminded": True, "answer": f"Search the knowledge base first: {payload['input']}"}


def admit(payload: dict) -> dict:
    return {"answer": "I found nothing on that in our policies."}


def main() -> None:
    llm, policies = build_llm(max_tokens=160), KnowledgeBase()
    policies.add_documents(POLICIES)

    def agent(name: str, prompt: str) -> BaseAgent:
        return BaseAgent(llm, name=name, system_prompt=prompt, use_perception=False)

    research = agent("research", "Call search_knowledge_base, then list the facts that answer the question.")
    research.set_knowledge_base(policies)
    write = agent("write", "Answer the customer in two friendly sentences. Use only the notes.")

    flow = Flow(
        [research, check, write, admit],
        {"research": "check", "check": {"sourced": "write", "again": "research", "unsourced": "admit"}},
        inputs={"write": lambda payload: f"Question: {payload['input']}\nNotes: {payload['research']}"},
    )
    print(flow.to_mermaid(), end="\n\n")

    stream = flow.stream_events(QUESTION)
    for event in stream:
        if event["type"] == "node_start":
            print(f"[{event['node']}]")
        elif event["type"] == "action" and event["agent"] == "research":
            print(f"  {event['tool']} {event['tool_input']}")
        elif event["type"] == "token":
            print(event["text"], end="", flush=True)
    print(f"\n\nsources: {stream.output['citations']}\nusage: {stream.output['usage']}")


if __name__ == "__main__":
    main()
