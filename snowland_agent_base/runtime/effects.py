"""A writing call starts at most once: store the plan, claim it, run it, record it."""

import hashlib
import inspect
import os
import time
from concurrent.futures import Future
from decimal import Decimal
from functools import partial
from typing import Any

from ..core import waiting
from ..core.errors import Aborted, LedgerError, describe
from ..core.plain import canonical_json, plain
from ..core.run import Run, log
from ..core.state import Call, Observation, failed, succeeded
from ..core.workers import spawn
from ..execution import Tool
from ..execution.executor import Order, may_have_happened, perform
from ..ledger.database import Row
from ..ledger.effects import Effects, may_run_elsewhere, public
from ..ledger.holders import is_recovering
from .results import capped, forget_reads
from .settling import announce

_BLOCKED = "An identical call was made earlier and its outcome is unknown, so this one was not started."
# The writes that this process is carrying out, waited for or not: (pid, effect, which attempt).
_running: set[tuple[int, str, int]] = set()


def _runs_here(effect_id: str) -> bool:
    return any(entry[:2] == (os.getpid(), effect_id) for entry in _running.copy())


def fingerprint(run: Run, order: Order) -> str:
    """Equal for calls that differ only in spelling: 10 and 10.0, or a default left out."""
    identity = canonical_json([run.user_id, order.tool.name, plain(_normalised(order.arguments.keywords))])
    return hashlib.sha256(identity.encode()).hexdigest()


def _normalised(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalised(item) for item in value]
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        text = f"{Decimal(str(value)):f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return value


def _scope(run: Run) -> str:
    """Who may be given an unreported result. Anonymous users are told apart by their threads."""
    return run.thread_id if run.user_id is None and run._session.named else ""


def outcome_of(effect: Row) -> Observation:
    if effect["status"] == "done":
        return succeeded(effect["tool"], effect["result"])
    return failed(effect["tool"], effect["error"] or "", None if effect["status"] == "failed" else "unknown")


def _note(run: Run, effect_id: str, observation: Observation) -> Observation:
    """Remember an effect, to mark it reported at the turn's end or to tell the model how it came out."""
    unknown = observation.get("status") == "unknown"
    known = run._root._thread.notes.setdefault("unknown", []) if unknown else run._turn["effects"]
    if effect_id not in known:
        known.append(effect_id)
    if unknown:
        run.emit("unknown", id=effect_id, tool=observation["name"])
    return observation


async def recorded_outcome(run: Run, call: Call, tool: Tool | None) -> Observation | None:
    """What became of a call that an earlier run was about to claim. None if it may (still) be run."""
    session = run._session
    effect = await session.io(session.ledger._effects.get, call.get("key", call["id"]))
    if effect is None:
        return None
    if effect["status"] in ("started", "unknown"):
        if call["effect"] == "idempotent" and tool is not None:
            return None
        effect = await _reconciled(run, tool, effect)
    return _note(run, effect["id"], outcome_of(effect))


async def earlier_outcome(run: Run, call: Call, order: Order) -> Observation | None:
    """The outcome that an identical earlier call imposes on this one, if there is any."""
    for twin in await _settled_twins(run, call) + await _retried_meanwhile(run, call):
        if twin["status"] == "started":  # Our own, cut off before its outcome was recorded.
            twin["status"] = "unknown"
        if twin["status"] == "unknown":
            twin = await _reconciled(run, order.tool, twin)
        if twin["status"] == "unknown" and order.effect == "idempotent":
            call["key"] = twin["id"]  # Under the same key, the service itself prevents a second effect.
        elif twin["status"] == "unknown":
            return _note(run, twin["id"], failed(call["tool"], _BLOCKED, "unknown"))
        elif twin["status"] == "done":
            return _note(run, twin["id"], {**outcome_of(twin), "status": "repeated"})
    return None


async def _settled_twins(run: Run, call: Call) -> list[Row]:
    """Identical calls, less those of other runs that are alive: those are separate requests.

    Not so where either run is a recovery, since the other may be its customer's retry.
    """
    session = run._session
    leases, mine = session.ledger._leases, session.lease().token
    # A worker that was just killed on another host looks alive until its lease lapses.
    deadline = time.monotonic() + leases.seconds + 1
    while True:
        twins = await session.io(
            session.ledger._effects.twins, call["fingerprint"], _scope(run), run.thread_id
        )
        theirs = [t for t in twins if t["alive"] and t["owner"] != mine and t["status"] != "unknown"]
        shared = [
            t for t in theirs if t["scope"] == _scope(run) and (session.unheard or is_recovering(t["owner"]))
        ]
        separate = [twin for twin in theirs if twin not in shared]
        are_alive = all(twin["owner"] in leases.held for twin in separate) or time.monotonic() > deadline
        if are_alive and all(twin["status"] != "started" for twin in shared):
            return [twin for twin in twins if twin not in separate]
        await run.sleep(0.05)


async def _retried_meanwhile(run: Run, call: Call) -> list[Row]:
    """What a recovered run's customer got by asking again, on another thread, while this one lay dead."""
    session = run._session
    if not session.unheard or "approval" in call:  # An approver has decided on this very call.
        return []
    found: list[Row] = await session.io(
        session.ledger._effects.done_since, call["fingerprint"], _scope(run), session.idle_since
    )
    return [effect for effect in found if effect["thread_id"] != run.thread_id]


async def _reconciled(run: Run, tool: Tool | None, effect: Row) -> Row:
    """Let the tool look up an unknown outcome."""
    if tool is None or tool.reconcile is None:
        return effect
    session, effects = run._session, run._session.ledger._effects
    # Asked first: a call that ends during the look-up may have been missed by it.
    may_yet_happen = _runs_here(effect["id"]) or may_run_elsewhere(effect)
    job = spawn(waiting.finish, waiting.call_either(tool.reconcile, public(effect)))
    try:
        if not await waiting.wait_for(job, tool.timeout or getattr(run.agent.executor, "timeout", 30.0)):
            raise TimeoutError("no answer in time")
        verdict = capped(job.result())
    except Exception as error:
        log.warning("Could not reconcile effect %s: %s", effect["id"], describe(error))
        return effect
    # An empty answer, such as [] from a search, is no receipt; only False says that it did not happen.
    if not verdict and (verdict is not False or may_yet_happen):
        return effect
    happened = verdict is not False
    ours = await session.io(effects.settle, effect["id"], happened, verdict if happened else None)
    settled: Row = await session.io(effects.get, effect["id"])
    if ours:
        announce([each.agent for each in run._lineage()], settled, "reconcile")
    return settled


async def perform_once(run: Run, call: Call, order: Order) -> Observation:
    session = run._session
    effects: Effects = session.ledger._effects
    key = order.key = call.get("key", call["id"])
    retaken = order.effect == "idempotent" and await session.io(effects.get, key) is not None
    _running.add(entry := (os.getpid(), key, id(order)))
    try:
        await _claim(run, call, order)
        observation = await _perform_claimed(run, order)
    finally:
        _running.discard(entry)
    observation["result"] = capped(observation["result"])
    if retaken and not observation["success"]:
        observation["status"] = "unknown"  # That this attempt failed says nothing of the earlier one.
    status = "done" if observation["success"] else "failed"
    status = "unknown" if status == "failed" and observation.get("status") == "unknown" else status
    try:
        await session.io(effects.record, key, status, observation["result"], observation["error"])
    except LedgerError as error:
        raise LedgerError(
            f"{call['tool']} was called, but its outcome is not recorded yet. {error}"
        ) from error
    if status == "unknown":  # A late result may be in already, or the tool may be able to look it up.
        if not order.stragglers:
            await session.io(effects.mark_ended, key)
        effect = await session.io(effects.get, key)
        if effect["status"] == "unknown":
            effect = await _reconciled(run, order.tool, effect)
        observation = outcome_of(effect)
    return _note(run, key, observation)


async def _perform_claimed(run: Run, order: Order) -> Observation:
    try:
        return await perform(run.agent.executor, order)
    except Aborted:
        return failed(order.tool.name, "The run was stopped while the call was running", "unknown")
    finally:
        for job in order.stragglers:
            _running.add((os.getpid(), order.key, id(job)))
            job.add_done_callback(partial(spawn, _record_late, run, order))


async def _claim(run: Run, call: Call, order: Order) -> None:
    """Store the call, so that whoever continues the turn knows what to look for, then mark it started."""
    session, marked_before = run._session, "effect" in call
    call["effect"] = str(order.effect)
    await session.save()
    if run._abort is not None and run._abort.done():
        if not marked_before:
            del call["effect"]  # It never started, so the stopped turn owes it no outcome.
        raise Aborted
    claim = {
        "id": order.key,
        "user_id": run.user_id,
        "scope": _scope(run),
        "again": order.effect == "idempotent",
        **{name: dict(call)[name] for name in ("tool", "tool_input", "fingerprint")},
    }
    await session.io(session.ledger._effects.claim, session.lease(), claim)


def _record_late(run: Run, order: Order, job: Future[Any]) -> None:
    """The result of a write that ended after we had stopped waiting for it."""
    effects: Effects = run._session.ledger._effects
    try:
        if job.exception() is None and not inspect.isawaitable(job.result()):
            effects.record(order.key, "done", capped(job.result()))
            forget_reads(run)
        elif (
            order.effect == "write"
            and isinstance(job.exception(), Exception)
            and not may_have_happened(job.exception())
        ):
            effects.record(order.key, "failed", None, describe(job.exception()))
        else:
            if all(each.done() for each in order.stragglers):
                effects.mark_ended(order.key)
            return
        announce([each.agent for each in run._lineage()], effects.get(order.key), "late_result")
    except LedgerError as error:
        log.error(
            "The late outcome of effect %s could not be recorded: %s", order.key, error, extra={"_run": run}
        )
    finally:
        _running.discard((os.getpid(), order.key, id(job)))
