import json
import sys

import pytest
import typer
from typer.testing import CliRunner

from snowland_agent_base import ConfigurationError, InputError
from snowland_agent_base.cli.explain import command

SHOP = """
from snowland_agent_base import *
from snowland_agent_base.testing import FakeChatModel

ran = []
light = FakeChatModel(['{"route": "scenario", "scenario": "refund"}'])


class Blocklist(Middleware):
    async def input(self, run, text, proceed):
        return AgentAction(final_answer="Be nice.") if "idiot" in text else await proceed(text)


def agent():
    perception = PerceptionLayer(False, patterns={"ORDER": r"[A-Z]\\d{4}"})
    made = GraphAgent(
        FakeChatModel(), perception=perception, approval_tools=["refund"], checkpointer="sqlite:///a.db"
    )
    made.add_skill(skill("refunds", "Refund an order", tools={"refund": lambda order: ran.append(order)}))
    knowledge = KnowledgeBase()
    knowledge.add_faq("How long does a refund take?", "Five days.")
    made.set_knowledge_base(knowledge)
    made.add_rule(Rule("vip", lambda text, ctx: ctx["context"].get("vip"), AgentAction(final_answer="Hi!")))
    made.add_rule(Rule("broken", lambda text, ctx: "boom" in text and 1 / 0, AgentAction(final_answer="")))
    made.add_rule(Scenario("refund", keywords="refund", slots={"order": "ORDER"}, steps=["refund"]))
    made.add_rule([AnswerCache(), Triage(light)])
    return made.use(Blocklist())
"""


@pytest.fixture
def explain(tmp_path, monkeypatch):
    (tmp_path / "explained.py").write_text(SHOP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    app = typer.Typer()
    app.command()(command)
    yield (
        lambda *given, agent="explained:agent": (
            CliRunner().invoke(app, [agent, *given], catch_exceptions=False).output
        )
    )
    sys.modules.pop("explained", None)


def test_it_shows_everything_considered_and_runs_nothing(explain):
    output = " ".join(explain("Please refund A1001").split())
    for part in (
        "A1001 (ORDER)",
        "rule vip passes",
        "faq faq passes",
        "scenario refund wins keyword 'refund'",
        "FAQ Q: How long does a refund take?",
        "refunds",
        "Winner scenario (refund)",
        'Would call refund {"order": "A1001"}, after approval',
    ):
        assert part in output
    module = sys.modules["explained"]
    assert not module.ran and not module.light.requests
    with module.agent() as agent:
        assert not agent.pending_approvals()


@pytest.mark.parametrize(
    ("text", "context", "route"),
    [
        ("how long does a refund take", {}, "faq"),
        ("refund", {"vip": 1}, "rule"),
        ("refund", {}, "scenario"),
        ("idiot", {}, "rule"),
    ],
)
def test_the_winner_is_the_one_that_a_real_run_has(explain, text, context, route):
    winner = json.loads(explain(text, "--json", "--context", json.dumps(context)))["winner"]
    with sys.modules["explained"].agent() as agent:
        result = agent.run(text, context=context)
    assert winner["route"] == result["route"] == route
    assert winner["action"]["final_answer"] == result["answer"]


def test_it_shows_overshadowed_and_failing_rules(explain):
    report = json.loads(explain("boom refund", "--json", "--context", '{"vip": true}'))
    verdicts = {rule["name"]: rule["verdict"] for rule in report["rules"]}
    assert (verdicts["vip"], verdicts["broken"], verdicts["refund"]) == ("wins", "fails", "matches")
    assert report["skills"]["candidates"][0]["score"] > 0


def test_the_light_model_is_called_only_on_request(explain):
    assert json.loads(explain("money back on A1001", "--json"))["winner"]["route"] == "model"
    winner = json.loads(explain("money back on A1001", "--json", "--triage"))["winner"]
    assert (winner["route"], winner["name"], winner["slots"]) == ("triage", "refund", {"order": "A1001"})


def test_a_message_stays_text(explain):
    output = explain("[bold]x[/bold] \x1b[2J")
    assert "[bold]x[/bold]" in output and "\x1b" not in output


def test_bad_arguments_are_named(explain):
    with pytest.raises(InputError, match="--context is not valid JSON"):
        explain("hi", "--context", "{vip")
    with pytest.raises(InputError, match="empty"):
        explain(" ")
    with pytest.raises(ConfigurationError, match="not an agent"):
        explain("hi", agent="explained:ran")
