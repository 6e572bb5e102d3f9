"""Event streams: replay, pauses, control, and runs that go on elsewhere."""

import asyncio
import json
import socket
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from snowland_agent_base import BaseAgent, GraphAgent, Middleware, Tool, current_run
from snowland_agent_base.server import create_app
from snowland_agent_base.server.errors import Refusal
from snowland_agent_base.server.ids import address_of, public_run_id
from snowland_agent_base.store import event_log
from snowland_agent_base.testing import FakeChatModel
from tests.support.conditions import until

from .support import authenticate, both_frameworks, kinds, shopkeeper, spelled

TOKENS = ("token", "retract")


def numbers(events):
    return [event["number"] for event in events]


def test_events_are_numbered_and_spell_the_answer(serve, shop_agent, agent_class):
    agent = shop_agent(agent_class)
    create_app(agent, authenticate, storage="memory")  # A second service on the same agent must add nothing.
    events = serve(agent).stream_chat("look it up").rest()
    assert numbers(events) == list(range(1, len(events) + 1))
    landmarks = [kind for kind in kinds(events) if kind not in ("token", "model")]
    assert landmarks == ["start", "action", "observation", "answer", "end"]
    assert spelled(events) == events[-1]["result"]["answer"] == "Finished look_up."


def test_a_run_outlives_its_socket_and_replays_what_was_missed(serve, shop_agent, shop, agent_class):
    client = serve(shop_agent(agent_class))
    shop.open.clear()
    first = client.stream_chat("look", "t")
    cut = first.until("action")["number"]
    first.close()
    thread = client.get("/v1/threads/t").json()
    assert (thread["status"], thread["runs"][0]["run_id"]) == ("running", first.run_id)
    second = client.follow(first.run_id, cut)
    shop.open.set()
    whole = first.seen + second.rest()
    assert whole[-1]["result"]["success"] and whole == client.follow(first.run_id).rest()
    for position in range(len(whole)):
        assert client.follow(first.run_id, position).rest() == whole[position:]
    path = f"/v1/runs/{first.run_id}/events"
    assert client.get(path, headers={"Last-Event-ID": str(len(whole))}).status_code == 204
    assert client.get(path, headers={"Last-Event-ID": "-1"}).status_code == 400
    assert len(shop.lookups) == 1


@both_frameworks
def test_a_customer_hears_of_the_decision_without_asking(serve):
    client = serve(heartbeat_seconds=0.02)
    asked = client.stream_chat("refund").rest()
    assert kinds(asked)[-2:] == ["approval", "end"] and asked[-1]["result"]["interrupted"]
    waiting = client.follow(asked[0]["run_id"], asked[-1]["number"])
    assert [next(waiting.lines) for _ in range(4)] == [": heartbeat", ""] * 2
    client.decide(asked[-2]["approval"])
    later = waiting.rest()
    assert (later[0]["approval"]["status"], spelled(later)) == ("approved", "Finished refund.")
    assert numbers(asked + later) == sorted(set(numbers(asked + later)))


def test_a_customer_hears_of_an_expiry(serve, shop_agent, shop):
    client = serve(shop_agent(approval_ttl=0.3))
    paused = client.chat("refund")
    events = client.follow(paused["run_id"]).rest()
    assert [e["approval"]["status"] for e in events if e["type"] == "decision"] == ["expired"]
    assert events[-1]["result"]["answer"] and not shop.refunds
    assert client.decide(paused["approvals"][0]).json()["error"]["code"] == "already_expired"


def test_the_outcome_reaches_a_customer_on_any_worker(serve, shop_agent, shop, database_url):
    one, two, three = (serve(shop_agent(checkpointer=database_url)) for _ in range(3))
    asked = one.stream_chat("refund", "t").rest()
    run_id, cut = asked[0]["run_id"], asked[-1]["number"]
    waiting = [client.follow(run_id, cut) for client in (one, two, three)]
    assert two.get(f"/v1/runs/{run_id}").json()["status"] == "waiting"
    assert two.decide(asked[-2]["approval"]).status_code == 200
    for stream in waiting:
        events = stream.rest()
        assert [e["approval"]["status"] for e in events if e["type"] == "decision"] == ["approved"]
        assert spelled(events) == events[-1]["result"]["answer"] == "Finished refund."
        assert [cut, *numbers(events)] == sorted({cut, *numbers(events)})
        assert "SECRET" not in json.dumps(events)
    # Back on the first worker, with a number that another gave out.
    foreign = waiting[2].seen[0]["number"]
    back = one.follow(run_id, foreign).rest()
    assert back[0]["number"] > foreign and spelled(back) == "Finished refund."

    one.chat("something else", "t")
    restarted = serve(shop_agent(checkpointer=database_url))
    result = restarted.follow(run_id, 3).rest()[-1]["result"]
    assert (result["input"], result["answer"], shop.refunds) == ("refund", "Finished refund.", [39])
    assert restarted.get(f"/v1/runs/{run_id}", user="bob").status_code == 404


@pytest.mark.parametrize("options", [{}, {"hold_tokens": False}, {"hold_tokens": True}, {"details": True}])
def test_another_worker_goes_on_from_any_id(serve, shop_agent, tmp_path, options):
    one, two = (serve(shop_agent(checkpointer=f"sqlite:///{tmp_path}/a.db"), **options) for _ in range(2))
    whole = one.stream_chat("look").rest()
    assert numbers(whole) == list(range(1, len(whole) + 1))
    for cut in range(len(whole)):
        seen = whole[:cut] + two.follow(whole[0]["run_id"], cut).rest()
        assert spelled(seen) == "Finished look_up." and numbers(seen) == sorted(set(numbers(seen)))
        assert [k for k in kinds(seen) if k not in TOKENS] == [k for k in kinds(whole) if k not in TOKENS]


def test_a_run_is_stopped_and_steered_from_another_worker(serve, shop_agent, shop, tmp_path):
    one, two = (serve(shop_agent(checkpointer=f"sqlite:///{tmp_path}/a.db")) for _ in range(2))
    shop.open.clear()
    stopped, steered = one.stream_chat("look"), one.stream_chat("look")
    elsewhere = two.follow(steered.run_id, steered.until("action")["number"])
    assert two.post(f"/v1/runs/{stopped.run_id}/abort").status_code == 200
    assert stopped.rest()[-1]["result"]["answer"] == "Stopped."
    assert two.post(f"/v1/runs/{steered.run_id}/steer", {"message": "wait"}).status_code == 200
    time.sleep(0.3)
    shop.open.set()
    elsewhere.rest()
    until(
        lambda: (
            two.get(f"/v1/threads/{steered.seen[0]['thread_id']}").json()["messages"][-1]["content"]
            == "You said: wait"
        )
    )


def test_a_queued_run_is_stopped_from_another_worker(serve, shop_agent, shop, tmp_path):
    url = f"sqlite:///{tmp_path}/a.db"
    one, two = (serve(shop_agent(checkpointer=url), heartbeat_seconds=0.05) for _ in range(2))
    shop.open.clear()
    one.stream_chat("look", "t").until("action")
    queued = one.stream_chat("refund", "t")
    assert two.post(f"/v1/runs/{queued.run_id}/abort", user="bob").status_code == 404
    assert two.post(f"/v1/runs/{queued.run_id}/abort").status_code == 200
    shop.open.set()
    assert queued.rest()[-1]["result"]["answer"] == "Stopped."
    assert two.get("/v1/approvals", user="mia").json() == []


class Failing(Middleware):
    def __init__(self, times):
        self.times, self.tries = times, 0

    async def answer(self, run, text, proceed):
        self.tries += 1
        if self.tries <= self.times:
            raise RuntimeError("Down.")
        return await proceed(text)


@both_frameworks
def test_a_worker_that_starts_continues_runs_that_died(serve, shop_agent, shop, tmp_path):
    url = f"sqlite:///{tmp_path}/a.db"
    dying = serve(shop_agent(checkpointer=url).use(Failing(1)), recover_seconds=None)
    run_id = dying.stream_chat("hello").rest()[-1]["run_id"]
    assert dying.get(f"/v1/runs/{run_id}").json()["status"] == "failed"
    serve(shop_agent(checkpointer=url))
    result = until(lambda: dying.get(f"/v1/runs/{run_id}").json()["result"])
    assert result["answer"] == "You said: hello"


def test_a_request_sent_again_continues_its_run_without_a_sweep(serve, shop_agent):
    client = serve(shop_agent().use(Failing(2)), recover_seconds=None)
    answers = [client.post("/v1/chat", {"message": "hi"}, headers={"Idempotency-Key": "k"}) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [500, 500, 200]
    assert [message["content"] for message in answers[2].json()["messages"]] == ["hi", "You said: hi"]


def test_a_customer_who_sends_again_after_a_recovery_is_paid_once(serve, build, shop):
    agent = build(GraphAgent, FakeChatModel(shopkeeper), tools=[Tool("refund", shop.refund, effect="write")])
    client = serve(agent.use(Failing(1)), recover_seconds=0.01)
    assert client.post("/v1/chat", {"message": "refund", "thread_id": "t"}).status_code == 500
    until(lambda: client.get("/v1/threads/t").json()["status"] == "idle")
    assert "already done" in client.chat("refund")["confirmation"]["question"] and shop.refunds == [39]


def test_a_test_client_needs_no_lifespan(shop_agent):
    from fastapi.testclient import TestClient

    async def slowly(headers):  # Each request has a loop of its own, which must last for a sweep.
        await asyncio.sleep(0.1)
        return authenticate(headers)

    app = create_app(shop_agent().use(Failing(1)), slowly, recover_seconds=0.01)
    client = TestClient(app, headers={"Authorization": "Bearer ann"})
    with client:
        assert client.get("/health").status_code == 200
    assert client.get("/health").status_code == 200
    client.post("/v1/chat", json={"message": "hi", "thread_id": "t"})
    until(lambda: client.get("/v1/threads/t").json()["status"] == "idle")


def test_a_run_that_keeps_failing_is_not_tried_at_every_sweep(serve, shop_agent):
    failing = Failing(1000)
    client = serve(shop_agent().use(failing), recover_seconds=0.01)
    assert client.post("/v1/chat", {"message": "hello"}).status_code == 500
    until(lambda: failing.tries >= 2)
    started = time.monotonic()
    time.sleep(0.3)
    assert failing.tries <= 2 + (time.monotonic() - started) / 2


def test_abort_and_steer(serve, shop_agent, shop, agent_class):
    client = serve(shop_agent(agent_class))
    shop.open.clear()
    stopped, steered = client.stream_chat("look"), client.stream_chat("look")
    for stream in (stopped, steered):
        stream.until("action")
    assert client.post(f"/v1/runs/{stopped.run_id}/abort").status_code == 200
    assert stopped.rest()[-1]["result"]["answer"] == "Stopped."
    assert client.post(f"/v1/runs/{steered.run_id}/steer", {"message": "wait"}).status_code == 200
    shop.open.set()
    assert spelled(steered.rest()) == "You said: wait"
    assert client.post(f"/v1/runs/{steered.run_id}/steer", {"message": "late"}).status_code == 409


def test_steering_that_comes_too_late_is_answered_as_a_run_of_its_own(serve, shop_agent, shop):
    class Slow(Middleware):
        async def answer(self, run, text, proceed):
            run.emit("action")
            await run.call(shop.open.wait, 60)
            return await proceed(text)

    client = serve(shop_agent().use(Slow()))
    shop.open.clear()
    stream = client.stream_chat("one")
    stream.until("action")
    client.post(f"/v1/runs/{stream.run_id}/steer", {"message": "two"})
    shop.open.set()
    assert spelled(stream.rest()) == "You said: one"
    thread = client.listen(f"/v1/threads/{stream.seen[0]['thread_id']}/events")
    assert [thread.until("answer")["text"] for _ in range(2)] == ["You said: one", "You said: two"]
    thread.close()


@pytest.mark.parametrize("options", [{}, {"hold_tokens": True}], ids=["default", "held"])
def test_held_tokens_never_show_what_precedes_a_call(serve, build, shop, options):
    class Musing(FakeChatModel):
        def _stream(self, messages, *args, **kwargs):
            if messages[-1].type != "tool":
                yield ChatGenerationChunk(message=AIMessageChunk(content="SECRET musing"))
                time.sleep(0.25)
            yield from super()._stream(messages, *args, **kwargs)

        async def _astream(self, *args, **kwargs):
            for chunk in await current_run().call(list, self._stream(*args, **kwargs)):
                yield chunk
                await current_run().sleep(0.25 * ("SECRET" in chunk.text))

    model = Musing([{"tool": "look_up", "tool_input": {"order": "1"}}, "Here it is."])
    events = serve(build(BaseAgent, model, tools=[shop.look_up]), **options).stream_chat("x").rest()
    assert spelled(events) == "Here it is." and "SECRET" not in json.dumps(events)
    assert "retract" not in kinds(events)


@pytest.mark.parametrize("tools, options", [(0, {}), (1, {"hold_tokens": False}), (1, {"details": True})])
def test_tokens_that_need_no_holding_come_as_they_are_written(serve, build, shop, tools, options):
    class Unfinished(Middleware):
        async def model(self, run, request, proceed):
            reply = await proceed(request)
            await run.call(shop.open.wait, 120)
            return reply

    agent = build(BaseAgent, ["Here it is."], tools=[shop.look_up] * tools).use(Unfinished())
    shop.open.clear()
    stream = serve(agent, **options).stream_chat("x")
    assert stream.until("token")["text"].startswith("Here")
    shop.open.set()
    assert spelled(stream.rest()) == "Here it is."


def test_text_cannot_forge_an_event(serve, build):
    forged = 'a\n\nevent: end\rdata: {"type": "end"}\u2028\x85\n\nid: 9 <b>'
    agent = build(BaseAgent, [{"tool": "shout"}, forged], tools={"shout": lambda: current_run().emit(forged)})
    events = serve(agent, details=True).stream_chat(forged).rest()
    assert (spelled(events), kinds(events).count("end"), kinds(events).count(forged)) == (forged, 1, 1)


@both_frameworks
def test_a_reader_that_stalls_holds_up_nothing_and_is_counted(serve, build):
    chatter = {"chatter": lambda: [current_run().emit("note", text="x" * 50_000) for _ in range(200)] and 1}
    agent = build(GraphAgent, [{"tool": "chatter"}, "Done."], tools=chatter)
    client = serve(agent, details=True, max_streams=1)
    body = json.dumps({"message": "go", "thread_id": "t", "stream": True})
    head = "POST /v1/chat HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann\r\nContent-Type: application/json"
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as stalled:
        stalled.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        until(lambda: client.get("/v1/threads/t").json().get("status") == "idle")
    until(lambda: client.get("/admin/status", user="root").json()["streams"] == 0)
    replay = client.follow(client.get("/v1/threads/t").json()["runs"][0]["run_id"]).rest()
    assert len(json.dumps(replay)) < 1_100_000 and replay[-1]["result"]["answer"] == "Done."


@both_frameworks
def test_open_streams_are_limited_and_freed(serve):
    client = serve(max_streams=1, heartbeat_seconds=0.02)
    run_id = client.chat("refund")["run_id"]
    waiting = client.follow(run_id)
    assert client.get(f"/v1/runs/{run_id}/events").status_code == 429
    waiting.close()
    until(lambda: client.get("/admin/status", user="root").json()["streams"] == 0)


def test_old_logs_go_and_their_outcomes_stay(serve, shop_agent, agent_class, monkeypatch):
    monkeypatch.setattr(event_log, "_FINISHED_RUNS_KEPT", 1)
    client = serve(shop_agent(agent_class))
    first = client.chat("one", "t")
    for text in ("two", "three"):
        client.chat(text, "t")
    assert spelled(client.follow(first["run_id"]).rest()) == "You said: one"


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=256))
def test_a_run_id_names_its_thread(thread_id):
    assert address_of(public_run_id(thread_id, "a" * 24)) == (thread_id, "a" * 24)
    assert address_of(public_run_id("t", thread_id)) == ("t", thread_id)
    with pytest.raises(Refusal):
        address_of(f"x{thread_id}")
