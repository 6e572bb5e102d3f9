"""The gates that a call meets just before it runs. A new kind of gate is a function added to `GATES`."""

from typing import Protocol

from ..core.errors import Pause
from ..state.calls import Call, Held, Hold
from ..state.records import Observation
from ..state.run import Run
from ..tools import Effect, Invocation, Tool
from . import confirmations, receipts, repeats
from .policy import required_approval


class Gate(Protocol):
    """Returns None to let a call pass, a `Hold` to make it wait, or an observation to end it unrun.

    A call meets every gate again after each hold, so a gate that holds must look at `call.passed`.
    """

    async def __call__(self, run: Run, call: Call, invocation: Invocation) -> Hold | Observation | None: ...


async def staff_approval(run: Run, call: Call, invocation: Invocation) -> Hold | None:
    if call.required_approval is None or call.has_passed("staff"):
        return None
    return Hold(call.id, "staff")


GATES: tuple[Gate, ...] = (repeats.same_write, confirmations.customers_yes, staff_approval)


async def check(run: Run, call: Call, invocation: Invocation) -> Observation | None:
    """The outcome that a gate imposes, or None if the call may run. Raises `Pause` if it is held."""
    if isinstance(call.state, Held):
        raise Pause
    if not call.arguments_are_final:
        call.required_approval = await required_approval(run, call.tool, call.arguments)
    if call.required_approval is not None or confirmations.is_required(run, call, invocation.tool):
        invocation.effect = effect_behind_a_gate(invocation.tool)
    elif not invocation.writes:
        return None
    call.write_keys = list(dict.fromkeys(call.write_keys + repeats.write_keys(run, call, invocation.tool)))
    for gate in GATES:
        verdict = await gate(run, call, invocation)
        if isinstance(verdict, Hold):
            call.hold(verdict)
            receipts.note_hold(run, call, invocation)
            raise Pause
        if verdict is not None:
            return verdict
    return None


def effect_behind_a_gate(tool: Tool) -> Effect | None:
    """What needs someone's yes is a write, unless its tool says otherwise."""
    return tool.declared_effect or ("write" if tool.guesses_its_effect else None)
