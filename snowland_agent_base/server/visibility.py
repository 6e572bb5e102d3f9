"""What a reader may see of results, messages, approvals and events.

Everything here lists what passes, so a key or event that is added elsewhere stays hidden until it is named.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..core.plain import plain
from .ids import public_run_id

Json = dict[str, Any]

_RESULT = ("input", "answer", "success", "route", "usage", "citations", "perception", "skills", "interrupted")
_APPROVAL = ("id", "thread_id", "tool", "status", "created_at", "expires_at", "decided_at")
_EVENTS = {
    "start": ("resumed",),
    "perception": ("perception",),
    "skill": ("name",),
    "memory": ("count",),
    "model": ("seconds",),
    "token": ("text",),
    "retract": (),
    "steer": ("text",),
    "action": ("id", "tool"),
    "observation": ("id", "tool", "seconds"),
    "unknown": ("id", "tool"),
    "approval": (),
    "decision": (),
    "answer": ("text", "route"),
    "error": ("layer",),
}
LAYER_FAILED = "This layer failed, and the run went on without it."


def _only(source: Mapping[str, Any], keys: Iterable[str]) -> Json:
    return {key: source[key] for key in keys if key in source}


def _verdict(observation: Mapping[str, Any] | None) -> Json | None:
    return None if observation is None else _only(observation, ("success", "name", "status"))


class View(NamedTuple):
    details: bool  # Tool arguments and results, thoughts, artifacts and the operator's own events.
    debug: bool  # The text of internal errors.

    def approval(self, record: Mapping[str, Any]) -> Json:
        shown = dict(record) if self.details else _only(record, _APPROVAL)
        return shown | {"run_id": public_run_id(record["thread_id"], record["run_id"])}

    def panel(self, recipe: Json) -> Json:
        return recipe if self.details else _only(recipe, ("id", "title", "created_at"))

    def messages(self, messages: Iterable[Mapping[str, Any]]) -> list[Json]:
        if self.details:
            return [{k: v for k, v in message.items() if k[0] != "_"} for message in messages]
        said = (message for message in messages if message["role"] in ("user", "assistant"))
        return [{"role": message["role"], "content": message["content"]} for message in said]

    def result(self, result: Mapping[str, Any], run_id: str) -> Json:
        shown = dict(result) if self.details else _only(result, _RESULT)
        return shown | {
            "thread_id": result["thread_id"],
            "run_id": run_id,
            "messages": self.messages(result["messages"]),
            "steps": [self._step(step) for step in result["steps"]],
            "approvals": [self.approval(record) for record in result["approvals"]],
            "degraded": [
                entry if self.debug else {"layer": entry["layer"], "error": LAYER_FAILED}
                for entry in result["degraded"]
            ],
        }

    def _step(self, step: Json) -> Json:
        if self.details:
            return step
        action = {"tool": step["action"]["tool"]}
        return {"step": step["step"], "action": action, "observation": _verdict(step["observation"])}

    def event(self, event: Json) -> Json | None:
        """None for an event that is hidden altogether. `end` is not for here: it carries a result."""
        kind = event["type"]
        if kind == "token":
            return {"type": kind, "text": event.get("text")}
        if self.details:
            shown: Json = plain(event)
        elif kind in _EVENTS:
            shown = plain(_only(event, ("type", "depth", *_EVENTS[kind])))
            if kind == "observation":
                shown["observation"] = _verdict(event.get("observation"))
        else:
            return None
        if kind in ("approval", "decision") and "approval" in event:
            shown["approval"] = self.approval(event["approval"])
        if kind in ("error", "model") and "error" in event:
            shown["error"] = event["error"] if self.debug else LAYER_FAILED
        return shown
