"""Counts of all turns, kept in one row, so that an overview costs the same however many there have been.

Any worker adds the events that have come since the row's cursor, and stores the sum only if that cursor has
not moved meanwhile. So each turn is counted once. The row holds no text and no id.
"""

import json
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypedDict, get_args

from ..core.plain import JsonObject, to_json
from ..state.records import Event, Route
from .database import Statement
from .events import EventTable, cursor_after

DAYS = 90
MINUTES = 60
#: Times are counted in buckets that are this much wider each, which bounds a percentile's error.
_BUCKET_RATIO = 1.1
_SHORTEST_SECONDS = 0.0001
_COUNTS = ("turns", "model_calls", "without_model")


class Backlog(TypedDict):
    """What waits for a person now."""

    waiting_threads: int
    pending_approvals: int
    waiting_handoffs: int


@dataclass
class _Totals:
    """Counters by route, by day and by minute."""

    cursor: int = 0
    groups: dict[str, Counter[str]] = field(default_factory=dict)

    def group(self, name: str) -> Counter[str]:
        return self.groups.setdefault(name, Counter())

    def add(self, end: Event) -> None:
        result = end.get("result")
        counts: Counter[str] = Counter()
        if end.get("status") == "failed" or (
            result and not result["success"] and result["answer"] is not None
        ):
            counts["errors"] = 1
        if end.get("status") == "waiting":
            counts["pauses"] = 1
        elif result and result["answer"] is not None:
            calls = result["usage"]["model_calls"]
            is_saved = not calls and result["success"]
            counts.update(turns=1, model_calls=calls, without_model=int(is_saved))
            bucket = math.ceil(math.log(max(end["seconds"], _SHORTEST_SECONDS), _BUCKET_RATIO))
            self.group(f"route {result['route'] or 'model'}").update(counts | Counter({f"took {bucket}": 1}))
        for name in ("all", f"day {_day(end['at'])}", f"minute {int(end['at'] // 60)}"):
            self.group(name).update(counts)

    def drop_the_old(self) -> None:
        now = time.time()
        oldest = {"day": f"day {_day(now - DAYS * 86400)}", "minute": f"minute {int(now // 60) - MINUTES}"}
        self.groups = {
            name: group for name, group in self.groups.items() if name > oldest.get(name.split()[0], "")
        }


class TallyTable:
    def __init__(self, run: Statement, events: EventTable) -> None:
        self._run = run
        self._events = events

    def catch_up(self, seconds: float) -> tuple[_Totals, bool]:
        """The totals, and whether they include the log's latest event."""
        deadline = time.monotonic() + seconds
        [row] = self._run("SELECT counted, totals FROM snowland_tallies")
        groups = {name: Counter(group) for name, group in json.loads(row["totals"]).items()}
        totals = _Totals(row["counted"], groups)
        last = cursor_after(self._events.last_position())
        is_complete = False
        while not is_complete and time.monotonic() < deadline:
            page = self._events.events_after(totals.cursor, None, None, ("end",))
            is_complete = page.cursor >= last
            totals.cursor = page.cursor
            for event in page.events:
                totals.add(event)
        if totals.cursor != row["counted"]:
            totals.drop_the_old()
            self._run(
                "UPDATE snowland_tallies SET counted = ?, totals = ? WHERE counted = ?",
                (totals.cursor, to_json(totals.groups), row["counted"]),
                durable=False,
            )
        return totals, is_complete

    def backlog(self) -> Backlog:
        [row] = self._run(
            """SELECT (SELECT count(*) FROM snowland_threads WHERE status = 'waiting') AS threads,
                      (SELECT count(*) FROM snowland_approvals
                       WHERE status = 'pending' AND is_open = 1) AS approvals,
                      (SELECT count(*) FROM snowland_handoffs WHERE status = 'waiting') AS handoffs"""
        )
        return Backlog(
            waiting_threads=row["threads"],
            pending_approvals=row["approvals"],
            waiting_handoffs=row["handoffs"],
        )

    def overview(self, seconds: float) -> JsonObject:
        totals, is_complete = self.catch_up(seconds)
        everything = totals.group("all")
        routes = {route: totals.group(f"route {route}") for route in get_args(Route) if route != "human"}
        model = routes["model"]
        calls_a_turn = max(model["model_calls"] / (model["turns"] or 1), 1)

        def summary(counts: Counter[str]) -> JsonObject:
            named = {name: counts[name] for name in (*_COUNTS, "errors", "pauses")}
            return named | {"model_calls_saved": round(counts["without_model"] * calls_a_turn)}

        def of_route(counts: Counter[str]) -> JsonObject:
            share = counts["turns"] / (everything["turns"] or 1)
            return {name: counts[name] for name in _COUNTS} | _percentiles(counts) | {"share": share}

        now = time.time()
        days = [_day(now - back * 86400) for back in reversed(range(DAYS))]
        minutes = [int(now // 60) - back for back in reversed(range(MINUTES))]
        return {
            **summary(everything),
            **_percentiles(sum(routes.values(), Counter())),
            **self.backlog(),
            "routes": {route: of_route(counts) for route, counts in routes.items()},
            "days": [{"day": day, **summary(totals.group(f"day {day}"))} for day in days],
            "minutes": [
                {"at": minute * 60, **summary(totals.group(f"minute {minute}"))} for minute in minutes
            ],
            "complete": is_complete,
        }


def _day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def _percentiles(counts: Counter[str]) -> JsonObject:
    buckets = sorted(
        (int(name.split()[1]), count) for name, count in counts.items() if name.startswith("took")
    )
    total = sum(count for _, count in buckets)

    def seconds_at(rank: int) -> float | None:
        seen = 0
        for bucket, count in buckets:
            seen += count
            if seen * 100 >= total * rank:
                return float(_BUCKET_RATIO**bucket)
        return None

    return {f"p{rank}_seconds": seconds_at(rank) for rank in (50, 95)}
