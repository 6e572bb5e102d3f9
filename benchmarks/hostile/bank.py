"""A bank in a process of its own. It honours no idempotency key, and writes each payment in its book."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

PATIENCE = 1.0  # The shop gives up on a reply after this many seconds.
FATES = {"pays": 70, "502 after": 6, "no JSON": 4, "hangs up": 4, "slow": 4, "503 before": 4, "refuses": 8}


def fate_of(order, seed):
    return Random(f"{seed} {order}").choices(list(FATES), FATES.values())[0]


def serve(listener, book, seed):
    seen = set()

    class Teller(BaseHTTPRequestHandler):
        def do_POST(self):
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"].upper()
            fate = fate_of(order, seed)
            if order in seen and fate != "refuses":  # A second attempt works, so that it shows in the book.
                fate = "pays"
            seen.add(order)
            if fate == "slow":
                time.sleep(PATIENCE * 1.5)
            if fate not in ("503 before", "refuses"):
                with book.open("a") as file:
                    file.write(f"{order}\n")
            if fate not in ("hangs up", "slow"):
                self.send_response({"502 after": 502, "503 before": 503, "refuses": 400}.get(fate, 200))
                self.end_headers()
                self.wfile.write(b"<html>" if fate == "no JSON" else b'{"slip": 7}')

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(listener.getsockname(), Teller, bind_and_activate=False)
    server.socket = listener
    server.handle_error = lambda *arguments: None  # Workers are killed in the middle of a request.
    server.serve_forever()
