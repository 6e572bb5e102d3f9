"""This worker's turns by route: how many, with how many model calls, and how long they took."""

import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from ..state.records import Event
from .visibility import Json

ROUTES = ("rule", "faq", "cache", "scenario", "triage", "model", "fallback")
SAMPLES, MINUTES = 1000, 60


@dataclass
class _Tally:
    turns: int = 0
    model_calls: int = 0
    without_model: int = 0
    seconds: deque[float] = field(default_factory=lambda: deque(maxlen=SAMPLES))

    def add(self, model_calls: int, seconds: float) -> None:
        self.turns += 1
        self.model_calls += model_calls
        self.without_model += not model_calls
        self.seconds.append(seconds)

    def report(self) -> Json:
        ordered = sorted(self.seconds)
        counts = {"turns": self.turns, "model_calls": self.model_calls, "without_model": self.without_model}
        return counts | {
            f"p{rank}_seconds": ordered[(len(ordered) * rank - 1) // 100] if ordered else None
            for rank in (50, 95)
        }


class Stats:
    """A listener. A turn counts when it is answered; its time leaves out all before its last pause."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all, self._routes = _Tally(), {route: _Tally() for route in ROUTES}
        self._minutes: deque[tuple[int, Counter[str]]] = deque(maxlen=MINUTES)
        self._errors = 0

    def __call__(self, event: Event) -> None:
        if event["type"] != "end":
            return
        result, minute = event["result"], int(time.time() // 60)
        with self._lock:
            self._errors += result is None
            if result is None or result["answer"] is None:
                return
            calls = result["usage"]["model_calls"]
            for tally in (self._all, self._routes.setdefault(result["route"] or "model", _Tally())):
                tally.add(calls, event["seconds"])
            if not self._minutes or self._minutes[-1][0] != minute:
                self._minutes.append((minute, Counter()))
            self._minutes[-1][1].update(turns=1, model_calls=calls)

    def report(self) -> Json:
        with self._lock:
            now, counted, total = int(time.time() // 60), dict(self._minutes), self._all.turns or 1
            routes = {name: t.report() | {"share": t.turns / total} for name, t in self._routes.items()}
            minutes = [
                {"at": minute * 60, "turns": 0, "model_calls": 0, **counted.get(minute, {})}
                for minute in range(now - MINUTES + 1, now + 1)
            ]
            return self._all.report() | {"errors": self._errors, "routes": routes, "minutes": minutes}
