"""A knowledge base in an agent: a rule for its FAQs, and a search tool whose results are cited."""

from typing import Any

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.run import Run, current_run
from ..decision import AgentAction
from ..decision.rules import Context, Shortcut
from ..execution import Tool

SEARCH_TOOL = "search_knowledge_base"


def _citation(hit: Any) -> Any:
    return hit.get("source") or hit.get("id") or "knowledge base"


class Faq(Shortcut):
    """Answers a question that the agent's knowledge base holds, with no model call."""

    _route = name = "faq"

    async def _plan(self, run: Run, context: Context) -> AgentAction | None:
        from ..memory import KnowledgeBase

        store = run.agent.knowledge_base
        if type(store) is KnowledgeBase:  # It answers from memory, faster than a thread is woken.
            hit = store.answer(run.input)
        else:
            hit = await waiting.call_either(store.answer, run.input) if hasattr(store, "answer") else None
        if not hit:
            return None
        run.cite(_citation(hit))
        return AgentAction(final_answer=hit["answer"])


def search_tool(store: Any) -> Tool:
    if not hasattr(store, "search"):
        raise ConfigurationError(
            f"A knowledge base needs a `search` method; {type(store).__name__} has none."
        )

    def search(query: str) -> Any:
        """Search the knowledge base for policies, product facts and answers to common questions."""
        found = waiting.finish(waiting.call_either(store.search, query))
        hits = [{"text": hit} if isinstance(hit, str) else hit for hit in found]
        if run := current_run():
            for hit in hits:
                run.cite(_citation(hit))
        return [{"source": _citation(hit), "text": hit["text"]} for hit in hits] or "Nothing was found."

    return Tool(SEARCH_TOOL, search, effect="read")
