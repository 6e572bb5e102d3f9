"""A conversation as a small model needs it: prompts for choosing a tool and for answering, and checks."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core.text import HAN, normalize
from ..request import Wire

OPENING = "<tool_call>["

_CHOOSING = """You are an expert in composing functions. Given a question and some functions, make the \
function calls that achieve its purpose. If no function fits, or the question lacks a required parameter, \
make no call.

You have access to the following tools:
<tools>{tools}</tools>

The output MUST be in this format, with NO other text. If no function call is needed, the list is empty: '[]'.
<tool_call>[
{{"name": "func_name1", "arguments": {{"argument1": "value1", "argument2": "value2"}}}}
]</tool_call>"""

_IDENTIFIER = re.compile(r"[\w#@.-]*\d[\w#@.-]*", re.ASCII)
_WORD = re.compile(f"(?=([{HAN}]{{2}}))|([a-z]{{4,6}})[a-z]*")


@dataclass
class Step:
    """A call that was made, and what came of it."""

    name: str
    arguments: Wire
    result: str


class Conversation:
    def __init__(self, messages: Sequence[Wire]) -> None:
        self.system = ""
        self.turns: list[tuple[Wire, list[Step]]] = []
        calls: dict[str, Wire] = {}
        for message in messages:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls", ())}
            if message["role"] == "system":
                self.system = message["content"]
            elif message["role"] == "tool":
                call = calls[message["tool_call_id"]]
                if not self.turns or self.turns[-1][0]["role"] != "user":
                    self.turns.append(({"role": "user", "content": ""}, []))
                self.turns[-1][1].append(
                    Step(call["name"], json.loads(call["arguments"]), message["content"])
                )
            elif "tool_calls" not in message:
                self.turns.append((message, []))
        self.question: str = self.turns[-1][0]["content"] if self.turns else ""
        self.steps = self.turns[-1][1] if self.turns else []

    def for_choosing(self, tools: Sequence[Wire]) -> list[Wire]:
        listed = json.dumps([tool["function"] for tool in tools], ensure_ascii=False)
        return self._messages(_CHOOSING.format(tools=listed), "Make the next call, if one is needed.")

    def for_answering(self) -> list[Wire]:
        return self._messages(self.system, "Answer me briefly, using these results.")

    def _messages(self, system: str, request: str) -> list[Wire]:
        messages = [{"role": "system", "content": system}] if system else []
        for message, steps in self.turns:
            content = message["content"]
            if steps:
                results = "\n".join(f"{step.name} returned: {step.result}" for step in steps)
                content = f"{content}\n\n{results}\n\n{request}"
            messages.append({"role": message["role"], "content": content})
        return messages

    def tools_left(self, tools: Sequence[Wire]) -> list[Wire]:
        return [] if self.steps else list(tools)

    def allows(self, name: str, arguments: Wire) -> bool:
        return True
