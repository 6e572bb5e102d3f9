"""Writing into a thread what became of a write whose outcome was unknown."""

from ..loop import recovery
from ..state.config import Config
from ..state.run import Run
from ..state.store import Effect, Session
from ..state.turn import Turn
from ..writes import receipts
from . import notices
from .threads import announce


async def tell(config: Config, session: Session, effect: Effect) -> None:
    """Do nothing if the thread knows already, as it does when a turn of its own found the outcome."""
    thread = session.thread
    for receipt in thread.receipts:
        is_overturned = receipt.status == "failed" and effect.status == "done"  # It came after all.
        # A retry keeps its effect's id, so only the call that tried it last can have made it.
        if receipt.id == effect.call_id and is_overturned:
            receipt.status = "unknown"
            thread.unknown_effect_ids.append(effect.id)
    known = await recovery.tell_of_settled_writes(config, session)
    await session.io(receipts.refresh, session.store, thread.receipts)
    run = Run(config, session, Turn("", {}), "close")
    texts = {each.id: notices.outcome_notice(run, each.status, each.id, each.tool) for each in known}
    thread.messages += [{"role": "assistant", "content": text} for text in texts.values()]
    for effect_id, text in texts.items():
        await announce(config, session, "notice", id=effect_id, text=text)
