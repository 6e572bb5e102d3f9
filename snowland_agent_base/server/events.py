"""One run's numbered events, encoded once and shared by all of its readers."""

import json
import re
import threading
import time
import zlib
from collections import OrderedDict, deque
from concurrent.futures import Future
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from ..core.plain import to_json
from ..core.workers import Signal, fire
from ..wiring.stream import Stream
from .ids import public_run_id
from .protocol import Refusal
from .visibility import Json, View

MAX_LOG_BYTES = 4_000_000
KEPT_LOGS, KEPT_BYTES = 1000, 32_000_000
BATCH_BYTES = 65_536

_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
# JSON allows these raw, but some clients split lines at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def _frame(number: int, event: Json) -> bytes:
    name, data = str(event["type"]), to_json(event)
    data = data if data.isascii() else data.translate(_LINE_BREAKS)
    name = name if _NAME.fullmatch(name) else "custom"
    return f"id: {number}\nevent: {name}\ndata: {data}\n\n".encode(errors="replace")


def _checksum(text: object, so_far: int = 0) -> int:
    return zlib.crc32(str(text).encode(errors="replace"), so_far)


class Ending(NamedTuple):
    """An `end` event: a run has one for each pause, each failure and its answer."""

    number: int
    frame: bytes
    refusal: Refusal | None

    @property
    def result(self) -> Any:
        return json.loads(self.frame.split(b"\ndata: ", 1)[1])["result"]


class RunLog:
    """A reader is only a position in it, so a slow one costs nothing, and loses what falls off the front."""

    def __init__(self, thread_id: str, turn_id: str, user_id: str, view: View) -> None:
        self.thread_id, self.turn_id, self.user_id, self.view = thread_id, turn_id, user_id, view
        self.id = public_run_id(thread_id, turn_id)
        self.status = "running"
        self.local = False  # Whether this worker is running it now. If not, only storage knows its state.
        self.stream: Stream | None = None  # While it can be steered and aborted.
        self.awaited: list[str] = []  # The approvals at which it last paused.
        self._decisions: set[str] = set()
        self._held: list[Json] = []  # Tokens that may yet turn out to be a thought.
        self._spelled = 0  # The checksum of the tokens since the last `retract`.
        self.ending: Future[Ending] = Future()  # The next one while it runs, otherwise the latest.
        # The events of a run that took over before this log's own request had written its ending.
        self.postponed: list[Json] | None = None
        self.checked_at = 0.0
        self.last = self.size = 0
        self.changed: Signal = Future()
        self.lock = threading.RLock()
        self._frames: deque[tuple[int, bytes]] = deque()

    @property
    def is_over(self) -> bool:
        return self.status in ("done", "failed")

    def add(self, event: Json) -> bytes:
        with self.lock:
            self._keep_spelling(event)
            self.last += 1
            frame = _frame(self.last, event | {"run_id": self.id, "thread_id": self.thread_id})
            self._frames.append((self.last, frame))
            self.size += len(frame)
            while self.size > MAX_LOG_BYTES and len(self._frames) > 2:  # `answer` and `end` always stay.
                self.size -= len(self._frames.popleft()[1])
            self._wake()
        return frame

    def _keep_spelling(self, event: Json) -> None:
        """The tokens spell the answer, also in a log that began when some of them had gone by."""
        if event["type"] == "token":
            self._spelled = _checksum(event.get("text"), self._spelled)
        elif event["type"] == "retract":
            self._spelled = 0
        elif event["type"] == "answer" and "text" in event and self._spelled != _checksum(event["text"]):
            self.add({"type": "retract"})
            self.add({"type": "token", "text": event["text"]})

    def go_on(self) -> None:
        with self.lock:
            self.status = "running"
            if self.ending.done():
                self.ending = Future()

    def relay(self, event: Json, hold: bool) -> None:
        """Add a run's event as its reader may see it. Held tokens go out with the answer, or never."""
        kind, shown = event["type"], self.view.event(event)
        with self.lock:
            if shown is None:
                return
            if kind == "token" and (hold or self._held):
                self._held.append(shown)
            elif kind == "retract" and self._held:
                self._held = []
            else:
                while kind == "answer" and self._held:
                    self.add(self._held.pop(0))
                self.add(shown)

    def _wake(self) -> None:
        changed, self.changed = self.changed, Future()
        fire(changed)

    def decide(self, record: Json) -> None:
        """Tell of a decision once, whether it is read from the ledger first or heard from the run."""
        with self.lock:
            if record["id"] not in self._decisions:
                self._decisions.add(record["id"])
                self.go_on()
                self.add({"type": "decision", "approval": self.view.approval(record)})

    def adopt(self, seen: int = 0) -> None:
        """Go on from events that another worker numbered. Counting from the clock keeps the ids rising."""
        with self.lock:
            self.local = False
            self.last = max(self.last, seen, time.time_ns() // 1000)
            self.add({"type": "retract"})

    def end(self, result: Json, seconds: float | None) -> None:
        with self.lock:
            awaited = [record["id"] for record in result["approvals"]]
            if not (self.status == "waiting" and result["interrupted"] and awaited == self.awaited):
                self._add_end(self.view.result(result, self.id), seconds, None)
            self.status = "waiting" if result["interrupted"] else "done"
            self.awaited, self.local = awaited, False
            self._wake()

    def fail(self, refusal: Refusal, request_id: str) -> None:
        with self.lock:
            self.add({"type": "error", "layer": None, "error": refusal.message} | refusal.to_dict(request_id))
            self._add_end(None, None, refusal)
            self.status, self.local, self._held = "failed", False, []

    def _add_end(self, result: Json | None, seconds: float | None, refusal: Refusal | None) -> None:
        self.go_on()
        frame = self.add({"type": "end", "result": result, "seconds": seconds})
        self.ending.set_result(Ending(self.last, frame, refusal))

    def after(self, position: int, up_to: int) -> tuple[bytes, int]:
        """The next events, and the position after them."""
        with self.lock:
            batch, size = [], 0
            newer = list(takewhile(lambda entry: entry[0] > position, reversed(self._frames)))
            while newer and newer[-1][0] <= up_to and size < BATCH_BYTES:
                position, frame = newer.pop()
                batch.append(frame)
                size += len(frame)
            return b"".join(batch), position


class Logs:
    """The logs that are in use, and the latest of the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alive: WeakValueDictionary[tuple[str, str], RunLog] = WeakValueDictionary()
        self._kept: OrderedDict[RunLog, int] = OrderedDict()
        self._bytes = 0

    def get(self, thread_id: str, turn_id: str) -> RunLog | None:
        return self._alive.get((thread_id, turn_id))

    def register(self, log: RunLog, turn_id: str | None = None) -> None:
        with self._lock:
            self._alive[log.thread_id, turn_id or log.turn_id] = log

    def keep(self, log: RunLog) -> None:
        with self._lock:
            self._bytes += log.size - self._kept.pop(log, 0)
            self._kept[log] = log.size
            while len(self._kept) > KEPT_LOGS or self._bytes > KEPT_BYTES:
                self._bytes -= self._kept.popitem(last=False)[1]
