"""The agent: what it says, what it knows, and who approves what."""

import logging
import os
from pathlib import Path

from snowland_agent_base import (
    GraphAgent,
    KnowledgeBase,
    PerceptionLayer,
    Scenario,
    build_llm,
    current_run,
)

from .orders import Orders
from .tools import make_tools

HERE = Path(__file__).parent
PERSONA = "You are the assistant of a small online shop. Answer briefly, in the customer's language."
LARGE_REFUND = 100


class ShopAgent(GraphAgent):
    """Conversations, approvals and refunds are kept in `folder`, so they outlast a restart."""

    def __init__(self, llm, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.orders = Orders(folder / "orders.db")
        super().__init__(
            llm,
            name="shop",
            system_prompt=PERSONA,
            tools=make_tools(self.orders),
            require_approval=needs_approval,
            perception=PerceptionLayer(patterns={"ORDER_ID": r"\b[Aa]\d{4}\b"}),
            checkpointer=folder / "agent.db",
            handoff=True,
        )
        faq = KnowledgeBase()
        faq.load(HERE / "faq.yaml")
        self.set_knowledge_base(faq)
        self.add_rule(Scenario.load(HERE / "scenarios.yaml"))
        self.load_skills(HERE / "skills")

    def _build_prompt_context(self, user_input, perception_result):
        """The model is shown the keys that are added here."""
        known = super()._build_prompt_context(user_input, perception_result)
        return {**known, "orders_of_this_customer": self.orders.numbers(current_run().user_id)}


def needs_approval(tool: str, arguments: dict) -> bool:
    return tool == "refund" and arguments["amount"] > LARGE_REFUND


def build_agent() -> ShopAgent:
    """The agent on the model that the environment names."""
    if os.environ.get("DASHSCOPE_API_KEY") or os.environ.get("SNOWLAND_MODEL"):
        return ShopAgent(build_llm(), Path("data"))
    logging.getLogger(__name__).warning(
        "No model is set, so only the rules and the FAQ answer. Set DASHSCOPE_API_KEY or SNOWLAND_MODEL."
    )
    return ShopAgent(None, Path("data"))
