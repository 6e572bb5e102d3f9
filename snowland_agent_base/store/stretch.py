"""One run's events while it goes on, and those that it is about to end with."""

import time

from ..core.plain import JsonObject
from ..core.workers import Signal
from ..state.events import RunStatus
from ..state.records import ApprovalRecord, Result
from ..state.turn import Turn
from .event_log import LiveRun
from .events import Batch


def requests_of(turn: Turn) -> dict[tuple[str, int], ApprovalRecord]:
    records = [call.approval for call in turn.held_calls() if call.approval]
    return {(record["id"], record.get("version", 0)): record for record in records}


class Stretch:
    """The events of one run from its `start` to its `end`."""

    def __init__(self, turn: Turn, after: int, abort: Signal | None, live: LiveRun | None) -> None:
        self.turn = turn
        self.run_id = turn.id
        self.announced = set(requests_of(turn))
        self.was_paused = turn.next == "paused"
        self.is_stored = turn.next != "perceive"
        self.started = time.perf_counter()
        self.abort = abort
        self.live = live
        self.sequence = after
        self.agent: str | None = None
        self.part = str(after)
        self.events: list[JsonObject] = []
        self.custom_characters = 0
        self.has_tentative_tokens = False
        self.stand_in: Batch | None = None
        self.has_stored_its_ending = False

    def closing_events(self, result: Result) -> list[JsonObject]:
        """What the run will send after its last save."""
        requests = requests_of(self.turn)
        new = [record for key, record in requests.items() if key not in self.announced]
        events: list[JsonObject] = [{"type": "approval", "approval": record} for record in new]
        if result["answer"] is not None:
            events.append({"type": "answer", "text": result["answer"], "route": result["route"]})
            if result["confirmation"] is not None:
                events.append({"type": "confirmation", "confirmation": result["confirmation"]})
        end = {
            "type": "end",
            # The steps are in the events already, and a checkpoint is paid for at every turn.
            "result": result | {"approvals": list(requests.values()), "steps": []},
            "status": "waiting" if self.turn.waits_for_others else "done",
            "seconds": time.perf_counter() - self.started,
        }
        return [*events, end]

    def batch(self, events: list[JsonObject], status: RunStatus) -> Batch:
        return Batch(run_id=self.run_id, part=self.part, agent=self.agent, status=status, events=events)

    def batch_so_far(self) -> list[Batch]:
        if self.stand_in is not None:
            return [self.stand_in]
        return [self.batch(list(self.events), "running")] if self.events else []

    def close_batch(self, status: RunStatus) -> list[Batch]:
        batches = [self.batch(self.events, status)] if self.events else []
        self.events = []
        self.part = str(self.sequence)
        return batches
