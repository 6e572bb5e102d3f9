"""Reading an agent's threads and ledger without holding a thread. Everything here may block."""

from typing import Any

from ..agent import BaseAgent
from ..core.run import Run
from ..core.state import Thread, Turn, waiting_calls
from ..graph import GraphAgent
from ..runtime import checkpoints, endings, turns
from .visibility import Json


def read_thread(agent: BaseAgent, thread_id: str) -> Thread | None:
    """None also for a BaseAgent's thread while a run has it."""
    if not isinstance(agent, GraphAgent):
        return agent._threads.named.peek(thread_id) or agent._threads.unnamed.peek(thread_id)
    stored = checkpoints.load(agent._threads.storage, thread_id, None)
    return stored.thread if stored.head else None


def messages_of(thread: Thread) -> list[Any]:
    return [*thread.messages, *(message for turn in list(thread.turns) for message in turn["messages"])]


def read_approval(agent: BaseAgent, approval_id: str) -> Json | None:
    return agent._threads.ledger._approvals.get(approval_id) if isinstance(agent, GraphAgent) else None


def all_pending(agent: BaseAgent, approval_ids: list[str]) -> bool:
    records = (read_approval(agent, approval_id) for approval_id in approval_ids)
    return bool(approval_ids) and all(record and record["status"] == "pending" for record in records)


def requests_of(agent: BaseAgent, turn: Turn) -> list[Json | None]:
    """The approvals at which a turn has paused, as they stand now. None for one not yet in the ledger."""
    paused = turn["next"] == "paused"
    return [read_approval(agent, call["id"]) for call in waiting_calls(turn)] if paused else []


def is_waiting(requests: list[Json | None]) -> bool:
    return bool(requests) and all(record and record["status"] == "pending" for record in requests)


def find_turn(thread: Thread, turn_id: str) -> Turn | None:
    still_open = next((turn for turn in list(thread.turns) if turn["id"] == turn_id), None)
    return still_open or endings.ended_turn(thread, turn_id)


def result_of(agent: BaseAgent, thread: Thread, turn: Turn, requests: list[Any]) -> Json:
    return turns.result_of(Run(agent, turn, thread)) | {"approvals": requests}


def abandoned_threads(agent: GraphAgent) -> list[str]:
    return agent._threads.ledger._leases.abandoned()
