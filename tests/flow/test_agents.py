"""Agents as nodes and as sub-agents: what each sees, and what they share."""

import pytest
from langchain_core.messages import AIMessage

from snowland_agent_base import Flow, KnowledgeBase, Middleware, current_run, tool
from snowland_agent_base.testing import tool_call


def said(agent, request=-1):
    return [message.text for message in agent.llm.requests[request] if message.type != "system"]


def tokens(events):
    return [event.get("text") for event in events if event["type"] in ("token", "retract")]


@tool(effect="read", source="stock-db", cache_ttl=60)
def stock(item: str) -> int:
    current_run().artifacts["item"] = item
    return 3


def test_each_agent_sees_only_its_own_messages(make_flow, build, agent_class, ask):
    research = build(agent_class, [tool_call("stock", item="lamp"), "3 lamps.", "0 desks."], tools=[stock])
    write = build(agent_class, ["We have three.", "None, sorry."])
    flow = make_flow({"research": research, "write": write})
    result = ask(flow, "Lamps?", thread_id="t")
    assert said(write) == ["3 lamps."] and result["answer"] == "We have three." and result["route"] == "model"
    assert result["payload"]["research"] == "3 lamps."
    ask(flow, "Desks?", thread_id="t")
    assert said(write) == ["3 lamps.", "We have three.", "0 desks."]
    assert said(research)[0] == "Lamps?" and said(research)[-2:] == ["3 lamps.", "Desks?"]


def test_an_agent_remembers_by_thread_and_only_so_much(make_flow, member):
    agent = member(lambda messages: "OK")
    flow = make_flow({"inner": Flow({"chat": agent})})
    for number in range(35):
        flow.run(f"m{number}", thread_id="t")
    assert said(agent)[0] == "m4" and len(said(agent)) == 61
    flow.run("other", thread_id="u")
    assert said(agent) == ["other"]
    flow.run("anew", thread_id="t", history=[])
    assert said(agent) == ["anew"]


def test_a_writer_and_a_reviewer_loop(make_flow, member, ask):
    write, review = member(["Draft one", "Draft two"]), member(["Shorter.", "OK"])
    nodes = {
        "write": write,
        "review": review,
        "judge": lambda p: ("done", {"answer": p["write"]}) if p["review"] == "OK" else "again",
    }
    edges = {"write": "review", "review": "judge", "judge": {"again": "write", "done": None}}
    flow = make_flow(nodes, edges, inputs={"review": lambda p: f"Task: {p['input']}\n{p['write']}"})
    assert ask(flow, "A slogan")["answer"] == "Draft two"
    assert said(write) == ["A slogan", "Draft one", "Shorter."]
    assert said(review, 0) == ["Task: A slogan\nDraft one"]


def test_a_long_answer_is_handed_on_whole(make_flow, member):
    long = " ".join(map(str, range(9000)))
    assert make_flow({"inner": Flow({"write": member([long])})}).run("go")["answer"] == long


def test_an_agent_that_gives_up_is_a_failed_node(make_flow, member):
    flow = make_flow({"research": member(lambda messages: OSError("down")), "write": member()})
    result = flow.run("go")
    assert not result["success"] and result["path"] == ["research"] and "answer" not in result["payload"]


def test_only_the_last_agent_streams_tokens(make_flow, member, watch):
    first, last = Flow({"research": member(["Private notes"])}), Flow({"write": member(["We have three."])})
    events, _ = watch(make_flow({"first": first, "last": last}), "Lamps?")
    assert tokens(events) == ["We", " have", " three."]
    assert [event["type"] for event in events].count("answer") == 1


def test_what_the_flows_middleware_would_change_never_streams(make_flow, member, watch):
    class Hide(Middleware):
        async def answer(self, run, text, proceed):
            return text.replace("1234", "****")

    events, _ = watch(make_flow({"inner": Flow({"write": member(["It is 1234"])})}).use(Hide()), "Pin?")
    assert tokens(events) == ["It is ****"]


def test_steering_reaches_the_agent_at_work(make_flow, member):
    agent = member(["Bonjour"])
    stream = make_flow({"write": agent}).stream_events("Greet me")
    stream.steer("In French")
    assert stream.output["answer"] == "Bonjour" and "In French" in "".join(said(agent))


def reply(text):
    return AIMessage(text, usage_metadata={"input_tokens": 10, "output_tokens": 1, "total_tokens": 11})


def test_citations_usage_artifacts_and_events_gather_at_the_top(make_agent, make_flow, member, watch):
    knowledge = KnowledgeBase()
    knowledge.add_documents([{"text": "Lamps can be returned for a month.", "source": "returns.md"}])
    look_up = [tool_call("stock", item="lamp"), tool_call("search_knowledge_base", query="lamps returned")]
    research = member([look_up, "Notes"], tools=[stock], name="research")
    research.set_knowledge_base(knowledge)
    nodes = {"research": research, "cite": lambda p: current_run().cite("manual"), "write": member(["Text"])}
    top = make_agent([tool_call("team"), tool_call("stock", item="lamp"), "Done"], tools=[stock])
    top.add_subgraph("team", make_flow(nodes))
    events, result = watch(top, "Lamps?")
    assert result["steps"][0]["observation"]["result"] == "Text" and result["artifacts"] == {"item": "lamp"}
    assert sorted(result["citations"]) == ["manual", "returns.md", "stock-db"]
    calls = [event for event in events if event["type"] == "model"]
    assert result["usage"]["model_calls"] == len(calls) == 6
    assert result["usage"]["input_tokens"] == sum(event["input_tokens"] for event in calls)
    assert {event["depth"] for event in events if event["agent"] == "research"} == {2}
    assert {event["run_id"] for event in events} == {result["run_id"]} and tokens(events) == ["Done"]


@pytest.mark.parametrize(("second", "total"), [(reply("b"), 20), (AIMessage("b"), None)])
def test_token_totals_are_exact_or_none(make_flow, member, ask, second, total):
    usage = ask(make_flow({"b": member([second]), "a": member([reply("a")])}), "go")["usage"]
    assert (usage["model_calls"], usage["input_tokens"]) == (2, total)


def test_a_cached_result_is_still_cited(make_agent, ask):
    agent = make_agent([tool_call("stock", item="lamp"), "3"] * 2, tools=[stock])
    assert [ask(agent, "Lamps?", user_id="u")["citations"] for _ in range(2)] == [["stock-db"]] * 2
    assert agent.cache_stats()["tools"]["hits"] == 1


def test_a_sub_agent_gets_its_input_and_nothing_else(make_agent, member, ask):
    desk = member(["One", "Two"])
    top = make_agent([tool_call("desk"), tool_call("desk", input="Other words"), "Done"])
    top.add_subgraph("desk", desk)
    ask(top, "My words")
    assert (said(desk, 0), said(desk, 1)) == (["My words"], ["Other words"])


def test_a_flow_without_an_answer_tells_its_supervisor_the_payload(make_agent, make_flow):
    top = make_agent([tool_call("count"), "Done"])
    top.add_subgraph("count", make_flow({"count": lambda payload: {"words": 2}}))
    assert '"words": 2' in top.run("two words")["steps"][0]["observation"]["result"]


def test_an_agent_that_calls_itself_stops(make_agent):
    agent = make_agent(lambda messages: messages[-1].text if messages[-1].type == "tool" else tool_call("me"))
    agent.add_subgraph("me", agent)
    assert "nested more than 8 deep" in agent.run("go")["answer"]
