"""`output_type=`: the answer is a validated object, or the turn says that it failed."""

import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from snowland_agent_base import AgentAction, AnswerCache, Flow, GraphAgent, InputError, Middleware, Rule, tool
from snowland_agent_base.testing import FakeChatModel, tool_call


class Ticket(BaseModel):
    order: str
    priority: Literal["low", "high"] = "low"
    amount: Decimal | None = None
    due: date | None = Field(None, alias="dueOn")

    @field_validator("order")
    @classmethod
    def is_ours(cls, order):
        if not order.upper().startswith("A"):
            raise ValueError("our orders begin with A")
        return order.upper()


PLAIN = {"order": "A1", "priority": "low", "amount": None, "dueOn": None}


@tool(effect="write")
def refund(order: str) -> str:
    return "refunded"


@pytest.mark.parametrize(
    "reply", ['{"order": "a1"}', '```json\n{"order": "a1"}\n```', 'Here it is: {"order": "a1"}. Bye.']
)
def test_the_object_is_validated_however_it_is_wrapped(make_agent, ask, reply):
    agent = make_agent([reply, "Hello."])
    result = ask(agent, "File a ticket", output_type=Ticket, thread_id="t")
    assert (result["output"], result["success"]) == (PLAIN, True)
    assert json.loads(result["answer"]) == {"order": "a1"}
    assert '"dueOn"' in agent.llm.requests[0][0].content
    assert ask(agent, "Hi", thread_id="t")["output"] is None


def test_values_come_as_json_that_validates_again(make_agent, watch):
    agent = make_agent(["No JSON here.", '{"order": "A1", "amount": "39.10", "dueOn": "2030-01-02"}'])
    events, result = watch(agent, "File a ticket", output_type=Ticket)
    assert Ticket.model_validate(json.loads(json.dumps(result))["output"]).due == date(2030, 1, 2)
    last_retract = max(at for at, event in enumerate(events) if event["type"] == "retract")
    assert "".join(e["text"] for e in events[last_retract:] if e["type"] == "token") == result["answer"]


def test_the_model_is_told_what_was_wrong_and_the_thread_keeps_only_the_repair(make_agent):
    agent = make_agent(['{"order": "B1"}', '{"order": "A1"}'])
    result = agent.run("File a ticket", output_type=Ticket)
    assert result["output"] == PLAIN
    assert "our orders begin with A" in agent.llm.requests[1][-1].content
    assert "B1" not in json.dumps(result["messages"])


def test_repair_is_bounded(make_agent):
    result = make_agent(lambda messages: '{"priority": "now"}').run("File a ticket", output_type=Ticket)
    assert (result["output"], result["success"], result["usage"]["model_calls"]) == (None, False, 3)
    assert "order: Field required" in result["degraded"][0]["error"]


@pytest.mark.parametrize("native", [True, False])
def test_fields_may_be_named_like_the_protocols(make_agent, native):
    class Solution(BaseModel):
        thought: str
        final_answer: str

    solution = {"thought": "2 and 2", "final_answer": "4"}
    llm = FakeChatModel([json.dumps(solution), json.dumps({"final_answer": solution})], native_tools=native)
    agent = make_agent(llm)
    assert [agent.run("Add", output_type=Solution)["output"] for _ in range(2)] == [solution, solution]


def test_a_rules_words_are_restated_without_tools_and_no_cache_mixes_the_two(make_agent):
    agent = make_agent(['{"order": "A1"}', "In words.", '{"order": "A1"}'], tools=[refund])
    agent.add_rule(
        Rule("closed", lambda text, ctx: "closed" in text, AgentAction(final_answer="A1 is shut."))
    )
    agent.add_rule(AnswerCache())
    assert agent.run("Is it closed?", output_type=Ticket)["output"] == PLAIN
    assert agent.llm.offered_tools == [[]]
    assert agent.run("Which ticket is open?")["answer"] == "In words."
    assert agent.run("Which ticket is open?", output_type=Ticket)["output"] == PLAIN
    assert agent.run("Which ticket is open?")["answer"] == "In words."


def test_what_middleware_hides_is_not_in_the_output(make_agent):
    class Hide(Middleware):
        async def answer(self, run, text, proceed):
            return "Blocked." if "A6" in text else text.replace("A4111", "A****")

    agent = make_agent(['{"order": "A4111"}', '{"order": "A6"}']).use(Hide())
    assert agent.run("File it", output_type=Ticket)["output"]["order"] == "A****"
    blocked = agent.run("File it", output_type=Ticket)
    assert (blocked["output"], blocked["success"]) == (None, False)


def test_a_flows_last_agent_gives_the_object(make_agent):
    flow = Flow({"read": make_agent(["It is about A1."]), "file": make_agent(["Hm.", '{"order": "A1"}'])})
    assert flow.run("It is late", output_type=Ticket)["output"] == PLAIN


def test_the_object_follows_the_customers_yes(make_agent):
    agent = make_agent(
        [tool_call("refund", order="A1"), '{"order": "A1"}'], tools=[refund], confirm_tools=["refund"]
    )
    asked = agent.run("Refund it", thread_id="t", output_type=Ticket)
    assert (asked["output"], asked["success"], asked["degraded"]) == (None, True, [])
    assert agent.run("yes", thread_id="t")["output"] == PLAIN


@pytest.mark.parametrize("wrong", [dict, Ticket(order="A1"), "Ticket", BaseModel])
def test_anything_but_a_models_class_is_refused(make_agent, wrong):
    with pytest.raises(InputError, match="pydantic model"):
        make_agent().run("File it", output_type=wrong)


RESUME = """
import json, sys
from snowland_agent_base import GraphAgent, tool
from snowland_agent_base.testing import FakeChatModel

def resume(thread, replies):
    refund = tool(lambda order: "refunded", name="refund", effect="write")
    agent = GraphAgent(FakeChatModel(replies), tools=[refund], checkpointer=sys.argv[1], use_perception=False)
    result = agent.resume(True, thread, approver="max").output
    return result["output"], len(result["degraded"])

without_the_class = resume("t1", ['{"order": 7}', '{"order": "A1"}'])
import tests.doors.test_output
print(json.dumps([without_the_class, resume("t2", ['{"order": "B1"}', '{"order": "a1"}'])]))
"""


def test_it_survives_a_pause_and_a_restart_in_another_process(build, tmp_path):
    url = f"sqlite:///{tmp_path}/agent.db"
    replies = [tool_call("refund", order="A1"), tool_call("refund", order="A2")]
    agent = build(GraphAgent, replies, tools=[refund], approval_tools=["refund"], checkpointer=url)
    for thread in ("t1", "t2"):
        paused = agent.run("Refund it", thread_id=thread, output_type=Ticket)
        assert paused["interrupted"] and paused["output"] is None
    printed = subprocess.run([sys.executable, "-c", RESUME, url], capture_output=True, text=True)
    assert json.loads(printed.stdout or "null") == [[PLAIN, 1], [PLAIN, 0]], printed.stderr
    assert agent.invoke(None, "t2")["output"] == PLAIN
