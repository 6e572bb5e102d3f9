"""Calls that a model wrote as text, in its own family's markup, because its server did not parse them.

None of it may reach a customer. Only a whole call is taken from it; otherwise the model is asked again.
"""

import json
import re
from collections.abc import Container
from contextlib import suppress

from ..core.plain import JsonObject

#: How each family's markup begins.
MARKS = (
    *(
        "<tool_call",
        "</tool_call",
        "<toolcall",
        "<TOOLCALL",
        "<tool_use",
        "<minimax:tool_call",
        "<seed:tool_call",
    ),
    *("<function=", "<function name=", "<function_call", "<start_function_call", "<invoke name="),
    *("<｜tool", "<|tool", "<｜DSML", "<｜｜DSML", "</｜DSML", "<|DSML", "<||DSML", "< | DSML"),
    *(
        "<|python_tag|>",
        "<|python_start|>",
        "<|channel|>",
        "<|start|>",
        "<|action_start|>",
        "<|function_call",
    ),
    *("[TOOL_CALL", "[TOOL_REQUEST]", "```tool_c", "✿FUNCTION✿", "functools[", "to=functions."),
)
MARK = re.compile("|".join(map(re.escape, MARKS)))
#: The keys with which a call in bare JSON can begin.
CALL_KEYS = (
    "name",
    "arguments",
    "parameters",
    "function",
    "function_call",
    "type",
    "id",
    "tool",
    "tool_calls",
)

_OPENER = re.compile(
    r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<｜tool▁call▁begin｜>|<[｜|DSML]{0,9}invoke |<function="
)
_XML_CALL = re.compile(r'(?:name=")?([^"<>\s{\[]{1,100})"?>(.*)</[｜|DSML]{0,9}(?:invoke|function)>', re.S)
_XML_PARAMETER = re.compile(r'\s*<[｜|DSML]{0,9}parameter(?: name="|=)([^"<>]+)"?([^<>]*)>(.*)', re.S)
_XML_PARAMETER_END = re.compile(r"</[｜|DSML]{0,9}parameter>")
_NAME_THEN_JSON = re.compile(
    r"(?:function<｜tool▁sep｜>)?([\w.-]{1,100})\s*(?:<｜tool▁sep｜>|\[ARGS\]|```json)?\s*(?=\{)"
)
_FENCE = re.compile(r"^```\w*|```$")
_NAME = re.compile(r"""["'](name|tool)["']\s*:\s*["']([^"']{1,100})["']""")
_ARGUMENTS = re.compile(r"""["'](arguments|tool_input|parameters|args|input)["']\s*:""")
_PYTHON_CALL = re.compile(r"\[?([\w.-]{1,100})\((\w+\s*=|\)|\{)")


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


# Not strict: models put real line breaks inside strings.
decoder = json.JSONDecoder(parse_constant=_refuse, strict=False)


def has_markup(text: str, offered: Container[str] = ()) -> bool:
    """Whether a text holds a call or a piece of one. JSON that merely has a `name` is an answer."""
    if MARK.search(text) or ((call := _PYTHON_CALL.match(text)) and call[1] in offered):
        return True
    if "{" not in text:
        return False
    keys = set(_ARGUMENTS.findall(text))
    for kind, name in _NAME.findall(text):
        if ("arguments" if kind == "name" else "tool_input") in keys:
            return True
        if name in offered and (keys or "}" not in text):
            return True
    return False


def before_markup(text: str) -> str:
    mark = MARK.search(text)
    return text[: mark.start()].strip() if mark else text


def written_calls(text: str) -> list[tuple[str, object]] | None:
    """The name and arguments of each call. None unless every one of them is whole.

    Bare JSON counts only if it is the whole reply: amid prose, the model may be quoting a customer.
    """
    _, *blocks = _OPENER.split(text)
    if not blocks:
        with suppress(ValueError, RecursionError):
            return _json_calls(decoder.decode(_FENCE.sub("", text).strip()))
        return None
    calls: list[tuple[str, object]] = []
    for position, block in enumerate(blocks, 1):
        if not block.strip() and position < len(blocks):  # One opener may wrap another.
            continue
        found = _block_calls(block.strip())
        if not found:
            return None
        calls += found
    return calls


def _block_calls(block: str) -> list[tuple[str, object]] | None:
    with suppress(ValueError, RecursionError):
        if block.startswith(("{", "[")):
            return _json_calls(decoder.raw_decode(block)[0])
        if named := _NAME_THEN_JSON.match(block):
            return [(named[1], decoder.raw_decode(block, named.end())[0])]
        if xml := _XML_CALL.match(block):
            return [(xml[1], _xml_arguments(xml[2].strip()))]
    return None


def _json_calls(value: object) -> list[tuple[str, object]] | None:
    calls: list[tuple[str, object]] = []
    for call in value if isinstance(value, list) else [value]:
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            return None
        if call.keys() & {"args", "input"}:  # To overlook them would run the tool on its defaults.
            return None
        calls.append((call["name"], call.get("arguments", call.get("parameters"))))
    return calls


def _xml_arguments(body: str) -> object:
    if body.startswith("{"):
        return decoder.decode(body)
    *parameters, rest = _XML_PARAMETER_END.split(body)
    arguments: JsonObject = {}
    for parameter in parameters:
        found = _XML_PARAMETER.fullmatch(parameter)
        if found is None:
            raise ValueError("a parameter is damaged")
        name, attributes, value = found.groups()
        value = value.strip()
        # Numbers stay text, as "007" must; the tool's own types convert them.
        is_json = 'string="false"' in attributes or (
            "string=" not in attributes and value.startswith(("{", "["))
        )
        arguments[name] = decoder.decode(value) if is_json else value
    if rest.strip():
        raise ValueError("a parameter is not closed")
    return arguments
