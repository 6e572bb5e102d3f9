"""Templates: answers that the model keeps wording alike, with placeholders for what differs."""

import heapq
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypedDict

from ..core.errors import ConfigurationError, InputError
from ..core.plain import Json, JsonObject, canonical_json
from ..core.text import HAN
from ..decision.knowledge import SEARCH_TOOL
from ..decision.scenarios.definition import Place
from ..decision.scenarios.templates import LANGUAGES, MissingValueError, Template
from ..perception.features import terms
from ..retrieval.words import terms as search_terms
from .arguments import MAX_LEAVES, Pattern, blanked, identifiers, leaves
from .lessons import MIN_CUSTOMERS, Lesson, Phrasing, count_customers, short_digest

MAX_TEMPLATE = 2_000
_NEIGHBOURS = 5
_ALIKE = 0.5
_PATH = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_LAYOUT = ""  # Stands for which values a result has, beside the values themselves.


class Wording(TypedDict):
    """A template, and the digests of the values that each part of the results must have for it to be true."""

    text: str
    only_if: dict[str, list[str]]


class Accepted(Wording):
    """A wording that staff have accepted, and perhaps reworded, with the proposal that it came from."""

    proposal: Wording


def placeholders(arguments: Sequence[JsonObject], results: Sequence[object]) -> JsonObject:
    """What a template can name: each argument, and `result`, `result2` and so on."""
    values = {name: value for given in reversed(arguments) for name, value in given.items()}
    return values | {_result_name(number): result for number, result in enumerate(results, 1)}


def _result_name(number: int) -> str:
    return "result" if number == 1 else f"result{number}"


def _facts(values: JsonObject) -> dict[str, Json]:
    return {path: leaf for name, value in values.items() for path, leaf in leaves(value, name)}


def _digests(facts: Mapping[str, Json]) -> dict[str, str]:
    digests = {
        path: short_digest(_telling_part(leaf)) for path, leaf in facts.items() if path.startswith("result")
    }
    return digests | {_LAYOUT: short_digest(" ".join(sorted(digests)))}


def _telling_part(value: Json) -> str:
    """A digest of an identifier or of a long number could be undone by trying them all."""
    if isinstance(value, str):
        return blanked(value)
    return "0" * 7 if isinstance(value, int) and abs(value) >= 10**6 else canonical_json(value)


def phrasing_of(answer: str, language: str, values: JsonObject) -> Phrasing | None:
    """The template that would have given this answer."""
    facts = _facts(values)
    if not 0 < len(answer) <= MAX_TEMPLATE or len(facts) > MAX_LEAVES:
        return None
    fields: dict[str, tuple[str, str]] = {}
    for path, leaf in facts.items():
        if _PATH.fullmatch(path) and not isinstance(leaf, bool | None) and str(leaf).strip():
            if isinstance(leaf, float):
                fields.setdefault(f"{leaf:.2f}", (path, ":.2f"))
            fields.setdefault(str(leaf), (path, ""))
    edge = f"[^\\W{HAN}]"
    spellings = "|".join(map(re.escape, sorted(fields, key=len, reverse=True))) or "(?!)"
    pieces = re.split(f"(?<!{edge})({spellings})(?!{edge})", answer)
    quoted = {fields[piece][0] for piece in pieces[1::2]}
    pieces[1::2] = ["{" + "".join(fields[piece]) + "}" for piece in pieces[1::2]]
    pieces[::2] = [piece.replace("{", "{{").replace("}", "}}") for piece in pieces[::2]]
    if any(each.shape == "email" for piece in pieces[::2] for each in identifiers(piece)):
        return None
    unquoted = {path: digest for path, digest in _digests(facts).items() if path not in quoted}
    return {"language": language, "template": "".join(pieces), "unquoted": unquoted}


def proposed(lessons: Sequence[Lesson]) -> dict[str, Wording]:
    """Each language's commonest template. Several customers were told it, so it is about none of them."""
    groups: dict[tuple[str, str], list[Lesson]] = defaultdict(list)
    for lesson in lessons:
        if lesson.phrasing:
            groups[lesson.phrasing["language"], lesson.phrasing["template"]].append(lesson)
    wordings: dict[str, Wording] = {}
    for (language, text), group in sorted(groups.items(), key=lambda item: len(item[1])):
        if count_customers(group) >= MIN_CUSTOMERS:
            wordings[language] = {"text": text, "only_if": _conditions(group)}
    return wordings


def _conditions(group: Sequence[Lesson]) -> dict[str, list[str]]:
    """An answer that quotes no status, such as "It is on its way", holds only for those it was said of."""
    seen: dict[str, set[str]] = defaultdict(set)
    for lesson in group:
        for path, digest in lesson.phrasing["unquoted"].items() if lesson.phrasing else ():
            seen[path].add(digest)
    # A value that keeps changing under one wording, such as a time stamp, has no bearing on it. But a result
    # that is one text says everything in that text.
    return {
        path: sorted(digests)
        for path, digests in seen.items()
        if len(digests) <= len(group) / 2 or "." not in path
    }


def accepted(
    texts: object, proposals: Mapping[str, Wording], patterns: Sequence[Pattern]
) -> dict[str, Accepted]:
    """Staff's templates. Each keeps the conditions of the proposal, less those on values that it quotes."""
    if not isinstance(texts, Mapping) or not set(texts) <= set(LANGUAGES):
        raise InputError('Give the template as {"en": text}, {"zh": text} or both.')
    names = [name for pattern in patterns for name in pattern["arguments"]]
    names += map(_result_name, range(1, len(patterns) + 1))
    if patterns[0]["tool"] == SEARCH_TOOL:
        names.append("faq")
    wordings: dict[str, Accepted] = {}
    for language, text in texts.items():
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_TEMPLATE:
            raise InputError(f"A template is a text of 1 to {MAX_TEMPLATE:,} characters.")
        try:
            Template(text, names, Place())
        except ConfigurationError as error:
            raise InputError(f"The template cannot be used: {error}") from None
        proposal = proposals.get(language)
        if proposal is None:
            raise InputError(
                f"No template has been proposed in {language!r} yet, so there is none to reword."
            )
        conditions = proposal["only_if"].items()
        only_if = {path: allowed for path, allowed in conditions if f"{{{path}}}" not in text}
        wordings[language] = {"text": text, "only_if": only_if, "proposal": proposal}
    return wordings


def suits(proposal: Wording, text: str, lessons: Sequence[Lesson]) -> bool:
    """Whether the model answered the most similar messages in this way, when the results were of this kind.

    One lookup serves many questions. "What did my order cost?" must not be told where the order is.
    """
    words = terms(text)[0]
    comparable = [lesson for lesson in reversed(lessons) if _had_such_results(lesson, proposal)]
    nearest = heapq.nlargest(_NEIGHBOURS, comparable, key=lambda lesson: overlap(words, lesson.words))
    said = [lesson.phrasing["template"] if lesson.phrasing else "" for lesson in nearest]
    alike = [likeness(template, proposal["text"]) >= _ALIKE for template in said]
    return sum(alike) >= _NEIGHBOURS - 1 and alike[0] and overlap(words, nearest[0].words) >= _ALIKE


def _had_such_results(lesson: Lesson, wording: Wording) -> bool:
    digests = lesson.phrasing["unquoted"] if lesson.phrasing else {}
    return all(digests[path] in allowed for path, allowed in wording["only_if"].items() if path in digests)


def overlap(first: set[str], second: set[str]) -> float:
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


def likeness(one: str, other: str) -> float:
    """The share of their words that two texts have in common, apart from stop words."""
    return overlap(set(search_terms(one)), set(search_terms(other)))


def worded(wording: Wording, language: str, values: JsonObject) -> str | None:
    """The answer, or None if these results are not of the kind that the template was made for."""
    digests = _digests(_facts(values))
    if any(digests.get(path) not in allowed for path, allowed in wording["only_if"].items()):
        return None
    try:
        return Template(wording["text"], values, Place()).text(values, language)
    except (MissingValueError, ValueError, TypeError):
        return None
