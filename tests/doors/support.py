"""Small real files, and a loopback server that records what it is sent."""

import base64
import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from PIL import Image

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"


def image(color="red", kind="PNG"):
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8), color).save(buffer, kind)
    return buffer.getvalue()


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def images_in(request):
    """The bytes, or the address, of each image in the messages that a model was sent."""
    blocks = [block for message in request if isinstance(message.content, list) for block in message.content]
    return [b.get("url") or base64.b64decode(b["base64"]) for b in blocks if b["type"] == "image"]


class Received(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


@contextmanager
def recording_server(reply=lambda request: (200, b"{}")):
    """Gives its URL and the list of requests so far."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            requests.append(Received(self.command, self.path, headers, body))
            status, content = reply(requests[-1])
            self.send_response(status)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()
