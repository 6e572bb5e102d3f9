"""A skill's tool that has the name of another tool."""

import pytest

from snowland_agent_base import skill, tool
from snowland_agent_base.testing import tool_call


def refunds(**tools):
    return skill("refunds", "Refund an order.", tools=tools)


def test_a_registered_tool_keeps_its_name_and_its_gate(make_agent, ask, caplog):
    asked = []
    agent = make_agent(
        [tool_call("refund"), "Done"] * 2,
        tools={"refund": lambda: "the agent's"},
        skills=[refunds(refund=lambda: "the skill's")],
        approval_tools=["refund"],
        approver=lambda request: not asked.append(request),
    )
    for _ in range(2):
        result = ask(agent, "/refunds please")
        assert (
            result["skills"] == ["refunds"] and result["steps"][0]["observation"]["result"] == "the agent's"
        )
    assert len(asked) == 2 and caplog.text.count("different tools named 'refund'") == 1


@pytest.mark.parametrize("declared_by", ["agent", "skill"])
@pytest.mark.parametrize("message", ["/refunds please", "hello"])
def test_a_write_stays_a_write_whoever_declared_it(make_agent, declared_by, message):
    attempts = []

    def refund():
        attempts.append(1)
        raise RuntimeError("Declined")

    given = dict.fromkeys(["agent", "skill"], refund) | {declared_by: tool(refund, effect="write")}
    agent = make_agent([tool_call("refund"), "Sorry"], tools=[given["agent"]])
    agent.add_skill(refunds(refund=given["skill"]))
    agent.run(message)
    assert attempts == [1]


def test_sharing_one_tool_is_no_clash(make_agent, caplog):
    shared = tool(lambda: "ok", name="refund", effect="write")
    make_agent(["Hi"], tools=[shared], skills=[refunds(refund=shared)]).run("/refunds please")
    assert "different tools" not in caplog.text
