"""Plain JSON values: all that a run stores or returns is made of them."""

import dataclasses
import json
import math
import os
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_jsonable_python

from .text import storable

JsonObject = dict[str, Any]
Json = JsonObject | list[Any] | str | int | float | bool | None

MAX_DEPTH = 64
#: How many items may be copied again because they are shared. Each level of sharing can double a copy.
MAX_REPEATED_ITEMS = 200_000
_REPEATED = "[repeated too often]"

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
canonical_json = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


def new_id() -> str:
    # Not `random`: forked workers and seeded programs must not repeat an id.
    return os.urandom(12).hex()


class _Seen(dict[int, object]):
    """The containers of one copy so far, by id. It holds them, so that no id is used twice."""

    repeated_items = 0

    def allows_again(self, value: object) -> bool:
        if self.repeated_items > MAX_REPEATED_ITEMS:
            return False
        self.repeated_items += sum(map(_weight, _parts(value)))
        return True


def plain(value: object, depth: int = 0, within: tuple[int, ...] = (), seen: _Seen | None = None) -> Any:
    """A JSON copy of any value. Dates, decimals and models become their usual JSON; the rest, text."""
    if type(value) is str:
        return storable(value)
    if value is None or type(value) is bool:
        return value
    if type(value) is int:
        return value if value.bit_length() < 10_000 else f"[an integer of {value.bit_length()} bits]"
    if type(value) is float:
        return value if math.isfinite(value) else str(value)
    if depth >= MAX_DEPTH or id(value) in within:  # A cycle that branches would never reach the limit.
        return "[nested too deeply]"
    if seen is None:
        seen = _Seen()
    is_repeat = id(value) in seen
    if is_repeat and not seen.allows_again(value):
        return _REPEATED
    seen[id(value)] = value
    within += (id(value),)
    if type(value) is dict or isinstance(value, Mapping):
        copy = {}
        for key, item in value.items():
            # Nearly every key and item is fine as it is, and a call for each would be most of the cost.
            name = key if type(key) is str and key.isidentifier() else storable(str(key))
            is_fine = item is None or (type(item) is str and item.isascii() and "\0" not in item)
            copy[name] = item if is_fine else plain(item, depth + 1, within, seen)
        return copy
    if type(value) is list or type(value) is tuple:
        return [plain(item, depth + 1, within, seen) for item in value]
    try:
        if not _is_bounded(value, seen, is_repeat):
            return _REPEATED
        return plain(to_jsonable_python(value, fallback=_unknown), depth + 1, within, seen)
    except Exception:
        return storable(_text(value))


def _is_bounded(value: object, seen: _Seen, is_repeat: bool) -> bool:
    """Pydantic would expand an object's shared parts without end, so they are counted first."""
    sizes: dict[int, int] = {}

    def size(part: object) -> int:
        inner = _parts(part)
        if not inner:
            return _weight(part)
        if id(part) in sizes:
            seen.repeated_items += sizes[id(part)]
        else:
            sizes[id(part)] = 0  # A cycle ends here.
            sizes[id(part)] = sum(map(size, inner))
        return sizes[id(part)]

    before = seen.repeated_items
    whole = size(value)
    if is_repeat and _parts(value):
        seen.repeated_items += whole
    return seen.repeated_items == before or seen.repeated_items <= MAX_REPEATED_ITEMS


def _parts(value: object) -> Collection[object]:
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, Mapping):
        return value.values()
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    has_fields = hasattr(type(value), "__pydantic_fields__") or isinstance(value, SimpleNamespace)
    return vars(value).values() if has_fields else ()


def _weight(item: object) -> int:
    return 1 + len(item) // 100 if isinstance(item, str) else 1


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:  # Such as a database row whose session has closed.
        return f"[an unreadable {type(value).__name__}]"


def _unknown(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_text(value: object) -> str:
    """A plain value as a model or a person reads it."""
    return value if isinstance(value, str) else to_json(value)


def as_list(given: object) -> list[Any]:
    """The items of an argument for which one item may stand for a list of one, and None for none."""
    if given is None:
        return []
    # Pydantic models, such as LangChain's tools and messages, iterate over their fields.
    is_one = isinstance(given, str | bytes | Mapping) or hasattr(given, "__pydantic_fields__")
    return list(given) if isinstance(given, Iterable) and not is_one else [given]
