"""A refund tool that counts what it does, and a model that asks for whatever the customer names."""

import re

from snowland_agent_base import Tool, ToolContext, ToolExecutor
from snowland_agent_base.testing import FakeChatModel, tool_call


class Crash(BaseException):
    """Ends a run as a kill would: nothing catches it, and nothing more is stored."""


def clerk(messages):
    """Calls `refund` for each "A1 5" of a new message; otherwise repeats what it was last told."""
    last = messages[-1]
    orders = re.findall(r"([A-Z]\d+) (\d+)", last.text) if last.type == "human" else ()
    return [tool_call("refund", order=o, amount=int(a)) for o, a in orders] or f"Noted: {last.text}"


def said(result, role):
    return [message["content"] for message in result["messages"] if message["role"] == role]


class Shop:
    def __init__(self, kind, checkpointer, run_async=None):
        self.kind, self.checkpointer, self.run_async = kind, checkpointer, run_async
        self.refunds, self.contexts, self.agents = [], [], []
        self.before, self.after = [], []  # Each is called, or raised, once: around the next refund.

    def refund(self, order: str, amount: int, context: ToolContext):
        """Refund an order."""
        self.contexts.append(context)
        _take(self.before)
        self.refunds.append((order, amount))
        _take(self.after)
        return f"refunded {amount} on {order}"

    def tool(self, **options):
        return Tool("refund", self.refund, **{"effect": "write"} | options)

    def agent(self, model=clerk, *, gated=True, **options):
        defaults = {
            "checkpointer": self.checkpointer,
            "tools": [self.tool()],
            "approval_tools": ["refund"] if gated else [],
            "use_perception": False,
            "executor": ToolExecutor(retry_interval=0.001),
        }
        self.agents.append(self.kind(FakeChatModel(model), **defaults | options))
        return self.agents[-1]

    def say(self, agent, text, thread_id="t", **options):
        if self.run_async:
            return self.run_async(agent.ainvoke(text, thread_id, **options))
        return agent.invoke(text, thread_id, **options)

    def decide(self, agent, decision, approval=None, thread_id="t", **options):
        async def decide():
            return await (await agent.aresume(decision, thread_id, **options)).output

        if approval is not None:
            options["approval_id"] = approval["id"]
        return (
            self.run_async(decide())
            if self.run_async
            else agent.resume(decision, thread_id, **options).output
        )

    def close(self):
        for agent in self.agents:
            agent.close()


def _take(surprises):
    if surprises:
        surprise = surprises.pop(0)
        if isinstance(surprise, BaseException):
            raise surprise
        if surprise:
            surprise()
