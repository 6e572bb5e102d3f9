"""`snowland serve`: an agent as an HTTP service, with its console."""

import gc
import logging
import secrets
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..core.errors import ConfigurationError, require
from .support import load_object, project_agent

if TYPE_CHECKING:
    from ..agent import BaseAgent
    from ..server import Principal

DEMO = "snowland_agent_base.demo:build_served_agent"
_ROLES = {
    "customer": (),
    "approver": ("approver", "staff", "supervisor"),
    "admin": ("approver", "staff", "supervisor", "admin"),
}


class _Tokens:
    """One bearer token for each kind of user, good until the process ends."""

    def __init__(self) -> None:
        self.by_user = {user_id: secrets.token_urlsafe(24) for user_id in _ROLES}

    async def authenticate(self, headers: Mapping[str, str]) -> "Principal | None":
        from ..server import Principal

        scheme, _, given = headers.get("authorization", "").partition(" ")
        for user_id, token in self.by_user.items():
            if scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode()):
                return Principal(user_id, _ROLES[user_id])
        return None


def command(
    target: Annotated[
        str | None,
        typer.Argument(help="The agent, as module:name.", show_default="this project's, or the demo shop"),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    authenticate: Annotated[
        str | None, typer.Option(help="Your authenticate(headers), as module:name, in place of tokens.")
    ] = None,
    details: Annotated[
        bool, typer.Option(help="Show customers tool arguments, results and thoughts.")
    ] = False,
    hold_tokens: Annotated[
        bool | None,
        typer.Option(
            help="Keep a reply back until it is the answer, so that no thought before a tool call shows.",
            show_default="while tools are on offer",
        ),
    ] = None,
    debug: Annotated[bool, typer.Option(help="Put the cause of internal errors in responses.")] = False,
    storage: Annotated[
        Literal["memory"] | None,
        typer.Option(help="Serve an agent that can write although a restart forgets what it has paid."),
    ] = None,
    origin: Annotated[
        list[str] | None, typer.Option(help="A site whose pages may call the service. Repeat it for more.")
    ] = None,
    max_runs: Annotated[
        int, typer.Option(min=1, help="Runs at once, beyond which the answer is 429.")
    ] = 1000,
    drain_seconds: Annotated[int, typer.Option(min=1, help="How long a shutdown waits for runs.")] = 30,
) -> None:
    """Serve an agent over HTTP, with a web console for customers and approvers."""
    uvicorn = require("uvicorn", "server")
    from ..server import create_app

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    tokens = _Tokens()
    with _listener(host, port) as listener:  # First, since loading a model takes long.
        check = load_object(authenticate, call=False) if authenticate else tokens.authenticate
        agent = load_object(target or project_agent() or DEMO)
        app = create_app(
            agent,
            check,
            origins=origin or (),
            details=details,
            hold_tokens=hold_tokens,
            debug=debug,
            storage=storage,
            max_runs=max_runs,
            drain_seconds=drain_seconds,
        )
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=drain_seconds)
        try:
            _warm_up(agent)
            # Uvicorn raises its signal again once it has drained; the agent must still be closed then.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            listener.listen(config.backlog)
            _announce(agent.name, listener, None if authenticate else tokens)
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            agent.close()


def _warm_up(agent: "BaseAgent") -> None:
    """Load now what the first customer would wait for."""
    from ..graph import GraphAgent
    from ..perception import PerceptionLayer

    if isinstance(agent, GraphAgent):
        agent.build()
    if isinstance(agent.perception, PerceptionLayer):
        with suppress(Exception):  # Each run will report it.
            agent.perception.perceive("Hello")
    # With hundreds of runs in flight, the collector would spend much of its time rescanning these modules.
    gc.freeze()
    gc.set_threshold(20_000)


def _listener(host: str, port: int) -> socket.socket:
    # With the protocol named, asyncio turns off the delay that would hold small events back.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ConfigurationError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --host or --port."
        ) from None
    return listener


def _announce(name: str | None, listener: socket.socket, tokens: _Tokens | None) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    lines = [f"Serving {name or 'the agent'} at {url} (Ctrl+C stops it).", ""]
    if tokens is None:
        lines.append(f"Console: {url}/console/")
    else:
        lines.append("Tokens, for the header `Authorization: Bearer TOKEN`:")
        lines += [f"  {user_id:<9} {token}" for user_id, token in tokens.by_user.items()]
        lines += ["", "The console, signed in as each:"]
        lines += [f"  {user:<9} {url}/console/#token={token}" for user, token in tokens.by_user.items()]
    if not host.startswith("127.") and host != "::1":
        lines += [
            "",
            "Other machines can reach this address, over plain HTTP: put a proxy with TLS before it.",
        ]
    print("\n".join(lines), flush=True)
