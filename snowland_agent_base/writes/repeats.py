"""The gate that knows the same write when it comes again, on any thread or worker."""

import hashlib
import time

from ..core.plain import JsonObject, canonical_json
from ..state.calls import Call, Hold
from ..state.records import Observation, failed
from ..state.run import Run
from ..state.store import Earlier, Effect
from ..tools import ArgumentError, Invocation, Tool, identity
from . import confirmations, effects, settling
from .outcomes import outcome_of

REPEAT_SECONDS = 24 * 3600
#: How long a call waits for the outcome of the same write that runs elsewhere.
PATIENCE_SECONDS = 60.0

_BLOCKED = "An earlier call of this tool has an unknown outcome, so this one was not started."
_WAITS = "The same call is already pending approval."
_RUNS = "The same call is still running elsewhere, so this one was not started."


def write_keys(run: Run, call: Call, tool: Tool) -> list[str]:
    """An edited call has the keys of both its versions."""
    versions = [call.arguments, call.approval["tool_input"]] if call.approval else [call.arguments]
    # A guest is known by the thread. Runs that name neither a user nor a thread also share a key.
    owners = [""] if run.user_id is not None else [run.thread_id, effects.scope(run)]
    named = [[run.user_id, owner, tool.name, _identity(tool, each)] for owner in owners for each in versions]
    keys = [hashlib.sha256(canonical_json(each).encode()).hexdigest() for each in named]
    return list(dict.fromkeys(keys))


def _identity(tool: Tool, arguments: JsonObject, *, by_key: bool = True) -> str:
    try:
        values = tool.validate(arguments).keywords
    except ArgumentError:  # The tool has changed since these were stored.
        values = arguments
    return identity(values, tool.key if by_key else None)


async def same_write(run: Run, call: Call, invocation: Invocation) -> Hold | Observation | None:
    """Look the write up, and reserve its keys if nothing stands in its way.

    The reservation fails if anyone has reserved one of them since the look-up, so the two are one step.
    """
    if not invocation.writes:
        is_asked_twice = not call.holds and _held_here(run, call, invocation.tool)
        return failed(call.tool, _WAITS, "pending") if is_asked_twice else None
    session = run.session
    ledger = session.store.effects
    write = effects.write_of(run, call, call.id)
    deadline = time.monotonic() + PATIENCE_SECONDS
    awaited: set[str] = set()
    while True:
        earlier = await session.io(ledger.earlier, session.lease(), write)
        if earlier.running:
            if time.monotonic() > deadline:
                return failed(call.tool, _RUNS, "blocked")
            awaited.update(earlier.running)
            await run.sleep(0.03)
            continue
        if verdict := await _verdict(run, call, invocation, earlier, awaited):
            return verdict
        if await session.io(ledger.reserve, session.lease(), call.id, earlier.version):
            return None


async def _verdict(
    run: Run, call: Call, invocation: Invocation, earlier: Earlier, awaited: set[str]
) -> Hold | Observation | None:
    tool = invocation.tool
    mine = _identity(tool, call.arguments)
    same = earlier.same + [e for e in earlier.others if e.is_erased or _identity(tool, e.arguments) == mine]
    # Without a key there is no telling which arguments matter, so any unknown outcome of the tool blocks.
    for effect in same if tool.key is not None else same + [e for e in earlier.others if e not in same]:
        if effect.status == "unknown" and not effect.is_erased:
            await settling.reconcile(run, tool, effect)
        if effect.status == "unknown" and not _retries(call, invocation, effect):
            return effects.noted(run, effect.id, failed(call.tool, _BLOCKED, "unknown"))
    if not call.has_passed("staff") and (waiting := earlier.waiting or _held_here(run, call, tool)):
        invocation.key = waiting[0]
        return failed(call.tool, _WAITS, "pending")
    done = max((each for each in same if _still_counts(run, each)), key=lambda e: e.created_at, default=None)
    if done is not None and (verdict := _done_before(run, call, invocation, done, done.id in awaited)):
        return verdict
    _inherit_key(call, invocation, same)
    return None


def _retries(call: Call, invocation: Invocation, effect: Effect) -> bool:
    """An idempotent call may go again under the old key, since the service then prevents a second effect."""
    return invocation.effect == "idempotent" and _differs_only_in_wording(call, invocation.tool, effect)


def _differs_only_in_wording(call: Call, tool: Tool, effect: Effect) -> bool:
    return _identity(tool, effect.arguments, by_key=False) == _identity(tool, call.arguments, by_key=False)


def _inherit_key(call: Call, invocation: Invocation, same: list[Effect]) -> None:
    """If the latest attempt was ever in doubt, repeat it exactly, so that a service can recognise it."""
    latest = max(same, key=lambda effect: effect.created_at, default=None)
    if latest is None or latest.status == "done" or not latest.was_unknown:
        return
    if _differs_only_in_wording(call, invocation.tool, latest):
        invocation.key = latest.id
        if invocation.effect == "idempotent":  # A service refuses a key that comes with other arguments.
            invocation.arguments = invocation.tool.validate(latest.arguments)


def _held_here(run: Run, call: Call, tool: Tool) -> list[str]:
    """The same write among this thread's held calls, of which the ledger may not know yet."""
    held = [other for turn in run.root.thread.turns for other in turn.held_calls() if other.tool == call.tool]
    return [other.id for other in held if set(write_keys(run, other, tool)) & set(call.write_keys)]


def _still_counts(run: Run, effect: Effect) -> bool:
    if effect.status != "done":
        return False
    if not effect.was_told:
        return True
    is_theirs = run.user_id is not None or effect.thread_id in (run.thread_id, "")
    return is_theirs and effect.seconds_since_end < REPEAT_SECONDS


def _done_before(
    run: Run, call: Call, invocation: Invocation, done: Effect, was_awaited: bool
) -> Hold | Observation | None:
    repeat = invocation.tool.repeat
    if was_awaited and _differs_only_in_wording(call, invocation.tool, done):
        # It was one request that came twice, so it has one outcome.
        invocation.key = done.id
        return {**outcome_of(done), "status": "repeated"}
    if repeat == "run" or any(hold.repeats == done.id for hold in call.passed):
        return None
    if repeat == "refuse":
        invocation.key = done.id
        earlier = canonical_json(invocation.tool.shown(done.arguments))
        return failed(call.tool, f"It was done earlier, as {earlier}, and is not done twice.", "repeated")
    return confirmations.repeat_hold(run, call, invocation.tool, done)
