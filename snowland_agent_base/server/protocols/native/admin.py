"""The operator's view of the agent, and its settings."""

import time

from fastapi import APIRouter, Response

from .... import __version__
from ....core import waiting
from ....core.plain import JsonObject
from ....graph import GraphAgent
from ...options import ADMIN
from ...routing import Authenticated, json_response, router_for
from ...service import Service
from . import configuration, schemas


async def status(caller: Authenticated) -> Response:
    """The agent and this worker at a glance."""
    service = caller.service
    agent = caller.agent
    backlog = await waiting.call(agent.events.backlog)
    return json_response(
        {
            "status": "draining" if service.work.closing.done() else "ok",
            "name": agent.name,
            "version": __version__,
            "worker": service.worker,
            "durable": isinstance(agent, GraphAgent),
            "uptime_seconds": time.time() - service.started_at,
            "tool_count": len(agent.list_tools()),
            "skill_count": len(agent.skills.names),
            "runs": len(service.work.runs),
            "streams": len(service.work.streams),
            **backlog,
            "unknown_effects": len(await waiting.call(agent.unknown_effects)),
            "cache": agent.cache_stats(),
        }
    )


async def stats(caller: Authenticated) -> Response:
    """All workers' turns: by route, by day and by minute, with errors, waits and model calls saved."""
    return json_response(await waiting.call(caller.agent.events.overview))


async def tools(caller: Authenticated) -> Response:
    """Every tool with its JSON Schema and its effect, those of inactive skills included."""
    agent = caller.agent
    described = [
        {
            **tool.schema,
            "title": tool.title,
            "effect": tool.effect,
            "effect_is_guessed": tool.effect_is_guessed,
            "needs_approval": tool.name in agent.approval_tools,
        }
        for tool in agent.list_tools()
    ]
    return json_response(described)


async def cache_stats(caller: Authenticated) -> Response:
    """Entries, hits and misses of this worker's caches."""
    return json_response(caller.agent.cache_stats())


async def clear_cache(caller: Authenticated, body: schemas.CacheChoice) -> Response:
    """Clear one of this worker's caches, or all of them."""
    name = None if body.level == "all" else body.level
    caller.agent.clear_caches(name)
    return json_response({"cleared": [name] if name else list(caller.agent.cache_stats())})


async def config(caller: Authenticated) -> Response:
    """The configuration, with secrets masked."""
    return json_response(configuration.read(caller.agent) | {"service": caller.service.settings.model_dump()})


async def update_config(caller: Authenticated, body: schemas.ConfigUpdate) -> Response:
    """Change settings on this worker until it restarts: all of them, or none."""
    configuration.update(caller.agent, body.model_dump(exclude_unset=True))
    return await config(caller)


def router(service: Service) -> APIRouter:
    routes = router_for(service, ADMIN)
    routes.get("/admin/status")(status)
    routes.get("/admin/stats")(stats)
    routes.get("/admin/tools", response_model=list[JsonObject])(tools)
    routes.get("/admin/cache/stats")(cache_stats)
    routes.post("/admin/cache/clear")(clear_cache)
    routes.get("/admin/config")(config)
    routes.put("/admin/config")(update_config)
    return routes
