"""Finding the FAQ that a message asks, in any of the ways in which its question may be put."""

import json
import re
from collections.abc import Iterable
from itertools import islice

from ...core.text import normalize
from ...retrieval import question_key
from ...retrieval.words import written_key

#: The key of an FAQ's metadata that lists its similar questions.
SIMILAR = "similar_questions"

# Courtesies are taken off the two ends only, and none of them holds a negation, a subject or a tense. So
# what is left asks the same thing, which no measure of similarity could promise.
_OPENING = re.compile(
    r"(?:(?:hi|hello|hey)(?: there)?|good (?:morning|afternoon|evening)|excuse me|sorry|please|pls|um|ok|okay"
    r"|(?:just )?(?:a |one )?quick question|i have a question|(?:may|can|could) i ask(?= (?:how|wh)|[,:])"
    r"|(?:(?:can|could|would) you )?(?:please )?(?:tell me|let me know)|do you know(?= how| wh)"
    r"|i(?: would|'d) like to know|i want to know|i was wondering|just wondering)\b[\s,.!:~-]*"
    r"|(?:[你您]好[呀啊]?|哈[喽啰]|在吗|亲(?=[\s,!~])|客服(?=[\s,]|[你您]好)|不好意思|打扰(?:一下|了)"
    r"|(?:我?想|麻烦你?|请)?(?:请问|请教|问|咨询|了解)一?下|我?想?请问|我?想(?:问问|问(?!题)|知道)"
    r"|(?:麻烦|请)?告诉我)[\s,.!?:~。、]*"
)
_CLOSING = re.compile(
    r"(?:(?<![a-z])(?:please|pls|(?:many )?thanks(?: a lot| in advance)?"
    r"|thank you(?: very much| so much)?|thx)|谢谢[你您啦]?|多谢"
    r"|感谢|麻烦[你您]?了|(?<=[\s,?])亲|[呀啊呢哈哦啦喔])$"
)
_TRAILING = " .?!,;~。、…"
_EMOJI = re.compile("[\U0001f600-\U0001f64f\u263a\ufe0f]")
_MOST_COURTESIES = 6


def plain_key(question: str) -> str:
    """The question's key without the greetings, pleases and thanks around it."""
    text = _EMOJI.sub("", normalize(question))
    for _ in range(_MOST_COURTESIES):
        text = text.strip(_TRAILING)
        if opening := _OPENING.match(text):
            text = text[opening.end() :]
        elif closing := _CLOSING.search(text, max(len(text) - 24, 0)):
            text = text[: closing.start()]
        else:
            break
    return question_key(text) or question_key(question)


def wordings(question: str, metadata: str) -> list[str]:
    """An FAQ's own question, then its similar ones."""
    similar = json.loads(metadata).get(SIMILAR)
    if not isinstance(similar, list):
        return [question]
    return [question, *(each for each in similar if isinstance(each, str))]


class Questions:
    """The ids of FAQs by their questions. It is derived from what is stored, so folding can change freely."""

    def __init__(self) -> None:
        self._wordings: dict[str, list[str]] = {}
        self._ids: dict[str, set[str]] = {}

    def add(self, faq_id: str, questions: Iterable[str]) -> None:
        self.remove(faq_id)
        self._wordings[faq_id] = list(questions)
        for question in self._wordings[faq_id]:
            self._ids.setdefault(plain_key(question), set()).add(faq_id)

    def remove(self, faq_id: str) -> None:
        for question in self._wordings.pop(faq_id, ()):
            self._ids[plain_key(question)].discard(faq_id)

    def find(self, message: str) -> str | None:
        """The FAQ that the message asks. None if there is none, or if two have an equal claim."""
        ids = sorted(self._ids.get(plain_key(message), ()))
        if len(ids) < 2:
            return next(iter(ids), None)
        # A shop may keep one answer in each script, and an FAQ's own question beats another's similar one.
        for key in (written_key, question_key):
            for count in (1, None):
                same = [each for each in ids if key(message) in map(key, islice(self._wordings[each], count))]
                if len(same) == 1:
                    return same[0]
        owners = [each for each in ids if plain_key(self._wordings[each][0]) == plain_key(message)]
        written = set(message)
        return max(owners, key=lambda each: len(written & set(self._wordings[each][0])), default=None)
