"""An operation's schemas as a model gets them: standing alone, with only what a request needs."""

import re

from ...core.plain import JsonObject
from ...tools.dialects import SCHEMA_MAPS, SCHEMA_VALUES
from .document import Document, Node

# Small models read a schema best when it is written out. Past these limits it is only referred to.
MAX_INLINE_DEPTH = 8
MAX_INLINED = 200
MAX_DESCRIPTION = 400

_DROPPED = (
    *("example", "examples", "xml", "externalDocs", "discriminator", "deprecated", "writeOnly", "title"),
    *("$ref", "$id", "$anchor", "$comment", "$defs", "definitions"),
)
_MARKUP = re.compile(r"</?(a|b|i|p|br|ul|ol|li|em|code|strong|blockquote)\b[^<>]*>|\]\([^()\s]*\)")
_FILE = "The name of a file that the user attached."


def shortened(description: object, limit: int = MAX_DESCRIPTION) -> str:
    """Prose without tags and links' addresses, which only cost tokens."""
    bare = _MARKUP.sub(lambda found: "]" if found[0][0] == "]" else " ", str(description or "")[: 10 * limit])
    text = " ".join(bare.split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def is_file(schema: object) -> bool:
    """Whether a part of a form, or each item of it, is a file."""
    if not isinstance(schema, dict):
        return False
    is_raw = "contentMediaType" in schema and "contentEncoding" not in schema
    options = [schema.get("items"), *schema.get("anyOf", ())]
    return is_raw or schema.get("format") == "binary" or any(map(is_file, options))


def file_schema(schema: JsonObject) -> JsonObject:
    return {**schema, "description": f"{schema.get('description', '')} {_FILE}".strip()}


class Schemas:
    """Converts the schemas of one operation, and collects in `definitions` those that it refers to."""

    def __init__(self, document: Document) -> None:
        self.definitions: JsonObject = {}
        self._document = document
        self._names: dict[int, str] = {}
        self._unwritten: list[Node] = []
        self._inlined = 0

    def convert(self, node: Node) -> JsonObject:
        schema = self._schema(node, (), 0)
        while self._unwritten:
            target = self._unwritten.pop()
            self.definitions[self._names[id(target.value)]] = for_request(
                self._schema(target, (id(target.value),), 0)
            )
        return for_request(schema)

    def _schema(self, node: Node, within: tuple[int, ...], depth: int) -> JsonObject:
        def converted(value: object) -> object:
            if isinstance(value, list):
                return [converted(item) for item in value]
            return self._schema(node.child(value), within, depth + 1) if isinstance(value, dict) else value

        schema: JsonObject = {}
        for key, value in node.value.items():
            if key in _DROPPED or key.startswith("x-") or (value is None and key not in ("default", "const")):
                continue
            if key in SCHEMA_MAPS:
                schema[key] = {name: converted(each) for name, each in value.items()}
            elif key in SCHEMA_VALUES:
                schema[key] = converted(value)
            else:
                schema[key] = shortened(value) if key == "description" else value
        if not _compiles(str(schema.get("pattern", ""))):  # Python cannot check it, but a model can read it.
            schema["description"] = (
                f"{schema.get('description', '')} Pattern: {schema.pop('pattern')}".strip()
            )
        parts = schema.pop("allOf", [])
        if "$ref" in node.value:
            parts.append(self._referred(node, within, depth))
        for part in parts:
            schema = _merged(schema, part)
        return schema

    def _referred(self, node: Node, within: tuple[int, ...], depth: int) -> JsonObject:
        target = self._document.target(node)
        key = id(target.value)
        self._inlined += 1
        if depth == 0 or (key not in within and depth < MAX_INLINE_DEPTH and self._inlined <= MAX_INLINED):
            return self._schema(target, (*within, key), depth)
        if key not in self._names:
            stem = re.sub(r"\W", "_", node.value["$ref"].rpartition("/")[2], flags=re.ASCII)
            self._names[key] = f"{stem}_{len(self._names)}"
            self._unwritten.append(target)
        return {"$ref": f"#/$defs/{self._names[key]}"}


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True


def _merged(own: JsonObject, part: object) -> JsonObject:
    """One schema that demands what both do. Providers refuse `allOf` at the top, and models misread it."""
    if not isinstance(part, dict):
        return own
    merged = {**part, **own}
    for key in own.keys() & part.keys():
        if key == "properties":
            merged[key] = {**part[key], **own[key]}
            for name in own[key].keys() & part[key].keys():
                merged[key][name] = _merged(own[key][name], part[key][name])
        elif key in ("required", "allOf") and isinstance(own[key], list):
            merged[key] = own[key] + [item for item in part[key] if item not in own[key]]
        elif own[key] != part[key] and key not in ("description", "default", "format", "nullable"):
            return {**own, "allOf": [*own.get("allOf", ()), part]}
    return merged


def for_request(schema: JsonObject) -> JsonObject:
    """Without the fields that only a server sets. It follows merging, since another part may require them."""
    fields = schema.get("properties", {})
    read_only = [name for name, field in fields.items() if isinstance(field, dict) and field.get("readOnly")]
    kept = {key: value for key, value in schema.items() if key != "readOnly"}
    if read_only:
        kept["properties"] = {name: field for name, field in fields.items() if name not in read_only}
    if isinstance(kept.get("required"), list):
        kept["required"] = [name for name in kept["required"] if name not in read_only]
    for key in kept.keys() & SCHEMA_MAPS:
        kept[key] = {name: _each_for_request(each) for name, each in kept[key].items()}
    for key in kept.keys() & SCHEMA_VALUES:
        kept[key] = _each_for_request(kept[key])
    return kept


def _each_for_request(value: object) -> object:
    if isinstance(value, list):
        return [_each_for_request(item) for item in value]
    return for_request(value) if isinstance(value, dict) else value
