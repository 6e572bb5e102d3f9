"""`snowland serve` in a process of its own."""

import re
import subprocess
from contextlib import ExitStack, contextmanager

import httpx


@contextmanager
def served(*command, **options):
    """Gives a client for each token that the command prints, by the name of its user."""
    process = subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, encoding="utf-8", **options)
    with process, ExitStack() as stack:
        stack.callback(process.terminate)
        clients = {}
        for line in process.stdout:
            if link := re.match(r" +(\w+) +(http\S+)/console/#token=(\S+)", line):
                headers = {"Authorization": f"Bearer {link[3]}"}
                client = httpx.Client(base_url=link[2], headers=headers, timeout=60, trust_env=False)
                clients[link[1]] = stack.enter_context(client)
            if "admin" in clients:
                break
        assert clients, "The service did not start."
        yield clients
