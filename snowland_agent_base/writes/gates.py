"""The gates that a call meets just before it runs. A new kind of gate is a function added to `GATES`."""

from typing import Protocol

from ..core.errors import Pause
from ..state.calls import Call, Held, Hold
from ..state.records import Observation, failed
from ..state.run import Run
from ..tools import Invocation
from . import effects
from .delegation import SubAgent
from .policy import required_approval


class Gate(Protocol):
    """Returns None to let a call pass, a `Hold` to make it wait, or an observation to end it unrun.

    A call meets every gate again after each hold, so a gate that holds must look at `call.passed`.
    """

    async def __call__(self, run: Run, call: Call, invocation: Invocation) -> Hold | Observation | None: ...


async def already_waiting(run: Run, call: Call, invocation: Invocation) -> Observation | None:
    """An identical call makes no second request."""
    if call.arguments_are_final:
        return None
    waiting = [other for turn in run.root.thread.turns for other in turn.held_calls()]
    if any(other.write_keys == call.write_keys for other in waiting):
        return failed(call.tool, "An identical call is already pending approval.", "pending")
    return None


async def staff_approval(run: Run, call: Call, invocation: Invocation) -> Hold | None:
    if call.required_approval is None or call.has_passed("staff"):
        return None
    return Hold(call.id, "staff")


GATES: tuple[Gate, ...] = (already_waiting, effects.earlier_outcome, staff_approval)


async def check(run: Run, call: Call, invocation: Invocation) -> Observation | None:
    """The outcome that a gate imposes, or None if the call may run. Raises `Pause` if it is held."""
    if isinstance(call.state, Held):
        raise Pause
    if not call.arguments_are_final:
        call.required_approval = await required_approval(run, call.tool, call.arguments)
    is_gated = call.required_approval is not None
    if is_gated and invocation.effect is None and not isinstance(invocation.tool, SubAgent):
        invocation.effect = "write"  # What needs a person's approval is not to be retried.
    if not is_gated and not invocation.writes:
        return None
    call.write_keys = [effects.write_key(run, invocation)]
    for gate in GATES:
        verdict = await gate(run, call, invocation)
        if isinstance(verdict, Hold):
            call.hold(verdict)
            raise Pause
        if verdict is not None:
            return verdict
    return None
