"""The stored event log, and the runs that it lets any worker reach."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from snowland_agent_base import BaseAgent, GraphAgent, Tool, current_run
from snowland_agent_base.testing import tool_call
from tests.support.conditions import until
from tests.support.faults import intercept

STOPPED = "Stopped. Pay: withdrawn, so not done."


class Killed(BaseException):
    pass


def model(messages):
    last = messages[-1]
    if last.type == "tool":
        return "Finished."
    return (
        tool_call(last.content, order="A1") if last.content in ("pay", "look") else f"Heard {last.content}."
    )


@pytest.fixture
def paid():
    return []


@pytest.fixture
def gate():
    """While it is cleared, a look-up hangs."""
    gate = threading.Event()
    gate.reached = threading.Event()
    gate.set()
    yield gate
    gate.set()


@pytest.fixture
def worker(build, database_url, paid, gate):
    def worker(replies=model, **options):
        tools = [
            Tool("pay", lambda order: paid.append(order) or "paid", effect="write"),
            Tool("look", lambda order: gate.reached.set() or gate.wait(30), effect="read"),
        ]
        return build(GraphAgent, replies, tools=tools, checkpointer=database_url, **options)

    return worker


def stored(agent, **scope):
    return agent.events.after(**scope).events


def kinds(events):
    return [event["type"] for event in events if event["type"] not in ("model", "token")]


def dying(agent, at):
    """After its `at`-th lasting write the agent stores nothing more, as after a SIGKILL."""
    writes = []

    def before(write):
        if len(writes) >= at:
            raise Killed

    def after(write):
        writes.append(write)
        before(write)

    insert = agent.ledger.events.insert
    release = agent.ledger.leases.release
    agent.ledger.events.insert = lambda *args, **how: len(writes) >= at or insert(*args, **how)
    agent.ledger.leases.release = lambda lease, **how: release(lease, unfinished=True)
    return intercept(agent, before, after)


def test_a_turn_is_stored_without_tokens_or_the_conversation(worker):
    agent = worker()
    agent.run("hello", thread_id="t", user_id="ann")
    agent.stream_events("look", thread_id="u", user_id="bob").output  # noqa: B018
    other = worker()
    assert kinds(stored(other, user_id="ann")) == ["start", "message", "answer", "end"]
    events = stored(other, thread_id="u")
    assert kinds(events) == ["start", "message", "action", "observation", "answer", "end"]
    assert "token" not in [event["type"] for event in events]
    assert (events[-1]["result"]["answer"], events[-1]["result"]["messages"]) == ("Finished.", [])
    everything = stored(other)
    for index, event in enumerate(everything):
        assert other.events.after(event["cursor"]).events == everything[index + 1 :]
    assert [event["text"] for event in stored(other, types=["answer"])] == ["Heard hello.", "Finished."]
    other.delete_thread("t")
    assert {event["thread_id"] for event in stored(other)} == {"u"}


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("at", range(1, 6))
def test_a_kill_neither_loses_an_event_nor_repeats_one(worker, at, gated):
    options = {"approval_tools": ["pay"] * gated}
    with suppress(Killed):
        dying(worker(**options), at).run("pay", thread_id="t")
    heir = worker(**options)
    heir.recover()
    heir.recover()
    events = stored(heir)
    counts = Counter(kinds(events))
    assert counts["message"] == counts["approval" if gated else "answer"] == counts["end"] == 1
    assert len(heir.pending_approvals()) == gated
    numbers = [event["sequence"] for event in events]
    assert numbers == sorted(set(numbers))
    assert heir.runs.get("t", events[0]["run_id"])["status"] == ("waiting" if gated else "done")


def test_a_decision_is_stored_once_though_its_run_dies_after_telling_of_it(worker):
    heir = worker(approval_tools=["pay"])
    heir.run("pay", thread_id="t")

    def die_once_it_is_told(messages):
        until(lambda: stored(heir, types="decision"))
        raise Killed

    with suppress(Killed):
        worker(die_once_it_is_told, approval_tools=["pay"]).resume(False, "t")
    assert len(heir.recover()) == 1
    assert len(stored(heir, types="decision")) == len(stored(heir, types="answer")) == 1


def test_a_run_id_runs_once_however_many_messages_come_between(make_agent, paid):
    agent = make_agent(model, tools=[Tool("pay", lambda order: paid.append(order), effect="write")])
    assert agent.runs.start("pay", thread_id="t", run_id="r").outcome.result(30)["success"]
    for number in range(12):
        agent.run(f"message {number}", thread_id="t")
    assert agent.runs.start("pay", thread_id="t", run_id="r").outcome.result(30) is None
    result = agent.runs.get("t", "r")["result"]
    assert (paid, result["answer"], len(result["messages"])) == (["A1"], "Finished.", 3)


async def test_a_run_is_followed_here_with_its_tokens_and_elsewhere_without(worker, gate):
    here = worker()
    gate.clear()
    run = here.runs.start("look", thread_id="t")
    heard = []
    async for event in here.runs.follow("t", run.run_id):
        heard.append(event)
        gate.set()
    elsewhere = list(worker().runs.follow("t", run.run_id))
    assert "".join(event["text"] for event in heard if event["type"] == "token") == "Finished."
    assert [e["sequence"] for e in elsewhere] == [e["sequence"] for e in heard if e["type"] != "token"]
    assert elsewhere[-1]["result"] == heard[-1]["result"]


def test_a_follower_hears_another_worker(worker):
    follower = worker().events.follow(user_id="ann", types=["answer", "note"])
    assert follower.read(0) == []
    other = worker()
    other.run("hi", user_id="bob")
    other.run("there", user_id="ann")
    assert [event["text"] for event in follower.read(30)] == ["Heard there."]
    for _ in range(2):
        other.events.publish("note", "t", user_id="ann", key="once", text="Noted.")
    assert [event["text"] for event in follower.read(30)] == ["Noted."]
    assert follower.read(0) == []


def test_readers_skip_nothing_while_many_write(worker):
    agent = worker()
    follower = agent.events.follow()

    def write(name):
        for number in range(40):
            agent.events.publish("note", name, count=number)

    writers = [threading.Thread(target=write, args=(str(name),)) for name in range(6)]
    for writer in writers:
        writer.start()
    cursor = 0
    seen = []
    while any(writer.is_alive() for writer in writers) or len(seen) < 240:
        events, moved = agent.events.after(cursor)
        seen += events
        if moved == cursor and not any(writer.is_alive() for writer in writers):
            break
        cursor = moved
    seen += agent.events.after(cursor).events
    assert len(seen) == 240 and follower.read(1)


@pytest.mark.parametrize("command", ["abort", "steer"])
def test_another_worker_stops_a_write(worker, gate, paid, command):
    here = worker([[tool_call("look", order="A1"), tool_call("pay", order="A1")], "As you wish."])
    there = worker()
    gate.clear()
    run = here.runs.start("go", thread_id="t")
    next(event for event in there.events.follow(0) if event["type"] == "action")
    arguments = ["Do not pay."] * (command == "steer")
    assert getattr(there.runs, command)("t", run.run_id, *arguments)
    gate.set()
    assert run.outcome.result(30)["answer"] == (STOPPED if command == "abort" else "As you wish.")
    assert not paid and not there.runs.abort("t", run.run_id)


@pytest.mark.parametrize("at", [1, 2])
@pytest.mark.parametrize("command", ["abort", "steer"])
def test_a_command_outlives_the_worker(worker, paid, command, at):
    run = dying(worker(), at).runs.start("pay", thread_id="t")
    assert isinstance(run.outcome.exception(30), Killed)
    arguments = ["wait"] * (command == "steer")
    assert getattr(worker().runs, command)("t", run.run_id, *arguments)
    heir = worker()
    [result] = heir.recover()
    assert result["answer"].startswith("Stopped." if command == "abort" else "Heard wait.") and paid == []
    assert heir.recover() == [] and heir.run("hi", thread_id="t")["answer"] == "Heard hi."
    said = [message["content"] for message in heir.read_thread("t")["messages"]]
    assert said.count("wait") == (command == "steer")


def aborted_in_its_look_up(there, gate, go_on):
    """The result of `go_on`, which must end while the look-up of the run "r" still hangs."""
    gate.clear()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(go_on)
        assert gate.reached.wait(30)
        assert there.runs.abort("t", "r")
        try:
            return outcome.result(20)
        finally:
            gate.set()


def test_an_abort_ends_the_wait_of_a_run_that_was_approved(worker, gate, paid):
    here = worker([tool_call("pay", order="A1"), tool_call("look", order="A1")], approval_tools=["pay"])
    here.runs.start("go", thread_id="t", run_id="r").outcome.result(30)
    result = aborted_in_its_look_up(worker(), gate, lambda: here.resume(True, "t").output)
    assert (result["answer"], paid) == ("Stopped. Pay: done.", ["A1"])


def test_an_abort_ends_the_wait_of_a_run_that_was_recovered(worker, gate):
    run = dying(worker(), 1).runs.start("look", thread_id="t", run_id="r")
    assert isinstance(run.outcome.exception(30), Killed)
    gate.reached.clear()
    [result] = aborted_in_its_look_up(worker(), gate, worker().recover)
    assert result["answer"] == "Stopped."


def test_an_abort_is_heard_in_the_last_moment_before_a_claim(worker, paid):
    there = worker()
    saves = []

    def after(write):
        saves.append(write)
        if len(saves) == 2:  # The first stores the message, and the second the call.
            assert there.runs.abort("t", "r")

    result = intercept(worker(), after=after).runs.start("pay", thread_id="t", run_id="r").outcome.result(30)
    assert (result["success"], paid, [write["status"] for write in result["writes"]]) == (
        False,
        [],
        ["withdrawn"],
    )


def test_a_streams_own_steering_stops_a_write_too(make_agent, watch, paid):
    agent = make_agent(model, tools=[Tool("pay", lambda order: paid.append(order), effect="write")])
    said = ["wait"]
    _, result = watch(
        agent, "pay", lambda stream, e: e["type"] == "model" and said and stream.steer(said.pop())
    )
    assert (result["answer"], paid) == ("Heard wait.", [])


def test_steering_that_comes_too_late_is_a_turn_of_its_own(make_agent):
    agent = make_agent(model)
    runs = agent.runs
    agent.on(
        lambda e: e.get("text") == "Heard one." and e["type"] == "answer" and runs.steer("t", "r", "two")
    )
    runs.start("one", thread_id="t", run_id="r").outcome.result(30)
    until(lambda: agent.read_thread("t")["messages"][-1]["content"] == "Heard two.")


def test_a_queued_run_can_be_aborted(make_agent, gate):
    agent = make_agent(model, tools=[Tool("look", lambda order: gate.wait(30), effect="read")])
    gate.clear()
    first = agent.runs.start("look", thread_id="t")
    next(iter(agent.runs.follow("t", first.run_id)))
    second = agent.runs.start("hi", thread_id="t")
    assert agent.runs.abort("t", second.run_id)
    assert list(agent.runs.follow("t", second.run_id))[-1]["result"]["answer"] == "Stopped."
    assert agent.read_thread("t")["status"] == "running"


def test_a_base_agent_keeps_no_events_until_asked(build):
    agent = build(BaseAgent, model)
    agent.run("before")
    assert stored(agent) == []
    agent.run("after")
    assert [event["text"] for event in stored(agent, types="message")] == ["after"]


def test_odd_and_endless_custom_events_do_no_harm(worker):
    def chatter():
        current_run().emit("note", at_noon=time.gmtime(0), odd={"\ud800", float("nan")}, text="\0")
        for _ in range(200):
            current_run().emit("note", text="x" * 50_000)

    agent = worker([tool_call("chatter"), "Done."])
    agent.register_tool(chatter)
    assert agent.run("go")["answer"] == "Done."
    assert 1 < len(stored(agent, types="note")) < 25 and len(stored(agent, types="end")) == 1
