"""A run that is taken over in the moment after its request has freed the thread, or joined halfway."""

import pytest

from snowland_agent_base import GraphAgent, Middleware, Tool, current_run
from snowland_agent_base.core import waiting
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until

from .support import kinds, spelled


class Lingering(GraphAgent):
    """A request that has freed its thread waits, as on a busy machine, until another run has had it."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        store, ends = self.wiring.store, []
        open_thread = store.open
        self.on(lambda event: event["type"] == "end" and ends.append(event))

        async def open_and_linger(opening):
            session = await open_thread(opening)
            close = session.close

            async def close_and_linger(**how):
                await close(**how)
                await waiting.call(until, lambda: len(ends) >= 2)

            session.close = close if ends else close_and_linger
            return session

        store.open = open_and_linger


class FailsOnce(Middleware):
    failures = 1

    async def model(self, run, request, proceed):
        reply = await proceed(request)
        self.failures -= 1
        if self.failures == 0:
            raise RuntimeError("Down.")
        return reply


def landmarks(events):
    return [kind for kind in kinds(events) if kind in ("start", "approval", "decision", "answer", "end")]


@pytest.mark.parametrize("kind", [GraphAgent, Lingering])
def test_a_continued_run_takes_back_the_tokens_of_its_first_try(serve, build, kind):
    client = serve(build(kind, ["First.", "Second."]).use(FailsOnce()), recover_seconds=0.01)
    first = client.stream_chat("hi").rest()
    assert landmarks(first) == ["start", "end"] and first[-1]["result"] is None
    run_id = first[0]["run_id"]
    until(lambda: client.get(f"/v1/runs/{run_id}").json()["status"] == "done")
    whole = client.follow(run_id).rest()
    assert spelled(whole) == spelled(first + client.follow(run_id, first[-1]["number"]).rest()) == "Second."
    assert landmarks(whole) == ["start", "end", "start", "answer", "end"]


def test_a_request_is_told_of_its_own_failure_though_the_run_has_gone_on(serve, build):
    client = serve(build(Lingering, ["First.", "Second."]).use(FailsOnce()), recover_seconds=0.01)
    assert client.post("/v1/chat", {"message": "hi", "thread_id": "t"}).status_code == 500
    assert client.get("/v1/threads/t").json()["messages"][-1]["content"] == "Second."


def test_a_prompt_decision_comes_after_the_pause(serve, shop_agent, shop):
    client = serve(shop_agent(Lingering))
    asked = client.stream_chat("refund")
    approval = asked.until("approval")["approval"]
    until(lambda: client.get("/v1/approvals", user="mia").json())
    assert client.decide(approval).status_code == 200
    assert landmarks(asked.rest()) == ["start", "approval", "end"] and asked.seen[-1]["result"]["interrupted"]
    whole = client.follow(asked.run_id).rest()
    assert landmarks(whole) == ["start", "approval", "end", "decision", "answer", "end"]
    assert (spelled(whole), shop.refunds) == ("Finished refund.", [39])


def test_stray_tokens_are_taken_back_before_the_answer(serve, build):
    tool = Tool("look", lambda: current_run().emit("token", text="Stray."), effect="read")
    client = serve(build(GraphAgent, [tool_call("look"), "Done."], tools=[tool]))
    assert spelled(client.stream_chat("hi").rest()) == "Done."


def test_a_tool_that_outlives_its_run_does_not_reopen_it(serve, build):
    runs = []
    tool = Tool("look", lambda: runs.append(current_run()), effect="read")
    client = serve(build(GraphAgent, [tool_call("look"), "Done."], tools=[tool]), details=True)
    stream = client.stream_chat("hi")
    events = stream.rest()
    runs[0].emit("progress", note="late")
    assert client.follow(stream.run_id).rest() == events
