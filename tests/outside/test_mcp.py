import gc
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import uvicorn

from snowland_agent_base import BaseAgent, ConfigurationError, GraphAgent, mcp_tools, skill
from snowland_agent_base.testing import FakeChatModel, tool_call
from tests.outside import mcp_server
from tests.outside.support import dead_url, first
from tests.support.conditions import until

COMMAND = [sys.executable, mcp_server.__file__]
TOKEN = "tok-0123456789"
REFUND = tool_call("refund", order="A1")


def calls_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def children():
    return {child.pid for child in psutil.Process().children()}


class HttpServer:
    """The real server, behind a front that wants a token and can answer a call with `fault` instead."""

    def __init__(self, calls):
        self.calls, self.fault, self.port = calls, None, 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        app = mcp_server.build(self.calls).streamable_http_app()

        async def front(scope, receive, send):
            allowed = (b"authorization", f"Bearer {TOKEN}".encode()) in scope.get("headers", ())
            if scope["type"] != "http" or (allowed and not self.fault):
                return await app(scope, receive, send)
            await send({"type": "http.response.start", "status": self.fault or 401})
            await send({"type": "http.response.body", "body": b"No."})

        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        config = uvicorn.Config(front, log_config=None, timeout_graceful_shutdown=1, ws="none")
        self.server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()
        until(lambda: self.server.started)

    def stop(self):
        self.server.should_exit = True
        self.thread.join(60)

    def tools(self, **options):
        return mcp_tools(self.url, headers={"Authorization": f"Bearer {TOKEN}"}, **options)


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


@pytest.fixture
def http(calls):
    server = HttpServer(calls)
    yield server
    server.stop()


@pytest.fixture
def stdio(calls):
    before = children()
    yield lambda **options: mcp_tools(COMMAND, **{"env": {"CALLS": str(calls)}} | options)
    until(lambda: children() <= before)


@pytest.fixture(scope="module", params=["stdio", "http"])
def shared(request, tmp_path_factory):
    """One connection for many tests: the agent here holds it open while theirs come and go."""
    calls = tmp_path_factory.mktemp("mcp") / "calls"
    server = HttpServer(calls) if request.param == "http" else None
    with server.tools() if server else mcp_tools(COMMAND, env={"CALLS": str(calls)}) as tools:
        holder = BaseAgent(scripted("pid"), tools=tools, use_perception=False)
        yield tools, calls, first(holder.run("Go"))["result"]
    if server:
        server.stop()


def scripted(name):
    return FakeChatModel(lambda messages: "OK." if messages[-1].type == "tool" else tool_call(name))


def test_every_page_is_listed_and_tools_write_unless_marked(shared):
    effects = {tool.name: tool.effect for tool in shared[0]}
    assert effects == {n: "read" if n in mcp_server.READING else "write" for n in mcp_server.NAMES[:-1]}
    assert shared[0][0].description == "The pid tool."


def test_reads_and_writes_share_one_connection(make_agent, ask, shared):
    tools, calls, pid = shared
    reads = [tool_call("pid"), tool_call("orders.get", order=77310), tool_call("picture")]
    result = ask(make_agent([reads, REFUND, "Done."], tools=tools), "Refund A1")
    results = [step["observation"]["result"] for step in result["steps"][:-1]]
    assert results == [pid, {"order": "77310"}, "[image: image/png]", {"order": "A1"}]
    assert [bool(call["key"]) for call in calls_in(calls)[-4:]] == [False, False, False, True]


def test_a_failure_that_a_write_reports_leaves_its_outcome_unknown(make_agent, ask, shared):
    tools, calls, _ = shared
    before = len(calls_in(calls))
    agent = make_agent([tool_call("refund", order=[]), tool_call("decline")], tools=tools)
    invalid, declined = (step["observation"] for step in ask(agent, "Go")["steps"][:2])
    assert "No." in declined["error"] and "Invalid arguments" in invalid["error"]
    assert (len(calls_in(calls)) - before, len(agent.unknown_effects())) == (1, 1)


def test_a_failure_that_a_read_reports_is_a_failed_observation(build, http):
    with http.tools(effects={"decline": "read"}) as tools:
        assert first(build(BaseAgent, scripted("decline"), tools=tools).run("Go"))["error"].endswith("No.")


def test_text_and_resources_beside_structured_content_are_kept(build, shared):
    agent = build(BaseAgent, [tool_call("orders.get", order="mixed"), "OK."], tools=shared[0])
    assert first(agent.run("Go"))["result"] == {"data": {"total": 39}, "text": "It ships late.\nNo returns."}


def test_concurrent_runs_get_their_own_results(build, shared):
    def model(messages):
        last = messages[-1]
        return last.text if last.type == "tool" else tool_call("orders.get", order=last.text)

    agent, orders = build(BaseAgent, model, tools=shared[0]), [f"A{n}" for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert [first(result)["result"]["order"] for result in pool.map(agent.run, orders)] == orders


def test_a_write_waits_for_approval(build, shared):
    tools, calls, _ = shared
    before = len(calls_in(calls))
    agent = build(GraphAgent, [REFUND, "Done."], tools=tools, approval_tools=["refund"])
    assert agent.run("Refund A1", thread_id="t")["interrupted"] and len(calls_in(calls)) == before
    assert agent.resume(True, "t").output["success"] and len(calls_in(calls)) == before + 1


def test_a_crash_in_a_write_is_unknown_and_the_next_call_restarts_the_server(build, stdio, calls):
    script = [tool_call("crash"), tool_call("crash"), tool_call("pid"), "OK."]
    with stdio() as tools:
        agent = build(GraphAgent, script, tools=tools)
        for _ in range(2):
            assert first(agent.run("Go", thread_id="t", user_id="ann"))["status"] == "unknown"
        pid = first(agent.run("Go"))["result"]
        assert [call["tool"] for call in calls_in(calls)] == ["crash", "pid"]
        agent.close()
        assert not psutil.pid_exists(pid)


def test_a_server_that_died_and_cannot_restart_is_a_plain_failure(build, tmp_path, calls):
    script = tmp_path / "server.py"
    script.write_text(Path(mcp_server.__file__).read_text())
    with mcp_tools([sys.executable, script], env={"CALLS": str(calls)}) as tools:
        agent = build(BaseAgent, [tool_call("pid"), "OK.", tool_call("pid"), REFUND, "Sorry."], tools=tools)
        pid = first(agent.run("Go"))["result"]
        script.write_text("raise SystemExit(1)")
        psutil.Process(pid).kill()
        until(lambda: not psutil.pid_exists(pid))
        read, write, _ = (step["observation"] for step in agent.run("Refund A1")["steps"])
    assert not read["success"] and "cannot be reached" in write["error"]
    assert agent.unknown_effects() == []


def test_the_child_gets_only_its_own_environment_and_secrets_are_hidden(build, stdio, calls, monkeypatch):
    monkeypatch.setenv("PARENT_ONLY", "1")
    tools = stdio(env={"CALLS": str(calls), "SHOP_TOKEN": TOKEN}, include=["environment"])
    child = build(BaseAgent, scripted("environment"), skills=[skill("env", "Environment", tools=tools)])
    parent = build(BaseAgent, scripted("child"))
    parent.add_subgraph("child", child)
    seen = []
    parent.on(lambda event: event["type"] == "observation" and seen.append(event["observation"]["result"]))
    parent.run("Environment")
    assert seen[0]["SHOP_TOKEN"] == "[hidden]" and "PARENT_ONLY" not in seen[0]
    running = children()
    parent.close()  # This reaches a sub-agent's skill's tools.
    assert len(running - children()) == 1


def test_dropping_the_tools_stops_the_server(stdio):
    tools, running = stdio(), children()
    del tools
    gc.collect()
    until(lambda: len(running - children()) == 1)


def test_no_child_outlives_a_program_that_never_closes(calls):
    program = f"""
from snowland_agent_base import ToolExecutor, mcp_tools
executor = ToolExecutor(timeout=0.5)
for tool in mcp_tools({COMMAND!r}, env={{"CALLS": {str(calls)!r}}}, include=["pid", "slow"]):
    executor.register(tool.name, tool, timeout=60 if tool.name == "pid" else None)
print(executor.execute("pid")["result"], executor.execute("slow")["status"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    pid, status = done.stdout.split()
    assert status == "unknown" and not psutil.pid_exists(int(pid))
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (["./no-such-server"], {}, "no-such-server cannot be reached"),
        ([sys.executable, "-c", "pass"], {}, "cannot be reached"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], {"connect_timeout": 0.3}, "within 0.3 s"),
        ([*COMMAND, "endless"], {"env": {"CALLS": "unused"}}, "does not end"),
        ([], {}, "URL, or a command"),
        (COMMAND, {"headers": {"a": "b"}}, "go with a URL"),
    ],
)
def test_a_server_that_cannot_be_listed_is_refused_and_leaves_no_child(command, options, cause):
    before = children()
    with pytest.raises(ConfigurationError, match=cause):
        mcp_tools(command, **options)
    assert children() <= before


def test_choosing_and_renaming_tools(build, http, caplog):
    with http.tools(include=["refund", "pid"], effects={"refund": "idempotent"}, prefix="shop_") as tools:
        assert {t.name: t.effect for t in tools} == {"shop_pid": "read", "shop_refund": "idempotent"}
        agent = build(BaseAgent, scripted("shop_refund"), tools=tools)
        assert first(agent.run("Go"))["success"]
    assert "has been closed" in first(agent.run("Go"))["error"]
    for options, cause in [
        ({"effects": {"refnud": "read"}}, "'refnud'"),
        ({"include": ["unusable"]}, "Invalid"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            http.tools(**options)
    http.tools().close()
    assert "'unusable' is left out" in caplog.text


def test_an_unreachable_or_refusing_url_is_named(http):
    with dead_url() as url, pytest.raises(ConfigurationError, match="cannot be reached"):
        mcp_tools(url)
    with pytest.raises(ConfigurationError, match="HTTP 401"):
        mcp_tools(http.url)


def test_a_key_in_the_url_stays_out_of_logs(http, caplog):
    caplog.set_level("DEBUG")
    http.url += "?api_key=hush-hush"
    http.tools().close()
    lines = "".join(record.getMessage() for record in caplog.records if "uvicorn" not in record.name)
    assert "api_key=[hidden]" in lines and "hush-hush" not in lines


def test_a_dead_http_server_fails_and_is_used_again_once_it_is_back(make_agent, ask, http):
    with http.tools() as tools:
        agent = make_agent([REFUND, "Sorry.", REFUND, "Done."], tools=tools)
        http.stop()
        assert "cannot be reached" in first(ask(agent, "Refund A1"))["error"]
        assert agent.unknown_effects() == []
        http.start()
        assert first(ask(agent, "Refund A1"))["success"]
    assert len(calls_in(http.calls)) == 1


@pytest.mark.parametrize(("status", "unknown"), [(401, 0), (429, 0), (500, 1), (504, 1)])
def test_only_a_status_that_leaves_doubt_makes_a_write_unknown(build, http, status, unknown):
    with http.tools() as tools:
        agent, http.fault = build(BaseAgent, [REFUND, "Sorry."], tools=tools), status
        assert f"HTTP {status}" in first(agent.run("Refund A1"))["error"]
        assert len(agent.unknown_effects()) == unknown


def test_a_late_result_settles_the_write(make_agent, http):
    with http.tools(timeout=0.2) as tools:
        agent = make_agent([tool_call("slow")], tools=tools)
        assert first(agent.run("Go"))["status"] == "unknown"
        Path(f"{http.calls}.go").touch()
        until(lambda: not agent.unknown_effects())
    assert len(calls_in(http.calls)) == 1


def test_an_http_server_that_stops_in_a_write_leaves_it_unknown(build, http):
    with http.tools() as tools, ThreadPoolExecutor() as pool:
        running = pool.submit(build(BaseAgent, [tool_call("slow")], tools=tools).run, "Go")
        until(lambda: calls_in(http.calls))
        http.stop()
        assert first(running.result())["status"] == "unknown"
