"""The shipped example under the real `langgraph dev`, driven by `langgraph_sdk`.

The server needs older releases of gRPC and OpenTelemetry than we test with, so `make test-real` gives it an
environment of its own, and names its command in `LANGGRAPH_COMMAND`.
"""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest
from langgraph_sdk import get_sync_client

from tests.support.conditions import until
from tests.support.model_server import ModelServer, call

pytestmark = pytest.mark.real
ROOT = Path(__file__).parents[2]
QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "DO_NOT_TRACK": "1",
}


PARENT = """
from langgraph.graph import START, MessagesState, StateGraph
from shop_graph import refund_order
from snowland_agent_base import GraphAgent, build_llm

agent = GraphAgent(build_llm(), tools=[refund_order], approval_tools=["refund_order"], use_perception=False)
graph = StateGraph(MessagesState).add_node("shop", agent.build()).add_edge(START, "shop").compile()
"""


def clerk(body):
    last = body["messages"][-1]
    if last["role"] == "user" and "Refund" in last["content"]:
        return call("refund_order", order_id="A1001", amount=39)
    return "That is all settled." if last["role"] == "tool" else "Hello there, how can I help?"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    command = Path(os.environ.get("LANGGRAPH_COMMAND", ROOT / ".venv-langgraph/bin/langgraph")).absolute()
    folder = shutil.copytree(ROOT / "examples/langgraph_dev", tmp_path_factory.mktemp("dev") / "project")
    (folder / "parent.py").write_text(PARENT)
    project = json.loads((folder / "langgraph.json").read_text())
    project["graphs"]["parent"] = "./parent.py:graph"
    (folder / "langgraph.json").write_text(json.dumps(project))
    log = folder.parent / "server.log"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with ModelServer(default=clerk) as model, log.open("w") as output:
        # Nothing is inherited, so no key of the developer's can switch tracing or a licence check on.
        environment = QUIET | {"PATH": os.defpath, "HOME": str(folder), "PYTHONPATH": str(ROOT)}
        environment |= {"SNOWLAND_MODEL": "qwen-plus", "SNOWLAND_BASE_URL": model.url}
        arguments = ["dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
        server = psutil.Popen(
            [command, *arguments], cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT
        )

        def is_up():
            assert server.poll() is None, log.read_text()
            try:
                return httpx.get(f"{url}/ok", trust_env=False).is_success
            except httpx.TransportError:
                return False

        try:
            until(is_up, 150)
            with get_sync_client(url=url, api_key=None) as client:
                yield client
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()
            server.wait()


def says(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_it_is_described_and_drawn(client):
    [assistant] = client.assistants.search(graph_id="shop")
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    assert set(schemas["input_schema"]["properties"]) == {"input", "messages"}
    assert "answer" in schemas["output_schema"]["properties"]
    drawn = {node["id"] for node in client.assistants.get_graph(assistant["assistant_id"])["nodes"]}
    assert {f"converse:{step}" for step in ("perceive", "decide", "approve", "act", "respond")} <= drawn


def test_a_streamed_conversation_with_an_approval_and_a_replay(client):
    thread = client.threads.create()["thread_id"]
    modes = ["messages-tuple", "updates", "debug"]
    parts = list(client.runs.stream(thread, "shop", input=says("Hi"), stream_mode=modes))
    tokens = [part.data[0]["content"] for part in parts if part.event == "messages"]
    assert "".join(tokens) == "Hello there, how can I help?"

    [waiting] = client.runs.wait(thread, "shop", input=says("Refund A1001"))["__interrupt__"]
    assert waiting["value"]["action_requests"][0]["name"] == "refund_order"
    state = client.runs.wait(thread, "shop", command={"resume": {"decisions": [{"type": "approve"}]}})
    assert [each["type"] for each in state["messages"]] == ["human", "ai", "human", "ai", "tool", "ai"]
    assert [each["status"] for each in state["writes"]] == ["done"]

    before = next(each for each in client.threads.get_history(thread) if each["next"] == ["converse"])
    replayed = client.runs.wait(thread, "shop", checkpoint=before["checkpoint"])
    assert replayed["messages"] == state["messages"] and replayed["writes"] == []
    assert client.runs.wait(thread, "shop", input={"input": "Thanks"})["answer"].startswith("Hello")


def test_an_agent_in_memory_inside_a_served_graph(client):
    thread = client.threads.create()["thread_id"]
    assert client.runs.wait(thread, "parent", input=says("Refund A1001"))["__interrupt__"]
    assert client.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["next"] == ["wait"]
    state = client.runs.wait(thread, "parent", command={"resume": True})
    assert [each["type"] for each in state["messages"]] == ["human", "ai", "tool", "ai"]
