"""Intents saved in format 1, whose features kept traditional characters apart from simplified ones."""

import re
from collections.abc import Callable
from typing import TypedDict

import numpy as np

from ..core.text import HAN, simplified
from .features import Array
from .lookalikes import gist

_SPACE_INSIDE_CHINESE = re.compile(f"(?<=[{HAN}]) (?=[{HAN}])")


class SavedIntents(TypedDict):
    names: list[str]
    features: list[str]
    words_seen: list[list[str]]
    lookalikes: dict[str, dict[str, str]]


def upgrade(intents: SavedIntents, arrays: dict[str, Array]) -> None:
    """Rewrite what was learned in simplified characters, in place. Features that become one are averaged."""
    features = [_feature(each) for each in intents["features"]]
    if features == intents["features"]:
        return
    positions = {feature: position for position, feature in enumerate(dict.fromkeys(features))}
    targets = np.array([positions[feature] for feature in features])
    intents["features"] = list(positions)
    arrays["weights"] = np.rint(_averaged(arrays["weights"], targets)).astype(np.int16)
    # The last entry of `idf` serves every feature that was not kept.
    idf = _averaged(arrays["idf"][:, None], np.append(targets, len(positions)))
    arrays["idf"] = idf[:, 0].astype(np.float32)
    intents["words_seen"] = [[simplified(word) for word in words] for words in intents["words_seen"]]
    lookalikes = intents["lookalikes"]
    lookalikes["by_wording"] = _rekeyed(lookalikes["by_wording"], simplified)
    lookalikes["by_gist"] = _rekeyed(lookalikes["by_gist"], _gist)


def _feature(feature: str) -> str:
    # The two words of an unordered pair are sorted, and simplifying can change their order.
    return "&".join(sorted(simplified(feature).split("&")))


def _averaged(rows: Array, targets: Array) -> Array:
    sums = np.zeros((targets.max() + 1, rows.shape[1]), np.float32)
    np.add.at(sums, targets, rows)
    return np.asarray(sums / np.bincount(targets)[:, None])


def _gist(old: str) -> str:
    """Courtesies in traditional characters, such as 請問, were not known as courtesies."""
    return old if simplified(old) == old else gist(_SPACE_INSIDE_CHINESE.sub("", old))


def _rekeyed(table: dict[str, str], rekey: Callable[[str], str]) -> dict[str, str]:
    """A form that two intents come to share is left out."""
    intents: dict[str, set[str]] = {}
    for form, intent in table.items():
        intents.setdefault(rekey(form), set()).add(intent)
    return {form: names.pop() for form, names in intents.items() if form and len(names) == 1}
