"""The example, with a scripted model in place of a real one."""

import random
import re
import runpy
from pathlib import Path

import pytest
from langchain_core.messages import ToolMessage

import snowland_agent_base
from snowland_agent_base.testing import FakeChatModel, tool_call

EXAMPLE = Path(__file__).parents[2] / "examples" / "apprentice.py"


def reply(messages):
    text = messages[-1].text
    if isinstance(messages[-1], ToolMessage):
        day = re.search(r"\w+day", text)
        return f"It arrives on {day[0]}." if day else "Shipping costs $4."
    order = re.search(r"A\d{4}", text)
    return tool_call("get_order", order_id=order[0]) if order else tool_call("get_policy", topic="shipping")


def test_model_calls_fall_as_traffic_grows(monkeypatch, capsys):
    random.seed(0)
    monkeypatch.setattr(snowland_agent_base, "build_llm", lambda: FakeChatModel(reply))
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    calls = [float(found) for found in re.findall(r"([\d.]+) model calls", capsys.readouterr().out)]
    assert calls[0] == pytest.approx(2, abs=0.5)
    assert calls[2] < 1.3
    assert calls[4] < 0.3
