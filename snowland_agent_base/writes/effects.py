"""A write starts at most once: store the call, claim it, run it, record it."""

import hashlib
import time
from decimal import Decimal

from ..core.errors import Aborted, LedgerError
from ..core.plain import canonical_json, plain
from ..state.calls import Call, Claimed
from ..state.records import EffectStatus, Observation, failed
from ..state.run import Run
from ..state.store import Claim, Effect
from ..tools import Invocation, Tool
from . import settling
from .outcomes import capped, outcome_of

_BLOCKED = "An identical call was made earlier and its outcome is unknown, so this one was not started."


def write_key(run: Run, invocation: Invocation) -> str:
    """Equal for calls that differ only in spelling: 10 and 10.0, or a default left out."""
    arguments = plain(_normalised(invocation.arguments.keywords))
    return hashlib.sha256(canonical_json([run.user_id, invocation.tool.name, arguments]).encode()).hexdigest()


def _normalised(value: object) -> object:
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
    """Who may be given an unreported result. Guests are told apart by their threads."""
    return run.thread_id if run.user_id is None and run.session.is_named else ""


def _noted(run: Run, effect_id: str, observation: Observation) -> Observation:
    """Remember an effect, to mark it reported at the turn's end or to tell the model how it came out."""
    is_unknown = observation.get("status") == "unknown"
    known = run.root.thread.unknown_effect_ids if is_unknown else run.turn.effect_ids
    if effect_id not in known:
        known.append(effect_id)
    if is_unknown:
        run.emit("unknown", id=effect_id, tool=observation["name"])
    return observation


async def recorded_outcome(run: Run, call: Call, tool: Tool | None) -> Observation | None:
    """What became of a call that an earlier run was about to claim. None if it may still be run."""
    if not isinstance(call.state, Claimed):
        return None
    effect = await run.session.io(run.session.store.effects.get, call.state.effect_id)
    if effect is None:
        return None
    if effect.status in ("started", "unknown"):
        if call.state.effect == "idempotent" and tool is not None:
            return None
        effect = await settling.reconciled(run, tool, effect)
    return _noted(run, effect.id, outcome_of(effect))


async def earlier_outcome(run: Run, call: Call, invocation: Invocation) -> Observation | None:
    """The gate at which an identical earlier call imposes its outcome on this one."""
    if not invocation.writes:
        return None
    for twin in await _settled_twins(run, call) + await _retried_meanwhile(run, call):
        if twin.status == "started":  # It is our own, cut off before its outcome was recorded.
            twin.status = "unknown"
        if twin.status == "unknown":
            twin = await settling.reconciled(run, invocation.tool, twin)
        if twin.status == "unknown" and invocation.effect == "idempotent":
            invocation.key = twin.id  # Under the same key, the service itself prevents a second effect.
        elif twin.status == "unknown":
            return _noted(run, twin.id, failed(call.tool, _BLOCKED, "unknown"))
        elif twin.status == "done":
            return _noted(run, twin.id, {**outcome_of(twin), "status": "repeated"})
    return None


async def _settled_twins(run: Run, call: Call) -> list[Effect]:
    """Identical calls, less those of other runs that are alive, unless either run is a recovery."""
    session = run.session
    effects = session.store.effects
    mine = session.lease().token
    # A worker that was just killed on another host looks alive until its lease lapses.
    deadline = time.monotonic() + effects.lease_seconds + 1
    while True:
        twins = await session.io(effects.twins, call.write_keys[0], _scope(run), run.thread_id)
        theirs = [t for t in twins if t.owner_is_alive and t.owner != mine and t.status != "unknown"]
        shared = [t for t in theirs if t.scope == _scope(run) and (run.mode == "recover" or t.owner_recovers)]
        separate = [twin for twin in theirs if twin not in shared]
        are_alive = all(twin.owner_is_here for twin in separate) or time.monotonic() > deadline
        if are_alive and all(twin.status != "started" for twin in shared):
            return [twin for twin in twins if twin not in separate]
        await run.sleep(0.05)


async def _retried_meanwhile(run: Run, call: Call) -> list[Effect]:
    """What a recovered run's customer got by asking again, on another thread, while this one lay dead."""
    session = run.session
    if run.mode != "recover" or call.holds:
        return []
    effects = session.store.effects
    found = await session.io(effects.done_since, call.write_keys[0], _scope(run), session.idle_since)
    return [effect for effect in found if effect.thread_id != run.thread_id]


async def perform_once(run: Run, call: Call, invocation: Invocation) -> Observation:
    session = run.session
    effects = session.store.effects
    if isinstance(call.state, Claimed) and invocation.key == call.id:
        invocation.key = call.state.effect_id
    key = invocation.key
    is_retry = invocation.effect == "idempotent" and await session.io(effects.get, key) is not None
    with settling.running(invocation):
        await _claim(run, call, invocation)
        observation = await _perform_claimed(run, invocation)
    observation["result"] = capped(observation["result"])
    status: EffectStatus = "failed"
    if observation["success"]:
        status = "done"
    elif is_retry or observation.get("status") == "unknown":
        status = "unknown"  # That a retry failed says nothing of the earlier attempt.
    try:
        await session.io(effects.record, key, status, observation["result"], observation["error"])
    except LedgerError as error:
        raise LedgerError(f"{call.tool} was called, but its outcome is not recorded yet. {error}") from error
    if status == "unknown":
        observation = await _look_again(run, invocation) or observation
    return _noted(run, key, observation)


async def _claim(run: Run, call: Call, invocation: Invocation) -> None:
    """Store the call, so that whoever continues the turn knows what to look for, then mark it started."""
    session = run.session
    was_claimed = isinstance(call.state, Claimed)
    is_idempotent = invocation.effect == "idempotent"
    call.claim(invocation.key, "idempotent" if is_idempotent else "write")
    await session.save()
    if run.is_aborted:
        if not was_claimed:
            call.unclaim()
        raise Aborted
    key = call.write_keys[0]
    claim = Claim(invocation.key, run.user_id, _scope(run), call.tool, call.arguments, key, is_idempotent)
    await session.io(session.store.effects.claim, session.lease(), claim)


async def _perform_claimed(run: Run, invocation: Invocation) -> Observation:
    try:
        return await run.config.tools.perform(invocation)
    except Aborted:
        return failed(invocation.tool.name, "The run was stopped while the call was running", "unknown")
    finally:
        settling.await_late_results(run, invocation)


async def _look_again(run: Run, invocation: Invocation) -> Observation | None:
    """A late result may be in already, or the tool may be able to look the outcome up."""
    session = run.session
    if not invocation.unfinished:
        await session.io(session.store.effects.mark_ended, invocation.key)
    effect = await session.io(session.store.effects.get, invocation.key)
    if effect is not None and effect.status == "unknown":
        effect = await settling.reconciled(run, invocation.tool, effect)
    return outcome_of(effect) if effect else None
