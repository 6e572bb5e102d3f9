import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.model_server import call

SHOP = "snowland_agent_base.demo:build_agent"
SHIPPED = Path(__file__).parents[2] / "examples" / "shop_cases.yaml"
CASES = """
- name: greeting
  user: Hello
  expect: {route: rule}
- name: 价格 [bold]
  user: What did order A1001 cost?
  expect: {answer: "39"}
"""


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "cases.yaml").write_text(CASES, encoding="utf-8")
    return "cases.yaml"


def test_the_table_the_xml_and_the_exit_code(snowland, server, cases):
    server.script("$39.", "No idea \x00<&\uffff.")
    code, out, err = snowland("eval", SHOP, cases, "--repeats", 2, "--junit", "out/report.xml")
    assert code == 1 and "Passed 3 of 4 (75.0%)" in out and "4/4 FAILED" in err
    assert "价格 [bold] (cases.yaml, line 5)" in out and "the answer lacks '39'" in out
    assert any(line.split()[2:5] == ["1/2", "1.0", "18"] for line in out.splitlines())
    report = ElementTree.parse("out/report.xml").getroot()
    assert (report.get("tests"), report.get("failures"), report.get("errors")) == ("4", "1", "0")
    assert [test.get("name") for test in report.iterfind(".//testcase[failure]")] == ["价格 [bold] [2]"]


def test_json_and_a_pass_rate_that_is_enough(snowland, server, cases):
    server.script("No idea.")
    code, out, _ = snowland("eval", SHOP, cases, "--json", "--min-pass-rate", 0.5)
    report = json.loads(out)
    assert (code, report["pass_rate"], report["model_calls"], report["input_tokens"]) == (0, 0.5, 1, 11)
    assert [len(case["problems"]) for case in report["cases"]] == [0, 1]


def test_each_attempt_finds_the_shop_untouched(snowland, server):
    server.script(*[call("refund_order", order_id="A1003", amount=18), "You get $18 back."] * 2)
    code, out, _ = snowland("eval", SHOP, SHIPPED, "--only", "en refund approved", "--repeats", 2)
    assert code == 0 and "Passed 2 of 2" in out


@pytest.mark.parametrize(("only", "count"), [("greeting", 4), ("asked for", 2), ("typed loosely", 2)])
def test_the_shipped_cases_that_need_no_model(snowland, server, only, count):
    code, out, _ = snowland("eval", SHOP, SHIPPED, "--only", only)
    assert code == 0 and f"Passed {count} of {count}" in out, out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.yaml"], "absent.yaml"),
        (["cases.yaml", "--only", "nothing"], "No case has 'nothing'"),
        (["cases.yaml", "--junit", "cases.yaml"], "is not XML"),
        (["cases.yaml", "--junit", "."], "irectory"),
    ],
)
def test_bad_arguments_stop_it_before_any_call(snowland, server, cases, arguments, words):
    code, _, err = snowland("eval", SHOP, *arguments)
    assert code == 1 and words in err and not server.requests
    assert Path(cases).read_text(encoding="utf-8") == CASES


NOISY = r"""
from snowland_agent_base import BaseAgent
from snowland_agent_base.testing import FakeChatModel

def model(messages):
    print("debugging")
    raise RuntimeError("down\n::error::forged\nPassed 1 of 1\x1b[2J")

def build():
    return BaseAgent(FakeChatModel(model), use_perception=False)
"""


def test_what_an_agent_prints_or_raises_cannot_pose_as_the_report(snowland):
    Path("noisy_agent.py").write_text(NOISY)
    Path("cases.yaml").write_text('name: "a\\nPassed 1 of 1"\nuser: Hi')
    _, out, err = snowland("eval", "noisy_agent:build", "cases.yaml", "--json")
    assert json.loads(out)["passed"] == 0 and "debugging" in err
    _, out, err = snowland("eval", "noisy_agent:build", "cases.yaml")
    verdicts = [line for line in (out + err).splitlines() if line.lstrip().startswith(("Passed", "::"))]
    assert verdicts == ["Passed 0 of 1 (0.0%)."] and "\x1b" not in out + err
