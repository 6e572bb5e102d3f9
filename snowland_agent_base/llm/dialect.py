"""How servers that all speak chat completions differ in what they want and refuse."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from ..core.plain import JsonObject

#: Gemini takes this in place of a signature, on a call that it did not make itself.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_ALWAYS_THINKS = re.compile(r"qwq|qvq|thinking|deepseek-r1", re.I)
_WANTS_REASONING = re.compile(r"deepseek|kimi", re.I)
_REFUSES_REASONING = re.compile(
    r"(^|\.)(groq\.com|cerebras\.ai|mistral\.ai|googleapis\.com|openai\.azure\.com)$"
)
_COUNTS_COMPLETION_TOKENS = re.compile(r"gpt-([5-9]|[1-2]\d)|o\d")
_NO_TOOLS_WHILE_REASONING = re.compile(r"gpt-5\.([6-9]|\d\d)")


@dataclass(slots=True)
class Dialect:
    """What is known of one model on one server: at first from their names, and then from its refusals."""

    provider: str
    #: What it makes of `reasoning_content` on the messages that hold calls.
    reasoning: Literal["refused", "accepted", "required"] = "accepted"
    always_thinks: bool = False
    wants_signatures: bool = False

    @classmethod
    def of(cls, provider: str, base_url: str, model: str) -> "Dialect":
        dialect = cls(provider)
        if provider == "openai" or _REFUSES_REASONING.search(urlsplit(base_url).hostname or ""):
            dialect.reasoning = "refused"
        elif provider == "deepseek" or _WANTS_REASONING.search(model):
            dialect.reasoning = "required"
        dialect.always_thinks = provider == "dashscope" and _ALWAYS_THINKS.search(model) is not None
        dialect.wants_signatures = "gemini" in model.lower()
        return dialect

    def suit(self, body: JsonObject) -> None:
        """Change a request's body into one that the server takes."""
        for message in body["messages"]:
            if message["role"] == "assistant":
                self._suit_reply(message)
        self._suit_thinking(body)
        if "max_tokens" in body and (
            self.provider == "openai" or _COUNTS_COMPLETION_TOKENS.match(body["model"])
        ):
            body["max_completion_tokens"] = body.pop("max_tokens")
        if "tools" in body and _NO_TOOLS_WHILE_REASONING.match(body["model"]):
            body.setdefault("reasoning_effort", "none")
        if "tools" in body and self.provider == "dashscope":
            body.setdefault("parallel_tool_calls", True)

    def needs_a_stream(self, body: JsonObject) -> bool:
        """Some of DashScope's models think only in a stream."""
        return self.provider == "dashscope" and bool(body.get("enable_thinking", True))

    def learn(self, said: str, body: JsonObject) -> bool:
        """Take note of a refusal that names a field. Returns whether the request may now pass."""
        if "enable_thinking" in said and body.get("enable_thinking") is False:
            self.always_thinks = True
        elif "thought_signature" in said:
            self.wants_signatures = True
        elif "reasoning_content" in said:
            is_missing = re.search(r"missing|passed back|required", said, re.I)
            self.reasoning = "required" if is_missing else "refused"
        else:
            return False
        return True

    def _suit_reply(self, message: JsonObject) -> None:
        calls = message.get("tool_calls")
        if self.reasoning == "refused":
            message.pop("reasoning_content", None)
        elif calls and self.reasoning == "required" and "reasoning" not in message:
            message.setdefault("reasoning_content", "")
        if calls and self.wants_signatures:  # Of several calls, only the first is signed.
            calls[0].setdefault("extra_content", _NO_SIGNATURE)

    def _suit_thinking(self, body: JsonObject) -> None:
        # DashScope refuses a forced call while thinking.
        is_forced = body.get("tool_choice", "auto") not in ("auto", "none")
        thinks = body.pop("enable_thinking", None)
        if self.always_thinks:
            if is_forced:
                body["tool_choice"] = "auto"
        elif self.provider == "dashscope":
            body["enable_thinking"] = bool(thinks) and not is_forced
        elif thinks is not None and self.provider == "deepseek":
            body.setdefault("thinking", {"type": "enabled" if thinks else "disabled"})
        elif thinks is not None and self.provider == "compatible":
            body["enable_thinking"] = thinks
