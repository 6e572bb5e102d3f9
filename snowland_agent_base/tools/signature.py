"""A tool's parameters, read from a function's signature or from a pydantic model."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from ..core.attachments import AttachedFile
from ..core.errors import ConfigurationError, ToolError
from ..core.plain import JsonObject
from .json_schema import ArgumentError, coerce, tidy


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Annotate a parameter with this to receive it. The model neither sees nor sets it."""

    user_id: str | None = None
    thread_id: str | None = None
    context: JsonObject = field(default_factory=dict)
    idempotency_key: str = ""
    variables: JsonObject = field(default_factory=dict)  # The thread's own; a tool may write to it.
    attachments: Sequence[AttachedFile] = ()  # The files of the conversation, the oldest first.

    def attachment(self, name_or_id: str) -> AttachedFile:
        """The latest file with the name or id that the model gave. If there is none, the model is told so."""
        for file in reversed(self.attachments):
            if name_or_id in (file.id, file.name):
                return file
        names = ", ".join(file.name for file in self.attachments) or "none"
        raise ToolError(f"There is no attachment {name_or_id!r}. The attachments are: {names}.")


class ModelParameters:
    """Parameters described by a pydantic model. With `whole`, the function takes that model itself."""

    def __init__(self, model: type[BaseModel], whole: str | None = None) -> None:
        self._model = model
        self._whole = whole
        self._validate: Callable[..., BaseModel] = model.__pydantic_validator__.validate_python
        self._fields = {info.alias or name: name for name, info in model.model_fields.items()}
        is_open = model.model_config.get("extra") == "allow"
        self._extra: Literal["allow", "forbid"] = "allow" if is_open else "forbid"

    @cached_property
    def schema(self) -> JsonObject:
        schema = {"type": "object", "properties": {}, **tidy(self._model.model_json_schema())}
        schema.pop("description", None)
        return schema

    def validate(self, arguments: JsonObject) -> JsonObject:
        """The given arguments as Python values."""
        model = self._parse(arguments)
        values = {**model.__dict__, **(model.__pydantic_extra__ or {})}
        given = {key: values.get(self._fields.get(key, key), raw) for key, raw in arguments.items()}
        for key, raw in arguments.items():
            if type(raw) is bool and type(given[key]) in (int, float):  # pydantic would refund 1.
                raise ArgumentError(f"{key}: Input should be a number, not true or false")
        return _Values(model, given)

    def _parse(self, arguments: JsonObject) -> BaseModel:
        try:
            return self._validate(arguments, extra=self._extra)
        except ValidationError:
            pass
        try:
            return self._validate(coerce(arguments, self.schema, self.schema), extra=self._extra)
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors()]
            raise ArgumentError("; ".join(problems[:10])) from None

    def keywords(self, values: JsonObject) -> JsonObject:
        """The function's keyword arguments, defaults included. `values` is what `validate` gave."""
        assert isinstance(values, _Values)
        if self._whole:
            return {self._whole: values.model}
        if len(values) >= len(self._fields) and self._extra == "forbid":
            return dict(values)
        return {**{key: getattr(values.model, name) for key, name in self._fields.items()}, **values}


class _Values(JsonObject):
    __slots__ = ("model",)

    def __init__(self, model: BaseModel, values: JsonObject) -> None:
        super().__init__(values)
        self.model = model


class Signature:
    """What a function's signature and docstring say about it as a tool."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self.description, self._notes = _read_docstring(function)
        try:
            listed = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # Some built-ins have none.
            listed = [inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)]
        # A partial's keywords are the developer's choice, not the model's.
        fixed = function.keywords if isinstance(function, partial) else {}
        named = [p for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in fixed]
        self._open = any(p.kind is p.VAR_KEYWORD for p in listed)
        self._hints = {p.name: self._hint(p) for p in named}
        self.positional = [p.name for p in named if p.kind is p.POSITIONAL_ONLY]
        self.context_names = [name for name, hint in self._hints.items() if _is_context(hint)]
        self._visible = [p for p in named if p.name not in self.context_names]

    def _hint(self, parameter: inspect.Parameter) -> object:
        hint = parameter.annotation
        if hint is parameter.empty:
            return type(parameter.default) if type(parameter.default) in (str, bool) else Any
        target = inspect.unwrap(getattr(self._function, "func", self._function))
        module = sys.modules.get(getattr(target, "__module__", ""))
        names = getattr(target, "__globals__", None) or (vars(module) if module else {})
        return _resolve(hint, {"ToolContext": ToolContext, **names}, parameter.name)

    def parameters(self) -> ModelParameters:
        for name, hint in self._hints.items():
            if getattr(hint, "__name__", None) == "ToolRuntime":
                raise ConfigurationError(
                    f"Only a tool made with LangChain's @tool gets a ToolRuntime; give {name!r} the type "
                    "ToolContext instead."
                )
        if len(self._visible) == 1:
            name = self._visible[0].name
            hint = self._hints[name]
            if inspect.isclass(hint) and issubclass(hint, BaseModel):
                return ModelParameters(hint, whole=name)
        # Aliases, because a parameter may be called `schema`, `json` or `_x`, and a pydantic field may not.
        fields: JsonObject = {f"field_{i}": self._field(p) for i, p in enumerate(self._visible)}
        config = ConfigDict(extra="allow" if self._open else "ignore", allow_inf_nan=False)
        try:
            parameters = ModelParameters(create_model("Arguments", __config__=config, **fields))
            _ = parameters.schema
        except PydanticUserError as error:
            raise ConfigurationError(
                f"A parameter has a type that a model cannot send as JSON: {error.message.splitlines()[0]}"
            ) from None
        return parameters

    def _field(self, parameter: inspect.Parameter) -> tuple[object, object]:
        hint: Any = self._hints[parameter.name]  # No type describes a type hint.
        default = parameter.default
        extras = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        note = next((e for e in extras if isinstance(e, str)), self._notes.get(parameter.name))
        if isinstance(default, FieldInfo):
            hint = Annotated[hint, default]
            default = parameter.empty
        elif default is None:
            hint = Annotated[get_args(hint)[0] | None, *extras] if extras else hint | None
        options: JsonObject = {"alias": parameter.name}
        if note:
            options["description"] = note
        if default is not parameter.empty:
            options["default"] = default
        return hint, Field(**options)


def _resolve(hint: object, names: dict[str, object], parameter: str) -> object:
    def holder() -> None: ...

    holder.__annotations__ = {"hint": hint}
    try:
        return get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise ConfigurationError(
            f"Cannot read the type of parameter {parameter!r} ({error}); define it at module level."
        ) from None


def _is_context(hint: object) -> bool:
    return hint is ToolContext or ToolContext in get_args(hint)


def _read_docstring(function: Callable[..., object]) -> tuple[str, dict[str, str]]:
    text = inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
    if "\n" not in text:
        return text, {}
    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    notes = {p.arg_name: p.description for p in parsed.params if p.description}
    return ((parsed.description or "").strip() if notes else text), notes
