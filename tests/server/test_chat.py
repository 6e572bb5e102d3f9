"""Chat, threads and approvals, and what each kind of user may see of them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from snowland_agent_base import BaseAgent, ConfigurationError, Middleware, Panels, Tool, build_llm
from snowland_agent_base.server import Principal, create_app
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until
from tests.support.model_server import ModelServer

from .support import Client, authenticate, both_frameworks, kinds, on_flask, on_uvicorn


@both_frameworks
def test_a_conversation_goes_on_in_its_thread(serve, shop_agent, agent_class):
    client = serve(shop_agent(agent_class))
    first = client.chat("你好")
    second = client.chat("again", first["thread_id"])
    assert (second["answer"], second["route"], second["success"]) == ("You said: again", "model", True)
    thread = client.get(f"/v1/threads/{first['thread_id']}").json()
    assert [m["content"] for m in thread["messages"]] == [
        "你好",
        "You said: 你好",
        "again",
        "You said: again",
    ]
    assert thread["status"] == "idle"
    assert thread["runs"] == [{"run_id": each["run_id"], "status": "done"} for each in (first, second)]
    assert client.get(f"/v1/runs/{first['run_id']}").json()["result"] == first
    client.chat("odd", "订单/1 ?")
    assert client.get("/v1/threads/订单%2F1%20%3F").json()["thread_id"] == "订单/1 ?"


def test_our_model_client_works_on_the_servers_event_loop(serve, build):
    with ModelServer("It has shipped.") as model:
        client = serve(build(BaseAgent, build_llm("m", base_url=model.url.replace("127.0.0.1", "localhost"))))
        assert client.chat("Where is it?")["answer"] == "It has shipped."


def test_what_is_someone_elses_does_not_exist(serve, shop_agent, agent_class):
    client = serve(shop_agent(agent_class))
    run = f"/v1/runs/{client.chat('hello', 'mine')['run_id']}"
    for user in ("bob", "boss"):
        answers = [
            client.get("/v1/threads/mine", user=user),
            client.get(run, user=user),
            client.get(f"{run}/events", user=user),
            client.post(f"{run}/abort", user=user),
            client.post(f"{run}/steer", {"message": "x"}, user=user),
            client.post("/v1/chat", {"message": "x", "thread_id": "mine"}, user=user),
            client.post("/v1/chat", {"message": "x", "thread_id": "mine", "stream": True}, user=user),
        ]
        assert [answer.status_code for answer in answers] == [404] * 7
    missing = client.get("/v1/threads/none", user="bob").json()["error"]
    assert missing["message"] == answers[0].json()["error"]["message"]
    assert len(client.get("/v1/threads/mine").json()["messages"]) == 2


def test_a_stranger_does_not_queue_for_a_busy_thread(serve, shop_agent, shop, agent_class):
    client = serve(shop_agent(agent_class), heartbeat_seconds=0.02)
    shop.open.clear()
    owners = client.stream_chat("look", "mine")
    owners.until("action")
    body = {"message": "x", "thread_id": "mine", "stream": True}
    assert client.post("/v1/chat", body, user="bob").status_code == 404
    shop.open.set()
    assert owners.rest()[-1]["result"]["success"]


def test_every_route_is_closed(serve, shop_agent):
    client, paths = serve(), create_app(shop_agent(), authenticate).openapi()["paths"]
    assert len(paths) > 20

    def status_of(method, path, user):
        response = client.send_as(method, path, user=user, stream=True)
        response.close()
        return response.status_code

    for template, methods in paths.items():
        for method in methods:
            path = template.replace("{id}", "x")
            nobody, ann, mia, root = (status_of(method, path, user) for user in (None, "ann", "mia", "root"))
            assert nobody == (200 if path == "/health" else 401), path
            if path.startswith("/admin"):
                assert (ann, mia, root in (401, 403)) == (403, 403, False), path
            if path.startswith("/v1/inbox"):
                assert (ann, mia, root) == (403, 403, 403), path
            if path.startswith("/v1/approvals"):
                assert (ann, root, mia in (401, 403)) == (403, 403, False), path


@pytest.mark.parametrize("check", [lambda headers: True, lambda headers: Principal(None), lambda h: h["no"]])
def test_a_faulty_authenticate_lets_nobody_in(serve, check):
    assert serve(check=check).get("/v1/me").status_code == 500


@both_frameworks
def test_authenticate_may_be_async(serve):
    async def check(headers):
        return Principal(7, "approver") if headers.get("x-KEY") == "k" else None

    me = serve(check=check).get("/v1/me", headers={"X-Key": "k"}).json()
    assert (me["user_id"], me["roles"]) == ("7", ["approver"])


@both_frameworks
def test_an_approver_edits_a_refund(serve, shop):
    client = serve()
    paused = client.chat("refund please", "t")
    assert (paused["interrupted"], paused["answer"]) == (True, None)
    assert client.get("/v1/threads/t").json()["status"] == "waiting"
    [approval] = client.get("/v1/approvals", user="mia").json()
    assert (approval["id"], approval["run_id"]) == (paused["approvals"][0]["id"], paused["run_id"])
    case = client.get(f"/v1/approvals/{approval['id']}", user="mia").json()
    assert (case["messages"][0]["content"], case["tool_input"]["amount"]) == ("refund please", 39)

    for fault in ({"approved": "no"}, {"tool_input": {"order": "A1", "amount": "much"}}, {"extra": 1}):
        assert client.decide(approval, **fault).status_code == 422
    decided = client.decide(approval, tool_input={"order": "A1", "amount": 20}, reason="Used.").json()
    assert (decided["answer"], decided["approval"]["approver"]) == ("Finished refund.", "mia")
    again = client.decide(approval, user="max", approved=False)
    assert (again.status_code, again.json()["error"]["code"]) == (409, "already_approved")
    assert shop.refunds == [20]
    assert client.get("/v1/approvals", user="mia").json() == []
    [past] = client.get("/v1/approvals?status=decided", user="mia").json()
    assert (past["edited_input"]["amount"], past["reason"]) == (20, "Used.")
    assert client.decide({"id": "nothing"}).status_code == 404


def test_of_simultaneous_decisions_one_wins(serve, shop):
    client = serve()
    [approval] = client.chat("refund")["approvals"]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: client.decide(approval).status_code, range(6)))
    assert (sorted(answers), shop.refunds) == ([200] + [409] * 5, [39])


def everything_seen_by(client, user):
    stream = client.stream_chat("look it up", "t", user=user)
    seen = [stream.rest(), client.chat("look again", "t", user=user), client.chat("refund", "t", user=user)]
    seen.append(client.get("/v1/threads/t", user=user).json())
    client.decide(seen[2]["approvals"][0], approved=False, reason="SECRET suspicion")
    seen += [
        client.follow(seen[2]["run_id"], user=user).rest(),
        client.get("/v1/threads/t", user=user).json(),
    ]
    return json.dumps(seen)


def test_customers_see_no_details_unless_allowed(serve):
    assert "SECRET" not in everything_seen_by(serve(), "ann")
    for shown in (everything_seen_by(serve(details=True), "ann"), everything_seen_by(serve(), "root")):
        for secret in ("-A1", " thought", " address", " artifact", " progress"):
            assert f"SECRET{secret}" in shown


def test_losing_a_role_loses_its_view_of_earlier_runs(serve):
    client = serve(check=lambda headers: Principal("ann", headers.get("x-roles", "").split()))
    as_admin = client.chat("look", headers={"X-Roles": "admin", "Idempotency-Key": "k"})
    assert "SECRET" in json.dumps(as_admin)
    later = [client.follow(as_admin["run_id"]).rest(), client.chat("look", headers={"Idempotency-Key": "k"})]
    assert later[1]["answer"] == "Finished look_up."
    assert "SECRET" not in json.dumps(later)


class Broken(Middleware):
    async def input(self, run, text, proceed):
        if text == "crash":
            raise RuntimeError("SECRET password")
        return await proceed(text)


@pytest.mark.parametrize("debug", [False, True])
def test_errors_carry_a_request_id_and_no_internals(serve, shop_agent, debug, caplog):
    agent = shop_agent(BaseAgent, lambda messages: RuntimeError("SECRET key")).use(Broken())
    client = serve(agent, debug=debug, details=True)
    failed = client.post("/v1/chat", {"message": "crash"})
    request_id = failed.json()["error"]["request_id"]
    assert (failed.status_code, failed.headers["x-request-id"]) == (500, request_id)
    assert request_id in caplog.text and "SECRET password" in caplog.text
    events = client.stream_chat("crash").rest()
    assert (kinds(events)[-2:], events[-2]["code"]) == (["error", "end"], "internal")
    degraded = client.chat("hello")
    assert degraded["route"] == "fallback"
    for seen in (failed.json(), events, degraded, client.stream_chat("hello").rest()):
        assert ("SECRET" in json.dumps(seen)) == debug


@both_frameworks
def test_bad_bodies_are_refused_by_name(serve):
    client = serve(max_body_bytes=200_000)
    bodies = [
        (b'{"message": ', 400, "JSON"),
        (b'{"message": NaN}', 400, "JSON"),
        ('{"message": "退款"}'.encode("gbk"), 400, "UTF-8"),
        (b'{"message": "\\ud800"}', 400, "JSON"),
        (b"[" * 100_000, 400, "recursion"),
        (b"[]", 422, "object"),
        (b"", 422, "`message`"),
        (b'{"message": 5}', 422, "`message`"),
        (b'{"message": " "}', 422, "empty"),
        (b'{"message": "x", "user_id": "bob"}', 422, "`user_id`"),
        (b'{"message": "x", "thread_id": "\\u0000"}', 422, "`thread_id`"),
        (b'{"message": "%s"}' % (b"x" * 100_001), 422, "100000"),
        (b" " * 200_001, 413, "200,000"),
        (iter([b" " * 100_001] * 2), 413, "200,000"),
    ]
    as_json = {"Content-Type": "application/json; charset=utf-8"}
    for body, status, cause in bodies:
        answer = client.post("/v1/chat", content=body, headers=as_json)
        assert (answer.status_code, cause in answer.json()["error"]["message"]) == (status, True), answer.text
    assert client.post("/v1/chat", data={"message": "x"}).status_code == 415
    assert (
        client.post("/v1/chat", content=b'\xef\xbb\xbf{"message": "x"}', headers=as_json).status_code == 200
    )
    for path in ("threads/%00", "runs/x", f"runs/{'a' * 24}.__", f"runs/{'a' * 24}.AAAAA", "panels/x"):
        assert client.get(f"/v1/{path}").status_code == 404


def test_too_many_runs_get_429(serve, shop):
    client = serve(max_runs=2, max_runs_per_user=1)
    shop.open.clear()
    streams = [client.stream_chat("look")]
    assert "one user" in client.post("/v1/chat", {"message": "x"}).json()["error"]["message"]
    streams.append(client.stream_chat("look", user="bob"))
    refused = client.post("/v1/chat", {"message": "x"}, user="mia")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    shop.open.set()
    assert [stream.rest()[-1]["result"]["success"] for stream in streams] == [True, True]
    until(lambda: client.post("/v1/chat", {"message": "x"}).status_code == 200)


def test_a_request_sent_again_with_its_key_runs_once(serve, shop_agent, shop, agent_class):
    agent = shop_agent(agent_class)
    clients, key = [serve(agent), serve(agent)], {"Idempotency-Key": "k1"}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda client: client.chat("look", headers=key), clients * 2))
    results.append(serve(agent).chat("look", headers=key))
    assert {(each["run_id"], each["answer"]) for each in results} == {
        (results[0]["run_id"], "Finished look_up.")
    }
    assert len(shop.lookups) == 1
    assert clients[0].chat("look", headers=key, user="bob")["thread_id"] != results[0]["thread_id"]


def test_panels_are_each_users_own(serve, shop_agent):
    class Panels:
        def list(self, user_id):
            return [{"id": "p", "title": "Sales", "tool_input": "SECRET"}] if user_id == "ann" else []

        def compute(self, panel_id, user_id):
            return {("p", "ann"): {"id": "p", "title": "Sales", "columns": ["n"], "rows": [[1]]}}[
                panel_id, user_id
            ]

    agent = shop_agent()
    client = serve(agent)
    assert client.get("/v1/panels").json() == []
    agent.panels = Panels()
    assert [len(client.get("/v1/panels", user=user).json()) for user in ("ann", "bob")] == [1, 0]
    assert "SECRET" not in client.get("/v1/panels").text
    assert client.get("/v1/panels/p").json()["rows"] == [[1]]
    assert client.get("/v1/panels/p", user="bob").status_code == 404


def test_a_panel_that_fails_shows_its_cause_only_to_an_admin(serve, build, tmp_path):
    rows = [[{"n": 1}, {"n": 2}]] * 2
    sales = Tool("sales", lambda: rows.pop() if rows else {}["SECRET"], effect="read")
    agent = build(BaseAgent, [tool_call("create_panel", title="Sales", tool="sales"), "Made."], tools=[sales])
    Panels(tmp_path / "panels.db").attach(agent)
    client = serve(agent, check=lambda headers: Principal("ann", headers.get("x-roles", "").split()))
    client.chat("A panel, please")
    path = f"/v1/panels/{client.get('/v1/panels').json()[0]['id']}"
    assert client.get(path).json()["total_rows"] == 2
    failed = client.get(path)
    assert (failed.status_code, failed.json()["error"]["code"]) == (424, "panel_failed")
    assert "SECRET" not in failed.text and "SECRET" in client.get(path, headers={"X-Roles": "admin"}).text


def test_the_routes_work_under_a_prefix_of_your_own_application(shop_agent):
    from fastapi import FastAPI

    from snowland_agent_base.server import create_router

    app = FastAPI()
    app.include_router(create_router(shop_agent(), authenticate), prefix="/shop")
    for server in (on_uvicorn(app), on_flask(shop_agent(), authenticate, prefix="/shop")):
        with server as url, Client(f"{url}/shop") as client:
            assert client.chat("hi")["answer"] == "You said: hi"
            assert client.get("/console").next_request.url.path == "/shop/console/"


def test_a_wrong_set_up_is_refused_at_once(shop_agent):
    for arguments, options, cause in [
        ((shop_agent(), None), {}, "authenticate"),
        (("agent", authenticate), {}, "BaseAgent"),
        ((shop_agent(), authenticate), {"details": "no"}, "details"),
        ((shop_agent(), authenticate), {"max_run": 3}, "max_run"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            create_app(*arguments, **options)
