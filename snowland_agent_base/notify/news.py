"""Which events are news, and what a notification of each says."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ..core.plain import JsonObject, canonical_json, plain
from ..core.redacting import Redactor, masked_fields
from ..state.records import Event
from ..store import Ledger
from ..store.deliveries import Notification
from ..tools import Tool

KINDS = ("approval", "escalation", "decision", "outcome", "unknown", "handoff", "answer")
#: The types of the events that they are made from.
SOURCES = frozenset(
    [
        "start",
        "approval",
        "vote",
        "escalation",
        "decision",
        "observation",
        "settled",
        "unknown",
        "handoff",
        "answer",
        "notice",
        "post",
    ]
)


class News(NamedTuple):
    kind: str
    #: Equal for the same news, even where a run that was continued after a crash has told it again.
    identity: Sequence[object]
    data: JsonObject

    def notification(
        self, event: Event, target: str, tools: Mapping[str, Tool], redactors: Sequence[Redactor]
    ) -> Notification:
        digest = hashlib.sha256(canonical_json([target, self.kind, *self.identity]).encode()).hexdigest()
        moment = datetime.fromtimestamp(event.get("at") or time.time(), UTC)
        address = {"thread_id": event["thread_id"], "user_id": event["user_id"], "agent": event["agent"]}
        return {
            "id": f"msg_{digest[:32]}",
            "type": self.kind,
            "timestamp": moment.isoformat(timespec="milliseconds"),
            "data": address
            | _without_secrets(masked_fields("notification", plain(self.data), redactors), tools),
        }


def _without_secrets(data: JsonObject, tools: Mapping[str, Tool]) -> JsonObject:
    """Leave out the arguments that a tool marks as secret, and add its title."""
    call = data.get("approval") or data
    tool = tools.get(call.get("tool") or "")
    if tool is None:
        return data
    call.pop("question", None)  # It spells out all the arguments.
    for holder in (call, call.get("refusal") or {}):
        for name in ("tool_input", "edited_input"):
            if holder.get(name):
                holder[name] = tool.shown(holder[name])
    return data | {"title": {language: tool.title_in(language) for language in ("en", "zh")}}


def news_in(events: Sequence[Event], ledger: Ledger) -> Iterator[tuple[Event, News]]:
    runs: dict[tuple[str, str | None], list[Event]] = {}
    for event in events:
        earlier = runs.setdefault((event["thread_id"], event["run_id"]), [])
        if news := _news_of(event, earlier, ledger):
            yield event, news
        earlier.append(event)


def _news_of(event: Event, earlier: list[Event], ledger: Ledger) -> News | None:
    kind = event["type"]
    place = [event.get("cursor"), event.get("at")]
    if kind in ("approval", "vote", "escalation", "decision") and "approval" in event:
        return _of_a_request(event)
    if kind == "observation" and "observation" in event:
        return _of_an_approved_call(event, ledger)
    if kind == "settled":
        outcome = "done" if event.get("happened") else "failed"
        return _outcome(event, outcome, event.get("error"))
    if kind == "unknown" and "id" in event:
        effect = ledger.effects.get(event["id"])
        data = {
            "id": event["id"],
            "tool": event.get("tool"),
            "tool_input": effect.arguments if effect else {},
        }
        return News("unknown", [event["id"]], data)
    if kind == "handoff":
        return News("handoff", place, {"reason": event.get("reason"), "by": event.get("by")})
    if kind in ("notice", "post") or (kind == "answer" and _nobody_waited(event, earlier, ledger)):
        return News("answer", place, {"text": event.get("text"), "author": event.get("author")})
    return None


def _of_a_request(event: Event) -> News:
    """A vote that leaves a request open is news for whoever must vote next."""
    record = event["approval"]
    kind = "approval" if event["type"] == "vote" else event["type"]
    identity = [record["id"], record.get("version"), len(record.get("votes", ()))]
    return News(kind, identity, {"approval": record})


def _of_an_approved_call(event: Event, ledger: Ledger) -> News | None:
    record = ledger.approvals.get(event["id"])
    if record is None or record["status"] != "approved" or event["observation"].get("status") == "unknown":
        return None
    return _outcome(event, "done" if record["outcome"] == "done" else "failed", event["observation"]["error"])


def _outcome(event: Event, outcome: str, error: str | None) -> News:
    call = {"id": event.get("id"), "tool": event.get("tool"), "tool_input": event.get("tool_input")}
    return News("outcome", [event.get("id"), outcome], call | {"outcome": outcome, "error": error})


def _nobody_waited(answer: Event, earlier: list[Event], ledger: Ledger) -> bool:
    """Whether its run went on after a decision or a crash, rather than at the customer's word."""
    if not any(event["type"] == "start" for event in earlier):
        stored = ledger.events.of_run(answer["thread_id"], answer["run_id"] or "", 0)
        earlier = [event for event in stored if event["cursor"] < answer["cursor"]]
    was_decided = False
    for event in reversed(earlier):
        if event["type"] == "start":
            return bool(event.get("resumed")) and (was_decided or not event.get("was_paused"))
        was_decided = was_decided or event["type"] == "decision"
    return False
