from dataclasses import replace

import pytest

from snowland_agent_base import GraphAgent, skill
from snowland_agent_base.core.text import estimate_tokens
from snowland_agent_base.testing import FakeEmbeddings, tool_call

from .support import FORM, ORDERS, PDF, registry_of, write_skill


def order_status(order_id: str) -> str:
    return f"{order_id} has shipped"


TOOLKIT = replace(ORDERS, tools=[order_status])
LOOK_UP = tool_call("order_status", order_id="A1")


def prompts(agent):
    return [messages[0].text for messages in agent.llm.requests]


def observations(result):
    return [step["observation"] for step in result["steps"] if step["observation"]]


def test_with_no_skills_the_model_hears_of_none(make_agent, ask):
    agent = make_agent(["Hi."])
    assert ask(agent, "refund")["skills"] == []
    assert "skill" not in prompts(agent)[0].lower() and agent.llm.offered_tools == [[]]


def test_an_empty_registry_that_is_passed_in_is_the_one_used(make_agent, ask):
    registry = registry_of()
    agent = make_agent(["Hi."], skills=registry)
    registry.register(ORDERS)
    assert ask(agent, "refund")["skills"] == ["order-support"]


def test_a_skill_is_disclosed_when_relevant_and_stays(make_agent, ask):
    agent, events = (
        make_agent(["Noon.", "Which?", LOOK_UP, "Shipped.", "Hi."], skills=registry_of(TOOLKIT, PDF)),
        [],
    )
    agent.on(events.append)
    results = [ask(agent, text, thread_id="t") for text in ("what is the time", "Where is my order?", "A1")]
    assert [result["skills"] for result in results] == [[], ["order-support"], ["order-support"]]
    assert observations(results[2])[0]["result"] == "A1 has shipped"
    assert ask(agent, "A1", thread_id="other")["skills"] == []
    assert all(ORDERS.description in prompt and PDF.instructions not in prompt for prompt in prompts(agent))
    assert [prompt.count(ORDERS.instructions) for prompt in prompts(agent)] == [0, 1, 1, 1, 0]
    assert ["order_status" in tools for tools in agent.llm.offered_tools] == [False, True, True, True, False]
    assert [(e["name"], e["reason"]) for e in events if e["type"] == "skill"] == [("order-support", "words")]


def test_the_model_activates_a_skill_before_it_may_use_its_tool(make_agent, ask):
    replies = [
        LOOK_UP,
        tool_call("activate_skill", name="order-support"),
        LOOK_UP,
        "Shipped.",
        "Bye.",
        "Bye.",
    ]
    agent = make_agent(replies, skills=registry_of(TOOLKIT), auto_activate_skills=False)
    result = ask(agent, "Where is my order?", thread_id="t")
    refused, _, done = observations(result)
    assert "not active" in refused["error"] and done["result"] == "A1 has shipped"
    assert agent.llm.offered_tools[1:3] == [["activate_skill"], ["order_status"]]
    assert ask(agent, "ok", thread_id="t")["skills"] == result["skills"] == ["order-support"]
    assert ask(agent, "ok", history=result["messages"])["skills"] == ["order-support"]


def test_a_history_carries_its_skills(make_agent, ask):
    agent = make_agent(["Which?", "Done."], skills=registry_of(TOOLKIT, PDF))
    assert ask(agent, "A1", history=ask(agent, "I want a refund")["messages"])["skills"] == ["order-support"]


def test_only_the_user_activates_a_hidden_skill(make_agent, ask):
    hidden = skill("deploy", "Deploy the site.", "Push the button.", disable_model_invocation=True)
    replies = [tool_call("activate_skill", name="deploy"), "No.", "Done."]
    agent = make_agent(replies, skills=registry_of(hidden, PDF), auto_activate_skills=False)
    result = ask(agent, "deploy the site")
    assert result["skills"] == [] and "no skill 'deploy'" in observations(result)[0]["error"]
    assert ask(agent, "/deploy now")["skills"] == ["deploy"]
    assert ["Push the button." in prompt for prompt in prompts(agent)] == [False, False, True]


@pytest.mark.parametrize("typed", ["/deploy", "hello"])
def test_a_model_cannot_force_a_hidden_skill_on_a_sub_agent(make_agent, typed):
    hidden = skill("deploy", "Deploy the site.", "Push the button.", disable_model_invocation=True)
    child = make_agent(["Ok."], skills=registry_of(hidden))
    parent = make_agent([tool_call("ops", input="/deploy"), "Ok."])
    parent.add_subgraph("ops", child)
    parent.run(typed)
    assert ("Push the button." in prompts(child)[0]) == (typed == "/deploy")


def test_files_are_read_on_request_and_in_pages(make_agent, ask, tmp_path):
    write_skill(tmp_path, "invoices", files={"references/vat.md": "x" * 16_000 + "VAT is 20%."})
    write_skill(tmp_path, "other", files={"a.md": "A"})
    calls = [
        tool_call("read_skill_resource", name="invoices", path="references/vat.md", page=2),
        tool_call("read_skill_resource", name="invoices", path="../other/a.md"),
        tool_call("read_skill_resource", name="other", path="a.md"),
    ]
    agent = make_agent([calls, "20%."])
    agent.load_skills(tmp_path)
    page, outside, inactive = observations(ask(agent, "VAT on an invoice?"))
    assert page["result"] == "VAT is 20%.\n[page 2 of 2]"
    assert "outside" in outside["error"] and "not active" in inactive["error"]
    assert "references/vat.md" in prompts(agent)[0] and "20%" not in prompts(agent)[0]


def test_a_thousand_skills_fit(make_agent, ask):
    crowd = [skill(f"plant-{n}", f"Care for species{n} plants.") for n in range(1000)]
    replies = [
        tool_call("search_skills", query="pdf"),
        tool_call("activate_skill", name="PDF-processing"),
        "Ok.",
    ]
    agent = make_agent(replies, skills=registry_of(*crowd, PDF), auto_activate_skills=False)
    result = ask(agent, "How do I water species77?")
    assert "- plant-77: " in prompts(agent)[0] and estimate_tokens(prompts(agent)[0]) < 500
    assert observations(result)[0]["result"] == f"- pdf-processing: {PDF.description}"
    assert result["skills"] == ["pdf-processing"]


def test_the_stalest_skill_and_a_removed_one_are_dropped(make_agent, ask):
    agent = make_agent(lambda messages: "Ok.", skills=registry_of(ORDERS, PDF, FORM, max_active=2))
    for text in ("refund", "a PDF", "my order"):
        ask(agent, text, thread_id="t")
    assert ask(agent, "/form", thread_id="t")["skills"] == ["order-support", "form"]
    agent.skills.unregister("form")
    assert ask(agent, "ok", thread_id="t")["skills"] == ["order-support"]


def test_an_edit_reaches_the_next_turn(make_agent, ask, tmp_path):
    agent = make_agent(["Ok.", "Ok."], skills=registry_of(reload_interval=0))
    agent.load_skills(write_skill(tmp_path, "invoices", body="Old rule."))
    ask(agent, "an invoice", thread_id="t")
    write_skill(tmp_path, "invoices", body="New rule.", files={"new.md": ""})
    ask(agent, "ok", thread_id="t")
    assert "New rule.\nFiles: new.md" in prompts(agent)[1] and "Old rule." not in prompts(agent)[1]


def test_a_failing_embedding_degrades_to_words(make_agent, ask):
    embedding = FakeEmbeddings()
    embedding.embed_query = lambda text: 1 / 0
    result = ask(make_agent(["Ok."], skills=registry_of(ORDERS, embedding=embedding)), "refund")
    assert result["skills"] == ["order-support"]
    assert [entry["layer"] for entry in result["degraded"]] == ["skills"]


def test_allowed_tools_never_replaces_an_approval(make_agent, ask):
    ran = []
    allowing = replace(ORDERS, tools={"refund": lambda: ran.append(1)}, allowed_tools=["refund"])
    agent = make_agent([tool_call("refund"), "No."], skills=registry_of(allowing), approval_tools=["refund"])
    result = ask(agent, "refund", thread_id="t")
    assert not ran and (result["interrupted"] or not observations(result)[0]["success"])


@pytest.mark.parametrize("by_model", [False, True])
def test_a_skill_outlasts_a_pause_and_a_restart(build, tmp_path, by_model):
    def restarted(*replies):
        options = {"skills": registry_of(TOOLKIT, PDF, catalog_tokens=40), "approval_tools": ["order_status"]}
        return build(GraphAgent, replies, checkpointer=f"sqlite:///{tmp_path}/agent.db", **options)

    activation = [tool_call("activate_skill", name="order-support")] * by_model
    assert restarted(*activation, LOOK_UP).run("A1" if by_model else "my order", thread_id="t")["interrupted"]
    agent = restarted("Shipped.")
    assert observations(agent.resume(True, "t").output)[-1]["result"] == "A1 has shipped"
    assert ORDERS.instructions in prompts(agent)[0]
    assert restarted("Bye.").run("ok", thread_id="t")["skills"] == ["order-support"]
