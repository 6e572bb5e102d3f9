"""Two workers on one database, behind a balancer whose connections can be cut or fall silent."""

import itertools
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.server.support import Client


class Balancer:
    def __init__(self):
        self.ports = []
        self.is_down = False
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._open = set()
        self._streams = set()
        self._silent = set()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.close()
        self.cut()

    def cut(self):
        """Close every connection, and refuse new ones while `is_down`."""
        self.is_down = True
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def silence_streams(self):
        """The open event streams pass nothing more, and do not close."""
        self._silent |= self._streams

    def _accept(self):
        for turn in itertools.count():
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                if self.is_down:
                    raise ConnectionRefusedError
                server = socket.create_connection(("127.0.0.1", self.ports[turn % len(self.ports)]))
            except OSError:
                client.close()
                continue
            for source, sink in ((client, server), (server, client)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._open.add(source)
                threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if data.startswith(b"GET /v1/events"):
                    self._streams.add(sink)
                if source not in self._silent:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        self._open.discard(source)
        self._streams.discard(source)
        source.close()


class Site:
    def __init__(self, database, folder, origin):
        self.folder = folder
        self.balancer = Balancer()
        self.url = self.balancer.url
        self._environment = os.environ | {"DATABASE": database, "SHOP": str(folder), "ORIGIN": origin}
        self._workers = []
        self._start()

    def _start(self):
        command = [sys.executable, "-m", "tests.browser.worker"]
        options = {"cwd": Path(__file__).parents[2], "env": self._environment, "stdout": subprocess.PIPE}
        self._workers = [subprocess.Popen(command, **options) for _ in range(2)]
        self.balancer.ports = [int(worker.stdout.readline()) for worker in self._workers]
        #: It goes past the balancer, so it works while the browsers are cut off.
        self.client = Client(f"http://127.0.0.1:{self.balancer.ports[0]}")

    def _kill(self):
        self.client.close()
        for worker in self._workers:
            with worker:
                worker.kill()

    def restart(self):
        self._kill()
        self._start()

    def close(self):
        self.balancer.close()
        self._kill()

    def ask(self, message, user, thread_id=None):
        """The approval that a message leads to."""
        return self.client.chat(message, thread_id, user=user)["approvals"][0]

    def approve(self, user, by="mia"):
        """Approve this customer's oldest request."""
        approval = self.client.get(f"/v1/approvals?user_id={user}", user=by).json()[0]
        assert self.client.decide(approval, by).status_code == 200

    def paid(self, order):
        path = self.folder / "paid"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.split()[1] for line in lines if line.split()[0] == order]
