"""JSON Schema as tools use it: tidied for the wire, and used to check a model's arguments."""

import json
from typing import Any

from ..core.errors import ConfigurationError, InputError

MAX_SCHEMA_DEPTH = 32

# Spellings that real tool catalogues use for JSON Schema's types.
_TYPES = {
    "dict": "object",
    "float": "number",
    "double": "number",
    "int": "integer",
    "str": "string",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
}
_SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SCHEMA_VALUES = ("items", "additionalProperties", "not", "anyOf", "oneOf", "allOf", "prefixItems")


class ArgumentError(InputError):
    """A call's arguments do not fit its tool."""


def tidy(schema: Any, depth: int = 0) -> Any:
    """Standard type names, no titles (they only cost tokens), and `items` on every array."""
    if depth > MAX_SCHEMA_DEPTH:
        raise ConfigurationError(f"A tool's schema is nested more than {MAX_SCHEMA_DEPTH} deep.")
    if isinstance(schema, list):
        return [tidy(item, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    tidied = {key: value for key, value in schema.items() if key not in ("title", "optional")}
    for key in _SCHEMA_MAPS:
        if isinstance(tidied.get(key), dict):
            tidied[key] = {name: tidy(value, depth + 1) for name, value in tidied[key].items()}
    for key in _SCHEMA_VALUES:
        if key in tidied:
            tidied[key] = tidy(tidied[key], depth + 1)
    kind = tidied.get("type")
    if isinstance(kind, str):
        tidied["type"] = _TYPES.get(kind.lower(), kind.lower())
    if tidied.get("type") in ("any", ""):
        del tidied["type"]
    if tidied.get("type") == "array":
        tidied.setdefault("items", {})
    return tidied


def coerce(value: Any, schema: Any, root: dict[str, Any]) -> Any:
    """Mend the slips that lose nothing: 77310 for a string, "12" for a number, a list sent as JSON text."""
    options = _options(schema, root)
    kinds = {kind for option in options for kind in _listed(option.get("type"))}
    if "string" in kinds and not kinds & {"integer", "number"} and type(value) in (int, float):
        return str(value)
    if isinstance(value, str) and kinds and "string" not in kinds:
        try:
            value = json.loads(value, parse_constant=str)
        except (ValueError, RecursionError):
            return value
    for option in options:
        if isinstance(value, dict) and "properties" in option:
            return {key: coerce(item, option["properties"].get(key), root) for key, item in value.items()}
        if isinstance(value, list) and "items" in option:
            return [coerce(item, option["items"], root) for item in value]
    return value


def _listed(kind: Any) -> list[str]:
    return [kind] if isinstance(kind, str) else list(kind or ())


def _options(schema: Any, root: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    if not isinstance(schema, dict) or depth > MAX_SCHEMA_DEPTH:
        return []
    if isinstance(reference := schema.get("$ref"), str):
        definitions = root.get("$defs") or root.get("definitions") or {}
        return _options(definitions.get(reference.rpartition("/")[2]), root, depth + 1)
    branches = schema.get("anyOf") or schema.get("oneOf") or ()
    return [schema, *(option for branch in branches for option in _options(branch, root, depth + 1))]


class SchemaParameters:
    """Parameters given as JSON Schema. Arguments that it does not list are refused unless it allows them."""

    def __init__(self, schema: dict[str, Any]) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        self.schema: dict[str, Any] = {"type": "object", "properties": {}, **tidy(schema)}
        checker = validators.validator_for(self.schema, Draft202012Validator)
        try:
            checker.check_schema(self.schema)
        except SchemaError as error:
            raise ConfigurationError(f"Invalid JSON Schema at {error.json_path}: {error.message}") from None
        closed = {"additionalProperties": False} if self.schema["properties"] else {}
        # An empty registry, so that a `$ref` to a URL is never fetched.
        self._validator = checker({**closed, **self.schema}, registry=Registry())

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        from referencing.exceptions import Unresolvable

        try:
            if self._validator.is_valid(arguments):
                return dict(arguments)
            mended: dict[str, Any] = coerce(arguments, self.schema, self.schema)
            problems = [
                f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message[:300]}"
                for error in self._validator.iter_errors(mended)
            ]
        except Unresolvable as error:
            raise ArgumentError(f"the tool's schema has a reference that leads nowhere: {error}") from None
        if problems:
            raise ArgumentError("; ".join(problems[:10]))
        return mended

    def keywords(self, values: dict[str, Any]) -> dict[str, Any]:
        return values
