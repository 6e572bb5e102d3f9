"""Filling a scenario's slots: from the message that starts it, from replies, or on a light model's word."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ...core import waiting
from ...core.text import normalize
from ...perception import Perception
from ...perception.amounts import Quantity
from ...state.run import Run
from . import replies
from .slots import MAX_MENTIONS, Mention, Slot, group_mentions, remainder, settle
from .triggers import Heard, Trigger, hear, is_ruled_out

Values = dict[str, Any]


class Filling(NamedTuple):
    """What the customer has given. `stray` tells of a number in the message that no slot took."""

    given: Values
    stray: bool = False
    is_request: bool = False  # Whether a reply puts the whole request again.


class Form:
    def __init__(self, slots: Mapping[str, Slot], trigger: Trigger) -> None:
        self.slots = slots
        self._trigger = trigger
        asks = [template.words for slot in slots.values() for template in slot.ask.templates.values()]
        self._own_words = replies.words_of(" ".join((*slots, *trigger.keywords, *asks)))

    def opened_by(self, heard: Heard) -> Filling | None:
        """None if it is unclear which value belongs in which slot."""
        mentions = self._mentions(heard)
        given = _settled(heard, mentions, None)
        return None if given is None else Filling(given, _has_stray_number(heard, mentions))

    def replied(self, asked: str, earlier: Values, heard: Heard, rivals: Iterable[Trigger]) -> Filling | None:
        """The slots after a reply to our question about `asked`. None if the message is no such reply."""
        slot = self.slots[asked]
        fired, _ = self._trigger.match(heard)
        if fired is None or self._trigger.excluded(heard.folded):
            return None
        if replies.is_no_answer(heard.original) and heard.folded.strip(".!。") not in slot.phrases:
            return None
        mentions = self._mentions(heard, asked)
        given = _settled(heard, mentions, asked)
        rest = remainder(heard.text, mentions)
        is_free = slot.is_free and not slot.takes_amounts and asked not in (given or ())
        corrects = any(normalize(earlier.get(k, v)) != normalize(v) for k, v in (given or {}).items())
        if fired and corrects:
            return None  # A new request, which takes nothing over from the last.
        if given and replies.adds_nothing(rest, self._own_words):
            # A bare "2" may be the free text that was asked for, as well as a new amount.
            return None if is_free and corrects else Filling(earlier | given)
        if any(rival.match(heard)[0] for rival in rivals):
            return None
        if is_free and replies.is_free_answer(heard.original):
            if any(m.slot in earlier and _is_other_number(m.value, earlier[m.slot]) for m in mentions):
                return None  # "Wrong order, it is A1002" is no reason for refunding A1001.
            return Filling(earlier | {asked: heard.original.strip()})
        if fired and given is not None:
            return Filling(earlier | given, _has_stray_number(heard, mentions), is_request=True)
        return None

    def proposed(self, values: Values, heard: Heard, said_before: Sequence[str]) -> Filling | None:
        """Of a model's values, those that the customer wrote. None if it left one of theirs out."""
        mentions = self._mentions(heard)
        if _rules_out(heard, mentions):
            return None
        said = hear("\n".join((*said_before, heard.original)), {}, None)
        vouched = {name: slot.vouched(values.get(name), said) for name, slot in self.slots.items()}
        given = {name: v for name, v in vouched.items() if v is not None} | (settle(mentions, None) or {})
        rest = heard.folded
        for value in sorted(map(normalize, given.values()), key=len, reverse=True):
            rest = rest.replace(value, " ")
        if any(normalize(mention.value) in rest for mention in mentions):
            return None
        return Filling(given, _has_digit(rest))

    async def replayed(
        self, run: Run, layer: Perception | None, rivals: Sequence[Trigger]
    ) -> tuple[str, Values] | None:
        """The slot that is being asked for and the values so far, from the messages alone: a conversation
        that comes as `history=` has no notes."""
        messages = run.thread.messages
        exchanges: list[tuple[str, str]] = []
        for end in range(len(messages), max(len(messages) - 4 * len(self.slots), 1), -2):
            said, question = messages[end - 2 : end]
            asking = (name for name, slot in self.slots.items() if slot.ask.may_give(question["content"]))
            if (said["role"], question["role"]) != ("user", "assistant") or not (name := next(asking, "")):
                break
            exchanges.insert(0, (said["content"], name))
        state: tuple[str, Values] | None = None
        for text, name in exchanges:
            heard = hear(text, await waiting.call_either(layer.perceive, text) if layer else {}, layer)
            filling = self.replied(*state, heard, rivals) if state else None
            if filling is None and self._trigger.match(heard)[0]:
                filling = self.opened_by(heard)
            state = (name, filling.given) if filling and name not in filling.given else None
        return state

    def _mentions(self, heard: Heard, asked: str | None = None) -> list[Mention]:
        found = list(islice(group_mentions(self._trigger.regexes, self.slots, heard), MAX_MENTIONS + 1))
        taken = {mention[2:] for mention in found}
        for name, slot in self.slots.items():
            own = islice(slot.mentions(heard, name == asked), MAX_MENTIONS + 1)
            found += [mention for mention in own if mention[2:] not in taken]
        if any(_may_be_the_amount(each, heard, found) for each in heard.quantities if found):
            return [mention for mention in found if self.slots[mention.slot].purpose != "money"]
        return found


def _may_be_the_amount(quantity: Quantity, heard: Heard, mentions: list[Mention]) -> bool:
    """A number that no slot took, such as the 30 in "I paid $100, refund 30 of it"."""
    is_pronoun = heard.text[quantity.start : quantity.end].lower() in ("one", "一")
    return quantity.kind != "time" and not is_pronoun and not _is_taken(quantity, mentions)


def _is_taken(quantity: Quantity, mentions: list[Mention]) -> bool:
    return any(mention.start < quantity.end and quantity.start < mention.end for mention in mentions)


def _has_stray_number(heard: Heard, mentions: list[Mention]) -> bool:
    """An amount in words counts too: "refund fifty dollars" must not fall back on the whole price."""
    if _has_digit(remainder(heard.text, mentions)):
        return True
    return any(each.kind == "money" and not _is_taken(each, mentions) for each in heard.quantities)


def _rules_out(heard: Heard, mentions: list[Mention]) -> bool:
    return any(is_ruled_out(heard.text, mention.start) for mention in mentions)


def _settled(heard: Heard, mentions: list[Mention], asked: str | None) -> dict[str, str] | None:
    return None if _rules_out(heard, mentions) else settle(mentions, asked)


def _is_other_number(value: str, earlier: str) -> bool:
    """A short number, such as a house's, is at home in any free text."""
    return len(value) > 3 and _has_digit(value) and normalize(value) != normalize(earlier)


def _has_digit(text: str) -> bool:
    return re.search(r"\d", text) is not None
