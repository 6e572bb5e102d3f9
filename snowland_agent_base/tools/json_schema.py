"""JSON Schema as tools use it: to check a model's arguments, and to mend its harmless slips."""

import json
import math

from ..core.errors import ConfigurationError, InputError
from ..core.plain import MAX_DEPTH, JsonObject, plain
from .dialects import MAX_SCHEMA_DEPTH, tidy, types_of

__all__ = ["ArgumentError", "SchemaParameters", "check_shape", "coerce", "tidy"]

_BRANCHES = ("anyOf", "oneOf", "allOf")
_STRUCTURE = {
    "type",
    "properties",
    "additionalProperties",
    "patternProperties",
    "required",
    "$ref",
    *_BRANCHES,
}
_PROSE = {"title", "description", "$schema"}


class ArgumentError(InputError):
    """A call's arguments do not fit its tool."""


def coerce(value: object, schema: object, root: JsonObject, depth: int = 0) -> object:
    """Mend the slips that lose nothing: 77310 for a string, "12" for a number, a list sent as JSON text,
    "bronze" for "Bronze", null or "" for a value that should have been left out."""
    options = _options(schema, root) if depth < MAX_DEPTH else []
    kinds = {kind for option in options for kind in types_of(option)}
    if "string" in kinds and not kinds & {"integer", "number"} and type(value) in (int, float):
        return str(value)
    if isinstance(value, str) and kinds and "string" not in kinds:
        value = _parsed(value)
    if isinstance(value, str):
        return _choice(value, options)
    if isinstance(value, float) and value.is_integer() and "integer" in kinds and "number" not in kinds:
        return int(value)
    if isinstance(value, dict):
        other = next((o["additionalProperties"] for o in options if "additionalProperties" in o), None)
        listed = {
            name: each for option in options[::-1] for name, each in option.get("properties", {}).items()
        }
        required = {name for option in options for name in option.get("required", ())}
        return {
            name: coerce(item, listed.get(name, other), root, depth + 1)
            for name, item in value.items()
            if name in required or not _is_blank(item, _options(listed.get(name), root))
        }
    for option in options:
        if isinstance(value, list) and "items" in option:
            schemas = [*option.get("prefixItems", ()), *[option["items"]] * len(value)]
            return [coerce(item, each, root, depth + 1) for item, each in zip(value, schemas, strict=False)]
    return value


def _choice(text: str, options: list[JsonObject]) -> str:
    """The one listed choice that differs from a text only in case, or else the text."""
    choices = {each for option in options for each in option.get("enum", ()) if isinstance(each, str)}
    alike = [each for each in choices if each.casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else text


def _parsed(text: str) -> object:
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    return value if _is_finite(value) else text


def _is_blank(value: object, options: list[JsonObject]) -> bool:
    """Whether a value stands for "not given": null, "" or the stated default, where the schema forbids it."""
    defaults = [option["default"] for option in options if "default" in option]
    if value is not None and not (isinstance(value, str) and (not value or value in defaults)):
        return False
    kind = "null" if value is None else "string"
    limiting = [option for option in options if "type" in option or "enum" in option]
    return bool(limiting) and not any(
        kind in (types_of(option) or [kind]) and value in option.get("enum", [value]) for option in limiting
    )


def _options(schema: object, root: JsonObject, seen: tuple[str, ...] = ()) -> list[JsonObject]:
    """A schema, with those that it refers to or branches into."""
    if not isinstance(schema, dict) or len(seen) > MAX_SCHEMA_DEPTH:
        return []
    found = [schema]
    if isinstance(reference := schema.get("$ref"), str) and reference not in seen:
        target: object = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        found += _options(target, root, (*seen, reference))
    branches = [branch for key in _BRANCHES for branch in schema.get(key, ())]
    return found + [option for branch in branches for option in _options(branch, root, seen)]


def _floats(value: object) -> list[float]:
    if isinstance(value, dict | list):
        return [
            each for item in (value.values() if isinstance(value, dict) else value) for each in _floats(item)
        ]
    return [value] if isinstance(value, float) else []


def _is_finite(value: object) -> bool:
    """NaN passes every `minimum` and `maximum`."""
    return all(map(math.isfinite, _floats(value)))


def check_shape(schema: JsonObject) -> None:
    """JSON Schema ignores keys that it does not know, so these slips would let any arguments through."""
    for key in ("function", "parameters", "input_schema", "inputSchema"):
        if isinstance(schema.get(key), dict) and "properties" not in schema:
            raise ConfigurationError(f"`parameters` is the schema alone; pass what is under {key!r}.")
    if schema.keys() - _PROSE and not schema.keys() & _STRUCTURE:
        raise ConfigurationError(
            'A tool\'s schema looks like {"type": "object", "properties": {NAME: SCHEMA}}.'
        )


class SchemaParameters:
    """Parameters given as JSON Schema. If it lists `properties`, others are refused unless it allows them."""

    def __init__(self, schema: JsonObject) -> None:
        from jsonschema import Draft202012Validator, SchemaError
        from referencing import Registry

        check_shape(schema)
        self.schema: JsonObject = {"type": "object", "properties": {}, **_as_json(tidy(schema))}
        try:
            Draft202012Validator.check_schema(self.schema)
        except SchemaError as error:
            raise ConfigurationError(f"Invalid JSON Schema at {error.json_path}: {error.message}") from None
        if self.schema["type"] != "object":
            raise ConfigurationError("A tool's schema must be an object, with a property for each argument.")
        composed = any(key in schema for key in ("$ref", "if", "dependentSchemas", *_BRANCHES))
        closed = {"unevaluatedProperties" if composed else "additionalProperties": False}
        # An empty registry, so that a `$ref` to a URL is never fetched.
        self._validator = Draft202012Validator(
            closed | self.schema if "properties" in schema else self.schema, registry=Registry()
        )

    def validate(self, arguments: JsonObject) -> JsonObject:
        from referencing.exceptions import Unresolvable

        try:
            if not _is_finite(arguments):
                raise ArgumentError("numbers must be finite")
            valid = self._validator.is_valid(arguments)
            if valid and not any(map(float.is_integer, _floats(arguments))):
                return dict(arguments)
            mended = coerce(arguments, self.schema, self.schema)
            assert isinstance(mended, dict)
            if valid:  # To JSON Schema 5.0 is an integer, but not to `range` or in a URL.
                return mended if mended == arguments else dict(arguments)
            problems = [
                f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message[:300]}"
                for error in self._validator.iter_errors(mended)
            ]
        except Unresolvable as error:
            raise ArgumentError(
                f"the tool's schema has a reference that leads nowhere: {error.ref}"
            ) from None
        except RecursionError:
            raise ArgumentError("they, or the tool's schema, are nested too deeply") from None
        if problems:
            raise ArgumentError("; ".join(problems[:10]))
        return mended

    def keywords(self, values: JsonObject) -> JsonObject:
        return values


def _as_json(schema: JsonObject) -> JsonObject:
    """A default may be a date or a tuple."""
    return {key: plain(value, -MAX_DEPTH) for key, value in schema.items()}
