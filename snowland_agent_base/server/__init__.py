"""An agent as an HTTP service, on FastAPI (extra `server`) or Flask (extra `flask`)."""

from typing import TYPE_CHECKING, Unpack

from ..agent import BaseAgent
from ..core.errors import require
from .options import Authenticate, Options, Principal

if TYPE_CHECKING:
    from fastapi import APIRouter, FastAPI

    from .wsgi import AgentBlueprint

__all__ = ["Principal", "create_app", "create_blueprint", "create_router"]


def create_app(agent: BaseAgent, authenticate: Authenticate, **options: Unpack[Options]) -> "FastAPI":
    """A whole FastAPI application. `authenticate(headers)` returns a `Principal`, or None to refuse."""
    require("fastapi", "server")
    from .asgi import build_app
    from .service import Service

    return build_app(Service(agent, authenticate, options))


def create_router(agent: BaseAgent, authenticate: Authenticate, **options: Unpack[Options]) -> "APIRouter":
    """The same routes, for `include_router` in your own FastAPI application."""
    require("fastapi", "server")
    from .asgi import build_router
    from .service import Service

    return build_router(Service(agent, authenticate, options))


def create_blueprint(
    agent: BaseAgent, authenticate: Authenticate, **options: Unpack[Options]
) -> "AgentBlueprint":
    """The same routes, for `register_blueprint` in your own Flask application."""
    require("flask", "flask")
    from .service import Service
    from .wsgi import AgentBlueprint

    return AgentBlueprint(Service(agent, authenticate, options))
