"""Logged messages in groups of like meaning, as drafts of intents and FAQs for a person to review."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np

from ..core.text import HAN, normalize
from ..perception.classifier import embed
from ..perception.features import Array
from ..perception.keywords import built_in_intent
from ..retrieval.words import STOP_CHARACTERS, STOP_WORDS, question_key, terms
from .arguments import SMALL_NUMBER, blanked, identifiers
from .logs import Exchange
from .templates import likeness

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

#: Grouping takes memory by the square, so only this many different messages are grouped, the commonest first.
MAX_MESSAGES = 5_000
MAX_LENGTH = 300
MIN_GROUP = 3
_MAX_EXAMPLES = 50
_MAX_ANSWERS_COMPARED = 30
_WIDEST_BY_WORDS = 0.7
_WIDEST_BY_MEANING = 0.5
_ALIKE_ANSWERS = 0.6
_EMBEDDED_AT_ONCE = 64
_NAME_PART = re.compile(f"[a-z]{{3,}}|(?=([{HAN}]{{2}}))")


class DraftFaq(TypedDict):
    question: str
    answer: str
    similar: list[str]


class Group(NamedTuple):
    name: str
    #: The most typical first.
    examples: list[str]
    messages: int
    faq: DraftFaq | None


def group_messages(
    exchanges: Sequence[Exchange], embedding: "Embeddings | None", on_progress: Callable[[int, int], object]
) -> list[Group]:
    """The groups that several customers have written to, the largest first."""
    from sklearn.cluster import AgglomerativeClustering

    by_wording: dict[str, list[Exchange]] = defaultdict(list)
    for exchange in filter(_is_request, exchanges):
        by_wording[question_key(blanked(exchange.text))].append(exchange)
    alike = sorted(by_wording.values(), key=len, reverse=True)[:MAX_MESSAGES]
    if not alike:
        return []
    texts = [blanked(each[0].text) for each in alike]
    similarity = _by_words(texts) if embedding is None else _by_meaning(texts, embedding, on_progress)
    labels = np.zeros(1, int)
    if len(texts) > 1:
        widest = _WIDEST_BY_WORDS if embedding is None else _WIDEST_BY_MEANING
        clustering = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=widest
        )
        labels = clustering.fit_predict((1 - similarity).clip(0))
    everywhere = Counter(word for text in texts for word in _name_parts(text))
    groups: dict[str, Group] = {}
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        rows = rows[
            np.argsort(-similarity[np.ix_(rows, rows)] @ [len(alike[row]) for row in rows], kind="stable")
        ]
        members = [exchange for row in rows for exchange in alike[row]]
        if _customers(members) >= MIN_GROUP:
            examples = [texts[row] for row in rows]
            name = _name(examples, everywhere)
            name = f"{name}_{label}" if name in groups else name
            groups[name] = Group(name, examples[:_MAX_EXAMPLES], len(members), _faq(members))
    return sorted(groups.values(), key=lambda group: -group.messages)


def _is_request(exchange: Exchange) -> bool:
    """Not a greeting, and not the few words that answer a question in mid-conversation."""
    words = [term for term in terms(exchange.text) if term.isalpha()]
    if not words or len(exchange.text) > MAX_LENGTH:
        return False
    is_later = any(message["role"] == "user" for message in exchange.earlier)
    is_reply = is_later and exchange.earlier[-1]["content"].endswith(("?", "？")) and len(words) < 3
    is_thanks = set(words) <= {"thank", "ok", "okay", "yes", "great", "谢", "谢谢", "好", "好的"}
    return not (is_reply or is_thanks or built_in_intent(exchange.text)[0] in ("greeting", "farewell"))


def _customers(exchanges: Sequence[Exchange]) -> int:
    return len({exchange.customer for exchange in exchanges})


def _by_words(texts: list[str]) -> Array:
    from sklearn.feature_extraction.text import TfidfVectorizer

    rows = TfidfVectorizer(analyzer=terms, binary=True, dtype=np.float32).fit_transform(texts)
    return np.asarray((rows @ rows.T).toarray())


def _by_meaning(
    texts: list[str], embedding: "Embeddings", on_progress: Callable[[int, int], object]
) -> Array:
    batches = []
    for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
        on_progress(start, len(texts))
        batches.append(embed(embedding, texts[start : start + _EMBEDDED_AT_ONCE]))
    vectors = np.vstack(batches)
    # Some models put all texts close together, so what all these messages share is taken out.
    vectors -= vectors.sum(0) / (len(vectors) + 5)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    return np.asarray(vectors @ vectors.T)


def _name_parts(text: str) -> list[str]:
    parts = (found[1] or found[0] for found in _NAME_PART.finditer(normalize(text)))
    return list(dict.fromkeys(p for p in parts if p not in STOP_WORDS and STOP_CHARACTERS.isdisjoint(p)))


def _name(examples: list[str], everywhere: Counter[str]) -> str:
    """The words that are common in these examples and rare in the others."""
    here = Counter(word for text in examples for word in _name_parts(text))
    telling = sorted(here, key=lambda word: -(here[word] ** 2) / (everywhere[word] + 1) ** 0.5)[:2]
    return "_".join(word for word in here if word in telling) or "group"


def _faq(members: list[Exchange]) -> DraftFaq | None:
    """An answer that several customers got, with no lookup, is about none of them."""
    answered = [each for each in members if each.answer and not each.rounds][:_MAX_ANSWERS_COMPARED]
    best: list[Exchange] = []
    answer = ""
    for candidate in dict.fromkeys(str(each.answer) for each in answered):
        alike = [each for each in answered if likeness(candidate, str(each.answer)) >= _ALIKE_ANSWERS]
        same = [each for each in alike if each.answer == candidate]
        is_impersonal = _customers(same) >= MIN_GROUP or _says_nothing_of_its_own(candidate, alike)
        if is_impersonal and len(alike) > len(best):
            best = alike
            answer = candidate
    # A question that names an order is not answered by an FAQ.
    questions = {question_key(each.text): each.text for each in best if not _names_a_record(each.text)}
    if _customers(best) < max(MIN_GROUP, len(answered) / 2) or not questions:
        return None
    question, *similar = questions.values()
    return {"question": question, "answer": answer, "similar": similar}


def _says_nothing_of_its_own(answer: str, alike: list[Exchange]) -> bool:
    """Whether each of its words, such as a name or a number, was also said to another customer."""
    return all(
        _customers([each for each in alike if word in terms(str(each.answer))]) > 1 for word in terms(answer)
    )


def _names_a_record(text: str) -> bool:
    return any(each.shape != SMALL_NUMBER for each in identifiers(text))
