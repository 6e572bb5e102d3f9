"""`AnswerCache`: the model's answers, given again to the same question."""

import re
import time
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from ..core.cache import MAX_ENTRIES, digest
from ..core.errors import ConfigurationError
from ..core.plain import Json, plain
from ..core.text import HAN
from ..memory.cues import statements
from ..perception.keywords import built_in_intent
from ..retrieval.words import question_key
from ..state.choices import AgentAction
from ..state.records import StepRecord
from ..state.run import Run
from ..tools import Tool
from .briefing import Briefed, Briefing, Setup
from .rules import ModelAnswer, Proposal, Shortcut, is_seconds, pass_over, persona_of
from .today import today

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


class _Key(NamedTuple):
    question: str
    model: int
    persona: str | None
    circumstances: bytes | None
    #: The model is told the date, so its answer may speak of "tomorrow".
    day: date


class _Place(NamedTuple):
    owner: Hashable
    key: Hashable


class _Answer(NamedTuple):
    text: str
    citations: list[Json]
    skills: list[str]


@dataclass(slots=True)
class _Miss:
    """A question that the cache did not have, and whose answer it may keep."""

    key: _Key | None = None
    #: Where it would be kept for this user, and where for everyone.
    own: _Place | None = None
    shared: _Place | None = None
    read_at: float = 0.0


class AnswerCache(Shortcut):
    """Gives a user the model's earlier answer to the same opening question, for `ttl` seconds.

    Only the first question of a conversation is cached: a later one may lean on what was said before it.
    With `shared`, an answer that drew on nothing of its user's also serves other users.
    """

    route = "cache"
    name = "answer cache"

    def __init__(self, ttl: float = 3600, *, max_entries: int = MAX_ENTRIES, shared: bool = False) -> None:
        if not is_seconds(ttl):
            raise ConfigurationError(f"`ttl` must be a number of seconds above 0; got {ttl!r}.")
        if type(max_entries) is not int or max_entries < 1:
            raise ConfigurationError(f"`max_entries` must be a whole number above 0; got {max_entries!r}.")
        self.ttl = ttl
        self.max_entries = max_entries
        self.shared = shared

    def __repr__(self) -> str:
        return f"AnswerCache(ttl={self.ttl!r})"

    def check(self, setup: Setup) -> None:
        if sum(isinstance(rule, AnswerCache) for rule in setup.rules) > 1:
            raise ConfigurationError("An agent can have only one AnswerCache.")
        setup.caches["answers"].resize(self.max_entries)

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        if len(run.input) > MAX_QUESTION:
            return pass_over("the message is too long to be cached")
        question = question_key(run.input)
        if not _opens_conversation(run, question):
            return pass_over("the message may lean on the conversation")
        setup = briefing.setup
        key = _Key(
            question,
            id(setup.agent.llm),
            await persona_of(briefing),
            _circumstances(run, question),
            today(run),
        )
        mark = await run.session.io(setup.caches.mark, run.user_id)
        own = _Place(run.user_id, (key, run.owner, mark))
        shared = _Place(_EVERYONE, key) if self.shared and not _ABOUT_THE_USER.search(question) else None
        read_at = time.perf_counter()
        if isinstance(hit := setup.caches["answers"].first(filter(None, (own, shared))), _Answer):
            answer, citations, skills = hit
            for source in citations:
                run.cite(source)
            if skills != run.turn.skills:
                setup.disclosure.set_active(run, skills)
            return Proposal(AgentAction(final_answer=answer), "")
        if all(word in _LEANING or not word.isalpha() for word in _WORD.findall(question)):
            return pass_over("the message means nothing by itself")
        miss = run.local(_Miss)
        miss.key = key
        miss.own = own
        miss.shared = shared
        miss.read_at = read_at
        return pass_over("not in this process's cache")

    async def learn(self, run: Run, briefing: Briefing, answer: str) -> None:
        turn = run.turn
        cache = briefing.setup.caches["answers"]
        if turn.round and run.facts.remembers_the_user and _ABOUT_THE_USER.search(statements(run.input)):
            cache.invalidate(run.user_id)  # The model would now know more of them.
        miss = run.local(_Miss)
        # What is kept is the answer before `answer` middleware, which runs again on each hit.
        said = run.local(ModelAnswer).text
        if miss.key is None or not 0 < len(said) <= MAX_ANSWER or not _is_repeatable(run, miss.key):
            return
        calls = [step for step in run.steps if step["observation"] is not None]
        if turn.route != "model" and calls:  # A rule's or a scenario's calls are for it to cache.
            return
        known = briefing.setup.tools.everything() if calls else {}
        tools = [tool for step in calls if (tool := known.get(step["action"]["tool"] or ""))]
        if len(tools) < len(calls) or not all(map(_only_read, calls, tools)):
            return
        if run.owner is None and any(tool.takes_context for tool in tools):
            return  # Such a tool can tell runs apart by their thread, though they named none.
        if any(not tool.cache_ttl and tool.name not in _IMPERSONAL_TOOLS for tool in tools):
            return  # Its result may change at any time, and the answer with it.
        is_personal = run.facts.used_personal_data or any(
            tool.name not in _IMPERSONAL_TOOLS for tool in tools
        )
        place = miss.own if is_personal else miss.shared or miss.own
        assert place is not None
        ttl = min([self.ttl, *(tool.cache_ttl for tool in tools if tool.cache_ttl is not None)])
        cache.put(
            place.owner, place.key, _Answer(said, plain(turn.citations), list(turn.skills)), ttl, miss.read_at
        )


def _opens_conversation(run: Run, question: str) -> bool:
    """Whether nothing was said before but greetings and this very question."""
    earlier = run.thread.messages
    if len(earlier) > MAX_EARLIER_MESSAGES or len(run.thread.turns) > 1 or run.parent is not None:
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
    added = (run.local(Briefed).added or {}).items()
    # These name the conversation or follow from the question, and the model is not shown them.
    told = {k: v for k, v in added if k not in ("thread_id", "user_id", "intent", "confidence", "entities")}
    # A greeting may have been answered with an offer, to which the question then refers.
    greetings = []
    asked = False
    for message in run.thread.messages:
        asked = question_key(message["content"]) == question if message["role"] == "user" else asked
        if not asked and message["role"] != "user":
            greetings.append(message["content"])
    parts = [run.context, run.variables, told, greetings]
    return digest(plain(parts)) if any(parts) else None


def _only_read(step: StepRecord, tool: Tool) -> bool:
    reads = tool.effect == "read" or bool(tool.cache_ttl)
    observation = step["observation"]
    return reads and observation is not None and observation["success"] and "approval" not in step


def _is_repeatable(run: Run, key: _Key) -> bool:
    """Whether giving the text again would be all that this turn did, and as true as it was."""
    turn = run.turn
    facts = run.facts
    if turn.degraded or turn.artifacts or facts.may_have_written or facts.was_steered:
        return False
    if run.local(Briefed).recalled or (facts.remembers_the_user and _ABOUT_THE_USER.search(key.question)):
        return False  # Memories come and go without a writing tool.
    if turn.usage["model_calls"] < turn.round:  # Middleware answered in the model's place.
        return False
    return key.circumstances == _circumstances(run, key.question)  # A tool may have set a variable.
