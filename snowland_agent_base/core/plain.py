"""Plain JSON values: all that a run stores or returns is made of them."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from .text import storable

JsonObject = dict[str, Any]
Json = JsonObject | list[Any] | str | int | float | bool | None

MAX_DEPTH = 64

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
canonical_json = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


def new_id() -> str:
    # Not `random`: forked workers and seeded programs must not repeat an id.
    return os.urandom(12).hex()


def plain(value: Any, depth: int = 0, within: tuple[int, ...] = ()) -> Any:
    """A JSON copy of any value. Dates, decimals and models become their usual JSON; the rest, text."""
    kind = type(value)
    if kind is str:
        return storable(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() < 10_000 else f"[an integer of {value.bit_length()} bits]"
    if kind is float:
        return value if math.isfinite(value) else str(value)
    if depth >= MAX_DEPTH or id(value) in within:  # A cycle that branches would never reach the limit.
        return "[nested too deeply]"
    within += (id(value),)
    if kind is dict or isinstance(value, Mapping):
        return {storable(str(key)): plain(item, depth + 1, within) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [plain(item, depth + 1, within) for item in value]
    try:
        return plain(to_jsonable_python(value, fallback=_unknown), depth + 1, within)
    except Exception:
        return storable(_text(value))


def _text(value: Any) -> str:
    try:
        return str(value)
    except Exception:  # Such as a database row whose session has closed.
        return f"[an unreadable {type(value).__name__}]"


def _unknown(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_text(value: Any) -> str:
    """A plain value as a model or a person reads it."""
    return value if isinstance(value, str) else to_json(value)


def as_list(given: Any) -> list[Any]:
    """The items of an argument for which one item may stand for a list of one, and None for none."""
    if given is None:
        return []
    # Pydantic models, such as LangChain's tools and messages, iterate over their fields.
    is_one = isinstance(given, str | bytes | Mapping) or hasattr(given, "__pydantic_fields__")
    return list(given) if isinstance(given, Iterable) and not is_one else [given]
