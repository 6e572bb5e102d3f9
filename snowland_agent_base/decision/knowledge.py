"""A knowledge base in an agent: a rule for its FAQs, and a search tool whose results are cited."""

from collections.abc import Callable, Iterable
from typing import cast

from langchain_core.documents import Document

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.plain import JsonObject
from ..core.redacting import masked
from ..state.choices import AgentAction
from ..state.run import Run, current_run
from ..tools import Tool
from .briefing import Briefing
from .rules import Proposal, Shortcut, open_question, pass_over, remember_question

SEARCH_TOOL = "search_knowledge_base"
_OUR_STORE = "snowland_agent_base.memory.knowledge.base"


def as_hit(found: object, field: str = "text") -> JsonObject:
    """Another store may give bare text, or LangChain's `Document`s."""
    if isinstance(found, Document):
        return {field: found.page_content, "id": found.id, "source": found.metadata.get("source")}
    return {field: found} if isinstance(found, str) else cast(JsonObject, found)


def citation(hit: JsonObject) -> object:
    return hit.get("source") or hit.get("id") or "knowledge base"


class Faq(Shortcut):
    """Answers a question that the agent's knowledge base holds, with no model call."""

    route = "faq"
    name = "faq"

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        store = briefing.setup.agent.knowledge_base
        answer = getattr(store, "answer", None)
        if answer is None:
            hit = None
        elif type(store).__module__ == _OUR_STORE and not getattr(store, "url", None):
            # It answers faster than a thread is woken.
            hit = answer(run.input)
        else:
            hit = await waiting.call_either(answer, masked(run.input))
        if not hit:
            return pass_over("no FAQ has this very question")
        hit = as_hit(hit, "answer")
        if question := open_question(run):  # A question in between does not close a scenario's.
            remember_question(run, question)
        run.cite(citation(hit))
        why = f"the same question as {hit.get('question') or 'an FAQ'}"
        return Proposal(AgentAction(final_answer=hit["answer"]), why)


def _search_of(store: object) -> Callable[[str], Iterable[object] | None]:
    """LangChain's vector stores have a `search` too, but it takes other arguments."""
    is_retriever = hasattr(store, "invoke") and not hasattr(store, "search")
    for name in ("similarity_search", "invoke" if is_retriever else "search"):
        if callable(search := getattr(store, name, None)):
            return cast(Callable[[str], Iterable[object] | None], search)
    raise ConfigurationError(
        "A knowledge base is a LangChain retriever or vector store, or has a `search` method; "
        f"{type(store).__name__} has none."
    )


def search_tool(store: object) -> Tool:
    search_store = _search_of(store)

    def search(query: str) -> object:
        """Search the knowledge base for policies, product facts and answers to common questions."""
        run = current_run()
        try:
            found = waiting.finish(waiting.call_either(search_store, masked(query)))
        except Exception as error:
            if run is not None:
                run.degrade("knowledge", error)
            raise
        hits = [as_hit(hit) for hit in found or ()]
        if run is not None:
            for hit in hits:
                run.cite(citation(hit))
        return [{"source": citation(hit), "text": hit["text"]} for hit in hits] or "Nothing was found."

    return Tool(SEARCH_TOOL, search, effect="read")
