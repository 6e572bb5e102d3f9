"""From a call's arguments to the parts of a request, in the styles and media types that OpenAPI names."""

import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from ...core.errors import ToolError
from ...core.plain import JsonObject, as_list, as_text, to_json
from ...messages import Upload
from ...tools import ToolContext
from ..request_parts import RequestParts

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_FILE_NAME = re.compile(r"[^\n]{1,200}\.\w{2,4}")
Pair = tuple[str, str]


def is_json(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    place: str
    style: str
    explode: bool

    def text(self, value: object) -> str:
        """The value as one piece of text."""
        if self.style == "json":
            return to_json(value)
        if isinstance(value, dict):
            between = "=" if self.explode else ","
            return ",".join(f"{key}{between}{as_text(item)}" for key, item in value.items())
        return _DELIMITERS.get(self.style, ",").join(map(as_text, as_list(value)))

    def pairs(self, value: object) -> list[Pair]:
        """The value as a query or a form holds it."""
        if self.style == "deepObject":
            return list(_bracketed(self.name, value))
        if self.style == "json" or not self.explode:
            return [(self.name, self.text(value))]
        fields = value if isinstance(value, dict) else {self.name: value}
        return [(key, as_text(item)) for key, items in fields.items() for item in as_list(items)]


def _bracketed(name: str, value: object) -> Iterator[Pair]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, as_text(value)


@dataclass(slots=True)
class Body:
    media_type: str
    #: The fields of a multipart form that are files.
    files: list[str]
    #: OpenAPI's `encoding`, by field.
    styles: JsonObject
    #: The argument that holds the whole body. None if each field is an argument.
    argument: str | None = None

    def encode(self, value: object, context: ToolContext) -> tuple[bytes, str]:
        """The content, and its type."""
        kind = self.media_type
        if is_json(kind):
            return to_json(value).encode(), kind.replace("*+", "")
        if kind.startswith("text/") or kind.endswith("xml"):
            return as_text(value).encode(), f"{kind.replace('*', 'plain')}; charset=utf-8"
        if kind not in (FORM, MULTIPART):
            file = _file(as_text(value), context)
            return file.data, file.media_type if "*" in kind else kind
        if not isinstance(value, dict):
            raise ToolError("The body is a form, so it must be an object.")
        fields = {name: item for name, item in value.items() if item is not None}
        if kind == MULTIPART:
            return self._multipart(fields, context)
        pairs = [pair for name, item in fields.items() for pair in self._form_pairs(name, item)]
        return urlencode(pairs).encode(), FORM

    def _form_pairs(self, name: str, value: object) -> list[Pair]:
        given = self.styles.get(name) or {}
        style = given.get("style") or (
            "json" if isinstance(value, dict) and "explode" not in given else "form"
        )
        return Parameter(name, "body", style, given.get("explode", style == "form")).pairs(value)

    def _multipart(self, fields: JsonObject, context: ToolContext) -> tuple[bytes, str]:
        import httpx2

        parts: list[tuple[str, tuple[str | None, bytes, str | None]]] = []
        for name, value in fields.items():
            for item in as_list(value):
                if name in self.files:
                    file = _file(as_text(item), context)
                    parts.append((name, (file.name, file.data, file.media_type)))
                else:
                    kind = "application/json" if isinstance(item, dict | list) else None
                    parts.append((name, (None, as_text(item).encode(), kind)))
        request = httpx2.Request("POST", "/", files=parts)
        return request.read(), request.headers.get("content-type", MULTIPART)


def _file(given: str, context: ToolContext) -> Upload:
    """The attachment that the model named. Only where it cannot have meant one is its text the content."""
    if not context.attachments and not _FILE_NAME.fullmatch(given):
        return Upload("file.txt", "text/plain", given.encode())
    file = context.attachment(given)
    return Upload(file.name, file.media_type, file.read())


@dataclass(slots=True)
class Form:
    """A tool's arguments: their `schema`, and where each goes. `path` has the arguments' names."""

    path: str
    schema: JsonObject = field(default_factory=lambda: {"type": "object", "properties": {}})
    parameters: dict[str, Parameter] = field(default_factory=dict)
    body: Body | None = None
    #: The headers that take the call's idempotency key, and whether each wants it as a UUID.
    key_headers: dict[str, bool] = field(default_factory=dict)

    def add(self, name: str, place: str, schema: object, *, is_required: bool) -> str:
        """Add an argument, and return its name, which begins with its place if another has the plain one."""
        while name in self.schema["properties"]:
            name = f"{place}_{name}"
        self.schema["properties"][name] = schema
        if is_required:
            self.schema.setdefault("required", []).append(name)
        return name

    def encode(self, arguments: JsonObject, context: ToolContext) -> RequestParts:
        path: dict[str, str] = {}
        query: dict[str, list[str]] = {}
        headers: dict[str, str] = {}
        cookies: list[str] = []
        for argument, parameter in self.parameters.items():
            value = arguments.get(argument)
            if value is None:
                continue
            if parameter.place == "path":
                path[argument] = parameter.text(value)
            elif parameter.place == "header":
                headers[parameter.name.lower()] = _header_value(argument, parameter.text(value))
            elif parameter.place == "cookie":
                cookies.append(f"{parameter.name}={quote(parameter.text(value), safe='')}")
            else:
                for key, text in parameter.pairs(value):
                    query.setdefault(key, []).append(text)
        if cookies:
            headers["cookie"] = "; ".join(cookies)
        key = context.idempotency_key
        for name, wants_uuid in self.key_headers.items():
            headers[name] = str(uuid.uuid5(uuid.NAMESPACE_OID, key)) if wants_uuid else key
        content = None
        if self.body is not None and (self.body.argument is None or self.body.argument in arguments):
            fields = {name: value for name, value in arguments.items() if name not in self.parameters}
            whole = fields if self.body.argument is None else fields[self.body.argument]
            content, headers["content-type"] = self.body.encode(whole, context)
        return RequestParts(path, query, headers, content)


def _header_value(argument: str, text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ToolError(f"The argument {argument!r} goes into a header, so it must be one line of ASCII.")
    return text.strip()
