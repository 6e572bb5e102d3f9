"""Confirmations, lists, takeover, a tab's stream, the overview, and what keeps a service safe by default."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from snowland_agent_base import (
    AgentAction,
    Approval,
    BaseAgent,
    ConfigurationError,
    GraphAgent,
    Rule,
    Tool,
    current_run,
)
from snowland_agent_base.server import Principal, create_app
from snowland_agent_base.server import service as service_module
from tests.support.conditions import until

from .support import Client, authenticate, both_frameworks, on_flask, shopkeeper


def pages(client, path, **options):
    while path:
        response = client.get(path, **options)
        yield response.json()
        path = response.links.get("next", {}).get("url")


def test_a_customer_says_yes_with_a_button(serve, build, shop, agent_class):
    refund = Tool("refund", shop.refund, effect="write", confirm="Refund {amount}?", secret=["order"])
    client = serve(build(agent_class, shopkeeper, tools=[refund]))
    asked = client.chat("refund", "t")
    question = asked["confirmation"]
    assert question["question"] == asked["answer"] and asked["writes"][0]["status"] == "awaiting_customer"
    assert client.get("/v1/threads/t").json()["confirmation"] == question
    path = f"/v1/confirmations/{question['id']}"
    assert client.post(path, {"accepted": True}, user="bob").status_code == 404
    assert client.post(path, {"accepted": "no"}).status_code == 422
    assert client.post("/v1/confirmations/x.__", {"accepted": True}).status_code == 404
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: client.post(path, {"accepted": True}), range(3)))
    assert (sorted(answer.status_code for answer in answers), shop.refunds) == ([200, 409, 409], [39])
    thread = client.get("/v1/threads/t").json()
    [write] = thread["writes"]
    assert (write["status"], write["tool_input"], thread["status"]) == ("done", {"amount": 39}, "idle")
    assert client.get(f"/v1/runs/{write['run_id']}").json()["status"] == "done"
    assert "SECRET" not in json.dumps([asked, thread])


@pytest.mark.parametrize("reply", ["no", "What are your hours?"])
def test_a_question_that_is_turned_down_keeps_its_own_result(serve, build, shop, agent_class, reply):
    client = serve(build(agent_class, shopkeeper, tools=[Tool("refund", shop.refund, confirm=True)]))
    asked = client.chat("refund", "t")
    assert client.chat(reply, "t")["answer"] and not shop.refunds
    assert client.get(f"/v1/runs/{asked['run_id']}").json()["result"]["answer"] == asked["answer"]
    thread = client.get("/v1/threads/t").json()
    assert (thread["status"], [write["status"] for write in thread["writes"]]) == ("idle", ["declined"])


def test_one_message_sent_twice_at_once_runs_once(serve, shop_agent, shop, tmp_path):
    clients = [serve(shop_agent(checkpointer=f"sqlite:///{tmp_path}/a.db")) for _ in range(2)]
    shop.open.clear()
    streams = [client.stream_chat("look", "t") for client in clients * 2]
    shop.open.set()
    assert len({stream.rest()[-1]["result"]["run_id"] for stream in streams}) == len(shop.lookups) == 1
    clients[1].chat("look", "t")  # Once it has been answered, the same words are a new message.
    assert len(shop.lookups) == 2


def test_a_key_holds_however_many_messages_follow(serve, shop_agent, shop, agent_class):
    client = serve(shop_agent(agent_class))
    first = client.chat("look", "t", headers={"Idempotency-Key": "k"})
    for number in range(12):
        client.chat(f"message {number}", "t")
    assert client.chat("look", "t", headers={"Idempotency-Key": "k"}) == first and len(shop.lookups) == 1


def test_the_principals_context_is_the_runs(serve, build):
    agent = build(BaseAgent, lambda messages: f"For {current_run().context['tenant']}.")
    client = serve(agent, check=lambda headers: Principal("ann", context={"tenant": "acme"}))
    assert client.chat("hi")["answer"] == "For acme."


def test_threads_are_listed_in_pages(serve):
    client = serve()
    names = ["a b", "订单/1", "c&d=e", "f", "g"]
    for name in names:
        client.chat(f"about {name}", name)
    client.chat("not mine", user="bob")
    listed = list(pages(client, "/v1/threads?limit=2"))
    assert [len(page) for page in listed] == [2, 2, 1]
    assert [record["thread_id"] for page in listed for record in page] == names[::-1]
    assert client.get("/v1/threads?after=x").status_code == 422


def test_a_policy_gets_the_approvers_roles(serve, build, shop):
    policy = lambda tool, args: Approval(role="supervisor", count=2)  # noqa: E731
    agent = build(GraphAgent, shopkeeper, tools=[Tool("refund", shop.refund)], require_approval=policy)

    def check(headers):
        user = headers["authorization"].removeprefix("Bearer ")
        return Principal(user, ["approver"] + ["supervisor"] * (user != "mia"))

    client = serve(agent, check=check)
    [approval] = client.chat("refund")["approvals"]
    assert [len(client.get("/v1/approvals?mine=true", user=user).json()) for user in ("mia", "max")] == [0, 1]
    answers = [client.decide(approval, user=user) for user in ("ann", "mia", "max", "max")]
    assert [answer.status_code for answer in answers] == [403, 403, 200, 409]
    assert (answers[2].json()["approval"]["status"], shop.refunds) == ("pending", [])
    assert client.decide(approval, user="sue", version=7).json()["error"]["code"] == "changed"
    assert (client.decide(approval, user="sue").json()["approval"]["outcome"], shop.refunds) == ("done", [39])


def test_requests_are_filtered_paged_and_withdrawn(serve, shop):
    client = serve()
    requests = {user: client.chat("refund", user=user)["approvals"][0] for user in ("ann", "bob", "root")}
    assert [len(page) for page in pages(client, "/v1/approvals?limit=2", user="mia")] == [2, 1]
    for query in ("user_id=bob", "search=bob"):
        assert [r["id"] for r in client.get(f"/v1/approvals?{query}", user="mia").json()] == [
            requests["bob"]["id"]
        ]
    assert client.get("/v1/approvals?after=x", user="mia").status_code == 422
    path = f"/v1/withdrawals/{requests['ann']['id']}"
    assert [client.post(path, user=user).status_code for user in ("bob", "ann", "ann")] == [404, 200, 409]
    assert client.decide(requests["ann"]).json()["error"]["code"] == "already_withdrawn"
    assert len(client.get("/v1/approvals?status=withdrawn", user="mia").json()) == 1 and not shop.refunds


def test_staff_take_a_conversation_over(serve, shop_agent, agent_class):
    client = serve(shop_agent(agent_class, handoff=True))
    client.chat("hello", "t")
    customer = client.listen("/v1/events")
    staff = client.listen("/v1/events", user="sam")
    assert client.get("/v1/inbox/t", user="sam").status_code == 404
    assert client.post("/v1/inbox/t/handoff", user="sam").status_code == 404
    assert client.post("/v1/threads/t/handoff", {"reason": "SECRET anger"}).json()["status"] == "waiting"
    assert staff.until("queue")["queue"] == "inbox"
    assert [each["reason"] for each in client.get("/v1/inbox", user="sam").json()] == ["SECRET anger"]
    assert client.post("/v1/inbox/t/take", user="sam").json()["taken_by"] == "sam"
    assert client.post("/v1/inbox/t/take", user="sue").json()["error"]["code"] == "taken"
    client.post("/v1/inbox/t/messages", {"message": "Sam here."}, user="sam")
    assert customer.until("post")["text"] == "Sam here."
    assert client.chat("SECRET story", "t")["route"] == "human"
    assert [staff.until("queue")["change"] for _ in range(3)] == ["taken", "post", "for_staff"]
    assert client.get("/v1/inbox/t", user="sam").json()["messages"][-1]["content"] == "SECRET story"
    client.post("/v1/inbox/t/hand-back", {"note": "Be kind."}, user="sam")
    customer.until("hand_back")
    thread = client.get("/v1/threads/t").json()
    assert thread["handler"] == "bot" and "Be kind" not in json.dumps([thread, customer.seen])
    assert "SECRET" not in json.dumps(staff.seen)
    customer.close(), staff.close()


def test_one_stream_serves_a_tab_across_workers(serve, shop_agent, database_url):
    one, two = (serve(shop_agent(checkpointer=database_url)) for _ in range(2))
    tab = two.listen("/v1/events")
    desk = two.listen("/v1/events", user="mia")
    one.chat("not for ann", user="bob")
    [approval] = one.chat("refund", "a")["approvals"]
    assert tab.until("end")["result"]["interrupted"]
    assert desk.until("queue")["change"] in ("write", "approval")
    tab.close()
    one.decide(approval)
    one.chat("hello", "b")
    again = one.listen("/v1/events", tab.seen[-1]["number"])
    assert [again.until("answer")["thread_id"] for _ in range(2)] == ["a", "b"]
    assert "bob" not in json.dumps(tab.seen) and "not for ann" not in json.dumps(tab.seen + desk.seen)
    assert not any(
        secret in json.dumps(tab.seen + again.seen) for secret in ("SECRET thought", "SECRET receipt")
    )
    assert two.get("/v1/threads/a/events", user="bob").status_code == 404
    again.close(), desk.close()


def test_the_overview_is_every_workers_and_outlasts_them(serve, shop_agent, database_url):
    def worker(model=shopkeeper):
        agent = shop_agent(model=model, checkpointer=database_url)
        agent.add_rule(Rule("hi", lambda text, ctx: text == "hi", AgentAction(final_answer="Hello.")))
        return serve(agent, recover_seconds=0.01)

    clients = [worker(), worker()]
    for client in clients:
        client.chat("hi"), client.chat("look")
    clients[0].chat("refund")
    worker(lambda messages: RuntimeError("Down.")).chat("hello")
    stats = worker().get("/admin/stats", user="root").json()
    expected = {"turns": 5, "without_model": 2, "errors": 1, "pauses": 1, "model_calls_saved": 4}
    assert expected.items() <= stats.items() and sum(day["turns"] for day in stats["days"]) == 5
    assert (stats["waiting_threads"], stats["pending_approvals"], stats["complete"]) == (1, 1, True)


def test_settlements_are_listed_and_shown_beside_a_repeat(serve, build):
    def refund(order: str, amount: float):
        raise TimeoutError

    client = serve(build(GraphAgent, shopkeeper, tools=[refund], approval_tools=["refund"]))
    for user in ("ann", "bob"):
        client.decide(client.chat("refund", user=user)["approvals"][0])
    [[first], [second]] = pages(client, "/admin/effects?limit=1", user="root")
    assert client.get("/admin/effects?user_id=bob", user="root").json() == [second]
    assert client.post(f"/admin/effects/{first['id']}", {"happened": True}, user="root").status_code == 200
    [settled] = client.get("/admin/settlements", user="root").json()
    assert (settled["id"], settled["settled_by"]) == (first["id"], "root")
    again = client.chat("refund")
    [approval] = client.chat("yes", again["thread_id"])["approvals"]
    earlier = client.get(f"/v1/approvals/{approval['id']}", user="mia").json()["earlier_writes"]
    assert [(write["id"], write["status"]) for write in earlier] == [(first["id"], "done")]
    assert client.get("/admin/notifications", user="root").json() == []
    assert client.post("/admin/notifications/x/resend", user="root").status_code == 404


def test_flasks_own_context_reaches_authenticate(shop_agent):
    import flask

    with (
        on_flask(shop_agent(), lambda headers: Principal(flask.request.args["as"])) as url,
        Client(url) as client,
    ):
        assert client.get("/v1/me?as=eve").json()["user_id"] == "eve"


def test_an_admin_exports_and_erases_a_user(serve):
    client = serve()
    run_id = client.chat("my address", "t")["run_id"]
    assert "my address" in client.get("/admin/users/ann/export", user="root").text
    assert client.send_as("DELETE", "/admin/users/ann", user="root").json()["threads"] == ["t"]
    assert client.get("/v1/threads").json() == [] and client.get(f"/v1/runs/{run_id}").status_code == 404


def test_an_agent_that_writes_is_not_served_on_storage_that_nobody_chose(build, shop):
    helper = build(BaseAgent, tools=[shop.refund])
    chief = build(GraphAgent)
    chief.add_subgraph("helper", helper)
    for agent in (helper, chief, build(GraphAgent, tools=[shop.look_up], approval_tools=["look_up"])):
        with pytest.raises(ConfigurationError, match="pay twice"):
            create_app(agent, authenticate)
    create_app(helper, authenticate, storage="memory")
    create_app(build(BaseAgent, tools=[shop.look_up]), authenticate)
    for chosen in ("memory", InMemorySaver()):
        create_app(build(GraphAgent, tools=[shop.refund], checkpointer=chosen), authenticate)


def test_health_reports_a_database_that_does_not_answer(serve, shop_agent, tmp_path, monkeypatch):
    monkeypatch.setattr(service_module, "PROBE_SECONDS", 0.3)
    agent = shop_agent(checkpointer=f"sqlite:///{tmp_path}/a.db")
    client = serve(agent)
    client.chat("hello")
    with agent.ledger.database.lock:
        assert client.get("/health").json() == {"status": "storage"}
        assert client.get("/health/live").status_code == 200
    until(lambda: client.get("/health").status_code == 200)


def test_one_user_cannot_take_the_whole_worker(serve, shop):
    client = serve()
    shop.open.clear()
    streams = [client.stream_chat("look") for _ in range(10)]
    assert client.post("/v1/chat", {"message": "x"}).status_code == 429
    assert client.chat("hello", user="bob")["success"]
    shop.open.set()
    assert all(stream.rest() for stream in streams)


@both_frameworks
def test_only_named_sites_may_call_from_a_browser(serve, shop_agent):
    client = serve(origins=["https://Shop.example/"])
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for origin, allowed in (
        ("https://shop.example", "https://shop.example"),
        ("https://other.example", None),
    ):
        answer = client.send_as("OPTIONS", "/v1/chat", user=None, headers={"Origin": origin, **asking})
        assert answer.headers.get("access-control-allow-origin") == allowed
    with pytest.raises(ConfigurationError, match="origin"):
        create_app(shop_agent(), authenticate, origins=["shop.example"])
