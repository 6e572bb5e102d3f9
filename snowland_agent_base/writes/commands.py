"""The last look before a write is claimed: has the user stopped the run, or spoken again, on any worker?"""

from ..state.calls import Call
from ..state.records import Observation, failed
from ..state.run import Run
from ..tools import Invocation

_ABORTED = "The user stopped the run, so this call was not started."
_STEERED = "This call was not started, because the user has sent a new message. Read that first."


async def objection(run: Run, call: Call, invocation: Invocation) -> Observation | None:
    """The outcome of a write that must not start, or None if it may."""
    session = run.session
    if session.recorder.listeners:
        await session.io(session.recorder.refresh)
    is_aborted = session.recorder.is_aborted(run.id)
    if invocation.is_in_doubt or not (is_aborted or _is_steered(run.root)):
        return None  # An attempt that has started before needs its true outcome, whatever the user says now.
    call.unclaim()
    return failed(call.tool, _ABORTED if is_aborted else _STEERED, "withdrawn")


def _is_steered(run: Run) -> bool:
    return bool(run.stored_steering()) or (run.watcher is not None and run.watcher.has_steering)
