"""An agent as an HTTP service, on FastAPI (extra `server`) or Flask (extra `flask`)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from ..agent import BaseAgent
from ..core.errors import require
from .options import Authenticate, Options, Principal

if TYPE_CHECKING:
    from fastapi import APIRouter, FastAPI

    from .wsgi import AgentBlueprint

__all__ = ["Principal", "create_app", "create_blueprint", "create_router"]


def create_app(
    agent: BaseAgent, authenticate: Authenticate, *, origins: Sequence[str] = (), **options: Unpack[Options]
) -> "FastAPI":
    """A whole FastAPI application. `authenticate(headers)` returns a `Principal`, or None to refuse.

    Pages on the sites in `origins`, such as `https://shop.example`, may call it from a browser.
    """
    require("fastapi", "server")
    from .app import build_app, routers_of
    from .service import Service

    service = Service(agent, authenticate, options)
    return build_app(service, routers_of(service, origins), origins)


def create_router(agent: BaseAgent, authenticate: Authenticate, **options: Unpack[Options]) -> "APIRouter":
    """The same routes, for `include_router` in your own FastAPI application."""
    require("fastapi", "server")
    from .app import joined, routers_of
    from .service import Service

    service = Service(agent, authenticate, options)
    return joined(service, routers_of(service))


def create_blueprint(
    agent: BaseAgent, authenticate: Authenticate, *, origins: Sequence[str] = (), **options: Unpack[Options]
) -> "AgentBlueprint":
    """The same routes, for `register_blueprint` in your own Flask application."""
    for module in ("flask", "fastapi", "a2wsgi"):
        require(module, "flask")
    from .service import Service
    from .wsgi import AgentBlueprint

    return AgentBlueprint(Service(agent, authenticate, options), origins)
