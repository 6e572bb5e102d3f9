"""`AnswerCache`: the model's answers, given again to the same question."""

import re
import time
from typing import Any

from ..core.cache import MAX_ENTRIES, digest
from ..core.errors import ConfigurationError
from ..core.plain import plain
from ..core.run import Run
from ..core.text import HAN
from ..memory.cues import statements
from ..perception.keywords import built_in_intent
from ..retrieval.words import question_key
from .action import AgentAction
from .rules import Context, Shortcut, is_seconds, pass_over, persona_of

MAX_QUESTION = 2_000
MAX_ANSWER = 20_000
MAX_EARLIER_MESSAGES = 200

_WORD = re.compile(f"[{HAN}]|[^\\W{HAN}]+")
# A message made only of these, or of identifiers, answers or points at something that was said before.
_LEANING = frozenset(
    """
    yes yeah yep yup y no nope nah n ok okay sure fine right correct please thanks thank you go ahead on do
    it that this the one first second third last other both all and then so why how what about more again
    continue confirm confirmed cancel agree agreed not really same next proceed sounds good of course
    """.split()  # noqa: SIM905
) | frozenset("是的对好嗯行可以不要用没有错确认定取消继续同意那这个呢吧啊吗了就第一二三还然后为什么谢")
# The "I" of "how do I pay" and "can I return it" is anyone.
_ABOUT_THE_USER = re.compile(
    r"\b(?:my|mine|me|myself|our|(?<!how do )(?<!can )(?<!may )i)\b|我|咱|本人", re.ASCII
)
_IMPERSONAL_TOOLS = frozenset(
    {"search_knowledge_base", "activate_skill", "search_skills", "read_skill_resource"}
)
_EVERYONE = object()  # The owner of shared answers.


class AnswerCache(Shortcut):
    """Gives a user the model's earlier answer to the same opening question, for `ttl` seconds.

    Only the first question of a conversation is cached: a later one may lean on what was said before it.
    With `shared`, an answer that drew on nothing of its user's also serves other users.
    """

    _route = "cache"
    name = "answer cache"

    def __init__(self, ttl: float = 3600, *, max_entries: int = MAX_ENTRIES, shared: bool = False) -> None:
        if not is_seconds(ttl):
            raise ConfigurationError(f"`ttl` must be a number of seconds above 0; got {ttl!r}.")
        if type(max_entries) is not int or max_entries < 1:
            raise ConfigurationError(f"`max_entries` must be a whole number above 0; got {max_entries!r}.")
        self.ttl, self.max_entries, self.shared = ttl, max_entries, shared

    def __repr__(self) -> str:
        return f"AnswerCache(ttl={self.ttl!r})"

    def _check(self, agent: Any) -> None:
        if sum(isinstance(rule, AnswerCache) for rule in agent.decision.rules) > 1:
            raise ConfigurationError("An agent can have only one AnswerCache.")
        agent._cache("answers").resize(self.max_entries)

    async def _plan(self, run: Run, context: Context) -> AgentAction | None:
        if len(run.input) > MAX_QUESTION:
            return pass_over(run, "the message is too long to be cached")
        question = question_key(run.input)
        if not _opens_conversation(run, question):
            return pass_over(run, "the message may lean on the conversation")
        agent, scratch = run.agent, run._scratch
        key = (question, id(agent.llm), await persona_of(run), _circumstances(run, question))
        owners: list[object] = [run.user_id]
        if self.shared and not _ABOUT_THE_USER.search(question):
            owners.append(_EVERYONE)
        read_at = time.perf_counter()
        if hit := agent._cache("answers").first(owners, key):
            answer, citations, skills = hit
            for source in citations:
                run.cite(source)
            if skills != run._turn["skills"]:
                agent._disclosure._store(run, skills)
            return AgentAction(final_answer=answer)
        if all(word in _LEANING or not word.isalpha() for word in _WORD.findall(question)):
            return pass_over(run, "the message means nothing by itself")
        scratch["cacheable"] = (question, key, owners[-1], read_at)
        return pass_over(run, "not in this process's cache")

    async def _learn(self, run: Run, answer: str) -> None:
        # What is kept is the answer before `answer` middleware, which runs again on each hit.
        scratch, turn = run._scratch, run._turn
        if turn["rounds"] and _remembers(run) and _ABOUT_THE_USER.search(statements(run.input)):
            run.agent._cache("answers").invalidate(run.user_id)  # The model would now know more of them.
        if "cacheable" not in scratch or not 0 < len(scratch.get("said", "")) <= MAX_ANSWER:
            return
        question, key, owner, read_at = scratch["cacheable"]
        calls = [step for step in run.steps if step["observation"] is not None]
        if turn["route"] != "model" and calls:  # A rule's or a scenario's calls are for it to cache.
            return
        known = run.agent._toolbox.everything() if calls else {}
        tools = [known.get(step["action"]["tool"]) for step in calls]
        if not all(map(_only_read, calls, tools)) or not _is_repeatable(run, question, key[-1]):
            return
        if run.user_id is None and any(tool._signature.context_names for tool in tools if tool):
            return  # Guests are told apart only by their thread, which such a tool can see.
        personal = scratch.get("journal") or any(s["action"]["tool"] not in _IMPERSONAL_TOOLS for s in calls)
        # The application's own middleware may have added anything to a prompt or a result.
        if personal or not all(run.agent._chains[hook].loopless for hook in ("model", "tool")):
            owner = run.user_id
        ttl = min([self.ttl, *(tool.cache_ttl for tool in tools if tool and tool.cache_ttl is not None)])
        entry = (scratch["said"], plain(turn["citations"]), list(turn["skills"]))
        run.agent._cache("answers").put(owner, key, entry, ttl, read_at)


def _opens_conversation(run: Run, question: str) -> bool:
    """Whether nothing was said before but greetings and this very question."""
    earlier = run._thread.messages
    if len(earlier) > MAX_EARLIER_MESSAGES or len(run._thread.turns) > 1 or run.parent is not None:
        return False
    if not earlier:
        return True
    said = [question_key(m["content"][: MAX_QUESTION + 1]) for m in earlier if m["role"] == "user"]
    return (
        earlier[0]["role"] == "user"
        and all(message["role"] != "system" for message in earlier)
        and all(text == question or built_in_intent(text)[0] == "greeting" for text in said)
    )


def _circumstances(run: Run, question: str) -> bytes | None:
    """All else that the model or its tools would have been told."""
    added = run._scratch.get("added", {}).items()
    # These name the conversation or follow from the question, and the model is not shown them.
    told = {k: v for k, v in added if k not in ("thread_id", "user_id", "intent", "confidence", "entities")}
    # A greeting may have been answered with an offer, to which the question then refers.
    greetings, asked = [], False
    for message in run._thread.messages:
        asked = question_key(message["content"]) == question if message["role"] == "user" else asked
        if not asked and message["role"] != "user":
            greetings.append(message["content"])
    parts = [run.context, run.variables, told, greetings]
    return digest(plain(parts)) if any(parts) else None


def _only_read(step: dict[str, Any], tool: Any) -> bool:
    reads = tool is not None and (tool.effect == "read" or bool(tool.cache_ttl))
    return reads and step["observation"]["success"] and "approval" not in step


def _remembers(run: Run) -> bool:
    """Whether the model is told of the user's other conversations, by a memory or a journal."""
    return run.agent.memory is not None or "journal" in run._scratch


def _is_repeatable(run: Run, question: str, circumstances: bytes | None) -> bool:
    """Whether giving the text again would be all that this turn did, and as true as it was."""
    scratch, turn = run._scratch, run._turn
    if turn["degraded"] or turn["artifacts"] or scratch.keys() & {"wrote", "steered"}:
        return False
    if scratch.get("recalled") or (_remembers(run) and _ABOUT_THE_USER.search(question)):
        return False  # Memories come and go without a writing tool.
    if turn["usage"]["model_calls"] < turn["rounds"]:  # Middleware answered in the model's place.
        return False
    return circumstances == _circumstances(run, question)  # A tool may have set a variable.
