"""Every state in which format 1 could hold a call or a turn.

Never regenerate format-1-states.sql: commit 5e90b86 wrote it, with the agents below. Its threads:

    planned    died during the refund of A1, with A2 planned behind it
    held       died during the refund of A3, with G1 stopped at the gate but not yet requested
    decided    died during the approved refund of G2; behind it G3 is approved and edited, and G4 rejected
    expired    died during the approved refund of G5; behind it G6 has expired
    unclaimed  died after storing the refund of A4, and before claiming it
    recorded   died after the refund of A5 was recorded
    retaken    died while it tried an idempotent refund of A6 again, under the key of the thread `first`
    scenario   a scenario waits for the approval of G7
    flow       a flow waits for the approval of G8, inside an agent that is one of its nodes
    graph      a LangGraph graph, as a sub-agent, waits at an interrupt
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from snowland_agent_base import BaseAgent, Flow, Scenario
from snowland_agent_base.testing import FakeChatModel, tool_call

from .shop import clerk, said


def teller(shop, model=clerk, **options):
    return shop.agent(model, gated=False, require_approval=lambda _, given: "G" in given["order"], **options)


def with_scenario(shop):
    agent = teller(shop, [])
    step = {"tool": "refund", "tool_input": {"order": "{order}", "amount": 8}, "name": "slip"}
    slots = {"order": {"pattern": r"G\d"}}
    agent.add_rule(Scenario("back", keywords="back", slots=slots, steps=[step], answer="{order}: {slip}"))
    return agent


def flow(shop):
    payer = BaseAgent(FakeChatModel(clerk), tools=[shop.tool()], use_perception=False)
    nodes = {
        "check": lambda payload: {"checked": True},
        "pay": payer,
        "sign": lambda payload: {"signed": True},
    }
    shop.agents.append(Flow(nodes, approval_tools=["refund"]).compile(shop.checkpointer))
    return shop.agents[-1]


class Note(TypedDict, total=False):
    input: str
    answer: str


def with_graph(shop):
    builder = StateGraph(Note).add_node("ask", lambda state: {"answer": f"colour {interrupt('Which?')}"})
    agent = shop.agent(lambda m: tool_call("paint") if m[-1].type == "human" else clerk(m), gated=False)
    agent.add_subgraph("paint", builder.add_edge(START, "ask").compile())
    return agent


@pytest.fixture
def shop(open_shop, tmp_path):
    with closing(sqlite3.connect(tmp_path / "agent.db")) as connection:
        connection.executescript(Path(__file__).with_name("format-1-states.sql").read_text("utf-8"))
    return open_shop("sqlite")


def go_on(shop, thread_id):
    """Settle the refund that was cut off as paid, and continue its run."""
    agent = teller(shop)
    for effect in agent.unknown_effects(thread_id):
        agent.settle_effect(effect["id"], happened=True, result="slip")
    return shop.say(agent, None, thread_id)


def test_a_planned_call_runs(shop):
    assert go_on(shop, "planned")["success"] and shop.refunds == [("A2", 2)]


def test_a_held_call_is_requested(shop):
    [approval] = go_on(shop, "held")["approvals"]
    assert approval["tool_input"] == {"order": "G1", "amount": 1} and shop.refunds == []


def test_decided_calls_keep_their_decisions(shop):
    paid, edited, rejected = said(go_on(shop, "decided"), "tool")
    assert "slip" in paid and "edited" in edited and "Too late" in rejected
    assert shop.refunds == [("G3", 30)]


def test_an_expired_call_does_not_run(shop):
    assert "expired" in said(go_on(shop, "expired"), "tool")[1] and shop.refunds == []


def test_a_call_that_was_never_claimed_runs_once(shop):
    assert go_on(shop, "unclaimed")["success"] and shop.refunds == [("A4", 4)]


def test_a_recorded_call_gives_its_result(shop):
    assert "refunded 5 on A5" in go_on(shop, "recorded")["answer"] and shop.refunds == []


def test_an_idempotent_call_keeps_the_key_that_it_took_over(shop):
    agent = teller(shop, tools=[shop.tool(effect="idempotent")])
    [effect] = agent.unknown_effects("retaken")
    assert shop.say(agent, None, "retaken")["success"]
    assert [context.idempotency_key for context in shop.contexts] == [effect["id"]]


def test_a_paused_scenario_gives_its_own_answer(shop):
    result = shop.decide(with_scenario(shop), True, thread_id="scenario")
    assert (result["answer"], result["route"]) == ("G7: refunded 8 on G7", "scenario")


def test_a_paused_flow_goes_on_from_its_node(shop):
    result = shop.decide(flow(shop), True, thread_id="flow")
    assert result["path"] == ["check", "pay", "sign"] and shop.refunds == [("G8", 8)]
    assert result["payload"]["checked"] and result["payload"]["signed"]


def test_a_paused_graph_gets_its_reply(shop):
    decision = {"approved": True, "tool_input": {"reply": "red"}}
    assert "colour red" in shop.decide(with_graph(shop), decision, thread_id="graph")["answer"]
