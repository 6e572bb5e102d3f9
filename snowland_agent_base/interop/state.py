"""A stored thread as LangGraph's `StateSnapshot`, and what it waits for as `Interrupt`s."""

from collections.abc import Sequence

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt, PregelTask, StateSnapshot

from ..state.records import ApprovalRecord, Question
from ..store.checkpoints import StoredThread
from ..store.durable import DurableStore
from ..wiring import decisions


def waits_of(store: DurableStore, stored: StoredThread) -> tuple[list[ApprovalRecord], list[Question]]:
    """The thread's pending approvals, in the order of their calls, and its tools' open questions."""
    turns = stored.thread.turns
    held = [call for turn in turns for call in turn.held_calls()]
    pending = {each["id"]: each for each in store.approvals.pending(stored.thread.id)} if held else {}
    approvals = [pending[call.id] for call in held if call.id in pending]
    return approvals, [question for turn in turns for question in turn.questions()]


def interrupts_of(
    approvals: Sequence[ApprovalRecord], questions: Sequence[Question], *, for_clients: bool = False
) -> tuple[Interrupt, ...]:
    """With `for_clients`, each approval also has the keys that LangChain's chat clients read."""
    asked = [Interrupt(each["value"], each["id"]) for each in questions]
    for approval in approvals:
        review = decisions.review_request([approval]) if for_clients else {}
        asked.append(Interrupt({**approval, **review}, approval["id"]))
    return tuple(asked)


def address(thread_id: str, checkpoint_id: str | None) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id}}


def state_snapshot(store: DurableStore, stored: StoredThread) -> StateSnapshot:
    """The thread as the agent shows it, with our own messages and the five steps."""
    thread = stored.thread
    approvals, questions = waits_of(store, stored)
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
        config=address(thread.id, stored.head),
        metadata={"source": "loop", "step": len(thread.messages), "parents": {}} if stored.head else None,
        created_at=stored.saved_at or None,
        parent_config=address(thread.id, stored.parent) if stored.parent else None,
        tasks=(),
        interrupts=interrupts_of(approvals, questions),
    )


def next_task(stored: StoredThread, interrupts: tuple[Interrupt, ...]) -> PregelTask | None:
    """Where the graph from `build()` stands. A turn that waits for the customer's yes has had its answer."""
    thread = stored.thread
    is_unanswered = bool(thread.messages) and thread.messages[-1]["role"] == "user"
    if interrupts:
        name = "wait"
    elif is_unanswered or any(turn.next != "paused" for turn in thread.turns):
        name = "converse"
    else:
        return None
    return PregelTask(f"{stored.head}:{name}", name, (name,), interrupts=interrupts)
