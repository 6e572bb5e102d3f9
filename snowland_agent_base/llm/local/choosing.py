"""Getting one `<tool_call>` out of a model whose template takes no tools.

Reading a token is many times cheaper than writing one, so whatever is certain about the call is written for
the model. It supplies the start of a tool's name, and the values.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import closing

from ..request import Wire
from .conversation import Conversation, is_naming
from .engine import Engine, Tally
from .output import first_object

_MAX_TOKENS = 200
_OPEN_VALUE = re.compile(r'"(\w+)":\s*"([^"\\]+)$')


def choose_call(
    engine: Engine, prompt: str, conversation: Conversation, tools: Sequence[Wire], forced: bool, tally: Tally
) -> tuple[str, Wire] | None:
    def write(opening: str, enough: Callable[[str], object]) -> str:
        text = ""
        with closing(engine.generate(f"{prompt}<tool_call>[{opening}", _MAX_TOKENS, 0, tally)) as pieces:
            for piece in pieces:
                if enough(text := text + piece):
                    break
        return text

    def matching(text: str) -> list[Wire]:
        return [tool for tool in tools if f'{tool["name"]}"'[: len(text)] == text[: len(tool["name"]) + 1]]

    def is_invented(text: str) -> bool:
        value = None if forced else _OPEN_VALUE.search(text)
        return value is not None and is_naming(value[1]) and not conversation.mentions(value[2])

    if not forced and not write("", str.strip).lstrip().startswith("{"):
        return None
    if not (forced and len(tools) == 1):
        tools = matching(write('{"name": "', lambda text: len(matching(text)) < 2))
    if len(tools) != 1:
        return None
    name, schema = tools[0]["name"], tools[0].get("parameters") or {}
    arguments: Wire | None = {}
    if schema.get("properties"):
        start = _opening(schema)
        rest = write(
            f'{{"name": "{name}", "arguments":{" " if start else ""}{start}',
            lambda text: first_object(start + text) is not None or is_invented(start + text),
        )
        arguments = first_object(start + rest)
    if arguments is None:
        return None
    if not schema.get("additionalProperties"):
        arguments = {key: value for key, value in arguments.items() if key in schema["properties"]}
    return (name, arguments) if forced or conversation.allows(name, arguments) else None


def _opening(schema: Wire) -> str:
    """The arguments, as far as the first required value."""
    if not schema.get("required"):
        return ""
    first = schema["required"][0]
    details = schema["properties"].get(first)
    is_text = isinstance(details, dict) and details.get("type") == "string"
    return f'{{"{first}": "' if is_text else f'{{"{first}":'
