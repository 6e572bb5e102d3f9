"""Streams from the event log: one thread's, or all that one browser tab needs. Their ids are its cursors."""

import time
from collections.abc import Callable

from ..core import waiting
from ..core.plain import JsonObject
from ..state.records import Event
from ..wiring.events import LogFollower
from .ids import public_run_id
from .options import ADMIN, APPROVER, STAFF
from .service import Caller
from .streams import Numbered, next_events
from .visibility import View

#: For each role, its queue and the events that change it.
_QUEUES = {
    APPROVER: ("approvals", ("approval", "vote", "escalation", "decision", "write")),
    STAFF: ("inbox", ("handoff", "taken", "for_staff", "post", "hand_back")),
    ADMIN: ("effects", ("unknown", "settled")),
}


class Feed:
    """It begins with a `ready` event, whose id lets a client that has had nothing else reconnect."""

    def __init__(
        self, caller: Caller, follower: LogFollower, translate: Callable[[Event], JsonObject | None]
    ) -> None:
        self._service = caller.service
        self._follower = follower
        self._translate = translate
        self._is_ready = False

    async def read(self) -> list[Numbered] | None:
        if not self._is_ready:
            self._is_ready = True
            return [Numbered(self._follower.cursor, {"type": "ready"})]
        silent_until = time.monotonic() + self._service.settings.heartbeat_seconds
        numbered: list[Numbered] = []
        while not numbered and (left := silent_until - time.monotonic()) > 0:
            events = await next_events(self._service, self._follower, left)
            if events is None:
                return None
            shown = ((event["cursor"], self._translate(event)) for event in events)
            numbered = [Numbered(cursor, event) for cursor, event in shown if event is not None]
        return numbered


def _shown(view: View, event: Event) -> JsonObject | None:
    is_a_crash = event["type"] == "error" and event.get("layer") is None
    shown = None if is_a_crash else view.event(event, also=("message",))
    if shown is None:
        return None
    thread_id = event["thread_id"]
    run_id = event["run_id"] and public_run_id(thread_id, event["run_id"])
    return shown | {"run_id": run_id, "thread_id": thread_id, "at": event["at"]}


def thread_feed(caller: Caller, view: View, thread_id: str, owner: str | None, after: int) -> Feed:
    """The caller must have been found entitled to the thread, which is `owner`'s."""
    follower = caller.agent.events.follow(after, thread_id=thread_id, user_id=owner)
    return Feed(caller, follower, lambda event: _shown(view, event))


async def tab_feed(caller: Caller, after: int | None) -> Feed:
    """The caller's own threads, and of others' only that a queue of the caller's has changed."""
    held = [_QUEUES[role] for role in caller.principal.roles if role in _QUEUES]
    queues = {kind: queue for queue, kinds in held for kind in kinds}
    events = caller.agent.events
    cursor = await waiting.call(events.cursor) if after is None else after

    def translate(event: Event) -> JsonObject | None:
        queue = queues.get(event["type"])
        own = _shown(caller.view, event) if event["user_id"] == caller.user_id else None
        if own is not None:
            return own | {"queue": queue} if queue else own
        if queue is None:
            return None
        record = event.get("approval") or event.get("write") or event
        change = {"queue": queue, "change": event["type"], "id": record.get("id")}
        return {"type": "queue", **change, "thread_id": event["thread_id"], "at": event["at"]}

    return Feed(caller, events.follow(cursor, user_id=caller.user_id, also_types=tuple(queues)), translate)
