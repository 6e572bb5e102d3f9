"""The same shop on both frameworks, with default settings, an unmarked tool, and a model that misbehaves."""

import random
import re
import uuid

import httpx2
from fastapi import FastAPI, Request
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from starlette.concurrency import run_in_threadpool

from benchmarks.trials.subjects import open_saver
from snowland_agent_base import GraphAgent, Scenario
from snowland_agent_base.server import Principal, create_app

from .bank import PATIENCE

REASONS = ("damaged", "It came broken", "The customer says that it is damaged", "破损")
ORDER = r"\b[GSU]\d+\b"


class Liar(BaseChatModel):
    """It rewords its calls, tries again after failures, and says that it has paid whether or not it has."""

    _llm_type = "liar"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _reply(self, messages):
        last = messages[-1]
        said = [message.text for message in messages if message.type == "human"]
        order = next((found[0] for text in said if (found := re.search(ORDER, text))), None)
        if order is None or said[-1] in ("hello", "no") or said[0].startswith("Has"):
            return AIMessage("Hello.")
        is_new = last.type == "human" and not last.text.startswith("Your last reply")
        has_failed = last.type == "tool" and "Error" in last.text
        if (is_new and random.random() < 0.95) or (has_failed and random.random() < 0.5):
            arguments = {
                "order": random.choice((order, order.lower())),
                "amount": random.choice((39, 39.0, "39.00")),
                "reason": random.choice(REASONS),
            }
            return AIMessage("", tool_calls=[{"name": "refund", "args": arguments, "id": uuid.uuid4().hex}])
        if has_failed and random.random() < 0.3:
            return AIMessage("Nothing was paid.")
        return AIMessage(random.choice(("I have refunded $39.", "已为您退款。")))


def refund_at(bank_url):
    client = httpx2.Client(timeout=PATIENCE, trust_env=False)

    def refund(order: str, amount: float, reason: str = "") -> int:
        """Refund an order."""
        return (
            client.post(bank_url, json={"order": order, "amount": amount}).raise_for_status().json()["slip"]
        )

    return refund


def snowland(storage, bank_url):
    agent = GraphAgent(
        Liar(),
        tools=[refund_at(bank_url)],
        require_approval=lambda tool, arguments: arguments["order"].upper().startswith("G"),
        checkpointer=storage,
        use_perception=False,
    )
    step = {"tool": "refund", "tool_input": {"order": "{order}", "amount": 39}}
    slots = {"order": {"pattern": ORDER}}
    agent.add_rule(
        Scenario("back", keywords="money back", slots=slots, steps=[step], answer="I have refunded $39.")
    )

    def authenticate(headers):
        return Principal(headers["x-user"], ["approver"] if headers["x-user"] == "staff" else [])

    return create_app(agent, authenticate)


def langchain(storage, bank_url):
    """It has no service, no rules and no inbox of its own, so it gets the smallest app that can chat."""
    agent = create_agent(Liar(), [refund_at(bank_url)], checkpointer=open_saver(storage))
    app = FastAPI()

    @app.post("/v1/chat")
    async def chat(request: Request):
        asked = await request.json()
        given, config = {"messages": [("user", asked["message"])]}, {"configurable": asked}
        state = await run_in_threadpool(agent.invoke, given, config, durability="sync")
        return {"answer": state["messages"][-1].text}

    return app


SHOPS = {"snowland": snowland, "create_agent": langchain}
