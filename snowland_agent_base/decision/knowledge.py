"""A knowledge base in an agent: a rule for its FAQs, and a search tool whose results are cited."""

from typing import Any

from ..core import waiting
from ..core.errors import ConfigurationError
from ..state.choices import AgentAction
from ..state.run import Run, current_run
from ..tools import Tool
from .briefing import Briefing
from .rules import Proposal, Shortcut, open_question, pass_over, remember_question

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

    route = "faq"
    name = "faq"

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        store = briefing.setup.agent.knowledge_base
        answer = getattr(store, "answer", None)
        if answer is None:
            hit = None
        elif type(store).__module__ == _OUR_STORE:  # It answers faster than a thread is woken.
            hit = answer(run.input)
        else:
            hit = await waiting.call_either(answer, run.input)
        if not hit:
            return pass_over("no FAQ has this very question")
        hit = as_hit(hit, "answer")
        if question := open_question(run):  # A question in between does not close a scenario's.
            remember_question(run, question)
        run.cite(citation(hit))
        why = f"the same question as {hit.get('question') or 'an FAQ'}"
        return Proposal(AgentAction(final_answer=hit["answer"]), why)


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
