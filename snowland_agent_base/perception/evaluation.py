"""How well a layer does on labelled messages that it has not learned from."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from .examples import Example
from .keywords import UNKNOWN
from .layer import PerceptionLayer


class Point(NamedTuple):
    """At this threshold, `coverage` of all messages get an intent, and `precision` of those the right one."""

    threshold: float
    coverage: float
    precision: float


class Guess(NamedTuple):
    example: Example
    intent: str
    confidence: float

    @property
    def right(self) -> bool:
        return self.intent == self.example.intent != UNKNOWN


def by_intent(examples: Iterable[Example]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for text, intent in examples:
        grouped[intent].append(text)
    return dict(grouped)


def split(examples: Iterable[Example]) -> tuple[list[Example], list[Example]]:
    """Four fifths of each intent's distinct examples to learn from, and the rest to test on."""
    learn: list[Example] = []
    test: list[Example] = []
    for intent, texts in by_intent(sorted(set(examples))).items():
        random.Random(0).shuffle(texts)
        for index, text in enumerate(texts):
            (test if index % 5 == 2 else learn).append(Example(text, intent))
    return learn, test


class Evaluation:
    def __init__(self, layer: PerceptionLayer, examples: Sequence[Example]) -> None:
        self.threshold = layer.threshold
        self.guesses = [Guess(e, *(layer.intent_scores(e.text, 1) or [(UNKNOWN, 0.0)])[0]) for e in examples]
        self.in_scope = [guess for guess in self.guesses if guess.example.intent != UNKNOWN]

    @property
    def accuracy(self) -> float:
        """Over in-scope messages, when an intent is always picked."""
        return sum(guess.right for guess in self.in_scope) / max(len(self.in_scope), 1)

    def curve(self) -> list[Point]:
        """From the highest threshold to the lowest."""
        points = []
        answered = 0
        right = 0
        ordered = sorted((g for g in self.guesses if g.intent != UNKNOWN), key=lambda g: -g.confidence)
        for threshold, tied in groupby(ordered, lambda guess: guess.confidence):
            for guess in tied:
                answered = answered + 1
                right = right + guess.right
            points.append(Point(threshold, answered / len(self.guesses), right / answered))
        return points

    def reached(self) -> Point | None:
        """The point at the layer's own threshold; None if no message gets an intent."""
        return next((point for point in reversed(self.curve()) if point.threshold >= self.threshold), None)

    def confusions(self, limit: int) -> list[tuple[int, Guess]]:
        """The commonest mistakes, each with its surest case. Strays count only above the threshold."""
        wrong = [
            guess
            for guess in sorted(self.guesses, key=lambda guess: guess.confidence)
            if guess.intent != guess.example.intent
            and (guess.example.intent != UNKNOWN or guess.confidence >= self.threshold)
        ]
        worst = {(guess.example.intent, guess.intent): guess for guess in wrong}
        counts = Counter((guess.example.intent, guess.intent) for guess in reversed(wrong))
        return [(count, worst[pair]) for pair, count in counts.most_common(limit)]
