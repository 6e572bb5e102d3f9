"""The last look before a write is claimed: has the user stopped the run, or spoken again, on any worker?"""

from ..state.calls import Call, Claimed
from ..state.records import Observation, failed
from ..state.run import Run

_ABORTED = "The user stopped the run, so this call was not started."
_STEERED = "This call was not started, because the user has sent a new message. Read that first."


async def objection(run: Run, call: Call) -> Observation | None:
    """The outcome of a write that must not start, or None if it may."""
    session = run.session
    recorder = session.recorder
    if not recorder.listeners:
        return None
    await session.io(recorder.refresh)
    is_aborted = recorder.is_aborted(run.id)
    if not is_aborted and not run.stored_steering():
        return None
    if isinstance(call.state, Claimed):
        if await session.io(session.store.effects.get, call.state.effect_id):
            return None  # An earlier attempt has started, so it needs its true outcome.
        call.unclaim()
    return failed(call.tool, _ABORTED if is_aborted else _STEERED, "withdrawn")
