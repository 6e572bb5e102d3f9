"""The JSON Schema that tool catalogues really hold, rewritten as the standard one (draft 2020-12)."""

import json
import re
from typing import overload

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject

MAX_SCHEMA_DEPTH = 32

# Python's, Java's and JavaScript's names for JSON's types.
_TYPE_NAMES = {
    "object": "dict map hashmap hashtable mapping",
    "array": "list tuple set arraylist linkedlist hashset queue stack sequence",
    "string": "str text char character",
    "integer": "int long short byte bigint biginteger",
    "number": "float double decimal bigdecimal",
    "boolean": "bool",
    "null": "none nonetype",
}
_TYPES = {alias: kind for kind, aliases in _TYPE_NAMES.items() for alias in aliases.split()}
_VALUE_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
}
SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
SCHEMA_VALUES = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("not", "anyOf", "oneOf", "allOf", "if", "then", "else"),
)
_DROPPED = ("title", "optional", "$schema")  # Titles only cost tokens.
_JAVASCRIPT_PATTERN = re.compile(r"\\[pPu]\{|\(\?<[A-Za-z]")


@overload
def tidy(schema: JsonObject, depth: int = 0) -> JsonObject: ...
@overload
def tidy(schema: object, depth: int = 0) -> object: ...
def tidy(schema: object, depth: int = 0) -> object:
    """A copy that providers accept and that means what its author meant."""
    if depth > MAX_SCHEMA_DEPTH:
        raise ConfigurationError(f"A tool's schema is nested more than {MAX_SCHEMA_DEPTH} deep.")
    if isinstance(schema, list):
        return [tidy(item, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    tidied = {
        key: value
        for key, value in schema.items()
        if key not in _DROPPED and (value is not None or key in ("default", "const"))
    }
    _mend_required(tidied)
    _mend_older_drafts(tidied)
    for key in SCHEMA_MAPS:
        if isinstance(tidied.get(key), dict):
            tidied[key] = {name: tidy(value, depth + 1) for name, value in tidied[key].items()}
    for key in SCHEMA_VALUES:
        if key in tidied:
            tidied[key] = tidy(tidied[key], depth + 1)
    _mend_type(tidied)
    if isinstance(tidied.get("enum"), list):
        _mend_enum(tidied)
    # Python cannot check such a pattern, but a model can read it.
    if _JAVASCRIPT_PATTERN.search(str(tidied.get("pattern", ""))):
        tidied["description"] = f"{tidied.get('description', '')} Pattern: {tidied.pop('pattern')}".strip()
    return tidied


def types_of(schema: JsonObject) -> list[object]:
    kind = schema.get("type")
    if kind is None:
        return []
    return kind if isinstance(kind, list) else [kind]


def _mend_type(schema: JsonObject) -> None:
    kinds = [_standard(kind) for kind in types_of(schema)]
    if schema.pop("nullable", False) is True and kinds:
        kinds.append("null")
    kinds = [kind for at, kind in enumerate(kinds) if kind not in kinds[:at]]
    if not kinds or "any" in kinds:
        schema.pop("type", None)
    else:
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds
    if "array" in kinds:
        schema.setdefault("items", {})  # OpenAI refuses an array without.


def _standard(kind: object) -> object:
    """`List[int]` is a list and `str, optional` a string. A name that we do not know is refused later."""
    if not isinstance(kind, str):
        return "null" if kind is None else kind
    if kind.endswith("[]"):
        return "array"
    name = re.split(r"[\[<,(]", kind)[0].strip().lower()
    return _TYPES.get(name, name or "any")


def _mend_required(schema: JsonObject) -> None:
    """One list of distinct names, also where each property says `required: true`, and a property for each."""
    given = schema.get("required", [])
    properties = schema.get("properties")
    if isinstance(given, bool):
        given = []
        del schema["required"]
    if not isinstance(properties, dict) or not isinstance(given, list):
        return
    marked = [
        name for name, each in properties.items() if isinstance(each, dict) and each.get("required") is True
    ]
    if names := list(dict.fromkeys(map(str, given + marked))):
        schema["required"] = names
        schema["properties"] = {**properties, **{name: {} for name in names if name not in properties}}


def _mend_older_drafts(schema: JsonObject) -> None:
    if isinstance(schema.get("items"), list):
        if positions := schema.pop("items"):
            schema["prefixItems"] = positions
        schema["items"] = schema.pop("additionalItems", {})
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("dependencies"), dict):
        for name, needs in schema.pop("dependencies").items():
            key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            schema[key] = {**schema.get(key, {}), name: needs}


def _mend_enum(schema: JsonObject) -> None:
    """Choices of another type than the declared one could never be chosen."""
    choices = schema["enum"]
    kinds = types_of(schema)
    if not choices:
        del schema["enum"]
    elif kinds == ["array"] and isinstance(schema["items"], dict) and list not in map(type, choices):
        schema["items"] = tidy({"enum": schema.pop("enum"), **schema["items"]})
    elif kinds:
        choices = schema["enum"] = [_converted(choice, kinds) for choice in choices]
        is_misspelt = any(kind not in list(_TYPE_NAMES) for kind in kinds)  # That is refused later.
        if not is_misspelt and not any(_fits(choice, kinds) for choice in choices):
            del schema["type"]


def _fits(value: object, kinds: list[object]) -> bool:
    kind = _VALUE_TYPES.get(type(value), "null")
    whole = kind == "integer" or (isinstance(value, float) and value.is_integer())
    return kind in kinds or (whole and ("number" in kinds or "integer" in kinds))


def _converted(choice: object, kinds: list[object]) -> object:
    if choice is None or _fits(choice, kinds):
        return choice
    try:
        other = json.loads(choice.lower()) if isinstance(choice, str) else json.dumps(choice)
    except (ValueError, TypeError):
        return choice
    return other if _fits(other, kinds) else choice
