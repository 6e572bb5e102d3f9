"""Turning a model's stream into tokens of the answer: never JSON, markup or reasoning."""

import json
import re
import threading

from ..core.workers import later
from ..state.run import Run
from ..state.tokens import retract_tokens, send_tokens

# Text that precedes a tool call is a thought, but only the call reveals that. So while tools are on offer,
# the opening of a reply waits this long. What has gone out before a later call is taken back by `retract`.
HOLD_SECONDS = 0.15

_TAGS = ("<think>", "</think>", "<tool_call", "</tool_call")
_TAG = re.compile("|".join(_TAGS))
_ANSWER_KEY = re.compile(r'(?<!\\)"final_answer"\s*:\s*"')
_NAMES_A_TOOL = re.compile(r'(?<!\\)"tool"\s*:\s*"[^"]')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u[dD][89abAB]\w\w\\u[0-9a-fA-F]{4}|\\u(?![dD][89abAB])[0-9a-fA-F]{4})*'
)


class AnswerText:
    """Picks the answer out of a reply that arrives in pieces, split anywhere."""

    def __init__(self, native: bool) -> None:
        self._as_json: bool | None = None if native else True
        self._raw = self._visible = ""
        self._thinking = self._in_answer = self._begun = self.closed = False

    def feed(self, piece: str) -> str:
        self._visible += self._without_markup(piece)
        if self._as_json is None:
            self._as_json = self._opens_json()
        if self._as_json is None or self.closed:
            return ""
        text = self._from_json() if self._as_json else self._from_prose()
        text = text if self._begun else text.lstrip()
        self._begun = self._begun or bool(text)
        return text

    def _without_markup(self, piece: str) -> str:
        raw, visible = self._raw + piece, ""
        while not self.closed and (tag := _TAG.search(raw)):
            visible += "" if self._thinking else raw[: tag.start()]
            raw = raw[tag.end() :]
            if tag[0] == "<think>" or (self._thinking and tag[0] == "</think>"):
                self._thinking = tag[0] == "<think>"
            elif not self._thinking:  # A call; or the end of reasoning that was never opened.
                self.closed = True
        start = raw.rfind("<")
        cut = start if start >= 0 and any(tag.startswith(raw[start:]) for tag in _TAGS) else len(raw)
        self._raw = raw[cut:]
        return visible if self._thinking else visible + raw[:cut]

    def _opens_json(self) -> bool | None:
        opening = self._visible.lstrip()
        if "```".startswith(opening) or (opening.startswith("```") and len(opening) < 8):
            return None
        return re.match(r"\{|```\s*(json|\{)", opening) is not None

    def _from_prose(self) -> str:
        text = self._visible.rstrip()  # The final answer is stripped, so trailing space waits for more.
        self._visible = self._visible[len(text) :]
        return text

    def _from_json(self) -> str:
        if not self._in_answer:
            key = _ANSWER_KEY.search(self._visible)
            if key is None:
                return ""
            self.closed = _NAMES_A_TOOL.search(self._visible, 0, key.start()) is not None
            self._visible, self._in_answer = self._visible[key.end() :], True
        whole = _WHOLE_CHARACTERS.match(self._visible)
        if whole is None or self.closed:
            return ""
        decoded: str = json.loads(f'"{whole[0]}"', strict=False)
        text = decoded.rstrip()
        self._visible = decoded[len(text) :] + self._visible[whole.end() :]
        return text


class TokenGate:
    """Lets one reply's answer out to the run's listeners."""

    def __init__(self, run: Run, native: bool, hold: bool, muted: bool = False) -> None:
        self._run, self._text = run, AnswerText(native)
        self._held: list[str] | None = [] if hold else None
        self._tentative = hold and native  # In JSON, a thought has a key of its own.
        self._lock = threading.Lock()
        self._shut = muted
        retract_tokens(run)

    def feed(self, piece: str, calls_a_tool: bool) -> None:
        with self._lock:
            text = self._text.feed(piece)
            self._shut = self._shut or calls_a_tool or self._text.closed
            if self._shut or not text:
                return
            if self._held is None:
                send_tokens(self._run, text, tentative=self._tentative)
                return
            if not self._held:
                later(HOLD_SECONDS, self.release)
            self._held.append(text)

    def release(self) -> None:
        with self._lock:
            held, self._held = self._held, None
            for text in () if self._shut else held or ():
                send_tokens(self._run, text, tentative=self._tentative)

    def shut(self) -> None:
        with self._lock:
            self._shut = True
