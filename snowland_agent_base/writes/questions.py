"""A hold for the graph around the agent: a tool has called LangGraph's `interrupt()`.

Such a tool starts again from its top once it has its reply, so by LangGraph's rule it has not acted yet.
"""

from ..core.errors import ApprovalError, Pause
from ..core.plain import Json, new_id
from ..state.calls import Call, Claimed, Hold
from ..state.records import Observation, failed
from ..state.run import Run
from ..state.thread import Thread
from ..state.turn import Turn
from ..tools import Invocation
from . import receipts


async def ask(run: Run, call: Call, invocation: Invocation, question: Json) -> Observation:
    """Raises `Pause`, where the turn can wait. The write meets the gates again when it goes on."""
    session = run.session
    if isinstance(call.state, Claimed):
        await session.io(session.store.effects.give_back, call.state.effect_id, invocation.is_in_doubt)
        await session.io(session.store.effects.release, call.id)
        call.unclaim()
    if not session.store.can_pause:
        return failed(call.tool, "It called interrupt(), and only a GraphAgent can pause for that.")
    call.hold(Hold(new_id(), "graph", "pending", question))
    receipts.note_hold(run, call, invocation)
    raise Pause


def answer(thread: Thread, hold_id: str, reply: Json) -> Turn:
    """Give the reply to the call that waits for it, and return its turn."""
    for turn in thread.turns:
        for call in turn.held_calls():
            if call.holds[-1].id == hold_id and call.holds[-1].audience == "graph":
                call.update_hold("approved", reply)
                return turn
    raise ApprovalError.not_open(hold_id, None)
