"""Bookkeeping of a turn: adding to it, ending it, and reporting it."""

from typing import Any

from ..core.plain import new_id, plain
from ..core.replies import give_up
from ..core.run import Run
from ..core.state import Call, Observation, Turn, all_calls, is_ready
from ..core.text import storable
from ..decision import AgentAction
from ..decision.repeats import asked
from . import approvals, endings
from .results import capped, worded


def take(run: Run, actions: list[AgentAction]) -> str:
    """Put a decision into the turn, and name the step that follows."""
    turn = run._turn
    for action in actions:
        if action.thought:
            run.emit("thought", text=action.thought)
        if action.is_final:
            answer = turn["answer"] = storable(str(action.final_answer))
            _add_step(turn, AgentAction(storable(action.thought or ""), final_answer=answer), None)
            break
        turn["calls"].append(_call_for(turn, action))
    return "act" if turn["calls"] and turn["answer"] is None else "respond"


def _call_for(turn: Turn, action: AgentAction) -> Call:
    wire = action._wire
    if wire is None:  # Not the model's: the arguments may be any Python values.
        action = AgentAction(action.thought, action.tool, plain(action.tool_input or {}), action.final_answer)
    call: Call = {
        "id": new_id(),
        "tool": storable(str(action.tool)),
        "tool_input": action.tool_input,
        "thought": storable(action.thought or ""),
        "asked": asked(action),
    }
    if turn["plan"] is not None:
        call["planned"] = True
    if action.final_answer is not None:
        call["then"] = action.final_answer
    if wire is not None:
        # Providers do repeat ids, and then refuse a request that holds one twice.
        used = [each.get("wire", {}).get("id") for each in turn["calls"]]
        used += [message.get("_wire", {}).get("id") for message in turn["messages"]]
        call["wire"] = {**wire, "id": None} if wire["id"] in used else wire
    return call


def _add_step(turn: Turn, action: AgentAction, observation: Observation | None) -> dict[str, Any]:
    step = {"step": len(turn["steps"]) + 1, "action": action.to_dict(), "observation": observation}
    turn["steps"].append(step)
    return step


def observe(run: Run, call: Call, observation: Observation, effect: str | None, seconds: float) -> None:
    """Move a call that has its outcome from the queue to the steps and the messages."""
    turn = run._turn
    observation = {
        **observation,
        "result": capped(observation["result"]),
        "error": capped(observation["error"]),
    }
    turn["calls"] = [other for other in turn["calls"] if other is not call]
    action = AgentAction(call["thought"], call["tool"], call["tool_input"], call.get("then"))
    step = _add_step(turn, action, observation)
    content = worded(observation)
    if observation["success"] and ("effect" in call or observation.get("status") == "repeated"):
        run._root._turn.setdefault("written", []).append(call["tool"])
    if "request" in call:
        step["approval"] = call["request"]
        content += approvals.remark(call)
    may_recur = (
        effect == "read" and "planned" not in call if observation["success"] else "fingerprint" not in call
    )
    turn["tried"].append([call["asked"], turn["rounds"], may_recur])
    message = {
        "role": "tool",
        "content": content,
        "name": call["tool"],
        "tool_input": plain(call["tool_input"]),
    }
    turn["messages"].append({**message, "_round": turn["rounds"], "_wire": call.get("wire", {})})
    if run._listeners:
        made = {"id": call["id"], "tool": call["tool"], "tool_input": plain(call["tool_input"])}
        run.emit("observation", **made, observation=observation, seconds=seconds)
    if observation.get("status") == "unknown":
        for each in run._lineage():
            stop(each, "unknown")


def stop(run: Run, reason: str) -> None:
    """End the turn with a built-in reply. Calls whose approval is out are not ours to drop."""
    turn = run._turn
    if turn["success"] or turn["answer"] is None:
        give_up(run, reason)
    turn["calls"] = [call for call in turn["calls"] if is_owed(call)]
    turn["steps"] = turn["steps"][: len(turn["tried"])]


def is_owed(call: Call) -> bool:
    """Whether a call must get an outcome even though its turn is over."""
    if "child" in call:
        return any(map(is_owed, all_calls(call["child"])))
    return "effect" in call or "request" in call


def reopen(turn: Turn) -> None:
    """Let a paused turn go on."""
    if turn["next"] == "paused":
        turn["next"], turn["answer"] = "act" if any(map(is_ready, turn["calls"])) else "approve", None


def _public(message: dict[str, Any]) -> Any:
    return {key: value for key, value in message.items() if key[0] != "_"} if "_round" in message else message


async def conclude(run: Run) -> str:
    """Store a turn that has ended or paused. A sub-agent's turn is stored with its caller's."""
    turn, thread, session = run._turn, run._thread, run._session
    turn["next"] = "paused" if turn["calls"] else "done"
    if run.parent is not None:
        return turn["next"]
    thread.messages += map(_public, turn["messages"])
    turn["messages"] = []
    if not turn["calls"]:
        thread.turns = [other for other in thread.turns if other is not turn]
        thread.notes["last"] = {"id": turn["id"], "route": turn["route"], "success": turn["success"]}
        if "report" in turn:
            thread.notes["last"]["report"] = turn["report"]
        if "served" in turn:
            endings.note(thread, turn)
    await session.save()
    if turn["calls"]:
        # Only now may approvers see a request: the turn that it belongs to is safely stored.
        records = run._scratch["approvals"] = await approvals.refresh(session, turn)
        for record in records:
            if record["id"] in run._scratch.get("requested", ()):
                run.emit("approval", approval=plain(record))
    elif turn["effects"] and turn["success"] and not session.unheard:
        await session.io(session.ledger._effects.mark_reported, turn["effects"])
    return turn["next"]


def result_of(run: Run) -> dict[str, Any]:
    turn = run._turn
    if turn["calls"]:  # The turn lives on, so the caller gets a copy.
        turn = plain(turn)
    return {
        "input": turn["input"],
        "answer": turn["answer"],
        "success": turn["success"],
        "messages": [message.copy() for message in run._thread.messages],
        "steps": turn["steps"],
        "perception": turn["perception"],
        "skills": turn["skills"],
        "route": turn["route"],
        "usage": turn["usage"],
        "citations": turn["citations"],
        "degraded": turn["degraded"],
        "artifacts": plain(turn["artifacts"]) if turn["artifacts"] else {},
        "thread_id": run.thread_id,
        "run_id": run.id,
        "interrupted": bool(turn["calls"]) and turn["answer"] is None,
        "approvals": run._scratch.get("approvals", []),
        **turn.get("report", {}),
    }
