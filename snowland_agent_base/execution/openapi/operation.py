"""One operation of a description: its name, its server, and the arguments that a model gives it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urljoin

from ...core.errors import ConfigurationError
from ...core.plain import JsonObject
from .document import Document, Node
from .encoding import FORM, MULTIPART, Body, Form, Parameter, is_json
from .schemas import Schemas, file_schema, is_file, shortened

MAX_DESCRIPTION = 1_000  # OpenAI takes 1,024 characters.

#: A parameter's place and its name, a header's in lower case.
Slot = tuple[str, str]

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]+")  # Anthropic refuses any other character in an argument's name.
_NOT_THE_MODELS = re.compile(
    "^(accept|accept-encoding|content-type|content-length|host|transfer-encoding)$"
    "|auth|api.?key|token|secret|password|cookie|signature|credential|session",
    re.IGNORECASE,
)
_IDEMPOTENCY = re.compile("idempoten|request.?id$", re.IGNORECASE)
_PLAIN_OBJECT = {
    "type",
    "properties",
    "required",
    "description",
    "additionalProperties",
    "nullable",
    "default",
}


@dataclass(frozen=True, slots=True)
class Operation:
    document: Document
    method: str
    path: str
    node: Node
    #: What all operations of the path share.
    item: Node

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def name(self) -> str:
        made = re.sub(r"\W+", "_", f"{self.method.lower()} {self.path}").strip("_")
        return str(self.node.value.get("operationId") or made)

    @property
    def description(self) -> str:
        said = [str(self.node.value.get(key) or "").strip() for key in ("summary", "description")]
        parts = dict.fromkeys(part.rstrip(".") for part in said if part)
        return shortened(". ".join(parts) or self, MAX_DESCRIPTION)

    def server(self) -> str:
        listed = [node.value.get("servers") for node in (self.node, self.item, self.document.root)]
        server: JsonObject = next((servers[0] for servers in listed if servers), {"url": "/"})
        url: str = server["url"]
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        url = urljoin(self.document.url, url)
        if not url.startswith(("http://", "https://")):
            raise ConfigurationError("The description names no server's full URL; give `base_url`.")
        return url

    def form(self, fixed: Collection[Slot]) -> Form:
        """The arguments and their places in a request. The application fills the `fixed` places itself."""
        self.document.check_references(self.node)
        schemas = Schemas(self.document)
        form = Form(self.path if self.path.startswith("/") else f"/{self.path}")
        hidden = {*fixed, *self._credentials()}
        for slot, node in self._parameters().items():
            place, name = slot
            if slot in hidden or (place in ("header", "cookie") and _NOT_THE_MODELS.search(name)):
                continue
            if place == "header" and _IDEMPOTENCY.search(name):
                form.key_headers[name] = _schema_in(node, schemas).get("format") == "uuid"
            else:
                _add_parameter(form, node, schemas)
        if self.node.value.get("requestBody") and self.method not in ("GET", "HEAD"):
            _add_body(form, self.document.resolved(self.node.child(self.node.value["requestBody"])), schemas)
        if schemas.definitions:
            form.schema["$defs"] = schemas.definitions
        return form

    def _parameters(self) -> dict[Slot, Node]:
        """Those of the path first, so that they keep their names. An operation's own replace its path's."""
        in_path = _PLACEHOLDER.findall(self.path)
        found = {
            ("path", name): self.node.child({"name": name, "in": "path", "schema": {"type": "string"}})
            for name in in_path
        }
        for owner in (self.item, self.node):
            for given in owner.value.get("parameters") or ():
                node = self.document.resolved(owner.child(given))
                slot = _slot(node.value)
                if slot[0] != "path" or slot[1] in in_path:
                    found[slot] = node
        return found

    def _credentials(self) -> list[Slot]:
        root = self.document.root
        schemes = (root.value.get("components") or {}).get("securitySchemes") or {}
        resolved = [self.document.resolved(root.child(scheme)).value for scheme in schemes.values()]
        return [_slot(scheme) for scheme in resolved if scheme.get("type") == "apiKey"]


def operations_in(document: Document) -> list[Operation]:
    root = document.root
    operations = []
    try:
        for path, given in root.child(root.value.get("paths") or {}).value.items():
            if path.startswith("x-") or not given:
                continue
            item = document.resolved(root.child(given))
            for method in filter(_METHODS.__contains__, item.value):
                node = document.resolved(item.child(item.value[method]))
                operations.append(Operation(document, method.upper(), path, node, item))
    except ConfigurationError as error:
        raise ConfigurationError(f"{document.name}, under `paths`: {error}") from None
    if not operations:
        raise ConfigurationError(f"{document.name} has no operations under `paths`.")
    return operations


def _slot(parameter: JsonObject) -> Slot:
    place = parameter.get("in")
    if place not in ("path", "query", "header", "cookie") or parameter.get("name") is None:
        raise ConfigurationError("A parameter needs a `name`, and `in`: path, query, header or cookie.")
    name = str(parameter["name"])
    return place, name.lower() if place == "header" else name


def _schema_in(node: Node, schemas: Schemas) -> JsonObject:
    """The schema of a parameter or of one media type."""
    holder = next(iter((node.value.get("content") or {}).values()), node.value) or {}
    schema = holder.get("schema")
    return {} if schema in (None, True) else schemas.convert(node.child(schema))


def _add_parameter(form: Form, node: Node, schemas: Schemas) -> None:
    given = node.value
    name = str(given["name"])
    place = given["in"]
    schema = _schema_in(node, schemas)
    if given.get("description"):
        schema["description"] = shortened(given["description"])
    argument = _UNSAFE.sub("_", name).strip("_")[:50] or place
    argument = form.add(argument, place, schema, is_required=place == "path" or given.get("required") is True)
    style = given.get("style") or ("form" if place in ("query", "cookie") else "simple")
    explode = given.get("explode", style in ("form", "deepObject"))
    form.parameters[argument] = Parameter(name, place, "json" if "content" in given else style, explode)
    if place == "path":
        lead = {"label": ".", "matrix": f";{name}="}.get(style, "")
        form.path = form.path.replace(f"{{{name}}}", f"{lead}{{{argument}}}")


def _add_body(form: Form, node: Node, schemas: Schemas) -> None:
    content = node.value.get("content")
    if not content:
        return
    media_type = min(content, key=_preference)
    media = node.child(content[media_type] or {})
    schema = _schema_in(media, schemas)
    kind = media_type.partition(";")[0].strip().lower()
    files = [name for name, field in schema.get("properties", {}).items() if is_file(field)]
    if kind == "*/*" and not is_file(schema):
        kind = "application/json"
    if kind == MULTIPART:
        for name in files:
            schema["properties"][name] = file_schema(schema["properties"][name])
    elif kind.startswith("text/") or kind.endswith("xml"):
        schema = {"type": "string", "description": f"The request's body, as {kind}."}
    elif kind != FORM and not is_json(kind):
        schema = file_schema({"type": "string"})
    form.body = Body(kind, files, media.value.get("encoding") or {})
    if _can_spread(schema, form):
        for name, field in schema["properties"].items():
            form.add(name, "body", field, is_required=name in schema.get("required", ()))
    else:
        if "description" not in schema and node.value.get("description"):
            schema["description"] = shortened(node.value["description"])
        form.body.argument = form.add(
            "body", "request", schema, is_required=node.value.get("required") is True
        )


def _preference(media_type: str) -> int:
    kind = media_type.partition(";")[0].strip().lower()
    preferred = [kind == "application/json", is_json(kind), kind == FORM, kind == MULTIPART, True]
    return preferred.index(True)


def _can_spread(schema: JsonObject, form: Form) -> bool:
    """Whether the body's fields can be arguments beside the others, which is easier for a model."""
    fields = schema.get("properties")
    if not fields or schema.keys() - _PLAIN_OBJECT or schema.get("additionalProperties", False) is not False:
        return False
    if not isinstance(schema.get("required", []), list) or set(schema.get("required", ())) - fields.keys():
        return False
    return not any(name in form.parameters or _UNSAFE.search(name) or len(name) > 64 for name in fields)
