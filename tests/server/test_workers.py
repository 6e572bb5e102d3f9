"""`snowland serve` as real processes, which are killed and shut down."""

import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.conditions import until

from .support import Client, spelled

SERVE = [sys.executable, "-m", "snowland_agent_base", "serve", "tests.server.worker:agent"]
ROOT = Path(__file__).parents[2]


@pytest.fixture
def start(tmp_path):
    """start(database, own_tokens=False) -> a client, with its worker as `.process`."""
    with ExitStack() as stack:

        def start(database, own_tokens=False):
            check = [] if own_tokens else ["--authenticate", "tests.server.support:authenticate"]
            environment = os.environ | {"DATABASE": database, "SHOP": str(tmp_path)}
            process = subprocess.Popen(
                [*SERVE, "--port", "0", *check], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            client = stack.enter_context(Client(re.search(r"http://\S+", process.stdout.readline())[0]))
            client.process = process
            return client

        yield start


@pytest.mark.real
def test_a_worker_is_killed_while_the_approval_waits(start, postgres_url, tmp_path):
    one, two = start(postgres_url), start(postgres_url)
    asked = one.stream_chat("refund", "t").rest()
    one.process.kill()
    one.process.wait()
    waiting = two.follow(asked[0]["run_id"], asked[-1]["number"])
    [approval] = two.get("/v1/approvals", user="mia").json()
    assert [two.decide(approval).status_code for _ in range(2)] == [200, 409]
    assert spelled(waiting.rest()) == "Finished refund."
    assert (tmp_path / "refunds").read_text() == "39.0\n"


@pytest.mark.real
def test_workers_are_killed_in_a_read_and_in_a_write(start, postgres_url, tmp_path):
    one, two = start(postgres_url), start(postgres_url)
    paused, key = one.chat("refund", "paying"), {"Idempotency-Key": "k"}
    with ThreadPoolExecutor() as pool:
        cut_off = [pool.submit(one.chat, "look", "reading", headers=key)]
        until((tmp_path / "looking").exists)
        cut_off.append(
            pool.submit(one.decide, paused["approvals"][0], tool_input={"order": "A", "amount": 13})
        )
        until(lambda: (tmp_path / "refunds").exists() and (tmp_path / "refunds").read_text())
        one.process.kill()
        one.process.wait()
    assert all(isinstance(request.exception(), httpx.TransportError) for request in cut_off)
    (tmp_path / "open").touch()
    assert two.chat("look", "reading", headers=key)["answer"] == "Finished look_up."
    assert [message["role"] for message in two.get("/v1/threads/reading").json()["messages"]] == [
        "user",
        "assistant",
    ]
    assert "unknown" in two.follow(paused["run_id"]).rest()[-1]["result"]["answer"]
    assert len(two.get("/admin/effects", user="root").json()) == 1
    assert (tmp_path / "refunds").read_text() == "13.0\n"


@pytest.mark.real
def test_what_one_worker_learns_another_recalls(start, postgres_url, chroma_url, monkeypatch):
    def recalled(client, user):
        events = client.stream_chat("Where is my locker?", user=user).rest()
        assert events[-1]["result"]["degraded"] == []
        return sum(event["count"] for event in events if event["type"] == "memory")

    monkeypatch.setenv("CHROMA", chroma_url)
    one, two = start(postgres_url), start(postgres_url)
    one.chat("My locker is on the third floor.", "t")
    one.process.terminate()
    assert one.process.wait(60) == 0
    assert (recalled(two, "bob"), recalled(two, "ann")) == (0, 1)
    assert len(two.chat("Thanks.", "t")["messages"]) == 4


def test_serve_prints_tokens_and_drains_its_runs(start, shop_agent, tmp_path):
    database = f"sqlite:///{tmp_path}/a.db"
    client = start(database, own_tokens=True)
    tokens = dict(re.findall(r"  (\w+) +(\S+)", "".join(client.process.stdout.readline() for _ in range(5))))
    assert client.base_url.host == "127.0.0.1" and client.get("/v1/me", user="guess").status_code == 401
    roles = {name: client.get("/v1/me", user=token).json()["roles"] for name, token in tokens.items()}
    assert roles == {
        "customer": [],
        "approver": ["approver", "staff", "supervisor"],
        "admin": ["approver", "staff", "supervisor", "admin"],
    }

    user = tokens["customer"]
    waiting = client.follow(client.chat("refund", user=user)["run_id"], user=user)
    watched, left = client.stream_chat("look", user=user), client.stream_chat("look", "left", user=user)
    watched.until("action"), left.until("action"), left.close()
    client.process.terminate()
    assert waiting.rest()[-1]["result"]["interrupted"]  # Closed, so that its client finds another worker.
    assert client.process.poll() is None
    (tmp_path / "open").touch()
    assert spelled(watched.rest()) == "Finished look_up."
    assert client.process.wait(60) == 0
    messages = shop_agent(checkpointer=database).get_state("left").values["messages"]
    assert messages[-1]["content"] == "Finished look_up."


def test_a_port_in_use_is_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*SERVE, "--port", str(taken.getsockname()[1])]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "--port" in done.stderr and "Traceback" not in done.stderr
