"""A run that can be watched and steered. Streaming is only a listener: the run itself is the usual one."""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, Self, cast

from typing_extensions import TypeVar

from ..core import waiting
from ..core.errors import SnowlandError
from ..core.feed import Feed
from ..core.plain import JsonObject
from ..core.workers import fire
from ..loop.channel import Channel, Reply
from ..state.records import Event, Result

Work = Callable[[Channel], Coroutine[Any, Any, Result]]
Output = TypeVar("Output", bound=Result | Awaitable[Result], default=Result, covariant=True)


@dataclass(frozen=True)
class Interrupt:
    """What the run waits for. `value` is an approval's record, or what a tool gave to `interrupt()`."""

    id: str
    value: Any


class _FinishedOutput(dict[str, object]):
    """So that `await stream.output` works whether or not the run has ended."""

    def __await__(self) -> Generator[None, None, dict[str, object]]:
        yield from ()
        return dict(self)


class Stream(Generic[Output]):
    """Iterate it for events, with `for` or `async for`, and read `output` for the result.

    Nothing runs until something is read, and a run that has started goes on even if nobody reads on.
    """

    def __init__(self, work: Work, *, is_async: bool) -> None:
        self.channel = Channel(self.start)
        self._work = work
        self._is_async = is_async
        self._job: Future[Result] | None = None
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Event]:
        return iter(self.channel.events)

    def __aiter__(self) -> AsyncIterator[Event]:
        return aiter(self.channel.events)

    def __await__(self) -> Generator[None, None, Self]:
        """Run to the end, or to a pause, and give the finished stream."""
        yield from self._result().__await__()
        return self

    @property
    def output(self) -> Output:
        """The result, once the run has ended or paused. On an async stream, await it."""
        if not self._is_async:
            return cast(Output, waiting.finish(self._result()))
        if self._job is not None and self._job.done():
            return cast(Output, _FinishedOutput(self._job.result()))
        return cast(Output, self._result())

    @property
    def interrupted(self) -> bool:
        """Whether the run has paused for approval."""
        return self._finished()["interrupted"]

    @property
    def interrupts(self) -> list[Interrupt]:
        """The approvals and the tools' questions that the run waits for."""
        result = self._finished()
        questions = [Interrupt(each["id"], each["value"]) for each in result.get("interrupts", ())]
        return [Interrupt(approval["id"], approval) for approval in result["approvals"]] + questions

    @property
    def messages(self) -> Feed[Reply]:
        """One item for each reply that is streamed. Iterate its `.text` for the tokens."""
        return self.channel.replies

    @property
    def values(self) -> Feed[JsonObject]:
        """The state of the turn after each step."""
        return self.channel.values

    def steer(self, text: str) -> bool:
        """Add a user message that the model sees at its next step. False if the stream has ended."""
        return self.channel.steer(text)

    def follow_up(self, text: str) -> bool:
        """Queue another turn on the same thread. False if the stream has ended."""
        return self.channel.follow_up(text)

    def abort(self) -> None:
        """Stop promptly. A write that is under way is not cut off: it is unknown until it reports back."""
        fire(self.channel.abort)

    def start(self) -> Future[Result]:
        """Start the run beside the caller, unless it has started already."""
        with self._lock:
            if self._job is not None:
                return self._job
            job = self._job = waiting.fork(self._work(self.channel))
        job.add_done_callback(lambda ended: self.channel.close(ended.exception()))
        return job

    async def run_to_end(self) -> Result:
        """Run on the caller's own thread or task, and keep the events to be read afterwards."""
        self._job = Future()
        self._job.set_result(await self._work(self.channel))
        self.channel.close(None)
        return self._job.result()

    async def _result(self) -> Result:
        job = self.start()
        self.channel.events.stop_waiting_for_readers()  # The reader may be the one that waits here.
        return await waiting.join(job)

    def _finished(self) -> Result:
        if self._is_async and self._job is not None and not self._job.done():
            raise SnowlandError("This run is still going: `await` the stream first.")
        return waiting.finish(self._result())
