"""What the replay found in the service, without the kills."""

import asyncio
import threading

import pytest

from snowland_agent_base import GraphAgent, LedgerError, Middleware
from tests.server.support import Client, Events, authenticate, on_flask, shopkeeper
from tests.support.faults import Fault, intercept


def test_a_run_that_is_being_recovered_no_longer_waits_for_its_given_approval(build, tmp_path):
    recovering, go_on = threading.Event(), threading.Event()

    class Hold(Middleware):
        async def model(self, run, request, proceed):
            recovering.set()
            await asyncio.to_thread(go_on.wait, 120)
            return await proceed(request)

    class Crash(Middleware):
        async def model(self, run, request, proceed):
            raise RuntimeError("This worker stops here.")

    options = {
        "tools": {"refund": lambda order, amount: "Refunded."},
        "approval_tools": ["refund"],
        "checkpointer": f"sqlite:///{tmp_path}/agent.db",
    }
    served, other = build(GraphAgent, shopkeeper, **options), build(GraphAgent, **options)
    with on_flask(served, authenticate, recover_seconds=0.05) as url, Client(url) as client:
        run_id = client.chat("A refund, please", "t")["run_id"]
        served.use(Hold())
        with pytest.raises(RuntimeError):
            other.use(Crash()).resume(True, "t")
        try:
            assert recovering.wait(120)
            assert client.get(f"/v1/runs/{run_id}").json()["status"] == "running"
        finally:
            go_on.set()


@pytest.mark.parametrize("step", ["request", "vote"])
def test_a_resent_message_leaves_its_dead_run_to_be_recovered(build, tmp_path, step):
    """The run stops with its turn stored as paused, and the ledger one step behind or ahead of that."""
    fault = Fault(step, LedgerError("This worker stops here."))
    tools = {"refund": lambda order, amount: "Refunded."}
    storage = f"sqlite:///{tmp_path}/agent.db"
    agent = build(GraphAgent, shopkeeper, tools=tools, approval_tools=["refund"], checkpointer=storage)
    body, key = {"message": "A refund, please", "thread_id": "t"}, {"Idempotency-Key": "1"}
    with on_flask(agent, authenticate, recover_seconds=None) as url, Client(url) as client:
        intercept(agent, **{"before" if step == "request" else "after": fault})
        first = client.post("/v1/chat", body, headers=key)
        if step == "vote":
            client.decide(first.json()["approvals"][0])
        fault.armed = False
    with (
        on_flask(agent, authenticate, recover_seconds=None, heartbeat_seconds=0.05) as url,
        Client(url) as client,
    ):
        resent = Events(client.post("/v1/chat", body | {"stream": True}, headers=key, stream=True))
        result = resent.until("end")["result"]  # With no sweep, the resent request itself must recover it.
        assert result["answer"] == (None if step == "request" else "Finished refund.")
        assert len(agent.pending_approvals()) == (step == "request") and agent.recover() == []
