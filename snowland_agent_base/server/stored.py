"""Reading an agent's threads and ledger without holding a thread. Everything here may block."""

from typing import Any

from ..agent import BaseAgent
from ..graph import GraphAgent
from ..loop import turns
from ..state.run import Run
from ..state.thread import Thread
from ..state.turn import Turn
from .visibility import Json


def read_approval(agent: BaseAgent, approval_id: str) -> Json | None:
    record = agent.get_approval(approval_id) if isinstance(agent, GraphAgent) else None
    return None if record is None else dict(record)


def all_pending(agent: BaseAgent, approval_ids: list[str]) -> bool:
    records = (read_approval(agent, approval_id) for approval_id in approval_ids)
    return bool(approval_ids) and all(record and record["status"] == "pending" for record in records)


def requests_of(agent: BaseAgent, turn: Turn) -> list[Json | None]:
    """The approvals at which a turn has paused, as they stand now. None for one not yet in the ledger."""
    return [read_approval(agent, call.id) for call in turn.held_calls()] if turn.next == "paused" else []


def is_waiting(requests: list[Json | None]) -> bool:
    return bool(requests) and all(record and record["status"] == "pending" for record in requests)


def find_turn(agent: BaseAgent, thread: Thread, turn_id: str) -> Turn | None:
    still_open = next((turn for turn in list(thread.turns) if turn.id == turn_id), None)
    record = None if still_open else agent.runs.get(thread.id, turn_id)
    if record is None or (result := record["result"]) is None:
        return still_open
    turn = Turn(result["input"], {}, turn_id, "done", answer=result["answer"], route=result["route"])
    turn.success = result["success"]
    return turn


def result_of(agent: BaseAgent, thread: Thread, turn: Turn, requests: list[Any]) -> Json:
    session = agent.wiring.store.detached(thread.id, thread.user_id)
    session.thread = thread
    return {**turns.result_of(Run(agent.wiring, session, turn)), "approvals": requests}


def abandoned_threads(agent: GraphAgent) -> list[str]:
    return agent.ledger.leases.abandoned()
