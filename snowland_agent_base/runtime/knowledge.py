"""A knowledge base in an agent: a rule for its FAQs, and a search tool whose results are cited."""

from typing import Any

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.run import Run, current_run
from ..decision import AgentAction
from ..decision.rules import Context, Shortcut, open_question, pass_over, remember_question
from ..execution import Tool

SEARCH_TOOL = "search_knowledge_base"
_OUR_STORE = "snowland_agent_base.memory.knowledge.base"


def as_hit(found: Any, field: str = "text") -> Any:
    """Another store may give bare text, or LangChain's `Document`s."""
    if hasattr(found, "page_content"):
        return {field: found.page_content, "id": found.id, "source": found.metadata.get("source")}
    return {field: found} if isinstance(found, str) else found


def citation(hit: Any) -> Any:
    return hit.get("source") or hit.get("id") or "knowledge base"


class Faq(Shortcut):
    """Answers a question that the agent's knowledge base holds, with no model call."""

    _route = name = "faq"

    async def _plan(self, run: Run, context: Context) -> AgentAction | None:
        store = run.agent.knowledge_base
        if type(store).__module__ == _OUR_STORE:  # It answers faster than a thread is woken.
            hit = store.answer(run.input)
        else:
            hit = await waiting.call_either(store.answer, run.input) if hasattr(store, "answer") else None
        if not hit:
            return pass_over(run, "no FAQ has this very question")
        hit = as_hit(hit, "answer")
        if question := open_question(run):  # A question in between does not close a scenario's.
            remember_question(run, question)
        run._scratch["why"] = f"the same question as {hit.get('question') or 'an FAQ'}"
        run.cite(citation(hit))
        return AgentAction(final_answer=hit["answer"])


def search_tool(store: Any) -> Tool:
    if not hasattr(store, "search"):
        raise ConfigurationError(
            f"A knowledge base needs a `search` method; {type(store).__name__} has none."
        )

    def search(query: str) -> Any:
        """Search the knowledge base for policies, product facts and answers to common questions."""
        found = waiting.finish(waiting.call_either(store.search, query))
        hits = [as_hit(hit) for hit in found or ()]
        if run := current_run():
            for hit in hits:
                run.cite(citation(hit))
        return [{"source": citation(hit), "text": hit["text"]} for hit in hits] or "Nothing was found."

    return Tool(SEARCH_TOOL, search, effect="read")
