"""What a two-node flow costs inline, beside the same two functions as a LangGraph graph.

python benchmarks/flow.py

Neither side has a checkpointer. The figures are CPU time of the whole process for one run: the median of
rounds in which the contenders take turns.
"""

import argparse
import asyncio
import time
from statistics import median
from typing import TypedDict

from langgraph.graph import END, START, StateGraph

from snowland_agent_base import Flow

TARGET = 0.1


class State(TypedDict, total=False):
    input: str
    words: int
    answer: str


def count(payload):
    return {"words": len(payload["input"].split())}


def report(payload):
    return {"answer": f"{payload['words']} words"}


async def acount(payload):
    return count(payload)


async def areport(payload):
    return report(payload)


def contenders(first, second):
    builder = StateGraph(State).add_sequence([("count", first), ("report", second)])
    graph = builder.add_edge(START, "count").add_edge("report", END).compile()
    return Flow({"count": first, "report": second}), graph


async def cost(call, is_async: bool, runs: int) -> float:
    started = time.process_time()
    for _ in range(runs):
        result = call({"input": "where is my order"})
        result = await result if is_async else result
    seconds = time.process_time() - started
    assert result["answer"] == "4 words"
    return seconds / runs * 1e6


async def compare(label: str, ours, theirs, is_async: bool, rounds: int) -> None:
    pairs = [(await cost(ours, is_async, 1000), await cost(theirs, is_async, 100)) for _ in range(rounds + 1)]
    flow, graph = (median(side) for side in zip(*pairs[1:], strict=True))
    ratio = median(mine / other for mine, other in pairs[1:])
    print(f"{label:28}{flow:10.0f}{graph:15.0f}{ratio:8.3f}  {'met' if ratio <= TARGET else 'MISSED'}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    print(f"{'':28}{'Flow, µs':>10}{'LangGraph, µs':>15}{'ratio':>8}  (target {TARGET})")
    flow, graph = contenders(count, report)
    await compare("sync", flow.run, graph.invoke, False, rounds)
    await compare("async, blocking functions", flow.arun, graph.ainvoke, True, rounds)
    flow, graph = contenders(acount, areport)
    await compare("async", flow.arun, graph.ainvoke, True, rounds)


if __name__ == "__main__":
    asyncio.run(main())
