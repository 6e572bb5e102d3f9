"""A run that can be watched and steered. Streaming is only a listener: the run itself is the usual one."""

import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..core import waiting
from ..core.errors import InputError, SnowlandError
from ..core.run import Event, Run
from ..core.workers import Signal, fire
from .inputs import checked_text

T = TypeVar("T")
Result = dict[str, Any]

MAX_QUEUED = 100
# Between steps the run lets its reader catch up, so that steering in answer to an event is in time.
PACE_SECONDS = 1.0


class Feed(Generic[T]):
    """A growing list that any number of readers, sync or async, can follow from its start."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.items: list[T] = []
        self.closed = False
        self.error: BaseException | None = None
        self._start = start
        self._grown: Signal = Future()
        self._readers = self._read = 0
        self._progress: Signal = Future()

    def add(self, item: T) -> None:
        self.items.append(item)
        grown, self._grown = self._grown, Future()
        fire(grown)

    def close(self, error: BaseException | None = None) -> None:
        self.error, self.closed = error, True
        fire(self._grown)

    async def _has(self, position: int) -> bool:
        await self._start()
        while True:
            grown, closed = self._grown, self.closed
            if position < len(self.items):
                return True
            if closed:
                if self.error is not None:
                    raise self.error
                return False
            self._read = position
            fire(self._progress)
            await waiting.wait_for(grown)

    def __iter__(self) -> Iterator[T]:
        position = 0
        self._readers += 1
        try:
            while waiting.finish(self._has(position)):
                yield self.items[position]
                position += 1
        finally:
            self._leave()

    async def __aiter__(self) -> AsyncIterator[T]:
        position = 0
        self._readers += 1
        try:
            while await self._has(position):
                yield self.items[position]
                position += 1
        finally:
            self._leave()

    def _leave(self) -> None:
        self._readers -= 1
        fire(self._progress)

    async def caught_up(self, abort: Signal) -> None:
        while True:
            progress = self._progress = Future()
            if self._readers <= 0 or self._read >= len(self.items) or abort.done():
                return
            if not await waiting.wait_for(progress, PACE_SECONDS, abort):
                self._readers = -MAX_QUEUED  # Too slow to wait for again.


class Text(Feed[str]):
    """The tokens of one reply. `str()` gives all of them."""

    def __str__(self) -> str:
        return "".join(self)


@dataclass(frozen=True)
class Reply:
    node: str
    text: Text


@dataclass(frozen=True)
class Interrupt:
    """An approval that the run waits for. `value` is its record."""

    id: str
    value: dict[str, Any]


class _Output(dict[str, Any]):
    """So that `await stream.output` works whether or not the run has ended."""

    def __await__(self) -> Generator[Any, None, Result]:
        yield from ()
        return dict(self)


class Stream:
    """Iterate for events, with `for` or `async for`. Nothing runs until something is read, and a run that
    has started goes on to its end even if nobody reads on."""

    def __init__(self, work: Callable[["Stream"], Coroutine[Any, Any, Result]], *, is_async: bool) -> None:
        self._work, self._is_async = work, is_async
        self._events: Feed[Event] = Feed(self._start)
        self._replies: Feed[Reply] = Feed(self._start)
        self._values: Feed[Result] = Feed(self._start)
        self._chunks: Feed[Any] = Feed(self._start)
        self._chunk_mode: Any = None
        self._text: Text | None = None
        self._job: Future[Result] | None = None
        self._abort: Signal = Future()
        self._steering: deque[str] = deque()
        self._follow_ups: deque[str] = deque()
        self._lock = threading.Lock()
        self._accepting = True

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)

    def __aiter__(self) -> AsyncIterator[Event]:
        return aiter(self._events)

    def __await__(self) -> Generator[Any, None, "Stream"]:
        """Run to the end, or to a pause, and give the finished stream."""
        yield from self._result().__await__()
        return self

    @property
    def output(self) -> Any:
        """The result, once the run has ended or paused. On an async stream, await it."""
        if not self._is_async:
            return waiting.finish(self._result())
        return _Output(self._job.result()) if self._job and self._job.done() else self._result()

    @property
    def interrupted(self) -> bool:
        return bool(self._finished()["interrupted"])

    @property
    def interrupts(self) -> list[Interrupt]:
        return [Interrupt(approval["id"], approval) for approval in self._finished()["approvals"]]

    @property
    def messages(self) -> Feed[Reply]:
        """One item for each reply that is streamed; iterate its `.text` for the tokens."""
        return self._replies

    @property
    def values(self) -> Feed[Result]:
        """The state of the turn after each step."""
        return self._values

    def steer(self, text: str) -> bool:
        """Add a user message that the model sees at its next step. False if the stream has ended."""
        return self._queue(self._steering, text)

    def follow_up(self, text: str) -> bool:
        """Queue another turn on the same thread. False if the stream has ended."""
        return self._queue(self._follow_ups, text)

    def abort(self) -> None:
        """Stop promptly. A write that is under way is not cut off: it is unknown until it reports back."""
        fire(self._abort)

    def _queue(self, queue: deque[str], text: str) -> bool:
        with self._lock:
            if len(queue) >= MAX_QUEUED:
                raise InputError(f"More than {MAX_QUEUED} messages are queued on this run.")
            if self._accepting and not self._abort.done():
                queue.append(checked_text(text))
                return True
            return False

    def _next_message(self) -> str | None:
        """The next turn's text. Steering that came too late for its turn becomes a turn itself."""
        with self._lock:
            queue = self._steering or self._follow_ups
            self._accepting = bool(queue) and not self._abort.done()
            return queue.popleft() if self._accepting else None

    async def _start(self) -> None:
        with self._lock:
            if self._job is not None:
                return
            job = self._job = waiting.fork(self._work(self))
        job.add_done_callback(lambda _: self._close(job.exception()))

    async def _run_here(self) -> None:
        job = self._job = Future()
        job.set_result(await self._work(self))
        self._close(None)

    def _close(self, error: BaseException | None) -> None:
        self._accepting = False
        for feed in (self._text, self._events, self._replies, self._values, self._chunks):
            if feed is not None:
                feed.close(error)

    async def _result(self) -> Result:
        await self._start()
        assert self._job is not None
        self._events._readers = -MAX_QUEUED  # The reader may be the one waiting here.
        fire(self._events._progress)
        return await waiting.join(self._job)

    def _finished(self) -> Result:
        if self._is_async and self._job is not None and not self._job.done():
            raise SnowlandError("This run is still going: `await` the stream first.")
        return waiting.finish(self._result())

    def _listen(self, event: Event) -> None:
        if event["type"] == "token":
            if self._text is None:
                self._text = Text(self._start)
                self._replies.add(Reply("decide", self._text))
            self._text.add(event["text"])
        elif self._text is not None and event["type"] in ("retract", "answer"):
            self._text.close()
            self._text = None
        self._events.add(event)

    def _keep_pace(self) -> Coroutine[Any, Any, None]:
        return self._events.caught_up(self._abort)

    def _add_value(self, run: Run) -> None:
        self._values.add(snapshot(run))


def snapshot(run: Run) -> Result:
    turn: Any = run._turn
    state = {key: turn[key] for key in ("input", "next", "answer", "success", "route", "perception")}
    messages = run._thread.messages + [{k: v for k, v in m.items() if k[0] != "_"} for m in turn["messages"]]
    steps = list(turn["steps"])
    if turn["next"] == "respond" and run.agent._chains["answer"].methods:  # They have yet to see the answer.
        state["answer"], steps = None, [step for step in steps if step["observation"] is not None]
    return state | {"messages": messages, "steps": steps, "skills": list(turn["skills"])}
