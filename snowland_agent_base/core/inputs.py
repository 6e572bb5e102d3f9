"""Checking what a caller hands in, before anything runs or is stored."""

import json
from collections.abc import Mapping
from uuid import UUID

from .errors import InputError, InputTypeError
from .plain import JsonObject, plain
from .text import storable

#: A thread's or a user's id. Numbers and UUIDs are taken as their text.
Id = str | int | UUID

MAX_INPUT_CHARACTERS = 100_000
MAX_ID_CHARACTERS = 256
MAX_CONTEXT_CHARACTERS = 1_000_000


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputTypeError(f"The message must be text, not {type(text).__name__}.")
    if len(text) > MAX_INPUT_CHARACTERS:
        raise InputError(
            f"The message is too long: {len(text):,} characters, and the limit is {MAX_INPUT_CHARACTERS:,}."
        )
    if not text or text.isspace():
        raise InputError("The message is empty.")
    return storable(text)


def checked_id(value: object, name: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, Id) or isinstance(value, bool):
        raise InputTypeError(f"`{name}` must be text, not {type(value).__name__}.")
    text = str(value)
    if not 0 < len(text) <= MAX_ID_CHARACTERS or storable(text) != text:
        raise InputError(f"`{name}` must be 1 to {MAX_ID_CHARACTERS} characters of valid text.")
    return text


def required_id(value: object, name: str) -> str:
    checked = checked_id(value, name)
    if checked is None:
        raise InputError(f"This needs a `{name}`.")
    return checked


def checked_context(context: object) -> JsonObject:
    if context is None:
        return {}
    if not isinstance(context, Mapping):
        raise InputTypeError(f"`context` must be a dict, not {type(context).__name__}.")
    try:
        text = json.dumps(dict(context), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputTypeError(f"`context` must be JSON, so that it can outlast a pause: {error}.") from None
    if len(text) > MAX_CONTEXT_CHARACTERS:
        raise InputError(f"`context` is larger than {MAX_CONTEXT_CHARACTERS:,} characters of JSON.")
    copy: JsonObject = plain(context)
    return copy
