"""Turning a model's stream into tokens of the answer: never JSON, markup or reasoning."""

import json
import re
import threading
from collections.abc import Collection, Iterable

from ..core.workers import later
from ..state.run import Run
from ..state.tokens import retract_tokens, send_tokens
from .markup import CALL_KEYS, MARKS

# Text that precedes a tool call is a thought, but only the call reveals that. So while tools are on offer,
# the opening of a reply waits this long. What has gone out before a later call is taken back by `retract`.
HOLD_SECONDS = 0.15

_TAGS = ("<think>", "</think>", *MARKS)
_TAG = re.compile("|".join(map(re.escape, _TAGS)))
# The end of an ordinary word is not held back, although a mark may begin like it.
_TAG_BEGINNINGS = {tag[:size] for tag in _TAGS for size in range(1, len(tag)) if not tag[:size].isalpha()}
_LONGEST_TAG = max(map(len, _TAGS))
# A call in bare JSON, and the end of a text that may yet become one.
_FENCE_AND_LIST = r"(?:```\w{0,9}\s{0,9})?(?:\[\s{0,40})?"
_BARE_CALL = re.compile(rf"""{_FENCE_AND_LIST}\{{\s*["']({"|".join(CALL_KEYS)})["']""")
_KEY_BEGINNINGS = "|".join(sorted({key[:size] for key in CALL_KEYS for size in range(len(key) + 1)}))
_MAY_BEGIN_CALL = re.compile(
    rf"""(?:`{{1,2}}|{_FENCE_AND_LIST}(?:\{{\s*(?:["'](?:{_KEY_BEGINNINGS}))?)?)\Z"""
)
_ANSWER_KEY = re.compile(r'(?<!\\)"final_answer"\s*:\s*"')
_NAMES_A_TOOL = re.compile(r'(?<!\\)"tool"\s*:\s*"[^"]')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u[dD][89abAB]\w\w\\u[0-9a-fA-F]{4}|\\u(?![dD][89abAB])[0-9a-fA-F]{4})*'
)


class AnswerText:
    """Picks the answer out of a reply that arrives in pieces, split anywhere."""

    def __init__(self, native: bool, offered: Iterable[str] = ()) -> None:
        self._python_calls = tuple(f"{name}(" for name in offered)
        self._as_json: bool | None = None if native else True
        self._raw = ""
        self._visible = ""
        self._unsure = ""
        self._thinking = False
        self._in_answer = False
        self._begun = False
        #: Whether the rest may be a call, so that no more is let out until the reply has been read.
        self.closed = False

    def feed(self, piece: str) -> str:
        self._visible += self._without_markup(piece)
        if self._as_json is None:
            self._as_json = self._opens_json()
        if self._as_json is None or self.closed:
            return ""
        text = self._from_json() if self._as_json else self._from_prose()
        text = self._without_bare_calls(text)
        self._begun = self._begun or bool(text)
        return text

    def _without_bare_calls(self, piece: str) -> str:
        text = self._unsure + piece
        if not self._begun:
            text = text.lstrip()
            opening = text.removeprefix("[")
            if any(call.startswith(opening) for call in self._python_calls):
                self._unsure = text
                return ""
            self.closed = opening.startswith(self._python_calls)
        if self.closed or _BARE_CALL.search(text) or _TAG.search(text):
            self.closed = True
            return ""
        unsure = _MAY_BEGIN_CALL.search(text)
        safe = text[: unsure.start()].rstrip() if unsure else text
        self._unsure = text[len(safe) :]
        return safe

    def _without_markup(self, piece: str) -> str:
        raw = self._raw + piece
        visible = ""
        while not self.closed and (tag := _TAG.search(raw)):
            visible += "" if self._thinking else raw[: tag.start()]
            raw = raw[tag.end() :]
            if tag[0] == "<think>" or (self._thinking and tag[0] == "</think>"):
                self._thinking = tag[0] == "<think>"
            elif not self._thinking:  # A call; or the end of reasoning that was never opened.
                self.closed = True
        starts = range(max(len(raw) - _LONGEST_TAG, 0), len(raw))
        cut = next((start for start in starts if raw[start:] in _TAG_BEGINNINGS), len(raw))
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
            self._visible = self._visible[key.end() :]
            self._in_answer = True
        whole = _WHOLE_CHARACTERS.match(self._visible)
        if whole is None or self.closed:
            return ""
        decoded: str = json.loads(f'"{whole[0]}"', strict=False)
        text = decoded.rstrip()
        self._visible = decoded[len(text) :] + self._visible[whole.end() :]
        return text


class TokenGate:
    """Lets one reply's answer out to the run's listeners."""

    def __init__(self, run: Run, native: bool, offered: Collection[str], muted: bool = False) -> None:
        self._run = run
        self._text = AnswerText(native, offered)
        hold = bool(offered)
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
