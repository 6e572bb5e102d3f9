"""What a turn costs when a shortcut answers it, as a multiple of one bare call of a scripted model.

    python benchmarks/shortcuts.py

Perception is off. Contenders take turns, and each figure is the median CPU time of its batches. The exit
status is 1 if a rule, FAQ or cache hit costs two bare calls or more.
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from snowland_agent_base import AgentAction, AnswerCache, BaseAgent, GraphAgent, KnowledgeBase, Rule, Scenario

QUESTIONS = {
    "rule": "hello",
    "faq": "How long does delivery take to zone 7?",
    "cache": "Do you sell kettles?",
    "scenario": "Where is A1001?",
}
LIMIT = 2.0


class Scripted(BaseChatModel):
    """As little as a chat model can do."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage('{"final_answer": "Yes."}'))])

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any
    ) -> ChatResult:
        return self._generate(messages)


def build(kind: type[BaseAgent], faqs: int) -> BaseAgent:
    """One agent with every shortcut, so that a hit also pays for the misses above it."""
    agent, knowledge = kind(Scripted(), use_perception=False), KnowledgeBase()
    questions = (f"How long does delivery take to zone {zone}?" for zone in range(faqs))
    knowledge.add_documents({"question": question, "answer": "Two days."} for question in questions)
    agent.set_knowledge_base(knowledge)
    agent.register_tool("get_order", lambda order_id: {"status": "shipped"}, effect="read")
    agent.add_rule(Rule("hello", lambda text, ctx: text == "hello", AgentAction(final_answer="Hello!")))
    agent.add_rule(AnswerCache())
    slots, answer = {"order_id": r"A\d{4}"}, "{order_id} is {get_order.status}."
    agent.add_rule(Scenario("order", keywords="where is", slots=slots, steps=["get_order"], answer=answer))
    agent.run(QUESTIONS["cache"], user_id="ann")
    for route, question in QUESTIONS.items():
        result = agent.run(question, user_id="ann")
        if (result["route"], result["usage"]["model_calls"]) != (route, 0):
            sys.exit(f"{question!r} should be a {route} hit with no model call: {result}")
    return agent


async def measure(turns: dict[Any, Callable[[], Any]], awaited: bool, batches: int) -> dict[Any, float]:
    seconds: dict[Any, list[float]] = {name: [] for name in turns}
    for _ in range(batches):
        for name, turn in turns.items():
            started = time.process_time()
            for _ in range(50):
                await turn() if awaited else turn()
            seconds[name].append((time.process_time() - started) / 50)
    return {name: statistics.median(each) for name, each in seconds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=21, help="of 50 turns each")
    parser.add_argument("--faqs", type=int, default=1000)
    options = parser.parse_args()
    agents = {kind.__name__: build(kind, max(options.faqs, 8)) for kind in (BaseAgent, GraphAgent)}
    model, worst = Scripted(), 0.0
    for mode, call, run in (("sync", model.invoke, "run"), ("async", model.ainvoke, "arun")):
        turns: dict[Any, Callable[[], Any]] = {"bare": lambda call=call: call([HumanMessage("hello")])}
        for name, agent in agents.items():
            for route, text in QUESTIONS.items():
                turns[name, route] = lambda ask=getattr(agent, run), text=text: ask(text, user_id="ann")  # noqa: B008
        cost = asyncio.run(measure(turns, mode == "async", options.batches))
        print(f"\n{mode}: a bare call takes {cost['bare'] * 1e6:.0f} µs")
        for name in agents:
            ratios = {route: cost[name, route] / cost["bare"] for route in QUESTIONS}
            cells = (f"{r} {ratios[r]:.2f}x ({cost[name, r] * 1e6:.0f} µs)" for r in QUESTIONS)
            print(f"  {name:<11}", "   ".join(cells))
            worst = max(worst, ratios["rule"], ratios["faq"], ratios["cache"])
    for agent in agents.values():
        agent.close()
    print(f"\nThe dearest rule, FAQ or cache hit costs {worst:.2f} bare calls; the limit is {LIMIT:g}.")
    return int(worst >= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
