import pytest

from snowland_agent_base import ConfigurationError, Middleware, VectorMemory, skill
from snowland_agent_base.evaluation import junit_xml, load_cases, run_cases, summarize
from snowland_agent_base.testing import tool_call

LOOK_UP, REFUND = tool_call("look_up", order_id="A1"), tool_call("refund", order_id="A1", amount=39)


def look_up(order_id: str):
    return "shipped"


def refund(order_id: str, amount: float):
    return "paid"


@pytest.fixture
def play(tmp_path):
    def play(agent, text, repeats=1):
        (tmp_path / "cases.yaml").write_text(text, encoding="utf-8")
        return list(run_cases(agent, load_cases(tmp_path / "cases.yaml"), repeats))

    return play


@pytest.mark.parametrize(
    ("expect", "failure"),
    [
        ("route: [rule, model], skills: orders, max_model_calls: 2", None),
        ("calls: {tool: look_up, tool_input: {order_id: A1}, outcome: succeeded}", None),
        ("calls: [], may_call: look_up", None),
        ("answer: {contains: [ａ１, SHIPPED], excludes: lost, matches: '^A\\d', language: en}", None),
        ("route: rule", "the route was model, not rule"),
        ("skills: []", 'the skills were ["orders"]'),
        ("calls: []", "expected nothing"),
        ("calls: [look_up, look_up]", "it called look_up"),
        ("calls: {tool: look_up, tool_input: {order_id: A2}}", "it called look_up"),
        ("calls: {tool: look_up, outcome: failed}", "(succeeded)"),
        ("max_model_calls: 1", "it made 2 model calls"),
        ("answer: lost", "lacks 'lost'"),
        ("answer: {excludes: shipped}", "holds 'shipped'"),
        ("answer: {contains_any: [x, y]}", "holds none of"),
        ("answer: {equals: A1}", "is not 'A1'"),
        ("answer: {language: zh}", "is not in Chinese"),
        ("success: false", "should have failed"),
    ],
)
def test_each_expectation_can_pass_and_fail(make_agent, play, expect, failure):
    agent = make_agent([LOOK_UP, "A1 has shipped."], skills=[skill("orders", "Orders.", tools=[look_up])])
    (attempt,) = play(agent, f"user: /orders A1\nexpect: {{{expect}}}")
    assert attempt.passed == (failure is None), attempt
    assert failure is None or failure in attempt.failures[0]


@pytest.mark.parametrize(
    ("gated", "approve", "outcome", "failure"),
    [
        (["refund"], "true", "succeeded", None),
        (["refund"], "no", "rejected", None),
        (["refund"], "[]", "rejected", "unforeseen approval"),
        ([], "true", "succeeded", "it asked for 0 approvals, not 1"),
    ],
)
def test_approvals_must_be_the_foreseen_ones(make_agent, play, gated, approve, outcome, failure):
    agent = make_agent([REFUND, "OK."], tools=[refund], approval_tools=gated)
    call = f"{{tool: refund, tool_input: {{amount: 39.00}}, outcome: {outcome}}}"
    (attempt,) = play(agent, f"user: Refund A1\napprove: {approve}\nexpect: {{calls: {call}}}")
    assert attempt.error is None and agent.approver is None
    assert [failure in text for text in attempt.failures] == ([True] if failure else [])


def test_a_fallback_fails_even_where_nothing_is_expected(make_agent, play):
    (attempt,) = play(make_agent([RuntimeError("down")] * 2), "user: Hi")
    assert "the run failed" in attempt.failures[0] and "down" in attempt.failures[0]


def test_an_error_ends_only_its_own_case(make_agent, play):
    class Guard(Middleware):
        async def input(self, run, text, proceed):
            return await proceed(text.replace("0", str(1 / int(text))))

    attempts = play(make_agent(["Fine."]).use(Guard()), "- user: 0\n- user: 1")
    assert "ZeroDivisionError" in attempts[0].error and summarize(attempts)["pass_rate"] == 0.5
    assert 'errors="1"' in junit_xml(attempts)


def test_a_configuration_that_cannot_work_stops_the_run(make_agent, play):
    with pytest.raises(ConfigurationError, match="refnud"):
        play(make_agent(tools=[refund], approval_tools=["refnud"]), "user: Hi")


@pytest.mark.parametrize("user", ["", "user_id: ann\n"])
def test_memories_last_for_one_attempt_and_older_ones_stay(make_agent, play, user):
    def answer(messages):
        return "known" if "4417" in messages[0].content else "new"

    agent = make_agent(answer, memory=VectorMemory())
    agent.memory.add(["Ann likes tea"], user_id="ann")
    turns = (
        "- {user: Remember that my door code is 4417, expect: {answer: new}}\n"
        "- {user: 'What is my door code?', new_thread: true, expect: {answer: known}}"
    )
    assert [attempt.failures for attempt in play(agent, f"{user}turns:\n{turns}", repeats=2)] == [[], []]
    assert agent.memory.users() == {"ann": 1}


def test_reports_take_attempts_as_they_come(make_agent, tmp_path):
    (tmp_path / "cases.yaml").write_text("user: Hi")
    agent, (case,) = make_agent(lambda messages: "Hello."), load_cases(tmp_path / "cases.yaml")
    assert summarize(run_cases(agent, case, 2))["passed"] == 2
    assert junit_xml(run_cases(agent, case, 2)).count("<testcase") == 2
