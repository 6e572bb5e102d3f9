"""A scripted HTTP service on loopback, and small helpers for the tests of outside tools."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

DROP = object()


def reply(body="", status=200, **headers):
    return SimpleNamespace(body=body, status=status, headers=headers)


class Service:
    """Each request takes the next of `replies`: `reply(...)`, DROP, or a function of the request."""

    def __init__(self, host="127.0.0.1"):
        self.requests, self.replies, self.default = [], [], reply({"ok": True})
        self._http = ThreadingHTTPServer((host, 0), _Handler)
        self._http.owner = self
        self.url = f"http://{host}:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def serve(self):
        service = self.server.owner
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, body=body, peer=self.client_address
        )
        service.requests.append(request)
        answer = service.replies.pop(0) if service.replies else service.default
        answer = answer(request) if callable(answer) else answer
        self.close_connection = answer is DROP
        if answer is not DROP:
            with suppress(OSError):
                self.send(answer)

    def send(self, answer):
        body = json.dumps(answer.body) if isinstance(answer.body, dict | list) else answer.body
        body = body.encode() if isinstance(body, str) else body
        headers = {"content_length": len(body), **answer.headers}
        self.close_connection = headers["content_length"] != len(body)
        self.send_response(answer.status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *args):
        pass


@contextmanager
def dead_url():
    """A port that we hold and on which nobody listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def first(result):
    return result["steps"][0]["observation"]


def schema(*required, **properties):
    listed = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "properties": listed, "required": list(required)}
