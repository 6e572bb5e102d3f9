"""What passes between a run and whoever watches it: events one way, and steering and abort the other."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.feed import Feed
from ..core.inputs import checked_text
from ..core.plain import JsonObject
from ..core.workers import Signal
from ..messages import public_message
from ..state.records import Event
from ..state.run import Run

MAX_QUEUED = 100


class Text(Feed[str]):
    """The tokens of one reply. `str()` gives all of them."""

    def __str__(self) -> str:
        return "".join(self)


@dataclass(frozen=True)
class Reply:
    """One streamed reply of the model."""

    node: str
    text: Text


class Channel:
    """The run's side of a `Stream`. `start` begins the run when something is first read."""

    wants_tokens = True

    def __init__(self, start: Callable[[], object]) -> None:
        self.events: Feed[Event] = Feed(start)
        self.replies: Feed[Reply] = Feed(start)
        self.values: Feed[JsonObject] = Feed(start)
        self.abort: Signal = Future()
        self._start = start
        self._text: Text | None = None
        self._steering: deque[str] = deque()
        self._follow_ups: deque[str] = deque()
        self._is_open = True
        self._lock = threading.Lock()

    def steer(self, text: str) -> bool:
        return self._queue(self._steering, text)

    def follow_up(self, text: str) -> bool:
        return self._queue(self._follow_ups, text)

    def _queue(self, queue: deque[str], text: str) -> bool:
        with self._lock:
            if len(queue) >= MAX_QUEUED:
                raise InputError(f"More than {MAX_QUEUED} messages are queued on this run.")
            if not self._is_open or self.abort.done():
                return False
            queue.append(checked_text(text))
            return True

    @property
    def has_steering(self) -> bool:
        return bool(self._steering)

    def take_steering(self) -> str | None:
        return self._steering.popleft() if self._steering else None

    def next_message(self) -> str | None:
        """The next turn's text. Steering that came too late for its turn becomes a turn itself."""
        with self._lock:
            queue = self._steering or self._follow_ups
            self._is_open = bool(queue) and not self.abort.done()
            return queue.popleft() if self._is_open else None

    async def before_step(self) -> None:
        """Let the reader catch up, so that steering in answer to an event is in time."""
        await self.events.caught_up(self.abort)

    def after_step(self, run: Run) -> None:
        self.values.add(snapshot(run))

    def listen(self, event: Event) -> None:
        if event["type"] == "token":
            if self._text is None:
                self._text = Text(self._start)
                self.replies.add(Reply("decide", self._text))
            self._text.add(event["text"])
        elif self._text is not None and event["type"] in ("retract", "answer"):
            self._text.close()
            self._text = None
        self.events.add(event)

    def close(self, error: BaseException | None) -> None:
        self._is_open = False
        if self._text is not None:
            self._text.close(error)
        self.events.close(error)
        self.replies.close(error)
        self.values.close(error)


def snapshot(run: Run) -> JsonObject:
    """The turn as a stream's `values` show it."""
    turn = run.turn
    answer = turn.answer
    steps = list(turn.steps)
    if turn.next == "respond" and run.config.middleware.answer:  # It has yet to see the answer.
        answer = None
        steps = [step for step in steps if step["observation"] is not None]
    return {
        "input": turn.input,
        "next": turn.next,
        "answer": answer,
        "success": turn.success,
        "route": turn.route,
        "perception": turn.perception,
        "messages": run.thread.messages + list(map(public_message, turn.messages)),
        "steps": steps,
        "skills": list(turn.skills),
    }
