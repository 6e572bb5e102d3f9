"""The operator's routes."""

import time
from collections.abc import Mapping
from typing import Any

from .. import __version__
from ..agent import BaseAgent
from ..core import waiting
from ..core.errors import InputError
from ..core.plain import plain
from ..graph import GraphAgent
from ..state.records import EffectRecord
from ..tools import Tool
from . import configuration, schemas
from .ids import path_id
from .options import ADMIN
from .protocol import Refusal, Request, Route, invalid, not_found
from .visibility import Json


def _tools(agent: BaseAgent) -> Mapping[str, Tool]:
    """The tools that open skills are offered only where there are skills."""
    return agent.wiring.tools.everything() if agent.skills.names else agent.wiring.tools.registered()


async def status(request: Request) -> Json:
    """The agent and this worker at a glance."""
    service, agent = request.service, request.service.agent
    pending = await waiting.call(agent.pending_approvals) if isinstance(agent, GraphAgent) else []
    return {
        "status": "draining" if service.runs.draining else "ok",
        "name": agent.name,
        "version": __version__,
        "worker": service.worker,
        "durable": service.durable,
        "uptime_seconds": time.time() - service.started_at,
        "tool_count": len(_tools(agent)),
        "skill_count": len(agent.skills.names),
        "runs": len(service.runs),
        "streams": len(service.streams),
        "pending_approvals": len(pending),
        "unknown_effects": len(await waiting.call(agent.unknown_effects)),
        "cache": agent.cache_stats(),
    }


async def stats(request: Request) -> Json:
    """This worker's turns: the share of each route, model calls and latency."""
    return request.service.stats.report()


async def tools(request: Request) -> list[Json]:
    """Every tool with its JSON Schema, those of inactive skills included."""
    agent = request.service.agent
    return [
        tool.schema | {"effect": tool.effect, "needs_approval": name in agent.approval_tools}
        for name, tool in _tools(agent).items()
    ]


async def cache_stats(request: Request) -> Json:
    """Entries, hits and misses of this worker's caches."""
    return request.service.agent.cache_stats()


async def clear_cache(request: Request) -> Json:
    """Clear one of this worker's caches, or all of them."""
    agent, level = request.service.agent, request.data.level
    name = None if level == "all" else level
    agent.clear_caches(name)
    return {"cleared": [name] if name else list(agent.cache_stats())}


async def config(request: Request) -> Json:
    """The configuration, with secrets masked."""
    return configuration.read(request.service.agent) | {"service": request.service.settings.model_dump()}


async def update_config(request: Request) -> Json:
    """Change settings on this worker until it restarts: all of them, or none."""
    configuration.update(request.service.agent, request.data.model_dump(exclude_unset=True))
    return await config(request)


async def _knowledge(request: Request, method: str, *arguments: Any) -> Any:
    store = request.service.agent.knowledge_base
    if store is None:
        raise Refusal(404, "no_knowledge_base", "This agent has no knowledge base.")
    if not hasattr(store, method):
        raise Refusal(409, "not_supported", f"{type(store).__name__} has no method `{method}`.")
    try:
        return plain(await waiting.call_either(getattr(store, method), *arguments))
    except InputError as error:
        raise invalid(error) from None


async def search_knowledge(request: Request) -> Any:
    """The passages that bear on a query, the best first."""
    hits = await _knowledge(request, "search", request.data.query, request.data.top_k)
    return [{"text": hit} if isinstance(hit, str) else hit for hit in hits]


async def add_documents(request: Request) -> Json:
    """Add texts and FAQ pairs, all or none. A document replaces the one with its id."""
    given = request.data.documents
    documents = [each if isinstance(each, str) else each.model_dump(exclude_none=True) for each in given]
    ids = await _knowledge(request, "add_documents", plain(documents))
    request.service.agent.clear_caches()  # Cached answers may rest on what has just been replaced.
    return {"ids": ids}


async def delete_document(request: Request) -> Json:
    """Remove a document or an FAQ pair."""
    if await _knowledge(request, "delete", request.id) is False:
        raise not_found("document")
    request.service.agent.clear_caches()
    return {"deleted": request.id}


async def knowledge_stats(request: Request) -> Json:
    """How much the knowledge base holds, and what kind it is."""
    store = request.service.agent.knowledge_base
    counts = await _knowledge(request, "stats") if store is None or hasattr(store, "stats") else {}
    return {"provider": type(store).__name__, **counts}


async def effects(request: Request) -> list[EffectRecord]:
    """Writes that may or may not have happened."""
    return await waiting.call(request.service.agent.unknown_effects, request.data.thread_id)


async def settle(request: Request) -> Json:
    """Record what became of an unknown outcome. The model is told at the thread's next turn."""
    agent, effect_id, given = request.service.agent, path_id(request.id, "effect"), request.data
    if await waiting.call(lambda: agent.wiring.store.effects.get(effect_id)) is None:
        raise not_found("effect")
    try:
        await waiting.call(
            lambda: agent.settle_effect(effect_id, happened=given.happened, result=given.result)
        )
    except InputError as error:
        raise Refusal(409, "cannot_settle", str(error)) from None
    return {"id": effect_id, "happened": given.happened}


ROUTES = [
    Route("GET", "/admin/status", status, ADMIN),
    Route("GET", "/admin/stats", stats, ADMIN),
    Route("GET", "/admin/tools", tools, ADMIN, returns=list[Json]),
    Route("GET", "/admin/cache/stats", cache_stats, ADMIN),
    Route("POST", "/admin/cache/clear", clear_cache, ADMIN, body=schemas.CacheChoice),
    Route("GET", "/admin/config", config, ADMIN),
    Route("PUT", "/admin/config", update_config, ADMIN, body=schemas.ConfigUpdate),
    Route("POST", "/admin/kb/search", search_knowledge, ADMIN, body=schemas.Search, returns=list[Json]),
    Route("POST", "/admin/kb/documents", add_documents, ADMIN, body=schemas.Documents),
    Route("DELETE", "/admin/kb/documents/{id:path}", delete_document, ADMIN),
    Route("GET", "/admin/kb/stats", knowledge_stats, ADMIN),
    Route("GET", "/admin/effects", effects, ADMIN, query=schemas.ThreadFilter, returns=list[schemas.Effect]),
    Route("POST", "/admin/effects/{id}", settle, ADMIN, body=schemas.Settlement),
]
