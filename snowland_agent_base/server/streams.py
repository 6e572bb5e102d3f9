"""Server-sent events: reading a follower until the worker closes, and sending what it gives."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol

from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.types import Receive, Scope, Send

from ..core import waiting
from ..core.errors import LedgerError
from ..core.plain import JsonObject, to_json
from ..state.records import Event
from ..wiring.events import Follower
from .errors import Refusal
from .service import Caller, Service

HEARTBEAT = format_sse_event(comment="heartbeat")
#: For a route's `responses`.
EVENT_STREAM: JsonObject = {"content": {"text/event-stream": {"schema": {"type": "object"}}}}

_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
# JSON allows these raw, but some clients split lines at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_OUTAGE_SECONDS = 1.0


class Numbered(NamedTuple):
    """An event as its reader may see it."""

    id: int
    event: JsonObject


class Source(Protocol):
    async def read(self) -> list[Numbered] | None:
        """The next events: none after a silence, and None when the stream is over."""


async def next_events(
    service: Service, follower: Follower, timeout: float | None = None
) -> list[Event] | None:
    """A worker that shuts down ends the streams that only wait, so that their clients find another."""
    closing = service.work.closing
    timeout = service.settings.heartbeat_seconds if timeout is None else timeout
    try:
        if not closing.done():
            return await follower.aread(timeout, closing)
        if follower.is_local:
            return await follower.aread(min(timeout, _OUTAGE_SECONDS))
        return await follower.aread(0) or None
    except LedgerError:  # The database may be restarting, and a stream outlasts that.
        await waiting.sleep(_OUTAGE_SECONDS)
        return None if closing.done() else []


def frame(data: object, *, name: str | None = None, id: int | None = None) -> bytes:
    """The id goes first, since simple clients read the three lines in that order."""
    text = to_json(data)
    if not text.isascii():
        text = text.encode(errors="replace").decode().translate(_LINE_BREAKS)
    if name is not None and not _NAME.fullmatch(name):
        name = "custom"
    prefix = b"" if id is None else b"id: %d\n" % id
    return prefix + format_sse_event(data_str=text, event=name)


async def frames(source: Source) -> AsyncIterator[bytes]:
    """Our own protocol's form of a source. Events that come together are sent together."""
    while (events := await source.read()) is not None:
        yield b"".join(frame(event, name=event["type"], id=id) for id, event in events) or HEARTBEAT


class EventStream(EventSourceResponse):
    """Any protocol's stream. It counts against the limits for as long as it is open."""

    def __init__(
        self, caller: Caller, chunks: AsyncIterator[bytes], headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(chunks, headers={"X-Accel-Buffering": "no", **(headers or {})})
        self._caller = caller

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        streams = self._caller.service.work.streams
        streams.take(self._caller.user_id)
        try:
            await super().__call__(scope, receive, send)
        finally:
            streams.give_back(self._caller.user_id)


def check_room(caller: Caller) -> None:
    """Call this before the work whose events a new stream is to carry."""
    caller.service.work.streams.check(caller.user_id)


def position_from(last_event_id: str | None) -> int | None:
    seen = (last_event_id or "").strip()
    if not seen:
        return None
    if not (seen.isascii() and seen.isdigit() and len(seen) <= 18):
        raise Refusal(400, "malformed", "Last-Event-ID must be the number of an event.")
    return int(seen)
