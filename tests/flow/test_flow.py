"""Functions and tools as nodes: actions, the payload, failures, limits and drawing."""

import asyncio
import json
import random
import re
import sys
import threading
import time
from decimal import Decimal
from http import HTTPStatus

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from snowland_agent_base import ConfigurationError, Flow, InputError, Middleware, current_run, tool


def nothing(payload):
    pass


def classify(payload):
    return "question" if payload["input"].endswith(("?", "？")) else "statement"


async def reply(payload):
    await asyncio.sleep(0)
    return {"answer": "Yes."}


def note(payload):
    payload["notes"] = [payload["input"]]
    return "noted", {"answer": "Noted."}


@tool(effect="write")
def refund(order: str, amount: float) -> str:
    return f"{amount:g} back for {order}"


def test_actions_choose_the_way_and_the_payload_is_handed_on(make_flow, ask):
    flow = make_flow([classify, reply, note], {"classify": {"question": "reply", "statement": "note"}})
    asked, told = ask(flow, "有货吗？"), ask(flow, {"input": "I moved.", "id": 7})
    assert (asked["answer"], asked["path"], asked["action"]) == ("Yes.", ["classify", "reply"], "default")
    assert told["payload"] == {"input": "I moved.", "id": 7, "notes": ["I moved."], "answer": "Noted."}
    assert told["success"] and told["action"] == "noted" and told["route"] == "rule"
    assert json.loads(json.dumps(told)) == told


def test_the_callers_payload_is_neither_changed_nor_shown_as_the_answer(make_flow, ask):
    given = {"items": [1], "status": HTTPStatus.OK, "pair": (1, 2.5)}
    result = ask(make_flow({"add": lambda payload: payload["items"].append(2)}), given)
    assert result["payload"] == {"items": [1, 2], "status": 200, "pair": [1, 2.5]}
    assert given["items"] == [1] and result["answer"] == ""


def test_one_flow_serves_many_at_once(make_flow):
    async def keep(payload):
        await asyncio.sleep(0)
        return {"answer": f"{current_run().user_id} {payload['n']}"}

    async def many(flow):
        return await asyncio.gather(*(flow.arun({"n": n}, user_id=f"u{n}") for n in range(20)))

    results = asyncio.run(many(make_flow([nothing, keep])))
    assert [result["answer"] for result in results] == [f"u{n} {n}" for n in range(20)]


def test_a_loop_stops_at_the_limit(make_flow, ask):
    def count(payload):
        return "done" if payload["n"] + 1 == payload["goal"] else "again", {"n": payload["n"] + 1}

    flow = make_flow([count], {"count": {"again": "count", "done": None}}, max_steps=30)
    assert ask(flow, {"n": 0, "goal": 30})["success"]
    result = ask(flow, {"n": 0, "goal": 31, "input": "数一数"})
    assert not result["success"] and result["payload"]["n"] == 30 and "步骤上限" in result["answer"]
    assert "limit of 30" in result["degraded"][0]["error"]


def test_a_loop_of_failures_stops_too(make_flow):
    flow = make_flow({"divide": lambda payload: 1 / 0}, {"divide": {"error": "divide"}}, max_steps=3)
    assert flow.run("go")["path"] == ["divide"] * 3


def half_done(payload):
    payload["half"] = True
    raise KeyError("price")


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (half_done, "KeyError: 'price'"),
        (lambda payload: 5, "got 5"),
        (lambda payload: {"amount": Decimal(5)}, "'amount' is this Decimal"),
        (lambda payload: {"amount": float("nan")}, "only JSON"),
        (lambda payload: {"by": {1: 2}}, "keys are text"),
        (lambda payload: payload.update(me=payload), "nested more than"),
        (lambda payload: {"text": ["x" * 10_000] * 1000}, "larger than"),
        (lambda payload: ("error", {"error": "Out of stock."}), "Out of stock."),
        (refund, "Invalid arguments"),
    ],
)
def test_a_node_that_fails_ends_the_flow_or_takes_its_error_edge(make_flow, node, cause):
    ended = make_flow({"first": node, "then": reply}).run("go")
    assert not ended["success"] and ended["path"] == ["first"] and ended["answer"].startswith("Sorry")
    assert cause in ended["degraded"][0]["error"] and set(ended["payload"]) == {"input", "error"}
    handled = make_flow({"first": node, "then": reply}, {"first": {"error": "then"}}).run("go")
    assert handled["success"] and cause in handled["payload"]["error"]


@pytest.mark.parametrize("action", ["denyed", "rejected"])
def test_an_action_without_an_edge_never_takes_the_default_way(make_flow, action):
    edges = {"check": {"denied": None, "default": "reply"}}
    result = make_flow({"check": lambda payload: action, "reply": reply}, edges).run("go")
    assert result["path"] == ["check"] and f"no edge for the action '{action}'" in result["payload"]["error"]


def test_a_tool_takes_its_arguments_from_the_payload(make_flow, ask):
    payload = {"order": "A1", "amount": 5, "other": 1}
    assert ask(make_flow([refund]), payload)["payload"]["refund"] == "5 back for A1"
    flow = make_flow({"answer": refund}, inputs={"answer": lambda p: {"order": "B2", "amount": p["other"]}})
    assert ask(flow, payload)["answer"] == "1 back for B2"


def test_flows_nest_and_show_their_last_action(make_flow, ask):
    inner = make_flow({"see": lambda payload: {"seen": payload.pop("secret")}, "classify": classify})
    flow = make_flow(
        {"inner": inner, "reply": reply, "note": note}, {"inner": {"question": "reply", "statement": "note"}}
    )
    result = ask(flow, {"input": "Open?", "secret": 1})
    assert result["payload"] == {"input": "Open?", "seen": 1, "answer": "Yes."}
    assert result["path"] == ["inner", "reply"]
    assert "KeyError: 'secret'" in ask(flow, "Open?")["payload"]["error"]


def test_a_langgraph_graph_is_a_node(make_flow):
    builder = StateGraph(MessagesState).add_node("n", lambda state: {"messages": [("ai", "From the graph.")]})
    assert (
        make_flow({"theirs": builder.add_edge(START, "n").compile()}).run("hi")["answer"] == "From the graph."
    )


def test_events_name_the_nodes(make_flow, watch):
    events, result = watch(make_flow([classify, reply]), "Open?")
    told = [(event["type"], event.get("node")) for event in events if event["type"] != "message"]
    assert told[1:5] == [(f"node_{at}", node) for node in ("classify", "reply") for at in ("start", "end")]
    assert [kind for kind, _ in told[5:]] == ["token", "answer", "end"] and events[3]["action"] == "question"
    assert result["answer"] == "Yes."


def test_abort_does_not_wait_for_a_node(make_flow, watch):
    release = threading.Event()
    flow = make_flow({"slow": lambda payload: release.wait(60) and None, "reply": reply})
    _, result = watch(flow, "go", lambda stream, event: event["type"] == "node_start" and stream.abort())
    release.set()
    assert (result["answer"], result["success"], result["path"]) == ("Stopped.", False, [])


def test_a_cancelled_run_starts_no_further_node(make_flow):
    entered, release, workers, ran = threading.Event(), threading.Event(), [], []

    def slow(payload):
        workers.append(threading.get_ident())
        entered.set()
        release.wait(60)

    async def cancel(flow):
        task = asyncio.ensure_future(flow.arun("go"))
        await asyncio.to_thread(entered.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel(make_flow({"slow": slow, "next": ran.append})))
    release.set()
    while (frame := sys._current_frames().get(workers[0])) and frame.f_code.co_name != "_await_work":
        time.sleep(0.001)  # Until that worker is idle again.
    assert ran == []


def test_each_kind_of_function_runs_once_and_in_order(make_flow, ask):
    seen = []

    def plain(payload):
        seen.append(payload["n"])
        return {"n": payload["n"] + 1}

    async def awaited(payload):
        await asyncio.sleep(0)
        return plain(payload)

    kinds = [plain, plain, lambda payload: awaited(payload), plain, awaited, plain, plain]
    result = ask(make_flow(dict(zip("abcdefg", kinds, strict=True)), max_steps=6), {"n": 0})
    assert seen == [*range(6)] and result["path"] == [*"abcdef"] and result["payload"]["n"] == 6


def test_a_follow_up_runs_the_flow_again(make_flow):
    stream = make_flow([note]).stream_events("one")
    stream.follow_up("two")
    assert stream.output["payload"]["notes"] == ["two"]


@pytest.mark.parametrize("given", ["pin 1234", {"input": "pin 1234"}, {"card": "pin 1234"}])
def test_middleware_wraps_the_flow(make_flow, ask, given):
    class Redact(Middleware):
        async def input(self, run, text, proceed):
            return await proceed(text.replace("1234", "****"))

        async def answer(self, run, text, proceed):
            return await proceed(text.upper())

    flow = make_flow({"echo": lambda payload: {"answer": " ".join(payload.values())}}).use(Redact())
    assert ask(flow, given)["answer"] == "PIN ****"


@pytest.mark.parametrize("given", ["", None, 5, {"when": object()}])
def test_bad_input_is_refused(make_flow, given):
    with pytest.raises(InputError):
        make_flow([nothing]).run(given)


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ([classify], {"edges": {"classify": {"question": "rply"}}}, "'rply', but there is no such node"),
        ([classify], {"edges": {"clasify": None}}, "'clasify', but there is no such node"),
        ([classify], {"start": "begin"}, "'begin', but there is no such node"),
        ([classify], {"inputs": {"x": len}}, "'x', but there is no such node"),
        ([classify, reply], {"edges": {"classify": ["reply"]}}, "no such node"),
        ([classify, reply], {"edges": [("classify", "reply")]}, "is a dict"),
        ([classify, reply], {"edges": {}}, "No edge leads from 'classify' to 'reply'"),
        ([], {}, "at least one"),
        (classify, {}, "a list or a dict"),
        ([reply, reply], {}, "Two nodes are named"),
        ([lambda payload: None], {}, "has no name"),
        ({"a": None}, {}, "must be a function"),
        ({"a": StateGraph(MessagesState)}, {}, r"compile\(\) first"),
        ({str(n): nothing for n in range(1001)}, {}, "at most 1,000"),
        ({"a": refund, "b": tool(nothing, name="refund")}, {}, "Two different tools"),
        ([refund], {"edges": {"refund": {"paid": None}}}, "branch in a function"),
        ([reply], {"approval_tools": ["reply"]}, "only tools and agents can be gated"),
        ({"pay": refund}, {"approval_tools": ["pay"]}, "name its tool, 'refund'"),
        ([reply], {"inputs": {"reply": len}}, "whole payload"),
        ([reply], {"max_steps": 0}, "max_steps"),
    ],
)
def test_a_flow_that_cannot_work_fails_when_built(nodes, options, message):
    with pytest.raises(ConfigurationError, match=message):
        Flow(nodes, **options)


def test_it_draws_itself():
    edges = {"classify": {"question": "内部", "statement": None}}
    assert Flow({"classify": classify, "内部": Flow([reply])}, edges).to_mermaid().splitlines() == [
        "flowchart TD",
        '  nstart(["start"])',
        '  n0["classify"]',
        '  subgraph n1["内部"]',
        '    n1_start(["start"])',
        '    n1_0["reply"]',
        '    n1_end(["end"])',
        "    n1_start --> n1_0",
        "    n1_0 --> n1_end",
        "  end",
        '  nend(["end"])',
        "  nstart --> n0",
        '  n0 -->|"question"| n1',
        '  n0 -->|"statement"| nend',
        "  n1 --> nend",
    ]


def test_any_name_runs_and_stays_text_in_the_drawing(make_flow):
    rng, pieces = random.Random(6), [*'"<>[]|:;#%`&\\\n {}退', "end", "__", "-->"]
    names = ["__start__", "__end__", "payload", *("".join(rng.choices(pieces, k=5)) for _ in range(30))]
    nodes = {name: lambda payload, name=name: name for name in names}
    flow = make_flow(nodes, {a: {a: b} for a, b in zip(names, [*names[1:], None], strict=True)})
    assert flow.run("go")["path"] == names
    labels = re.findall(r'^  n\d+\["((?:[\w .-]|#\d+;)+)"\]$', flow.to_mermaid(), re.MULTILINE)
    assert [re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label) for label in labels] == names
