"""A real Chroma server on loopback."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2

from .conditions import until


@contextmanager
def chroma_server(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", folder, "--host", "127.0.0.1"]
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL, cwd=folder) as process:

        def is_up():
            assert process.poll() is None, "Chroma did not start."
            try:
                return httpx2.get(f"{url}/api/v2/heartbeat", trust_env=False, verify=False)
            except httpx2.TransportError:
                return False

        try:
            until(is_up)
            yield url
        finally:
            process.kill()
