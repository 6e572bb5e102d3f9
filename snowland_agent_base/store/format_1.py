"""Bringing a stored thread from format 1 to format 2. In format 1, a call's state was which keys it had."""

import zlib

from ..core.plain import JsonObject
from ..state.thread import Thread
from ..state.turn import Turn


def ended_runs(thread: Thread) -> dict[str, Turn]:
    """The served turns that ended before there was an event log. Format 1 named their texts by checksum."""

    def said(role: str, checksum: int | None) -> str | None:
        texts = (message["content"] for message in reversed(thread.messages) if message["role"] == role)
        return next((text for text in texts if zlib.crc32(text.encode()) == checksum), None)

    return {
        ending["id"]: Turn(
            said("user", ending["user"]) or "",
            {},
            ending["id"],
            "done",
            answer=said("assistant", ending["assistant"]),
            route=ending["route"],
            success=ending["success"],
            usage=ending["usage"],
        )
        for ending in thread.notes.get("ended", ())
    }


def upgraded(entries: dict[str, JsonObject]) -> dict[str, JsonObject]:
    notes = entries.pop("notes")
    own = {"human": None, "last": notes.pop("last", None), "unknown": notes.pop("unknown", [])}
    thread = {"variables": entries.pop("variables"), "notes": notes, "thread": own}
    thread["receipts"] = {"all": [receipt for turn in entries.values() for receipt in _receipts(turn)]}
    return thread | {turn_id: _turn(turn) for turn_id, turn in entries.items()}


def _receipts(turn: JsonObject) -> list[list[object]]:
    """Of an open turn's finished writes, format 1 kept only the tools' names."""
    return [["", "", turn["id"], tool, tool, {}, "done", "untold"] for tool in turn.get("written", ())]


def _turn(old: JsonObject) -> JsonObject:
    return old | {
        "input_from": "history" if "continues" in old else "user",
        "until": "one_decision" if "once" in old else "answer",
        "calls": [_call(call) for call in old["calls"]],
        "attempts": old["tried"],
        "round": old["rounds"],
        "report": old.get("report"),
    }


def _call(old: JsonObject) -> JsonObject:
    status = old.get("approval")
    hold = {
        "id": old["id"],
        "audience": "staff",
        "status": "new" if status == "held" else status,
        "record": old.get("request") and _UNDECIDED | old["request"],
    }
    return {
        "id": old["id"],
        "tool": old["tool"],
        "arguments": old["tool_input"],
        "signature": old["asked"],
        "state": _state(old, hold),
        "thought": old["thought"],
        "answer": old.get("then"),
        "by_rule": "planned" in old,
        "wire": old.get("wire"),
        "policy": None if status is None else {},
        "passed": [hold] if status == "approved" else [],
        "keys": [],
    }


_UNDECIDED = {"decided_at": None, "approver": None, "reason": None, "edited_input": None}


def _state(old: JsonObject, hold: JsonObject) -> JsonObject:
    if "child" in old:
        return {"is": "delegated", "turn": _turn(old["child"])}
    if "effect" in old:
        return {"is": "claimed", "id": old.get("key", old["id"]), "effect": old["effect"]}
    if hold["status"] in ("new", "pending"):
        return {"is": "held", "hold": hold}
    if hold["status"] in ("rejected", "expired"):
        return {"is": "refused", "hold": hold}
    return {"is": "cleared" if hold["status"] == "approved" else "planned"}
