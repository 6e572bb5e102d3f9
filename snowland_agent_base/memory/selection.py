"""Which of a user's memories answer a query, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from ..core.text import contains_phrase
from ..retrieval import best, fuse
from ..retrieval.embedder import similarity_floor
from .cues import (
    CHANGE,
    OPEN,
    QUESTION,
    RETRACTION,
    Gist,
    gist,
    memory_terms,
    names_one_thing,
    same_message,
    statements,
    subject,
)
from .entries import Entry, sides
from .index import UserIndex
from .people import people_in

if TYPE_CHECKING:
    from ..retrieval.ranking import Scores

VECTOR_WEIGHT = 0.5
# The share of a neighbour's score that a memory gains: the turn that answers rarely repeats the subject.
NEXT_TO = 0.4
AFTER_QUESTION = 0.8
NEXT_BUT_ONE = 0.3
CONVERSATION = 20  # With fewer memories, neighbours are more likely unrelated facts than turns of one talk.
BRIEF = 12  # Words. A longer statement says several things, and one word in common proves little.
SPARE = 8  # Candidates beyond those asked for, among which a correction may be.
# Closeness runs from 0, for unrelated texts under the model in use, to 1.
RELEVANT = 0.25
SAME_SUBJECT = 0.45
PARAPHRASE = 0.7


class Selection:
    """One query against one index."""

    def __init__(self, index: UserIndex, query: str, vector: Scores | None) -> None:
        import numpy as np

        self._index = index
        self._text = query
        self._query = gist(query)
        self._flags = np.frombuffer(index.flags, dtype=np.uint8)
        self._floor = similarity_floor(index.fingerprint or "", query)
        self._closeness: Scores | None = None
        if vector is not None and index.vectors is not None:
            self._closeness = (index.vectors @ vector - self._floor) / (1 - self._floor)
        words = index.words.scores(memory_terms(query))
        self._scores = fuse(words, self._closeness, VECTOR_WEIGHT)
        self._related = words > 0
        if self._closeness is not None:
            self._related |= self._closeness >= RELEVANT
        self._own_scores = self._scores
        self._gists: dict[int, Gist] = {}
        self._messages: dict[int, str] = {}
        self._tellings: dict[Gist, frozenset[str]] = {}
        if len(words) >= CONVERSATION:
            self._scores = _in_context(self._scores, self._flags & OPEN > 0)

    def nearest(self, limit: int) -> list[Entry]:
        """The best matches, however weak."""
        found = self._candidates(limit, None if self._closeness is not None else self._scores > 0)
        return self._ordered(found, limit)

    def relevant(self, limit: int, known: Callable[[str], bool]) -> list[Entry]:
        """The best of those that bear on the query and are not `known` already."""
        found = self._candidates(limit + SPARE, self._related)
        found = [at for at in found if self._is_relevant(at)]
        return [entry for entry in self._ordered(found, len(found) + 1) if not known(entry.text)][:limit]

    def described(self) -> list[tuple[Entry, bool]]:
        """All that the query describes, with the exchanges that repeat them, and whether to erase each.

        What also speaks of someone whom the query does not name is kept.
        """
        entries = self._index.entries
        wanted = subject(self._text)
        named = people_in(self._text)
        numbers = {unit for unit in wanted.units() if any(map(str.isdigit, unit))}
        subjects = [subject(e.text) for e in entries]
        people = [_people(e.text, wanted) for e in entries]
        # However alike the rest is, a fact about order 1001 is not one about order 1002.
        fits = [
            (not numbers or not numbers.isdisjoint(each.units()))
            and all(contains_phrase(entry.text, name) for name in named - whom)  # "Alice" for "Alice's".
            for entry, each, whom in zip(entries, subjects, people, strict=True)
        ]
        shares = [fit * wanted.share_in(each) for fit, each in zip(fits, subjects, strict=True)]
        # A query that quotes a fact, number and all, needs no name to say whose it is.
        theirs = {at for at, whom in enumerate(people) if whom - named and not (numbers and shares[at] == 1)}
        top = max(shares, default=0)
        found = {at for at, share in enumerate(shares) if share > 0.5 and share >= 0.75 * top}
        if not found and self._closeness is not None:
            found = set(best(self._closeness, 1, (self._closeness >= SAME_SUBJECT) & fits))
        erased = found - theirs
        facts = [self._stated(at) for at in erased]
        for at, entry in enumerate(entries):
            message, answer = sides(entry.text)
            if answer and any(_repeats(fact, gist(answer), wholly=at in theirs) for fact in facts):
                found.add(at)
                if not people_in(statements(message)) - named:
                    erased.add(at)
        return [(entries[at], at in erased) for at in sorted(found)]

    def _candidates(self, limit: int, eligible: Scores | None) -> list[int]:
        """Best first. Statements and the latest changes have places that questions cannot take."""
        found = best(self._scores, limit + SPARE, eligible)
        found += best(self._own_scores, limit, self._related & (self._flags & QUESTION == 0))
        found += (self._related & (self._flags & CHANGE > 0)).nonzero()[0][-3:].tolist()
        return list(dict.fromkeys(found))

    def _ordered(self, found: list[int], limit: int) -> list[Entry]:
        if not found:
            return []
        entries = self._index.entries
        # The memory that itself matches best leads, whatever its neighbours lend to others.
        leader = max(found, key=lambda at: self._own_scores[at])
        if not self._is_fact(leader):
            # An earlier question matches its own repeat perfectly, and its answer may be out of date.
            facts = filter(self._is_fact, sorted(found, key=lambda at: -self._own_scores[at]))
            found = [*islice(facts, (min(limit, 4) + 1) // 2), *found]
        else:
            found = [leader, *found]
        chosen: dict[str, Entry] = {}
        for at in self._corrections_first(list(dict.fromkeys(found))):
            chosen.setdefault(self._message(at), entries[at])
            if len(chosen) >= limit:
                break
        return list(chosen.values())

    def _corrections_first(self, found: list[int]) -> Iterator[int]:
        entries = self._index.entries
        for rank, old in enumerate(found):
            if rank < 2:
                later = sorted({*found, min(old + 1, len(entries) - 1)}, reverse=True)
                yield from [new for new in later if new > old and self._replaces(new, old)][:2]
            if sides(entries[old].text)[1]:
                repeats = [new for new in found if new > old and self._message(new) == self._message(old)]
                yield from sorted((new for new in repeats if self._matches_as_well(new, old)), reverse=True)
            yield old

    def _replaces(self, new: int, old: int) -> bool:
        """Whether a later statement takes the place of an earlier one, as far as the query is concerned."""
        flags = self._index.flags
        if (flags[new] | flags[old]) & QUESTION or not self._might_replace(new, old):
            return False
        newer = self._stated(new)
        older = self._stated(old)
        changed = flags[new] & CHANGE
        if flags[new] & RETRACTION and new == old + 1 and newer.topics() <= older.topics():
            return True
        query = self._telling(self._query)
        before = self._telling(older)
        after = newer.units()
        asked = query & before
        overlap = len(before & after) / max(len(before), 1)
        if any(map(names_one_thing, asked - after)) or (
            newer.others() and not older.others() and not changed
        ):
            return False
        if not asked:  # Found by its meaning alone.
            return self._is_close(old) and self._alike(new, old, SAME_SUBJECT if changed else PARAPHRASE)
        on_topic = bool(asked & newer.topics())
        brief = max(len(before), len(after)) <= BRIEF
        if changed and on_topic and (brief or asked == query):
            return True
        if changed:
            kept = len(asked & after) / len(asked)
            similar = overlap >= 0.3 or self._alike(new, old, SAME_SUBJECT)
            return (kept >= 0.5 and similar) or (kept > 0.5 and (brief or asked == query))
        if not brief or not asked <= after:
            return False
        central = on_topic or len(asked) >= len(query) / 2
        return asked == query or overlap >= 0.6 or (central and self._as_close(new, old))

    def _might_replace(self, new: int, old: int) -> bool:
        """Rules out most pairs from the index alone: reading a text costs more than ranking all of them."""
        flags = self._index.flags[new]
        words = self._index.words
        if flags & RETRACTION:
            return True
        before = self._telling(self._stated(old))
        if not (asked := self._telling(self._query) & before):
            return self._is_close(old) and self._alike(new, old, SAME_SUBJECT)
        held = (words.holds(new, unit) for unit in asked)
        return any(held) if flags & CHANGE else len(before) <= BRIEF and all(held)

    def _telling(self, text: Gist) -> frozenset[str]:
        """Its words, less those that are all over a long history, such as a speaker's name."""
        if text not in self._tellings:
            words = self._index.words
            units = text.units()
            common = max(CONVERSATION, len(words) / 10)
            rare = frozenset(unit for unit in units if unit[0] == "#" or words.frequency(unit) <= common)
            self._tellings[text] = rare or units
        return self._tellings[text]

    def _matches_as_well(self, new: int, old: int) -> bool:
        newer, older = (gist(self._index.entries[at].text) for at in (new, old))
        return self._query.share_in(newer) >= self._query.share_in(older)

    def _as_close(self, new: int, old: int) -> bool:
        return self._closeness is None or bool(self._closeness[new] >= self._closeness[old] - 0.1)

    def _alike(self, new: int, old: int, closeness: float) -> bool:
        vectors = self._index.vectors
        needed = self._floor + closeness * (1 - self._floor)
        return vectors is not None and bool(vectors[new] @ vectors[old] >= needed)

    def _stated(self, at: int) -> Gist:
        if at not in self._gists:
            self._gists[at] = gist(statements(self._index.entries[at].text))
        return self._gists[at]

    def _message(self, at: int) -> str:
        if at not in self._messages:
            self._messages[at] = same_message(self._index.entries[at].text)
        return self._messages[at]

    def _is_close(self, at: int) -> bool:
        return self._closeness is not None and bool(self._closeness[at] >= RELEVANT)

    def _is_relevant(self, at: int) -> bool:
        return self._is_close(at) or self._query.touches(gist(self._index.entries[at].text))

    def _is_fact(self, at: int) -> bool:
        """Whether the user stated something on the subject here, rather than asked or was told."""
        if self._index.flags[at] & QUESTION:
            return False
        if self._query.touches(self._stated(at)):
            return True
        return self._is_close(at) and not self._query.touches(gist(self._index.entries[at].text))


def _in_context(scores: Scores, asks: Scores) -> Scores:
    import numpy as np

    around = np.concatenate([[0, 0], scores, [0, 0]])
    before = around[1:-3] * np.where(np.roll(asks, 1), AFTER_QUESTION, NEXT_TO)
    near = np.maximum(before, NEXT_TO * around[3:-1])
    far = np.maximum(around[:-4], around[4:])
    in_context: Scores = scores + near + NEXT_BUT_ONE * far
    return in_context


def _people(text: str, wanted: Gist) -> set[str]:
    """Of whom a memory speaks. Where the user stated the fact, whoever the answer adds does not count."""
    is_stated = wanted.share_in(subject(statements(text))) > 0.5
    return people_in(sides(text)[0] if is_stated else text)


def _repeats(fact: Gist, answer: Gist, wholly: bool) -> bool:
    return len(fact.units()) > 1 and fact.share_in(answer) >= (1 if wholly else 0.6)
