"""What the replay found in the service, without the kills."""

import threading

import pytest

from snowland_agent_base import GraphAgent, Middleware
from tests.server.support import Client, authenticate, on_flask, shopkeeper


def test_a_run_that_is_being_recovered_no_longer_waits_for_its_given_approval(build, tmp_path):
    recovering, go_on = threading.Event(), threading.Event()

    def hold_at_the_start(event):
        if event["type"] == "start":
            recovering.set()
            go_on.wait(120)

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
        served.on(hold_at_the_start)
        with pytest.raises(RuntimeError):
            other.use(Crash()).resume(True, "t")
        try:
            assert recovering.wait(120)
            assert client.get(f"/v1/runs/{run_id}").json()["status"] == "running"
        finally:
            go_on.set()
