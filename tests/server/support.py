"""A small shop behind real sockets, on either framework, and a client for it."""

import json
import socket
import threading
from contextlib import contextmanager

import httpx
import pytest

from snowland_agent_base.server import Principal, create_app, create_blueprint
from snowland_agent_base.testing import tool_call

ROLES = {
    "mia": ["approver"],
    "max": ["approver"],
    "sam": ["staff"],
    "sue": ["staff"],
    "root": ["admin"],
    "boss": ["admin", "approver", "staff"],
}


def authenticate(headers):
    user = headers.get("Authorization", "").removeprefix("Bearer ")
    return Principal(user, ROLES.get(user, ())) if user in (*ROLES, "ann", "bob") else None


def shopkeeper(messages):
    """A model that refunds, looks up or echoes. Whatever holds SECRET is not for customers."""
    last = messages[-1]
    if last.type == "tool":
        return "Sorry, that was declined." if "rejected" in last.content else f"Finished {last.name}."
    if "refund" in last.content:
        return {**tool_call("refund", order="SECRET-A1", amount=39), "thought": "SECRET thought"}
    if "look" in last.content:
        return {**tool_call("look_up", order="SECRET-A1"), "thought": "SECRET thought"}
    return f"You said: {last.content}"


@contextmanager
def on_uvicorn(app):
    import uvicorn

    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen(128)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def on_fastapi(agent, check, **options):
    return on_uvicorn(create_app(agent, check, **{"storage": "memory", **options}))


@contextmanager
def on_flask(agent, check, prefix=None, **options):
    import flask
    from werkzeug.serving import make_server

    app = flask.Flask(__name__)
    blueprint = create_blueprint(agent, check, **{"storage": "memory", **options})
    app.register_blueprint(blueprint, url_prefix=prefix)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        blueprint.drain()
        server.shutdown()
        server.server_close()


both_frameworks = pytest.mark.parametrize("framework", [on_fastapi, on_flask], ids=["fastapi", "flask"])


class Client(httpx.Client):
    """`client.get(path, user="mia")`; the default user is the customer ann."""

    def __init__(self, url):
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False)

    def send_as(self, method, path, body=None, user="ann", headers=None, stream=False, **options):
        headers = ({"Authorization": f"Bearer {user}"} if user else {}) | (headers or {})
        return self.send(
            self.build_request(method, path, json=body, headers=headers, **options), stream=stream
        )

    def get(self, path, **options):
        return self.send_as("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.send_as("POST", path, body, **options)

    def chat(self, message, thread_id=None, **options):
        response = self.post("/v1/chat", {"message": message, "thread_id": thread_id}, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def decide(self, approval, user="mia", **decision):
        return self.post(f"/v1/approvals/{approval['id']}", {"approved": True} | decision, user=user)

    def stream_chat(self, message, thread_id=None, **options):
        body = {"message": message, "thread_id": thread_id, "stream": True}
        return Events(self.post("/v1/chat", body, stream=True, **options))

    def listen(self, path, after=None, **options):
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        return Events(self.get(path, headers=headers, stream=True, **options))

    def follow(self, run_id, after=None, **options):
        return self.listen(f"/v1/runs/{run_id}/events", after, **options)


class Events:
    """An open event stream. Each event read is also kept in `seen`, with its `number`."""

    def __init__(self, response):
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"].startswith("text/event-stream")
        self.response, self.run_id, self.seen = response, response.headers.get("x-run-id"), []
        self.lines = response.iter_lines()

    def __iter__(self):
        fields = {}
        for line in self.lines:
            if line and not line.startswith(":"):
                name, _, fields[name] = line.partition(": ")
            elif fields:
                self.seen.append(json.loads(fields["data"]) | {"number": int(fields["id"])})
                assert fields["event"] in (self.seen[-1]["type"], "custom")
                yield self.seen[-1]
                fields = {}

    def until(self, kind):
        return next(event for event in self if event["type"] == kind)

    def rest(self):
        list(self)
        return self.seen

    def close(self):
        self.response.close()


def kinds(events):
    return [event["type"] for event in events]


def spelled(events):
    """The text that a client shows: the tokens since the last `retract`."""
    text = ""
    for event in events:
        text = (
            "" if event["type"] == "retract" else text + (event["text"] if event["type"] == "token" else "")
        )
    return text
