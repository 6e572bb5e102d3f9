"""What surrounds the steps: serving a turn, taking in an outcome, storing the turn, and reporting it."""

import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal, cast

from ..core.copies import copies_of
from ..core.errors import describe
from ..core.plain import as_text, plain
from ..core.redacting import masked_fields
from ..state.calls import Call
from ..state.events import RunStatus
from ..state.records import ApprovalRecord, Observation, Result
from ..state.replies import built_in_reply
from ..state.run import Run, active_run
from ..writes import approvals, confirmations, receipts
from ..writes.outcomes import capped, edit_remark, worded


@dataclass(slots=True)
class Waits:
    """The requests at which a run has paused, as the ledger has them."""

    approvals: list[ApprovalRecord] = field(default_factory=list)


async def serve(run: Run, walk: Callable[[Run], Awaitable[None]]) -> None:
    """Take a turn as far as it can go: to its answer, or to a pause."""
    run.turn.reopen()
    token = active_run.set(run)
    try:
        work = walk(run)
        await (run.tracer.agent(run, work) if run.tracer else work)
    finally:
        active_run.reset(token)


async def complete(run: Run, decisions: Sequence[ApprovalRecord] = ()) -> Result:
    """Serve a turn at the top, between its `start` and `end` events. `decisions` came while it waited."""
    started = time.perf_counter()
    recorder = run.session.recorder
    if run.mode in ("resume", "recover"):
        run.abort = Future()  # No stream gives it one, yet its customer can stop it by its id.
    recorder.begin(run.turn, run.abort)
    run.emit("start", user_id=run.user_id, resumed=run.turn.next != "perceive")
    try:
        for record in decisions:
            run.emit("decision", approval=record)
        await run.config.serve(run)
    except BaseException as error:
        run.emit("error", layer=None, error=describe(error))
        run.emit("end", result=None, status="failed", seconds=time.perf_counter() - started)
        recorder.finish("failed")
        raise
    result = result_of(run)
    status: RunStatus = "waiting" if run.turn.waits_for_others else "done"
    run.emit("end", result=result, status=status, seconds=time.perf_counter() - started)
    recorder.finish(status)
    return result


def observe(run: Run, call: Call, outcome: Observation, *, is_read: bool, seconds: float) -> None:
    """Put a call's outcome into the turn. An unknown one stops the turn, and the turns that it serves."""
    observation = outcome.copy()
    observation["result"] = capped(outcome["result"])
    if outcome["error"] is not None:
        observation["error"] = as_text(capped(outcome["error"]))
    status = observation.get("status")
    repeatable = not call.write_keys  # A call that failed may be tried again, unless it met the gates.
    if observation["success"]:
        repeatable = is_read and not call.planned_by_rule
    run.turn.observe(call, observation, worded(observation) + edit_remark(call), repeatable=repeatable)
    if run.listeners:
        arguments = plain(call.arguments)
        run.emit(
            "observation",
            id=call.id,
            tool=call.tool,
            tool_input=arguments,
            observation=observation,
            seconds=seconds,
        )
    if status == "unknown":
        for each in run.lineage():
            each.turn.stop(built_in_reply(each, "unknown"))


async def conclude(run: Run) -> Literal["paused", "done"]:
    """Store a turn that has ended or paused. A sub-agent's turn is stored with its caller's."""
    position: Literal["paused", "done"] = "paused" if run.turn.calls else "done"
    run.turn.move_to(position)
    if run.parent is None:
        told = receipts.newly_told(run) if run.turn.answer is not None else []
        await (_pause(run) if position == "paused" else _end(run))
        if told:
            await run.session.io(run.session.store.effects.mark_told, told)
    return position


async def _pause(run: Run) -> None:
    run.thread.pause_turn(run.turn)
    await _save_ending(run)
    # Only now may approvers see a request: the turn that it belongs to is safely stored.
    for record, is_new in await approvals.publish(run.session, run.turn, run.config.approval_ttl):
        run.local(Waits).approvals.append(record)
        if is_new:
            run.emit("approval", approval=plain(record))


async def _end(run: Run) -> None:
    run.thread.end_turn(run.turn)
    await _save_ending(run)


async def _save_ending(run: Run) -> None:
    recorder = run.session.recorder
    if recorder.listeners:
        fields = {"result": _result_without_messages(run)}
        shown = masked_fields("end", fields, run.redactors) if run.redactors else fields
        recorder.expect(cast(Result, shown["result"]))
    await run.session.save()


def result_of(run: Run) -> Result:
    result = _result_without_messages(run)
    result["messages"] = copies_of(run.thread.messages, run.thread.rendered)
    return result


def _result_without_messages(run: Run) -> Result:
    turn = run.turn
    result: Result = {
        "input": turn.input,
        "answer": turn.answer,
        "output": turn.output,
        "success": turn.success,
        "messages": [],
        "steps": turn.steps,
        "perception": turn.perception,
        "skills": turn.skills,
        "route": turn.route,
        "usage": turn.usage,
        "citations": turn.citations,
        "degraded": turn.degraded,
        "artifacts": plain(turn.artifacts) if turn.artifacts else {},
        "thread_id": run.thread_id,
        "run_id": run.id,
        "interrupted": bool(turn.calls) and turn.answer is None,
        "approvals": run.local(Waits).approvals if turn.calls else [],
        "confirmation": confirmations.confirmation_of(turn) if turn.calls else None,
        "writes": [receipt.to_record() for receipt in run.thread.receipts_of(run.id)],
    }
    if questions := turn.questions():
        result["interrupts"] = questions
    if turn.report is not None:
        result["payload"] = turn.report["payload"]
        result["path"] = turn.report["path"]
        result["action"] = turn.report["action"]
    if turn.calls:  # The turn lives on, so the caller gets a copy.
        result = plain(result)
    return result
