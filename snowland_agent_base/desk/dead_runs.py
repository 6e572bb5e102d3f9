"""Getting the news of a worker that died into the event log, where nobody may be about to call `recover`.

A turn that staff have a hand in is continued, since they have asked for that. Any other is left to its
caller or to `recover`: wanting notifications must not be a reason for a payment to be made.
"""

import time
from typing import cast

from ..core import waiting
from ..core.errors import ThreadBusyError, describe
from ..core.redacting import masked_fields
from ..loop.entries import Entries
from ..state.config import Config
from ..state.records import Event
from ..state.run import log
from ..state.store import Opening, Store
from ..state.turn import Turn
from . import takeover
from .threads import ledger_of

#: A thread that is still abandoned after a visit, or whose visit failed, rests for this long.
_REST_SECONDS = 300.0
_AT_ONCE = 20


class DeadRuns:
    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store
        self._resting_until: dict[str, float] = {}

    def visit_some(self) -> None:
        now = time.monotonic()
        abandoned = ledger_of(self._store).leases.abandoned()
        resting = self._resting_until
        self._resting_until = {each: resting[each] for each in abandoned if resting.get(each, 0) > now}
        for thread_id in [each for each in abandoned if each not in self._resting_until][:_AT_ONCE]:
            self._resting_until[thread_id] = now + _REST_SECONDS
            try:
                waiting.finish(self._visit(thread_id))
            except ThreadBusyError:
                del self._resting_until[thread_id]
            except Exception as error:
                log.warning("Could not look after thread %r: %s", thread_id, describe(error))

    async def _visit(self, thread_id: str) -> None:
        store = self._store
        self._tell_of_votes(thread_id)
        thread = store.read(thread_id)
        turns = thread.turns if thread else []
        if any(map(_is_with_staff, turns)):
            await Entries(self._config, store).recover(thread_id)
        async with await store.open(Opening(thread_id, None, patience=0)) as session:
            # Leaving the session also copies the events that the thread's checkpoint holds.
            await takeover.finish_interrupted(self._config, session)
        for effect in store.effects.unknown(thread_id):
            self._append("unknown", thread_id, effect.user_id, effect.id, id=effect.id, tool=effect.tool)

    def _tell_of_votes(self, thread_id: str) -> None:
        """A vote is in the ledger before its event is in the thread. The notifier drops one told twice."""
        for record in self._store.approvals.pending(thread_id):
            if record["votes"] or record["edited_input"] is not None:
                key = f"{record['id']} {record['version']} {len(record['votes'])}"
                self._append("vote", thread_id, record["user_id"], key, approval=record)

    def _append(self, kind: str, thread_id: str, user_id: str | None, key: str, **fields: object) -> None:
        address = {
            "run_id": None,
            "thread_id": thread_id,
            "user_id": user_id,
            "agent": self._config.agent.name,
        }
        fields = masked_fields(kind, fields, self._config.redactors)
        self._store.events.append(cast(Event, {"type": kind, **address, **fields}), f"{kind} {key}")


def _is_with_staff(turn: Turn) -> bool:
    return turn.next == "paused" or any(call.approval for call in turn.all_calls())
