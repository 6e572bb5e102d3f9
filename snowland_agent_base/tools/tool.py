"""A tool: a function, the schema of its arguments, and how it may be run."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import (
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    Self,
    TypedDict,
    Unpack,
    get_args,
    overload,
)

from typing_extensions import ParamSpec, TypeVar

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject, as_list, plain
from . import wording
from .guessing import guess_effect
from .json_schema import ArgumentError, SchemaParameters
from .langchain import function_of
from .signature import ModelParameters, Signature, ToolContext
from .wording import Wording

P = ParamSpec("P", default=...)
Q = ParamSpec("Q")
R = TypeVar("R", default=Any)

WritingEffect = Literal["write", "idempotent"]
Effect = Literal["read"] | WritingEffect
Repeat = Literal["ask", "run", "refuse"]
WRITING = ("write", "idempotent")


class ToolOptions(TypedDict, total=False):
    """The options of `Tool`, which `@tool` and `register_tool` take too."""

    description: str | None
    effect: Effect | None
    timeout: float | None
    retries: int | None
    cache_ttl: float | None
    source: str | None
    parameters: object
    reconcile: Callable[..., object] | None
    grace: float
    key: Sequence[str] | None
    repeat: Repeat
    confirm: bool | Wording | None
    title: Wording | None
    secret: Sequence[str]


_OPTIONS = tuple(ToolOptions.__annotations__)


class Arguments(NamedTuple):
    """Validated arguments: as JSON, to show and store, and as the function's keywords."""

    json: dict[str, Any]
    keywords: dict[str, Any]


class Tool(Generic[P, R]):
    """Something the agent can do. Calling it calls the function itself, with no checks.

    `retries` counts attempts, like the executor's `max_retries`. `parameters` is a JSON Schema that takes
    the place of the signature. `reconcile(effect)` looks up a write whose outcome is unknown: it returns
    the result if the write happened, False if it did not, and None if it cannot tell. False is believed
    only `grace` seconds after the call, since the service may still be working on it.

    For a write: `key` names the arguments that make two calls the same, and `repeat` says what becomes of
    the second. `confirm` asks for the customer's yes first. Customers see the `title`, and never the
    arguments that are `secret`. With no `effect`, it is guessed from the name and the description.
    """

    guesses_its_effect: ClassVar[bool] = True

    def __init__(
        self,
        name: str,
        func: Callable[P, R],
        *,
        description: str | None = None,
        effect: Effect | None = None,
        timeout: float | None = None,
        retries: int | None = None,
        cache_ttl: float | None = None,
        source: str | None = None,
        parameters: object = None,
        reconcile: Callable[..., object] | None = None,
        grace: float = 300.0,
        key: Sequence[str] | None = None,
        repeat: Repeat = "ask",
        confirm: bool | Wording | None = None,
        title: Wording | None = None,
        secret: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.func = func
        self.effect = effect
        self.timeout = timeout
        self.retries = retries
        self.cache_ttl = cache_ttl
        self.source = source
        self.reconcile = reconcile
        self.grace = grace
        self.key = None if key is None else as_list(key)
        self.repeat = repeat
        self.confirm = confirm
        self.title = title
        self.secret = as_list(secret)
        self._check()
        self._signature = Signature(func)
        self.description = description or self._signature.description or name.replace("_", " ")
        self.is_async = inspect.iscoroutinefunction(func)
        self._given_parameters = parameters
        self._parameters: ModelParameters | SchemaParameters
        if parameters is None:
            self._parameters = self._signature.parameters()
        elif isinstance(parameters, dict):
            self._parameters = SchemaParameters(parameters)
        elif isinstance(parameters, type) and hasattr(parameters, "__pydantic_validator__"):
            self._parameters = ModelParameters(parameters)
        else:
            raise ConfigurationError(f"Tool {name!r} needs a JSON Schema dict or a model as `parameters`.")
        self._check_named_arguments()
        self.declared_effect = effect
        if effect is None and self.guesses_its_effect:
            self.effect = self._guess(description or self._signature.description)

    def _guess(self, description: str | None) -> Effect | None:
        if self.key is not None or self.confirm or self.reconcile is not None:
            return "write"
        guess = guess_effect(self.name, description)
        return None if guess == "write" and self.cache_ttl else guess

    def _check_named_arguments(self) -> None:
        """A misspelt key would make every call the same write, and a misspelt secret would be shown."""
        named = {*(self.key or ()), *self.secret}
        if not isinstance(self.confirm, bool | None):
            try:
                named |= wording.fields_of(self.confirm)
            except ValueError as error:
                raise ConfigurationError(f"Tool {self.name!r} has a malformed `confirm`: {error}.") from None
        known = self.parameters.get("properties") if named else None
        if known and (unknown := sorted(map(str, named - known.keys()))):
            raise ConfigurationError(
                f"Tool {self.name!r} has no argument {unknown[0]!r}; its arguments are: {', '.join(known)}."
            )

    def _check(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ConfigurationError(f"A tool needs a name; got {self.name!r}.")
        problem = None
        if not callable(self.func):
            problem = f"needs a function, not {type(self.func).__name__}"
        elif not (
            self.reconcile is None or callable(self.reconcile) or isinstance(self.reconcile, classmethod)
        ):
            problem = f"needs a function as `reconcile`, not {type(self.reconcile).__name__}"
        elif self.effect not in (None, "read", *WRITING):
            problem = f"has effect {self.effect!r}; use 'read', 'write' or 'idempotent'"
        elif not all(isinstance(n, int | float | None) for n in (self.timeout, self.retries, self.cache_ttl)):
            problem = "needs numbers as its `timeout`, `retries` and `cache_ttl`"
        elif self.cache_ttl and self.effect in WRITING:
            problem = "writes, so its results cannot be cached"
        elif self.timeout is not None and not self.timeout > 0:
            problem = "needs a timeout above 0 seconds"
        elif (self.retries or 0) < 0 or (self.cache_ttl or 0) < 0:
            problem = "has a negative `retries` or `cache_ttl`"
        elif not isinstance(self.grace, int | float) or not self.grace >= 0:
            problem = "needs seconds, at least 0, as its `grace`"
        elif self.repeat not in get_args(Repeat):
            problem = f"has repeat {self.repeat!r}; use 'ask', 'run' or 'refuse'"
        elif not (isinstance(self.confirm, bool | None) or wording.is_wording(self.confirm)):
            problem = "needs True, False, a template or one for each language as its `confirm`"
        elif not (self.title is None or wording.is_wording(self.title)):
            problem = "needs a text, or one for each language, as its `title`"
        if problem:
            raise ConfigurationError(f"Tool {self.name!r} {problem}.")

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.func(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Tool[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """`@tool` on a method gives a tool of the bound method. A `reconcile` method is bound with it."""
        if instance is None or not self._is_method:
            return self
        reconcile: Any = self.reconcile
        if _takes_self(reconcile) or isinstance(reconcile, classmethod | staticmethod):
            reconcile = reconcile.__get__(instance, owner)
        return self.changed(self.name, self.func.__get__(instance, owner), {"reconcile": reconcile})

    _is_method = False

    def __set_name__(self, owner: type, name: str) -> None:
        self._is_method = next(iter(inspect.signature(self.func).parameters), None) == "self"

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return self._parameters.schema

    @cached_property
    def schema(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    @property
    def context_names(self) -> Sequence[str]:
        """The parameters that are given a `ToolContext`."""
        return self._signature.context_names

    @property
    def takes_context(self) -> bool:
        return bool(self.context_names)

    @property
    def writes(self) -> bool:
        return self.effect in WRITING

    @property
    def effect_is_guessed(self) -> bool:
        return self.declared_effect is None and self.effect is not None

    def title_in(self, language: str) -> str:
        """What customers call it."""
        if self.title is None:
            return wording.spoken(self.name).capitalize()
        return wording.in_language(self.title, language)

    def shown(self, arguments: JsonObject) -> JsonObject:
        """The arguments that a customer may see: not those marked `secret`, nor a `SecretStr`."""
        schemas = self.parameters.get("properties", {})
        hidden = {name for name in arguments if "'writeOnly': True" in str(schemas.get(name))}
        return {
            name: plain(value) for name, value in arguments.items() if name not in {*hidden, *self.secret}
        }

    def described(self, arguments: JsonObject, language: str) -> str:
        return wording.described(self.title_in(language), self.shown(arguments), language)

    def question(self, arguments: JsonObject, language: str) -> str:
        """What the customer is asked before this call runs. It shows the defaults that would apply, too."""
        properties = self.parameters.get("properties", {}).items()
        defaults = {
            name: each["default"] for name, each in properties if isinstance(each, dict) and "default" in each
        }
        final = {**arguments, **defaults, **arguments}
        if isinstance(self.confirm, bool | None):
            return wording.usual_question(self.described(final, language), language)
        return wording.filled(wording.in_language(self.confirm, language), self.shown(final))

    def changed(self, name: str, func: Callable[..., object], options: ToolOptions) -> "Tool":
        """A copy under another name, of another function, or with other options."""
        own: dict[str, Any] = {key: getattr(self, key) for key in _OPTIONS}
        own["parameters"] = self._given_parameters
        own["effect"] = self.declared_effect
        return Tool(name, func, **{**own, **options})

    def edited(self, asked: dict[str, Any], edit: dict[str, Any]) -> dict[str, Any]:
        """The arguments after an approver's edit. A subclass may allow only some edits."""
        return edit

    def validate(self, arguments: object) -> Arguments:
        """Check and convert a call's arguments, or raise `ArgumentError` with words for the model."""
        try:
            if not isinstance(arguments, dict):
                raise ArgumentError("they must be a JSON object")
            values = self._parameters.validate(arguments)
        except ArgumentError as error:
            raise ArgumentError(f"Invalid arguments for {self.name}: {error}") from None
        stored = plain(dict(values))
        if stored != arguments and not self._revalidates(stored, values):
            stored = plain(arguments)
        return Arguments(stored, self._parameters.keywords(values))

    def _revalidates(self, stored: dict[str, Any], values: dict[str, Any]) -> bool:
        """Stored arguments are validated again before they run, so a validator must not apply twice."""
        try:
            return self._parameters.validate(stored) == values
        except ArgumentError:
            return False

    def bind(self, keywords: dict[str, Any], context: Callable[[], ToolContext]) -> Callable[[], Any]:
        """The function with validated arguments filled in."""
        signature = self._signature
        function: Callable[..., object] = self.func
        if not signature.context_names and not signature.positional:
            return partial(function, **keywords)
        keywords = {**keywords, **dict.fromkeys(signature.context_names, context())}
        return partial(function, *[keywords.pop(name) for name in signature.positional], **keywords)


def _takes_self(reconcile: object) -> bool:
    """A function from outside the class takes the effect alone, and must stay unbound."""
    if not inspect.isfunction(reconcile):
        return False
    parameters = inspect.signature(reconcile).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return len(required) == 2 or (len(required) == 1 and required[0].name == "self")


def as_tool(source: Any, /, name: str | None = None, **options: Unpack[ToolOptions]) -> Tool:
    """A tool from a function, a `Tool` or a LangChain tool. `name` and `options` override its own."""
    if unknown := sorted(set(options) - set(_OPTIONS)):
        raise ConfigurationError(f"Unknown tool option {unknown[0]!r}; the options: {', '.join(_OPTIONS)}.")
    if isinstance(source, Tool):
        if not options and name in (None, source.name):
            return source
        return source.changed(name or source.name, source.func, options)
    if hasattr(source, "tool_call_schema"):
        return _from_langchain(source, name, options)
    if name is None:
        name = getattr(getattr(source, "func", source), "__name__", "<lambda>")
        if name == "<lambda>":
            raise ConfigurationError(f"{source!r} has no name; use register_tool(name, function).")
    return Tool(name, source, **{**getattr(source, "tool_options", {}), **options})


def _from_langchain(source: Any, name: str | None, options: ToolOptions) -> Tool:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    function = function_of(source)
    # The tool's own model validates again when it runs; its schema is what the model may send.
    parameters = convert_to_openai_tool(source)["function"].get("parameters", {})
    defaults: ToolOptions = {"description": source.description, "parameters": parameters}
    return Tool(name or source.name, function, **defaults | options)


@overload
def tool(
    func: Callable[P, R], /, *, name: str | None = None, **options: Unpack[ToolOptions]
) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    func: Callable[..., object] | None = None, /, *, name: str | None = None, **options: Unpack[ToolOptions]
) -> Tool | Callable[..., Tool]:
    """Make a function a tool: `@tool`, or `@tool(effect="read", timeout=5)`. It stays callable."""
    return partial(as_tool, name=name, **options) if func is None else as_tool(func, name, **options)
