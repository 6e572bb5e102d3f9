"""The payload is JSON in every flow, so that one which works inline also outlasts a pause."""

import json
from collections.abc import Mapping
from typing import cast

from ..core.errors import InputError, InputTypeError
from ..core.plain import MAX_DEPTH, JsonObject, as_text, to_json
from ..core.text import storable
from ..state.records import FlowReport
from ..state.run import Run

Payload = JsonObject

MAX_PAYLOAD_SIZE = 5_000_000  # Characters of text, plus one for every value.


def checked(payload: Mapping[str, object]) -> Payload:
    """A copy. What JSON cannot hold is refused: an amount must not turn into text between two nodes."""
    return cast(Payload, _copied(payload, "payload", 0, [MAX_PAYLOAD_SIZE]))


def _copied(value: object, key: str, depth: int, room: list[int]) -> object:
    kind = type(value)
    room[0] -= len(value) + 1 if type(value) is str else 1
    if room[0] < 0:
        raise InputError(f"The payload is larger than {MAX_PAYLOAD_SIZE:,} characters.")
    if type(value) is str:
        return storable(value)
    if value is None or kind is bool or (type(value) is int and value.bit_length() < 10_000):
        return value
    if depth >= MAX_DEPTH // 2:  # The rest is for the turns that a payload is stored in.
        raise InputError(f"The payload is nested more than {MAX_DEPTH // 2} deep, at {key!r}.")
    if type(value) is dict or isinstance(value, Mapping):
        copy = {}
        for name, item in value.items():
            if not isinstance(name, str):
                raise InputTypeError(f"A payload's keys are text; {key!r} has the key {name!r:.100}.")
            copy[storable(name)] = _copied(item, name, depth + 1, room)
        return copy
    if isinstance(value, list | tuple):
        return [_copied(item, key, depth + 1, room) for item in value]
    try:  # Floats, and such subclasses of text and numbers as enums.
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise InputTypeError(f"A payload holds only JSON, but {key!r} is this {kind.__name__}.") from None


def as_message(payload: Payload) -> str:
    """What stands for a payload where text is needed."""
    text = payload.get("input")
    return text if isinstance(text, str) and text.strip() else to_json(payload)


def request_of(payload: Payload) -> str:
    """What an agent is asked, unless the flow says otherwise."""
    answer = payload.get("answer")
    return as_text(answer) if answer else as_message(payload)


def new_report(payload: Payload) -> FlowReport:
    return {"payload": payload, "path": [], "action": None}


def as_heard(run: Run, payload: Payload) -> Payload:
    """The payload with the changes that `input` middleware made to the text that stands for it."""
    message = as_message(payload)
    if run.input == message:
        return payload
    if message == payload.get("input"):
        return payload | {"input": run.input}
    try:
        return checked({**json.loads(run.input)})
    except (TypeError, ValueError):
        return {"input": run.input}
