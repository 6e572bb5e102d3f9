"""The operator's routes to the knowledge base."""

from fastapi import APIRouter, Response

from ....core import waiting
from ....core.plain import Json, JsonObject, as_list, plain
from ...errors import Refusal, not_found, refusing_bad_input
from ...options import ADMIN
from ...routing import Authenticated, json_response, router_for
from ...service import Caller, Service
from . import schemas


async def _ask(caller: Caller, method: str, *arguments: object) -> Json:
    """A user's own store need not have every method."""
    store = caller.agent.knowledge_base
    if store is None:
        raise Refusal(404, "no_knowledge_base", "This agent has no knowledge base.")
    if not hasattr(store, method):
        raise Refusal(409, "not_supported", f"{type(store).__name__} has no method `{method}`.")
    with refusing_bad_input():
        answer: Json = plain(await waiting.call_either(getattr(store, method), *arguments))
    return answer


async def search_knowledge(caller: Authenticated, body: schemas.Search) -> Response:
    """The passages that bear on a query, the best first."""
    hits = as_list(await _ask(caller, "search", body.query, body.top_k))
    return json_response([{"text": hit} if isinstance(hit, str) else hit for hit in hits])


async def add_documents(caller: Authenticated, body: schemas.Documents) -> Response:
    """Add texts and FAQ pairs, all or none. A document replaces the one with its id."""
    documents = body.model_dump(exclude_none=True)["documents"]
    ids = await _ask(caller, "add_documents", plain(documents))
    caller.agent.clear_caches()  # Cached answers may rest on what has just been replaced.
    return json_response({"ids": ids})


async def delete_document(caller: Authenticated, id: str) -> Response:
    """Remove a document or an FAQ pair."""
    if await _ask(caller, "delete", id) is False:
        raise not_found("document")
    caller.agent.clear_caches()
    return json_response({"deleted": id})


async def knowledge_stats(caller: Authenticated) -> Response:
    """How much the knowledge base holds, and what kind it is."""
    store = caller.agent.knowledge_base
    counts = await _ask(caller, "stats") if store is None or hasattr(store, "stats") else None
    return json_response({"provider": type(store).__name__, **(counts if isinstance(counts, dict) else {})})


def router(service: Service) -> APIRouter:
    routes = router_for(service, ADMIN)
    routes.post("/admin/kb/search", response_model=list[JsonObject])(search_knowledge)
    routes.post("/admin/kb/documents")(add_documents)
    routes.delete("/admin/kb/documents/{id:path}")(delete_document)
    routes.get("/admin/kb/stats")(knowledge_stats)
    return routes
