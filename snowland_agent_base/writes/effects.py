"""A write starts at most once: store the call, claim it, run it, record it."""

from ..core.errors import Aborted, LedgerError
from ..state.calls import Call, Claimed
from ..state.records import Observation, failed
from ..state.run import Run
from ..state.store import Write
from ..tools import Invocation, Tool
from . import commands, settling
from .outcomes import capped, outcome_of, status_of


def scope(run: Run) -> str:
    """What tells guests apart: their thread, unless the caller named none."""
    return run.thread_id if run.user_id is None and run.session.is_named else ""


def write_of(run: Run, call: Call, effect_id: str) -> Write:
    return Write(effect_id, call.id, run.user_id, scope(run), call.tool, call.arguments, call.write_keys)


def noted(run: Run, effect_id: str, observation: Observation) -> Observation:
    """Remember an unknown outcome, so that the model can be told how it came out."""
    if observation.get("status") == "unknown":
        unknown = run.root.thread.unknown_effect_ids
        if effect_id not in unknown:
            unknown.append(effect_id)
        run.emit("unknown", id=effect_id, tool=observation["name"])
    return observation


async def recorded_outcome(run: Run, call: Call, tool: Tool | None) -> Observation | None:
    """What became of a call that an earlier run was about to claim. None if it may still be run."""
    if not isinstance(call.state, Claimed):
        return None
    effect = await run.session.io(run.session.store.effects.get, call.state.effect_id)
    if effect is None:
        call.unclaim()
        return None
    if effect.status in ("started", "unknown"):
        if call.state.effect == "idempotent" and tool is not None:
            return None
        await settling.reconcile(run, tool, effect)
    return noted(run, effect.id, outcome_of(effect))


async def perform_once(run: Run, call: Call, invocation: Invocation) -> Observation:
    session = run.session
    ledger = session.store.effects
    key = invocation.key
    if key != call.id or isinstance(call.state, Claimed):
        earlier = await session.io(ledger.get, key)
        invocation.is_in_doubt = earlier is not None and earlier.status in ("started", "unknown")
    with settling.running(invocation):
        if objection := await _claim(run, call, invocation):
            return objection
        observation = await _perform_claimed(run, invocation)
    observation["result"] = capped(observation["result"])
    status, error = status_of(observation)
    try:
        await session.io(ledger.record, key, status, observation["result"], error)
    except LedgerError as why:
        raise LedgerError(f"{call.tool} was called, but its outcome is not recorded yet. {why}") from why
    if status == "unknown":
        observation = await _look_again(run, invocation) or observation
    return noted(run, key, observation)


async def _claim(run: Run, call: Call, invocation: Invocation) -> Observation | None:
    """Store the call, so that whoever continues the turn knows what to look for, then mark it started."""
    session = run.session
    was_claimed = isinstance(call.state, Claimed)
    call.claim(invocation.key, "idempotent" if invocation.effect == "idempotent" else "write")
    await session.save()
    if objection := await commands.objection(run, call, invocation):
        return objection
    if run.is_aborted:
        if not was_claimed:
            call.unclaim()
        raise Aborted
    await session.io(session.store.effects.claim, session.lease(), write_of(run, call, invocation.key))
    return None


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
    if effect is None:
        return None
    if effect.status == "unknown":
        await settling.reconcile(run, invocation.tool, effect)
    return outcome_of(effect)
