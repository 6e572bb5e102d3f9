"""A compiled flow pauses, outlasts its process, and repeats nothing."""

import asyncio

import pytest

from snowland_agent_base import ApprovalError, Flow, GraphAgent, ThreadAccessError, tool
from snowland_agent_base.testing import tool_call


class Killed(BaseException):
    """Stands for the death of the process."""


class Shop:
    def __init__(self, member):
        self.log, self.dies_in, self.member = [], None, member

        @tool(effect="write")
        def refund(amount: int) -> str:
            self.did(f"refund {amount}")
            return f"Paid {amount}"

        self.refund = refund

    def did(self, what):
        self.log.append(what)
        if what == self.dies_in:
            self.dies_in = None
            raise Killed

    def node(self, name):
        return lambda payload: self.did(name) or {name: True, "amount": 50}

    def clerk(self):
        def model(messages):
            return messages[-1].text if messages[-1].type == "tool" else tool_call("refund", amount=50)

        return self.member(model, tools=[self.refund])

    def flow(self, shape="agent", **options):
        pay = self.refund if shape == "tool" else self.clerk()
        if shape == "nested":
            pay = Flow({"check": self.node("check"), "pay": pay})
        options.setdefault("approval_tools", ["refund"])
        return Flow({"look": self.node("look"), "pay": pay, "file": self.node("file")}, **options)


@pytest.fixture
def shop(member):
    return Shop(member)


@pytest.mark.parametrize("shape", ["agent", "tool", "nested"])
def test_a_refund_pauses_outlasts_a_restart_and_runs_once(shop, shape, database_url, ask, mode):
    with shop.flow(shape).compile(database_url) as first:
        paused = ask(first, {"input": "Refund", "order": "A1"}, thread_id="t", user_id="ann")
    assert paused["interrupted"] and paused["answer"] is None and paused["path"] == ["look"]
    before = list(shop.log)
    with shop.flow(shape).compile(database_url) as second:
        assert [(a["tool"], a["user_id"]) for a in second.pending_approvals()] == [("refund", "ann")]
        with pytest.raises(ThreadAccessError):
            second.run("Mine", thread_id="t", user_id="bob")
        decision = {"approved": True, "tool_input": {"amount": 20}}
        stream = (
            second.resume(decision, "t") if mode == "sync" else asyncio.run(second.aresume(decision, "t"))
        )
        with pytest.raises(ApprovalError):
            second.resume(True, "t")
    result = stream.output
    assert result["success"] and result["path"] == ["look", "pay", "file"]
    assert "Paid 20" in result["payload"]["pay"] and result["payload"]["order"] == "A1"
    assert shop.log == [*before, "refund 20", "file"] and len(set(before)) == len(before)


@pytest.mark.parametrize("shape", ["agent", "tool", "nested"])
def test_a_run_that_died_goes_on_at_its_node(shop, shape, database_url):
    shop.dies_in = "file"
    with shop.flow(shape, approval_tools=()).compile(database_url) as first, pytest.raises(Killed):
        first.run("Refund", thread_id="t")
    before = list(shop.log)
    with shop.flow(shape, approval_tools=()).compile(database_url) as second:
        (result,) = second.recover()
        assert result["success"] and second.invoke(None, "t")["payload"] == result["payload"]
    assert shop.log == [*before, "file"] and shop.log.count("refund 50") == 1


@pytest.mark.parametrize("shape", ["agent", "tool", "nested"])
def test_a_refund_that_was_cut_off_is_unknown_and_stops_the_flow(shop, shape):
    flow, shop.dies_in = shop.flow(shape).compile(), "refund 50"
    flow.run("Refund", thread_id="t")
    with pytest.raises(Killed):
        flow.resume(True, "t")
    result = flow.invoke(None, "t")
    assert not result["success"] and "unknown" in result["answer"] and len(flow.unknown_effects()) == 1
    assert shop.log[-1] == "refund 50" and shop.log.count("refund 50") == 1


def test_a_retry_after_a_later_node_failed_does_not_pay_again(shop, make_flow):
    flow = make_flow({"pay": shop.refund, "mail": lambda payload: {"n": 1 / payload["up"]}})
    assert not flow.run({"amount": 5, "up": 0}, thread_id="t")["success"]
    assert "already done" in flow.run({"amount": 5, "up": 1}, thread_id="t")["confirmation"]["question"]
    assert shop.log == ["refund 5"]


def test_a_new_message_closes_a_dead_run_without_running_its_nodes(shop):
    flow, shop.dies_in = shop.flow("tool", approval_tools=()).compile(), "file"
    with pytest.raises(Killed):
        flow.run("Refund", thread_id="t")
    assert flow.run("Refund", thread_id="t")["confirmation"]
    assert shop.log == ["look", "refund 50", "file", "look"]


def test_a_rejection_ends_the_flow_or_takes_its_edge(shop):
    flow = shop.flow("tool").compile()
    flow.run("退款", thread_id="t")
    result = flow.resume({"approved": False, "reason": "Too late"}, "t").output
    assert (result["answer"], result["action"], result["success"]) == (
        "抱歉，该请求未获批准。Refund：未获批准，未执行。",
        "rejected",
        False,
    )
    nodes = {"pay": Flow([shop.refund]), "tell": lambda payload: {"answer": payload["error"]}}
    flow = Flow(nodes, {"pay": {"rejected": "tell"}}, approval_tools=["refund"]).compile()
    flow.run({"amount": 5}, thread_id="t")
    assert "Too late" in flow.resume({"approved": False, "reason": "Too late"}, "t").output["answer"]
    assert shop.log == ["look"]


@pytest.mark.parametrize(("approver", "paid"), [(None, False), (lambda request: True, True)])
def test_an_inline_flow_asks_its_approver(shop, ask, approver, paid):
    ask(shop.flow(approver=approver), "Refund")
    assert ("refund 50" in shop.log) is paid


def test_a_flow_under_a_supervisor_pauses_with_it(shop, build, database_url):
    def supervisor():
        model = lambda messages: "Done" if messages[-1].type == "tool" else tool_call("desk")  # noqa: E731
        top = build(GraphAgent, model, checkpointer=database_url, approval_tools=["refund"])
        top.add_subgraph("desk", shop.flow(approval_tools=()))
        return top

    assert supervisor().run("Refund", thread_id="t")["approvals"][0]["tool"] == "refund"
    result = supervisor().resume(True, "t").output
    assert result["answer"] == "Done" and result["usage"]["model_calls"] == 4
    assert shop.log == ["look", "refund 50", "file"]


def test_a_node_that_a_release_removed_is_named(shop, tmp_path):
    url = f"sqlite:///{tmp_path}/flow.db"
    with shop.flow("tool").compile(url) as old:
        old.run("Refund", thread_id="t")
    with Flow([shop.refund]).compile(url) as new:
        assert "no longer has that node" in new.resume(True, "t").output["payload"]["error"]


def test_langgraphs_chunks_carry_the_flows_node_names(shop):
    flow = shop.flow("tool").compile()
    chunks = list(flow.stream("Refund", "t"))
    assert [next(iter(chunk)) for chunk in chunks] == ["look", "pay", "__interrupt__"]
    assert chunks[0]["look"]["payload"]["amount"] == 50
    assert chunks[-1]["__interrupt__"][0].value["tool"] == "refund"
    assert (
        Flow({"say": lambda p: {"answer": "Hi"}}).compile().build().invoke({"input": "x"})["answer"] == "Hi"
    )


def test_a_served_flow_keeps_its_payload_from_the_customer(make_flow):
    from fastapi.testclient import TestClient

    from snowland_agent_base.server import Principal, create_app

    flow = make_flow({"price": lambda payload: {"margin": "secret", "answer": payload["input"].upper()}})
    with TestClient(
        create_app(flow, lambda headers: Principal("ann", ["admin"] * ("x-admin" in headers)))
    ) as web:
        reply = web.post("/v1/chat", json={"message": "hello"})
        streamed = web.post("/v1/chat", json={"message": "hello", "stream": True})
        assert reply.json()["answer"] == "HELLO" and "HELLO" in streamed.text
        assert "secret" not in reply.text + streamed.text
        for page in ("status", "config", "tools"):
            assert web.get(f"/admin/{page}", headers={"x-admin": "1"}).status_code == 200
