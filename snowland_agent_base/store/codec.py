"""Between live state and its stored form, so that renaming a field is not a migration.

Only the current format is known here. `format_1` brings an older thread up to it first. A key may be added
without a new version, provided that decoding does without it.
"""

from dataclasses import asdict
from typing import Any, assert_never

from ..core.plain import JsonObject, plain
from ..state.calls import Approval, Call, CallState, Claimed, Cleared, Delegated, Held, Hold, Planned, Refused
from ..state.choices import FlowPlan, GraphPlan, Plan, RulePlan
from ..state.receipts import Receipt
from ..state.thread import Bot, Human, LastTurn, Thread
from ..state.turn import Attempt, Turn

FORMAT = 2
#: The entries of a stored thread that are not turns.
THREAD_ENTRIES = ("variables", "notes", "thread", "outbox", "receipts")


def encode_thread(thread: Thread) -> dict[str, JsonObject]:
    """All but the messages, as entries that are each stored only when they change."""
    handler = thread.handler
    last = thread.last_turn
    own = {
        "human": {"reason": handler.reason, "since": handler.since} if isinstance(handler, Human) else None,
        "last": last and _encode_last(last),
        "unknown": thread.unknown_effect_ids,
    }
    entries = {
        "variables": plain(thread.variables),
        "notes": thread.notes,
        "thread": own,
        "outbox": thread.outbox,
    }
    if thread.receipts:
        entries["receipts"] = {"all": [_encode_receipt(receipt) for receipt in thread.receipts]}
    return entries | {turn.id: _encode_turn(turn) for turn in thread.turns}


def decode_thread(entries: dict[str, JsonObject], thread: Thread) -> None:
    """Fill in all of `thread` but its messages."""
    own = entries["thread"]
    human = own["human"]
    last = own["last"]
    thread.handler = Human(human["reason"], human["since"]) if human else Bot()
    thread.last_turn = last and LastTurn(
        last["id"], last["route"], last["success"], last.get("report"), last.get("output")
    )
    thread.unknown_effect_ids = own["unknown"]
    thread.receipts = [_decode_receipt(each) for each in entries.get("receipts", {}).get("all", ())]
    thread.variables = entries["variables"]
    thread.notes = entries["notes"]
    thread.outbox = entries.get("outbox", {})
    thread.turns = [_decode_turn(entry) for name, entry in entries.items() if name not in THREAD_ENTRIES]


def _encode_last(last: LastTurn) -> JsonObject:
    return {
        "id": last.id,
        "route": last.route,
        "success": last.success,
        "report": last.report,
        "output": last.output,
    }


def _encode_receipt(receipt: Receipt) -> list[object]:
    call = [receipt.id, receipt.effect_id, receipt.run_id, receipt.tool, receipt.title, receipt.arguments]
    return [*call, receipt.status, receipt.telling]


def _decode_receipt(stored: list[Any]) -> Receipt:
    call_id, effect_id, run_id, tool, title, arguments, status, telling = stored
    return Receipt(call_id, effect_id, run_id, tool, title, arguments, status, telling)


def _encode_turn(turn: Turn) -> JsonObject:
    return {
        "id": turn.id,
        "next": turn.next,
        "input": turn.input,
        "context": plain(turn.context),
        "input_from": turn.input_from,
        "until": turn.until,
        "attachments": turn.attachments,
        "output_type": turn.output_type,
        "messages": turn.messages,
        "calls": [_encode_call(call) for call in turn.calls],
        "steps": turn.steps,
        "attempts": turn.attempts,
        "round": turn.round,
        "route": turn.route,
        "plan": turn.plan and _encode_plan(turn.plan),
        "answer": turn.answer,
        "success": turn.success,
        "perception": turn.perception,
        "skills": turn.skills,
        "usage": turn.usage,
        "citations": turn.citations,
        "degraded": turn.degraded,
        "artifacts": plain(turn.artifacts),
        "report": turn.report,
    }


def _decode_turn(stored: JsonObject) -> Turn:
    return Turn(
        id=stored["id"],
        next=stored["next"],
        input=stored["input"],
        context=stored["context"],
        input_from=stored["input_from"],
        until=stored["until"],
        attachments=stored.get("attachments", []),
        output_type=stored.get("output_type"),
        messages=stored["messages"],
        calls=[_decode_call(call) for call in stored["calls"]],
        steps=stored["steps"],
        attempts=[Attempt(*attempt) for attempt in stored["attempts"]],
        round=stored["round"],
        route=stored["route"],
        plan=_decode_plan(stored["plan"]) if stored["plan"] else None,
        answer=stored["answer"],
        success=stored["success"],
        perception=stored["perception"],
        skills=stored["skills"],
        usage=stored["usage"],
        citations=stored["citations"],
        degraded=stored["degraded"],
        artifacts=stored["artifacts"],
        report=stored["report"],
    )


def _encode_call(call: Call) -> JsonObject:
    return {
        "id": call.id,
        "tool": call.tool,
        "arguments": call.arguments,
        "signature": call.signature,
        "state": _encode_state(call.state),
        "thought": call.thought,
        "answer": call.answer,
        "by_rule": call.planned_by_rule,
        "wire": call.wire,
        "policy": call.required_approval and asdict(call.required_approval),
        "passed": [_encode_hold(hold) for hold in call.passed],
        "keys": call.write_keys,
    }


def _decode_call(stored: JsonObject) -> Call:
    return Call(
        id=stored["id"],
        tool=stored["tool"],
        arguments=stored["arguments"],
        signature=stored["signature"],
        state=_decode_state(stored["state"]),
        thought=stored["thought"],
        answer=stored["answer"],
        planned_by_rule=stored["by_rule"],
        wire=stored["wire"],
        required_approval=None if stored["policy"] is None else Approval(**stored["policy"]),
        passed=[_decode_hold(hold) for hold in stored["passed"]],
        write_keys=stored["keys"],
    )


def _encode_state(state: CallState) -> JsonObject:
    match state:
        case Planned():
            return {"is": "planned"}
        case Held(hold):
            return {"is": "held", "hold": _encode_hold(hold)}
        case Refused(hold):
            return {"is": "refused", "hold": _encode_hold(hold)}
        case Cleared():
            return {"is": "cleared"}
        case Claimed(effect_id, effect):
            return {"is": "claimed", "id": effect_id, "effect": effect}
        case Delegated(turn):
            return {"is": "delegated", "turn": _encode_turn(turn)}
    assert_never(state)


def _decode_state(stored: JsonObject) -> CallState:
    match stored["is"]:
        case "held":
            return Held(_decode_hold(stored["hold"]))
        case "refused":
            return Refused(_decode_hold(stored["hold"]))
        case "cleared":
            return Cleared()
        case "claimed":
            return Claimed(stored["id"], stored["effect"])
        case "delegated":
            return Delegated(_decode_turn(stored["turn"]))
    return Planned()


def _encode_hold(hold: Hold) -> JsonObject:
    return {
        "id": hold.id,
        "audience": hold.audience,
        "status": hold.status,
        "question": hold.question,
        "reply": hold.reply,
        "asked_at": hold.asked_at,
        "repeats": hold.repeats,
        "record": hold.record,
    }


def _decode_hold(stored: JsonObject) -> Hold:
    return Hold(
        id=stored["id"],
        audience=stored["audience"],
        status=stored["status"],
        question=stored.get("question"),
        reply=stored.get("reply"),
        asked_at=stored.get("asked_at"),
        repeats=stored.get("repeats"),
        record=stored["record"],
    )


def _encode_plan(plan: Plan) -> JsonObject:
    match plan:
        case RulePlan(rule, slots, tools, arguments, ttl):
            return {"rule": rule, "slots": slots, "tools": tools, "arguments": arguments, "cache_ttl": ttl}
        case FlowPlan(node, called):
            return {"node": node, "called": called}
        case GraphPlan(checkpoints, interrupt_id, request, after):
            return {"log": checkpoints, "interrupt": interrupt_id, "request": request, "after": after}
    assert_never(plan)


def _decode_plan(stored: JsonObject) -> Plan:
    if "node" in stored:
        return FlowPlan(stored["node"], stored.get("called", False))
    if "log" in stored:
        return GraphPlan(stored["log"], stored["interrupt"], stored["request"], stored["after"])
    return RulePlan(
        stored["rule"],
        stored.get("slots", {}),
        stored.get("tools", ()),
        stored.get("arguments"),
        stored.get("cache_ttl"),
    )
