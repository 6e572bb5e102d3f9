"""A TCP proxy on loopback whose connections can fall silent without closing, and PgBouncer."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from .conditions import until


class StallingProxy:
    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.connections = []  # Each is an event. Once it is set, nothing passes in either direction.
        self.stalls_new_ones = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._listener.close()

    def stall(self):
        for silent in list(self.connections):
            silent.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server, silent = socket.create_connection(("127.0.0.1", self._target)), threading.Event()
                if self.stalls_new_ones:
                    silent.set()
                self.connections.append(silent)
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink, silent), daemon=True).start()

    def _pump(self, source, sink, silent):
        with suppress(OSError):
            while data := source.recv(65536):
                if not silent.is_set():
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        with suppress(ValueError):
            self.connections.remove(silent)
        source.close()


@contextmanager
def pgbouncer(port):
    """The port of a PgBouncer in transaction mode, in front of the Postgres on `port`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        own = probe.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else getpass.getuser()
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={port} user=postgres\n"
            "[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {own}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 5\n"
        )
        shutil.chown(folder, user)
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        with subprocess.Popen([program, "-q", settings], user=user if os.geteuid() == 0 else None) as process:
            try:
                until(lambda: _accepts(own))
                yield own
            finally:
                process.kill()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
