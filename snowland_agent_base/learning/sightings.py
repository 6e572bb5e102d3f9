"""A sighting is a turn as it was watched. Taking one costs next to nothing; its lesson is drawn later."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..core import waiting
from ..core.plain import JsonObject, canonical_json, to_json
from ..core.redacting import Vault
from ..decision.briefing import Briefed, rule_context
from ..decision.coverage import LONGEST_MESSAGE
from ..decision.knowledge import SEARCH_TOOL, as_hit
from ..messages import Message
from ..perception.features import MAX_CHARACTERS, Array
from ..retrieval.words import terms
from ..state.choices import AgentAction
from ..state.records import StepRecord
from ..tools import Tool
from .arguments import Explainer, Offers, Pattern, Unexplained, blanked, constants, identifiers, leaves
from .lessons import OTHER, Lesson, Phrasing, short_digest
from .templates import phrasing_of, placeholders

MAX_DECISIONS = 5
MAX_CALLS_AT_ONCE = 4
MAX_EARLIER_MESSAGES = 200
FAQ_TEMPLATE = "{faq}"
_MAX_QUESTION = 200
_MAX_TOLD = 20
_QUESTION = re.compile(r"[^.!?。！？\n]*[?？]")
_RULE_CONTEXT = frozenset(rule_context(None, None))


@dataclass(eq=False)
class Sighting:
    id: str
    user_id: str | None
    thread_id: str
    text: str
    language: str
    context: JsonObject
    perception: JsonObject | None
    earlier: list[Message]
    briefed: Briefed
    persona: str
    setting: str
    knowledge_base: object
    #: Knows the values that the agent's `Redact` keeps back, if it has one.
    vault: Vault | None
    #: The decisions that the apprentice took, and how many calls it has made for them.
    taken: list[str] = field(default_factory=list)
    own_calls: int = 0
    #: The model's calls after those, for each of its decisions, as long as they only read.
    rounds: list[list[tuple[Tool, AgentAction]]] = field(default_factory=list)
    steps: Sequence[StepRecord] = ()
    answer: str | None = None
    is_templated: bool = False
    guess: str = OTHER
    chance: float = 0.0
    vector: Array | None = None

    @cached_property
    def safe_text(self) -> str:
        """The message as it may be stored, embedded and compared."""
        return blanked(self._redacted(self.text)[: LONGEST_MESSAGE + 1])

    def _redacted(self, text: str) -> str:
        return self.vault.mask(text) if self.vault else text

    @cached_property
    def asked(self) -> str:
        """The agent's question, if this message may be the answer to one."""
        if not self.earlier or self.earlier[-1]["role"] != "assistant":
            return ""
        questions = _QUESTION.findall(self._redacted(self.earlier[-1]["content"])[-2 * _MAX_QUESTION :])
        return blanked(questions[-1].strip()[-_MAX_QUESTION:]) if questions else ""

    @cached_property
    def marks(self) -> list[str]:
        """What the model could see beside the message, and might decide by."""
        marks = {"later" if any(each["role"] == "user" for each in self.earlier) else "opening"}
        if self.asked:
            marks.add("asked")
        for message in self.earlier:
            if message["role"] == "tool":
                outcome = "failed" if message["content"].startswith("Call failed") else "after"
                marks.add(f"{outcome}:{message.get('name')}")
        instructions = [each["content"] for each in self.earlier if each["role"] == "system"]
        marks.add(f"persona:{short_digest(to_json([self.persona, *instructions]))}")
        marks.update(f"has:{each.shape}" for each in identifiers(self.text[:MAX_CHARACTERS]))
        marks.update(f"has:{name}" for name in self.offers().values if name.startswith("entity."))
        added = {key: value for key, value in (self.briefed.added or {}).items() if key not in _RULE_CONTEXT}
        for path, value in list(leaves(added, "told"))[:_MAX_TOLD]:
            if isinstance(value, bool | None) or (isinstance(value, str) and not identifiers(value)):
                marks.add(f"{path}={short_digest(str(value))}")
        return sorted(marks)

    def offers(self, steps: Sequence[StepRecord] = ()) -> Offers:
        """The values that a call could be given after `steps`."""
        entities = (self.perception or {}).get("entities") or ()
        offers = Offers(self.text[:MAX_CHARACTERS], self.user_id, self.context, entities)
        for number, result in enumerate(results_of(steps), 1):
            offers.add_result(number, result)
        return offers

    def lesson(self) -> Lesson:
        decisions, echoes = self._decisions()
        return Lesson(
            text=self.safe_text,
            asked=self.asked,
            marks=self.marks,
            decisions=decisions,
            setting=self.setting,
            echoes=echoes,
            taken=len(self.taken) + self.is_templated,
            guess=self.guess,
            chance=self.chance,
            phrasing=self._phrasing() if decisions[0] != OTHER else None,
            vector=self.vector,
        )

    def _decisions(self) -> tuple[list[str], bool]:
        decisions = list(self.taken)
        echoes = False
        done = self.own_calls
        told = " ".join([self.text, *(each["content"] for each in self.earlier), to_json(self._briefing())])
        for calls in self.rounds:
            if not all_succeeded(self.steps[:done]):
                return decisions, echoes  # What follows a failure is the model's to decide.
            earlier = self.steps[:done]
            explainer = Explainer(
                self.offers(earlier), self.persona, f"{told} {to_json(results_of(earlier))}"
            )
            steps = self.steps[done : done + len(calls)]
            try:
                patterns = [
                    self._pattern(explainer, tool, action, step)
                    for (tool, action), step in zip(calls, steps, strict=True)
                ]
            except (Unexplained, ValueError):
                return [*decisions, OTHER], echoes
            decisions.append(canonical_json(sorted(patterns, key=canonical_json)))
            echoes = echoes or explainer.echoes
            done += len(calls)
            if patterns != sorted(patterns, key=canonical_json):
                return decisions, echoes  # Its results are numbered otherwise than a routine's would be.
        return [*decisions, OTHER] if all_succeeded(self.steps[:done]) else decisions, echoes

    def _briefing(self) -> list[object]:
        return [self.briefed.recalled, str(self.briefed.added or "")]

    def _pattern(self, explainer: Explainer, tool: Tool, action: AgentAction, step: StepRecord) -> Pattern:
        observation = step["observation"]
        if observation is None or observation.get("status") == "invalid":
            raise Unexplained(tool.name)
        if tool.name == SEARCH_TOOL and self.knowledge_base is not None:
            return self._search(observation["result"])
        pattern = explainer.pattern(tool, action.tool_input)
        if any(self._redacted(constant) != constant for constant in constants([pattern])):
            raise Unexplained(tool.name)
        return pattern

    def _search(self, hits: object) -> Pattern:
        """The model words each query anew, so a search counts by what it found."""
        if not isinstance(hits, list) or not hits or not isinstance(hits[0], Mapping):
            raise Unexplained(SEARCH_TOOL)
        if faq := self._faq_among(hits):
            return {"tool": SEARCH_TOOL, "arguments": {"query": {"fixed": faq["question"]}}}
        search = self.knowledge_base.search  # type: ignore[attr-defined]
        by_message = list(waiting.finish(waiting.call_either(search, self._redacted(self.text))) or ())
        if hits[0].get("text") not in [as_hit(hit)["text"] for hit in by_message]:
            raise Unexplained(SEARCH_TOOL)
        return {"tool": SEARCH_TOOL, "arguments": {"query": {"source": "message"}}}

    def _faq_among(self, hits: Sequence[Mapping[str, object]]) -> JsonObject | None:
        """The FAQ that the answer drew on, or else the first hit, if that is one."""
        faqs = [self._faq_of(str(hit.get("text"))) for hit in hits]
        used = max(filter(None, faqs), key=self._share_used, default=None)
        return used if used and self._share_used(used) >= 0.5 else faqs[0]

    def _faq_of(self, passage: str) -> JsonObject | None:
        questions = passage.partition("\nA: ")[0].removeprefix("Q: ")
        if not passage.startswith("Q: "):
            return None
        return find_faq(self.knowledge_base, questions.partition(" / ")[0]) or find_faq(
            self.knowledge_base, questions
        )

    def _share_used(self, faq: JsonObject) -> float:
        words = set(terms(faq["answer"]))
        return len(words.intersection(terms(self.answer or ""))) / max(len(words), 1)

    def _phrasing(self) -> Phrasing | None:
        if self.answer is None or not self.steps or not all_succeeded(self.steps):
            return None
        results = results_of(self.steps)
        if [step["action"]["tool"] for step in self.steps] == [SEARCH_TOOL]:
            faq = self._faq_among(results[0]) if isinstance(results[0], list) and results[0] else None
            if faq is None or self._share_used(faq) < 0.5:
                return None
            return {"language": self.language, "template": FAQ_TEMPLATE, "unquoted": {}}
        arguments = [step["action"]["tool_input"] for step in self.steps]
        phrasing = phrasing_of(self.answer, self.language, placeholders(arguments, results))
        is_safe = phrasing and self._redacted(phrasing["template"]) == phrasing["template"]
        return phrasing if is_safe else None


def find_faq(knowledge_base: object, question: str) -> JsonObject | None:
    """The FAQ with this question, if the store has FAQs of the kind that ours has."""
    answer = getattr(knowledge_base, "answer", None)
    found = waiting.finish(waiting.call_either(answer, question)) if answer else None
    return found if isinstance(found, dict) and found.get("question") and found.get("answer") else None


def results_of(steps: Sequence[StepRecord]) -> list[object]:
    return [step["observation"]["result"] for step in steps if step["observation"]]


def all_succeeded(steps: Sequence[StepRecord]) -> bool:
    return all(step["observation"] and step["observation"]["success"] for step in steps)
