"""What mypy tells a user of the package, and a maintainer of its kernel. A marked line must be an error."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = """
from snowland_agent_base import BaseAgent, GraphAgent, Middleware, Run, build_llm, tool
from snowland_agent_base.state.calls import Call, Held


@tool(effect="write", key=["order_id"])
def refund(order_id: str, amount: float) -> str:
    return order_id


class Shop:
    @tool
    def look(self, order_id: str) -> int:
        return 1


llm = build_llm()
agent = GraphAgent(llm, tools=[refund], approval_tools=["refund"], checkpointer="sqlite:///a.db")
result = agent.run("x", user_id="a")
answer: str | None = result["answer"]
slip: str = refund("A1", 5.0)
found: int = Shop().look("A1")
agent.resume({"approved": True, "reason": "fine"}, "t").output["writes"][0]["status"]

result["anwser"]  # wrong
result["messages"][0]["text"]  # wrong
result["approvals"][0]["stauts"]  # wrong
GraphAgent(llm, aproval_tools=[])  # wrong
BaseAgent(42)  # wrong
agent.resume("yes", "t")  # wrong
agent.resume({"aproved": True}, "t")  # wrong
agent.run("x", userid="a")  # wrong
refund(5, "A1")  # wrong
Shop().look(1)  # wrong
tool(effect="wirte")  # wrong
next(iter(agent.stream_events("x")))["typ"]  # wrong


def kernel(run: Run, call: Call) -> None:
    run.turn.move_to("decide")
    run.turn.move_to("decied")  # wrong
    run.turn.anwser  # wrong
    run.config.tools.offerd(run)  # wrong
    run.session.store.effects.cliam  # wrong
    if run.mode == "quiet":  # wrong
        pass
    if isinstance(call.state, Held) and call.state.hold.status == "aproved":  # wrong
        pass
"""


@pytest.mark.real  # It needs the `lint` extra, and a cold cache takes a minute.
@pytest.mark.timeout(900)
def test_mypy_catches_misspelt_keys_options_and_states(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM, encoding="utf-8")
    done = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    caught = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line}
    marked = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert caught == marked, done.stdout
