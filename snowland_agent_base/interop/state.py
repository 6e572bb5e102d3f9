"""A stored thread as LangGraph's `StateSnapshot`."""

from langgraph.types import StateSnapshot

from ..state.records import ApprovalRecord
from ..store.checkpoints import StoredThread
from .chunks import interrupts


def state_snapshot(stored: StoredThread, approvals: list[ApprovalRecord]) -> StateSnapshot:
    thread = stored.thread
    values = {
        "messages": thread.transcript(),
        "user_id": thread.user_id,
        "variables": thread.variables,
        "approvals": approvals,
    }
    positions = ["approve" if turn.next == "paused" else turn.next for turn in thread.turns]
    return StateSnapshot(
        values=values if stored.head else {},
        next=tuple(dict.fromkeys(positions)),
        config={"configurable": {"thread_id": thread.id, "checkpoint_id": stored.head}},
        metadata=None,
        created_at=stored.saved_at or None,
        parent_config=None,
        tasks=(),
        interrupts=interrupts(approvals),
    )
