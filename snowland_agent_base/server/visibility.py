"""What a reader may see of results, messages, approvals and events.

Everything here lists what passes, so a key or event that is added elsewhere stays hidden until it is named.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..core.plain import JsonObject, plain
from ..messages import Message
from ..state.records import ApprovalRecord, Event, Result, StepRecord, WriteRecord
from .ids import public_run_id

_RESULT = (
    *("input", "answer", "output", "success", "route", "usage", "citations", "perception", "skills"),
    *("interrupted", "confirmation"),
)
_APPROVAL = ("id", "thread_id", "tool", "status", "outcome", "created_at", "expires_at", "decided_at")
_MESSAGE = ("role", "content", "author", "attachments", "confirmation")
_EVENTS = {
    "start": ("resumed",),
    "perception": ("perception",),
    "skill": ("name",),
    "memory": ("count",),
    "model": ("seconds",),
    "steer": ("text",),
    "action": ("id", "tool"),
    "observation": ("id", "tool", "seconds"),
    "unknown": ("id", "tool"),
    "settled": ("id", "tool", "happened"),
    "confirmation": ("confirmation",),
    "write": (),
    "approval": (),
    "decision": (),
    "handoff": (),
    "taken": (),
    "post": ("text", "author"),
    "hand_back": (),
    "notice": ("id", "text"),
    "answer": ("text", "route"),
    "error": ("layer",),
}
_BOOKKEEPING = ("sequence", "cursor", "at", "was_paused", "after_tentative_tokens")
LAYER_FAILED = "This layer failed, and the run went on without it."


def _only(source: Mapping[str, object], keys: Iterable[str]) -> JsonObject:
    return {key: source[key] for key in keys if key in source}


def _verdict(observation: object) -> JsonObject | None:
    return _only(observation, ("success", "name", "status")) if isinstance(observation, dict) else None


class View(NamedTuple):
    #: Tool arguments and results, thoughts, artifacts and the operator's own events.
    details: bool
    #: The text of internal errors.
    debug: bool

    def approval(self, record: ApprovalRecord) -> JsonObject:
        shown: JsonObject = dict(record) if self.details else _only(record, _APPROVAL)
        return shown | {"run_id": public_run_id(record["thread_id"], record["run_id"])}

    def write(self, thread_id: str, record: WriteRecord) -> JsonObject:
        """A record is made for its customer, so it holds no secret argument."""
        return {**record, "run_id": public_run_id(thread_id, record["run_id"])}

    def panel(self, recipe: JsonObject) -> JsonObject:
        return recipe if self.details else _only(recipe, ("id", "title", "created_at"))

    def messages(self, messages: Iterable[Message]) -> list[JsonObject]:
        if self.details:
            return [{key: value for key, value in each.items() if key[0] != "_"} for each in messages]
        return [_only(each, _MESSAGE) for each in messages if each["role"] in ("user", "assistant")]

    def result(self, result: Result) -> JsonObject:
        shown: JsonObject = dict(result) if self.details else _only(result, _RESULT)
        return shown | {
            "thread_id": result["thread_id"],
            "run_id": public_run_id(result["thread_id"], result["run_id"]),
            "messages": self.messages(result["messages"]),
            "steps": [step if self.details else _bare_step(step) for step in result["steps"]],
            "approvals": [self.approval(record) for record in result["approvals"]],
            "writes": [self.write(result["thread_id"], record) for record in result["writes"]],
            "degraded": [
                entry if self.debug else {"layer": entry["layer"], "error": LAYER_FAILED}
                for entry in result["degraded"]
            ],
        }

    def event(self, event: Event, also: Collection[str] = ()) -> JsonObject | None:
        """None for an event that is hidden altogether. Those of the types in `also` show their `text`."""
        kind = event["type"]
        if kind == "end" and "status" in event:
            result = event["result"] and self.result(event["result"])
            return {"type": kind, "result": result, "seconds": event["seconds"]}
        if self.details:
            shown: JsonObject = plain({key: value for key, value in event.items() if key not in _BOOKKEEPING})
        elif kind in _EVENTS or kind in also:
            shown = plain(_only(event, ("type", "depth", *_EVENTS.get(kind, ("text",)))))
            if kind == "observation":
                shown["observation"] = _verdict(event.get("observation"))
        else:
            return None
        if kind in ("approval", "decision", "vote", "escalation") and "approval" in event:
            shown["approval"] = self.approval(event["approval"])
        if kind == "write" and "write" in event:
            shown["write"] = self.write(event["thread_id"], event["write"])
        if kind in ("error", "model") and "error" in event:
            shown["error"] = event["error"] if self.debug else LAYER_FAILED
        return shown


def _bare_step(step: StepRecord) -> JsonObject:
    action = {"tool": step["action"]["tool"]}
    return {"step": step["step"], "action": action, "observation": _verdict(step["observation"])}
