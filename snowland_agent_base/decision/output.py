"""Typed output: the answer is one JSON object, which a pydantic model has validated.

A turn stores the model's name and schema, never the class. Whichever process goes on with the turn finds the
class among those that it has loaded, and nothing is imported on the word of stored data.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from pydantic import BaseModel, PydanticUserError, ValidationError

from ..core.errors import InputError, InputTypeError, describe
from ..core.plain import JsonObject, new_id, plain, to_json
from ..state.choices import AgentAction
from ..state.run import Run
from ..state.turn import OutputType
from .reply import UnreadableReplyError, first_object, split_reasoning, text_of

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

#: How often a model is asked again for an answer that does not validate.
MAX_REPAIRS = 2

#: Two classes may share their name and schema and differ in their validators, so each gets a token.
_KNOWN: WeakValueDictionary[str, type[BaseModel]] = WeakValueDictionary()


class InvalidOutputError(UnreadableReplyError):
    """The answer does not fit the output type."""

    def __init__(self, problem: str, answer: str) -> None:
        super().__init__(problem)
        self.answer = answer


@dataclass(slots=True)
class _Validated:
    """The answer that passed in this run. Validators may be slow, so they do not see it twice."""

    answer: str | None = None
    output: JsonObject | None = None


def checked_output_type(given: object) -> OutputType | None:
    if given is None:
        return None
    if not (isinstance(given, type) and issubclass(given, BaseModel)) or given is BaseModel:
        raise InputTypeError(f"`output_type` must be a pydantic model's class; got {given!r:.100}.")
    return _described(given)


@lru_cache(maxsize=256)
def _described(model: type[BaseModel]) -> OutputType:
    try:
        schema = plain(model.model_json_schema())
    except PydanticUserError as error:
        raise InputTypeError(f"{model.__name__} cannot be JSON: {error.message.splitlines()[0]}") from None
    if model.__pydantic_root_model__ and schema.get("type") != "object":
        raise InputError(f"{model.__name__} is no JSON object; make its value a field of a model.")
    token = new_id()
    _KNOWN[token] = model
    return {"name": model.__qualname__, "module": model.__module__, "token": token, "schema": schema}


def instruction(run: Run) -> str:
    """The part of the system prompt that asks for the object."""
    wanted = run.turn.output_type
    if wanted is None:
        return ""
    return (
        "A program reads your final answer, so it must be one JSON object and nothing else. Call tools first "
        f"if you need them. The object's JSON Schema: {to_json(wanted['schema'])}"
    )


def bare_object(run: Run, reply: "AIMessage") -> list[AgentAction]:
    """The reply as an answer, if it is the object itself. Its fields may be named like a call's."""
    wanted = run.turn.output_type
    if wanted is None or reply.tool_calls or reply.invalid_tool_calls:
        return []
    reasoning, text = split_reasoning(text_of(reply.content))
    found = first_object(text) if text.lstrip().startswith(("{", "```")) else None
    if not found or not found.keys() <= wanted["schema"].get("properties", {}).keys():
        return []
    if found.keys() == {"final_answer"} and isinstance(found["final_answer"], dict):
        return []  # It is the JSON protocol's envelope around the object.
    return [AgentAction(reasoning, final_answer=to_json(found))]


def checked_answer(run: Run, answer: str) -> str:
    """The answer's JSON object without fence or prose, or `InvalidOutputError` with words for the model."""
    wanted = run.turn.output_type
    validated = run.local(_Validated)
    if wanted is None or answer == validated.answer:
        return answer
    found = first_object(answer)
    if found is None:
        raise InvalidOutputError("It held no complete JSON object.", answer)
    text = to_json(found)
    validated.output = plain(_validate(run, wanted, text))
    validated.answer = text
    return text


def fits(run: Run, answer: str) -> bool:
    try:
        checked_answer(run, answer)
    except InvalidOutputError:
        return False
    return True


def output_of(run: Run, answer: str) -> JsonObject | None:
    """The object in the answer as the user gets it, so that what middleware hid stays hidden."""
    is_a_question = bool(run.turn.calls)
    if run.turn.output_type is None or not run.turn.success or is_a_question:
        return None
    try:
        checked_answer(run, answer)
    except InvalidOutputError as error:
        run.degrade("output", f"The answer is no valid {run.turn.output_type['name']}. {error}")
        return None
    return run.local(_Validated).output


def _validate(run: Run, wanted: OutputType, text: str) -> object:
    model = _KNOWN.get(wanted["token"]) or _loaded_model(wanted)
    if model is None:
        run.degrade(
            "output", f"This process has not loaded {wanted['name']}, so only its schema was checked."
        )
        return _validate_by_schema(wanted["schema"], text)
    try:
        return model.model_validate_json(text).model_dump(mode="json", by_alias=True)
    except ValidationError as error:
        problems = [f"{_place(each['loc'])}: {each['msg']}" for each in error.errors()]
        raise InvalidOutputError("; ".join(problems[:10]) + ".", text) from None
    except Exception as error:  # A validator that stumbles over a value must not lose a turn that has paid.
        raise InvalidOutputError(f"{describe(error)}.", text) from None


def _validate_by_schema(schema: JsonObject, text: str) -> object:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    found = json.loads(text)
    errors = Draft202012Validator(schema, registry=Registry()).iter_errors(found)
    if problems := [f"{_place(tuple(each.absolute_path))}: {each.message[:300]}" for each in errors]:
        raise InvalidOutputError("; ".join(problems[:10]) + ".", text)
    fields = schema.get("properties", {})
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    return defaults | found


def _place(path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, path)) or "the object"


def _loaded_model(wanted: OutputType) -> type[BaseModel] | None:
    """The class of that name and module. In another module, such as `__main__`, it must have that schema."""
    named = [model for model in _descendants(BaseModel) if model.__qualname__ == wanted["name"]]
    for model in reversed(named):
        if model.__module__ == wanted["module"]:
            return model
    return next((model for model in named if _has_schema(model, wanted["schema"])), None)


def _has_schema(model: type[BaseModel], schema: JsonObject) -> bool:
    try:
        return _described(model)["schema"] == schema
    except InputError:
        return False


def _descendants(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for child in model.__subclasses__():
        yield child
        yield from _descendants(child)
