"""A conversation as a small model needs it: prompts for choosing a tool and for answering, and checks.

Such a model calls a tool whenever it is offered one, invents the identifiers that it lacks, and repeats
itself. So whether to offer tools, and whether to believe a call, is decided here, by the words in play.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...core.text import HAN, contains_phrase, normalize
from ..request import Wire

_CHOOSING = """You are an expert in composing functions. Make the function call that the question needs.

You have access to the following tools:
<tools>{tools}</tools>
{guidance}
The output MUST be in this format. If no function call is needed, make the list empty: '[]'.
<tool_call>[{{"name": "func_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""
_CHOOSING_TURNS = 5
_ANSWERING = "Now answer me from this result, in one or two sentences."
# Its effect is in the system message. Shown as a result, it is what the model would tell the user about.
_ACTIVATION = "activate_skill"

# The model would begin its answer by copying these.
_LONE_TAG = re.compile(r"^</?\w+( [^<>\n]*)?>$\n?", re.MULTILINE)
_IDENTIFIER = re.compile(r"(?=[a-z0-9-]{3})[a-z-]*[0-9][a-z0-9]*(?:-[a-z0-9]+)*")
_NAMING_PARAMETER = re.compile(r"(^|_)(id|no|name|code|email|phone|sku)$|[a-z]I[dD]$|_number$")
# Pairs of Chinese characters, and the beginnings of English words, which stand in for their stems.
_WORD = re.compile(f"(?=([{HAN}]{{2}}))|([a-z]{{4,5}})[a-z]*")
_FILLER = re.compile(
    r"\b(what|where|when|which|this|that|with|from|have|does|your|about|please|tell|again|could|would)\b"
    "|什么|请问|[我你的是吗呢了]"
)


def _words(text: str) -> set[str]:
    return {pair or stem for pair, stem in _WORD.findall(_FILLER.sub(" ", normalize(text)))}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def is_naming(parameter: str) -> bool:
    """Whether a parameter picks out something that exists, so that its value cannot be made up."""
    return _NAMING_PARAMETER.search(parameter) is not None


@dataclass
class Step:
    """A call that was made, and what came of it."""

    name: str
    arguments: Wire
    result: str


class Conversation:
    """`tools` are the `function` parts of OpenAI's tool schemas."""

    def __init__(self, messages: Sequence[Wire], tools: Sequence[Wire]) -> None:
        self._tools = tools
        self._system = ""
        self._turns: list[tuple[Wire, list[Step]]] = []
        self._has_activated = False
        calls: dict[str, Wire] = {}
        for message in messages:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls", ())}
            if message["role"] == "system":
                self._system = message["content"]
            elif message["role"] == "tool":
                call = calls[message["tool_call_id"]]
                if call["name"] == _ACTIVATION:
                    self._has_activated = True
                    continue
                if not self._turns or self._turns[-1][0]["role"] != "user":
                    self._turns.append(({"role": "user", "content": ""}, []))
                self._turns[-1][1].append(
                    Step(call["name"], json.loads(call["arguments"]), message["content"])
                )
            elif "tool_calls" not in message:
                self._turns.append((message, []))
                self._has_activated = False
        self._question: str = self._turns[-1][0]["content"] if self._turns else ""
        self._steps = self._turns[-1][1] if self._turns else []
        self._known = normalize("\n".join([*(message["content"] for message in messages), _json(tools)]))

    def for_choosing(self, tools: Sequence[Wire]) -> list[Wire]:
        guidance = "".join(f"\n{paragraph}\n" for paragraph in self._guidance(tools))
        system = _CHOOSING.format(tools=_json([_brief(tool) for tool in tools]), guidance=guidance)
        return _messages(system, self._turns[-_CHOOSING_TURNS:], "Make the next call, if one is needed.")

    def for_answering(self) -> list[Wire]:
        persona, *rest = self._system.split("\n\n")
        if not self._steps:  # Advice about tools that were not used makes the model refuse, or pretend.
            guidance = self._guidance(self._tools)
            rest = [paragraph for paragraph in rest if paragraph not in guidance]
        return _messages("\n\n".join([persona, *rest]), self._turns, _ANSWERING)

    def _guidance(self, tools: Sequence[Wire]) -> list[str]:
        """The system message's paragraphs that speak of these tools. The rest only slows the choice."""
        paragraphs = self._system.split("\n\n")
        return [text for text in paragraphs if any(contains_phrase(text, tool["name"]) for tool in tools)]

    def tools_worth_offering(self) -> list[Wire]:
        identifiers = set(_IDENTIFIER.findall(normalize(self._question)))
        tools = [t for t in self._tools if t["name"] != _ACTIVATION or self._may_need_skill(t, identifiers)]
        if not self._steps:
            return [] if not identifiers and self._is_answered_already() else tools
        # After a result, go on only for a part of the request that no call has touched.
        used = normalize(_json([step.arguments for step in self._steps]))
        if any(identifier not in used for identifier in identifiers):
            return tools
        untouched = _words(self._question) - _words(" ".join(step.name for step in self._steps))
        return [tool for tool in tools if _words(tool["name"]) & untouched]

    def _may_need_skill(self, activation: Wire, identifiers: set[str]) -> bool:
        """Once a turn, for a message with a word of the catalogue, or with a code such as A1001."""
        has_code = any(re.search("[a-z]", identifier) for identifier in identifiers)
        catalogue = _words(" ".join(self._guidance([activation])))
        return not self._has_activated and (has_code or bool(_words(self._question) & catalogue))

    def _is_answered_already(self) -> bool:
        """Whether a line of the system message, such as a recalled note, fits better than any tool does."""
        asked = _words(self._question)

        def fit(texts: list[str]) -> int:
            return max((len(asked & _words(text)) for text in texts), default=0)

        about_tools = [f"{tool['name']} {tool.get('description', '')}" for tool in self._tools]
        about_tools += "\n".join(self._guidance(self._tools)).splitlines()
        best = fit([line for line in self._system.splitlines() if not line.startswith("Today is ")])
        return best > fit(about_tools) and best > len(asked) / 2

    def mentions(self, fragment: str) -> bool:
        return normalize(fragment) in self._known

    def allows(self, name: str, arguments: Wire) -> bool:
        """False for a call that repeats one, or that names something that nobody mentioned."""
        if any((step.name, step.arguments) == (name, arguments) for step in self._steps):
            return False
        named = [str(v) for key, v in arguments.items() if is_naming(key) and isinstance(v, str | int)]
        return all(contains_phrase(self._known, value) for value in named) and not self._is_echo(name, named)

    def _is_echo(self, name: str, named: list[str]) -> bool:
        """Whether a call only repeats an earlier turn's, for a message such as "Thanks"."""
        earlier = [step for _, steps in self._turns[:-1] for step in steps if step.name == name]
        if not named or not any(set(named) <= set(map(str, step.arguments.values())) for step in earlier):
            return False
        about = " ".join(f"{name} {t.get('description', '')}" for t in self._tools if t["name"] == name)
        gives_a_value = re.search(r"\d", self._question) is not None
        return not (gives_a_value or _words(self._question) & _words(about))


def _brief(tool: Wire) -> Wire:
    """Without the schema's own wrapping, which costs time and which the model copies into its arguments."""
    schema = tool.get("parameters") or {}
    parameters = {
        name: {key: value for key, value in details.items() if key != "title"}
        if isinstance(details, dict)
        else {}
        for name, details in schema.get("properties", {}).items()
    }
    return {"name": tool["name"], "description": tool.get("description", ""), "parameters": parameters}


def _messages(system: str, turns: Sequence[tuple[Wire, list[Step]]], request: str) -> list[Wire]:
    """Results join the user's message, as the model knows no tool role."""
    system = _LONE_TAG.sub("", system).strip()
    messages = [{"role": "system", "content": system}] if system else []
    for message, steps in turns:
        results = "\n".join(f"Result of {step.name}: {step.result}" for step in steps)
        content = f"{message['content']}\n\n{results}\n\n{request}" if steps else message["content"]
        messages.append({"role": message["role"], "content": content})
    return messages
