"""Which messages start a scenario."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...core.text import HAN, normalize, phrase_pattern, simplified
from ...perception import PerceptionLayer
from ...perception.amounts import Quantity, find_quantities
from ...perception.patterns import matches, narrow
from .definition import Place

# Ends where the trigger starts. "Not" alone is left out: "it has not shipped" still asks about shipping.
_DECLINED = re.compile(
    r"(?:\b(?:don'?t|do not|never|no longer|no need|rather not|not (?:asking|looking|going)|instead of|"
    r"(?:didn'?t|did not|won'?t|will not) (?:want|need|ask|request|mean)|"
    r"without|stop)\b(?! (?:know|see|understand|remember|find|got|get|received?)\b)(?: [\w']+){0,4} "
    r"|\b(?:no|not an?) "
    r"|(?:(?<!要)不要|(?<!想)不想|(?<!用)不用|不需要?|不必|无需|(?<!是)不是要?|请勿|不[准许]|[不没]有?打算|"
    r"(?<!有)没有?(?:说|想|要(?!到))|(?<![特分区级类识性告个差])别)"
    r"[^,.;!?。 ]{0,4}(?:[a-z\d]{1,30}的?)?|(?<![能可])不)$"
)
_CALLED_OFF = re.compile("[就先也还]?是?(?:不用|不要|不必|算)了")  # Starts where the trigger ends.
# "Cancel the refund" asks for the opposite of "refund".
_UNDONE = re.compile(
    r"(\b(?:cancel|undo|reverse|withdraw)\b|取消|撤销|撤回)(?: (?:the|my|this|that) | |我的|这[个笔次])?$"
)
_RULED_OUT = re.compile(
    r"(?:\b(?:not|except|other than)(?: for)?(?: order)? #?|(?:(?<!是)不是|除了)(?:订单)? ?)$"
)
_LOOK_BACK = 60


@dataclass(frozen=True)
class Heard:
    """A message, in the forms in which it is matched."""

    original: str
    text: str  # Full-width characters as ASCII; its case kept.
    folded: str
    intent: str
    entities: Sequence[Mapping[str, object]]
    intent_keywords: Sequence[str]  # Those of its intent. A learned intent has none.

    @cached_property
    def quantities(self) -> list[Quantity]:
        return find_quantities(self.original)

    @cached_property
    def is_negated(self) -> bool:
        """Whether the intent came from a keyword that the message negates."""
        words = self.intent_keywords
        places = (found for word in words for found in phrase_pattern(word).finditer(self.folded))
        return any(_is_declined(self.folded, found, (self.intent, *words)) for found in places)


def hear(text: str, seen: Mapping[str, Any], perception: object) -> Heard:
    intent = seen.get("intent", "unknown")
    words = perception.keywords_of(intent) if isinstance(perception, PerceptionLayer) else []
    return Heard(text, narrow(text), normalize(text), intent, seen.get("entities", ()), words)


def is_ruled_out(text: str, start: int) -> bool:
    """Whether the value at `start` is named only to exclude it, as in "not A1001"."""
    return _RULED_OUT.search(_before(text, start)) is not None


class Trigger:
    """Any one of the intents, keywords and regexes is enough."""

    def __init__(
        self, intent: object, keywords: object, regex: object, exclude: object, place: Place
    ) -> None:
        self.intents = (place / "intent").texts(intent)
        self.keywords = _phrases(keywords, place / "keywords")
        self._excluded = _phrases(exclude, place / "exclude")
        self.regexes = []
        for at, given in (place / "regex").items(regex):
            made = at.regex(given if isinstance(given, re.Pattern) else at.text(given))
            self.regexes.append(
                re.compile(made.pattern, made.flags | re.I) if isinstance(given, str) else made
            )
        self._wording = [*self.intents, *self.keywords, *(normalize(each.pattern) for each in self.regexes)]

    def __bool__(self) -> bool:
        return bool(self.intents or self.keywords or self.regexes)

    def excluded(self, folded: str) -> str | None:
        return next((word for word, found in self._excluded.items() if found.search(folded)), None)

    def phrases_by_regex(self, heard: Heard) -> Iterator[str]:
        """The words that its regexes spell out, and what their groups take. What `.*` skips is neither."""
        for regex in self.regexes:
            if found := next(matches(regex, heard.text), None):
                yield from filter(None, found.groupdict().values())
                spelled = normalize(regex.pattern)
                words = re.findall(f"[{HAN}]|[^\\W{HAN}]+|.", normalize(found[0]))
                kept = "".join(word if word in spelled or not word.isalpha() else "|" for word in words)
                yield from (phrase for phrase in kept.split("|") if any(map(str.isalpha, phrase)))

    def match(self, heard: Heard) -> tuple[bool | None, str]:
        """Whether the message starts the scenario, and why. None if it declines the scenario."""
        text = heard.text
        folded = heard.folded
        reason = f"intent {heard.intent}" if heard.intent in self.intents else None
        if reason and heard.is_negated:
            return None, f"the keyword of {reason} is negated"
        for word, pattern in self.keywords.items():
            for found in pattern.finditer(folded) if word in folded else ():
                if _is_declined(folded, found, self._wording):
                    return None, f"the keyword {word!r} is negated"
                reason = reason or f"keyword {word!r}"
        for regex in self.regexes:
            if match := next(matches(regex, text), None):
                if _is_declined(text, match, self._wording):
                    return None, "the regex is negated"
                reason = reason or f"regex, on {match[0][:60]!r}"
        if reason and (phrase := self.excluded(folded)):
            return False, f"{reason}, but {phrase!r} is excluded"
        return bool(reason), reason or "no trigger matches"


def _before(text: str, start: int) -> str:
    # The mark keeps a space at the end from being trimmed.
    return normalize(f"{text[max(start - _LOOK_BACK, 0) : start]}|")[:-1]


def _is_declined(text: str, found: re.Match[str], wording: Iterable[str]) -> bool:
    """`wording` is the trigger's own: "cancel" undoes nothing in a trigger for cancelling."""
    before = _before(text, found.start())
    if (undone := _UNDONE.search(before)) and not any(undone[1] in own for own in wording):
        return True
    return bool(
        _DECLINED.search(before) or _CALLED_OFF.match(simplified(text[found.end() : found.end() + 8]))
    )


def _phrases(given: object, place: Place) -> dict[str, re.Pattern[str]]:
    """A list, or one text with commas. YAML does not split a list at a Chinese comma, so this does."""
    if isinstance(given, str):
        words = re.split("[,，、]", place.text(given))
    else:
        words = [
            w for text in place.texts(given) for w in (re.split("[，、]", text) if place.file else [text])
        ]
    return {normalize(word): phrase_pattern(word) for word in words if word.strip()}
