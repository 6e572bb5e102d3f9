"""Whatever a tool returned, as rows of named fields."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from .recipe import PanelError

MAX_SOURCE_ROWS = 20_000
_MAX_NESTING = 3

Fields = dict[str, object]


def decoded(result: object) -> object:
    """Tools that speak a protocol often return their JSON as text."""
    if isinstance(result, str) and result.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(result)
    return result


def as_record(value: object) -> Fields | None:
    """The fields of a dict, model, dataclass, named tuple or database row; None for anything else."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if hasattr(value, "model_dump"):
        return dict(value.model_dump())
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if hasattr(value, "keys") and hasattr(value, "__getitem__") and not hasattr(value, "columns"):
        return {str(key): value[key] for key in value.keys()}  # noqa: SIM118  A row iterates over its values.
    return None


def list_keys(record: Fields) -> list[str]:
    """The keys that could hold the rows."""
    lists = ((key, value) for key, value in record.items() if isinstance(value, list | tuple))
    return [key for key, value in lists if not value or as_record(value[0]) is not None]


def rows_of(data: object, key: str) -> list[Fields]:
    if key:
        record = as_record(data) or {}
        if key not in record:
            raise PanelError(f"The result has no key {key[:100]!r}. Its keys are: {listed(record)}.")
        data = record[key]
    items = list(islice(_items(data), MAX_SOURCE_ROWS + 1))
    if len(items) > MAX_SOURCE_ROWS:
        raise PanelError(f"The tool gave more than {MAX_SOURCE_ROWS:,} rows; narrow its arguments.")
    return [_row(item) for item in items]


def _items(data: object) -> Iterable[object]:
    if data is None or (isinstance(data, Mapping) and not data):
        return ()
    if isinstance(data, Mapping) and all(isinstance(value, Mapping) for value in data.values()):
        return ({"key": key, **value} for key, value in data.items())
    if hasattr(data, "columns") and hasattr(data, "head"):  # A pandas frame.
        return list(data.head(MAX_SOURCE_ROWS + 1).to_dict("records"))
    if as_record(data) is not None or isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return (data,)
    return data


def _row(item: object) -> Fields:
    record = as_record(item)
    if record is not None:
        return flattened(record)
    if isinstance(item, list | tuple):
        return {f"value{number}": value for number, value in enumerate(item, 1)}
    return {"value": item}


def flattened(record: Fields, depth: int = 1) -> Fields:
    """Expressions have no attributes, so `{"buyer": {"name": …}}` gives the field `buyer_name`."""
    flat: Fields = {}
    for key, value in record.items():
        simple = value is None or isinstance(value, str | int | float) or depth >= _MAX_NESTING
        if simple or not (inner := as_record(value)):
            flat[key] = value
        else:
            for name, item in flattened(inner, depth + 1).items():
                flat.setdefault(f"{key}_{name}", item)
    return flat


def listed(names: Iterable[str]) -> str:
    return ", ".join(name[:100] for name in islice(names, 60)) or "none"
