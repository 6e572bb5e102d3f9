"""The perception layer."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Protocol, Self, TypedDict

from ..core.errors import ConfigurationError, InputTypeError
from ..core.text import language_of, normalize, storable
from ..state.run import log
from . import ner
from .amounts import find_quantities
from .days import find_days
from .examples import FilePath, read_examples, read_out_of_scope
from .keywords import BUILT_IN, UNKNOWN, Keywords, built_in_intent
from .patterns import Pattern, Patterns, Span, narrow

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from .classifier import Classifier

MAX_ENTITIES = 200


class Entity(TypedDict):
    """Something that a message names. Only `AMOUNT` and `DAY` have a `value`."""

    text: str
    label: str
    value: NotRequired[str]
    currency: NotRequired[str | None]


class Perception(Protocol):
    """What an agent needs of its perception layer."""

    def perceive(self, text: str) -> dict[str, Any]: ...


class PerceptionLayer:
    """Finds the language, intent and entities of a message. One layer can serve many threads.

    Args:
        model: A spaCy model's name or folder, which must then exist. By default the small English or
            Chinese model, if it is installed. False turns spaCy off.
        intent_keywords: Keywords by intent. They are tried before built-in and learned intents.
        intents: Examples by intent, a file of them, or a saved model. Replaces the built-in intents.
        out_of_scope: Messages that belong to no intent, or a file of them.
        embedding: Adds meaning to the words and characters from which intents are learned.
        precision: The share of learned intents that should be right; below the confidence that keeps
            it, the intent is `unknown`. None always picks one.
        patterns: A regex or a list of phrases by entity label.
    """

    def __init__(
        self,
        model: FilePath | Literal[False] | None = None,
        intent_keywords: Mapping[str, Iterable[str]] | None = None,
        intents: Mapping[str, Iterable[str]] | FilePath | None = None,
        out_of_scope: Iterable[str] | FilePath = (),
        embedding: "Embeddings | None" = None,
        precision: float | None = 0.98,
        patterns: Mapping[str, Pattern] | None = None,
    ) -> None:
        if not (model is None or model is False or isinstance(model, str | os.PathLike)):
            raise ConfigurationError("model must be the name or the folder of a spaCy model.")
        if precision is not None and not (isinstance(precision, int | float) and 0 < precision <= 1):
            raise ConfigurationError(f"precision must be above 0 and at most 1, or None; got {precision!r}.")
        self.model = os.fspath(model) if isinstance(model, os.PathLike) else model
        self._precision = precision
        self._keywords = Keywords(intent_keywords or {})
        self._patterns = Patterns(patterns or {})
        # A pattern of the same name takes the place of a built-in entity.
        own = {label.upper() for label in self._patterns.given}
        self._built_in = [label for label in ("AMOUNT", "DAY") if label not in own]
        self._adopt(_learn(intents, out_of_scope, embedding))

    def _adopt(self, classifier: "Classifier | None") -> None:
        self._classifier = classifier
        self._threshold = 0.0
        if classifier and self._precision is not None:
            self._threshold, shown = classifier.calibration.threshold(self._precision)
            if not shown:
                log.warning(
                    "Too few examples, or intents too alike, to promise %g%% precision: only messages close "
                    "to an example get an intent. Add examples (20 or more each), or lower the precision.",
                    100 * self._precision,
                )

    def save(self, path: FilePath) -> None:
        """Write the learned intents and every setting but the embedding to one file."""
        from . import storage

        patterns = {
            label: {"regex": given.pattern, "flags": given.flags} if isinstance(given, re.Pattern) else given
            for label, given in self._patterns.given.items()
        }
        settings = {"model": self.model, "precision": self._precision, "patterns": patterns}
        storage.save(path, {**settings, "intent_keywords": self._keywords.by_intent}, self._classifier)

    @classmethod
    def load(cls, path: FilePath, embedding: "Embeddings | None" = None, **changes: Any) -> Self:
        """A saved layer. `changes` replace its `model`, `intent_keywords`, `precision` or `patterns`."""
        from . import storage

        settings, classifier = storage.load(path, embedding)
        if unknown := changes.keys() - settings.keys():
            raise ConfigurationError(
                f"load can change {', '.join(settings)}; not {', '.join(sorted(unknown))}."
            )
        settings["patterns"] = {
            label: re.compile(given["regex"], given["flags"]) if isinstance(given, dict) else given
            for label, given in settings["patterns"].items()
        }
        layer = cls(**settings | changes)
        layer._adopt(classifier)
        return layer

    @property
    def precision(self) -> float | None:
        return self._precision

    @property
    def threshold(self) -> float:
        """The confidence below which a learned intent is `unknown`."""
        return self._threshold

    @property
    def intent_names(self) -> list[str]:
        """Every intent that this layer can give, apart from `unknown`."""
        own = self._classifier.names if self._classifier else BUILT_IN
        return list(dict.fromkeys((*self._keywords.by_intent, *own)))

    @property
    def entity_labels(self) -> list[str]:
        """The labels of `patterns`, spaCy's and the built-in two. Those of an absent model are assumed."""
        labels: Iterable[str] = () if self.model is False else ner.DEFAULT_LABELS
        if self.model:
            with suppress(ConfigurationError):
                labels = ner.pipeline(self.model).labels()
        return list(dict.fromkeys((*self._patterns.given, *labels, *self._built_in)))

    def keywords_of(self, intent: str) -> list[str]:
        """The intent's `intent_keywords`, in the form in which they are compared."""
        return list(self._keywords.by_intent.get(intent, ()))

    def perceive(self, text: str, *, today: date | None = None) -> dict[str, Any]:
        """The message's `text`, `language`, `intent`, `confidence` and `entities`."""
        entities = self.extract_entities(text, today=today) if today else self.extract_entities(text)
        intent, confidence = self._decide(text)
        return {
            "text": text,
            "language": language_of(text),
            "intent": intent,
            "confidence": confidence,
            "entities": entities,
        }

    def classify_intent(self, text: str) -> str:
        return self._decide(text)[0]

    def intent_scores(self, text: str, top_k: int = 5) -> list[tuple[str, float]]:
        """The likeliest intents with their confidence, best first, whether or not they reach `threshold`."""
        text = storable(_checked(text))
        if self._keywords.by_intent and (name := self._keywords.intent(normalize(text))):
            return [(name, 1.0)][:top_k]
        if self._classifier:
            return self._classifier.rank(text, top_k)
        name, confidence = built_in_intent(normalize(text))
        return [(name, confidence)][:top_k] if confidence else []

    def extract_entities(self, text: str, *, today: date | None = None) -> list[Entity]:
        """Each distinct entity, in order of appearance, with full-width characters as ASCII.

        An `AMOUNT` has a `value` and a `currency`. A `DAY` has a `value`, counted from `today`, which is
        this machine's date unless given.
        """
        message = storable(_checked(text))
        text = narrow(message)
        named: list[Span] = []
        if self.model:
            named = ner.pipeline(self.model).entities(text)
        elif self.model is None:
            named = ner.pipeline(ner.DEFAULT_MODELS[language_of(text)]).entities_if_installed(text)
        matched = self._patterns.find(text)
        found = [
            (span.start, Entity(text=text[span.start : span.end], label=span.label))
            for span in _without_overlaps(matched, named, len(text))
        ]
        if "AMOUNT" in self._built_in:
            found += _amounts(message, text, matched)
        if "DAY" in self._built_in:
            for start, end, day in find_days(text, today or date.today()):
                found.append((start, Entity(text=text[start:end], label="DAY", value=str(day))))
        found.sort(key=lambda each: each[0])
        distinct = {(entity["text"], entity["label"]): entity for _, entity in found}
        return list(distinct.values())[:MAX_ENTITIES]

    def _decide(self, text: str) -> tuple[str, float]:
        for name, confidence in self.intent_scores(text, 1):
            return (name if confidence >= self._threshold else UNKNOWN), confidence
        return UNKNOWN, 0.0


def _learn(
    intents: Mapping[str, Iterable[str]] | FilePath | None,
    out_of_scope: Iterable[str] | FilePath,
    embedding: "Embeddings | None",
) -> "Classifier | None":
    strays = read_out_of_scope(out_of_scope)
    if intents is None:
        if strays:
            raise ConfigurationError("out_of_scope examples need intents to be learned beside them.")
        return None
    from . import storage, training

    if embedding is not None and not hasattr(embedding, "embed_documents"):
        raise ConfigurationError("embedding must be a LangChain Embeddings, such as build_embedding() gives.")
    if isinstance(intents, str | os.PathLike) and storage.is_saved(intents):
        if strays:
            raise ConfigurationError(f"{intents} is already trained, so it cannot learn from out_of_scope.")
        return storage.load(intents, embedding)[1]
    return training.train([*read_examples(intents), *strays], embedding)


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise InputTypeError(f"A message must be text, not {type(text).__name__}.")
    return text


def _amounts(message: str, narrowed: str, matched: list[Span]) -> Iterator[tuple[int, Entity]]:
    for amount in find_quantities(message):
        if amount.kind != "money" or amount.value is None:
            continue
        # In "refund 1001", a number that fits the pattern of an order is that order.
        if amount.has_unit or not any(
            span.start <= amount.start and amount.end <= span.end for span in matched
        ):
            text = narrowed[amount.start : amount.end]
            yield (
                amount.start,
                Entity(text=text, label="AMOUNT", value=f"{amount.value:f}", currency=amount.currency),
            )


def _without_overlaps(matched: list[Span], named: list[Span], length: int) -> list[Span]:
    """A longer match beats a shorter, so "1001" is no amount inside "A1001"; any match beats spaCy."""
    taken = bytearray(length)
    kept = []
    places = set()
    for spans in (sorted(matched, key=lambda span: span.start - span.end), named):
        for span in spans:
            # Two patterns may well describe the same text.
            if (spans is not named and span[:2] in places) or not any(taken[span.start : span.end]):
                taken[span.start : span.end] = b"\1" * (span.end - span.start)
                kept.append(span)
                places.add(span[:2])
    return sorted(kept, key=lambda span: span.start)
