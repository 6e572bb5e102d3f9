"""A run as LangGraph's stream chunks."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future
from typing import cast

from langchain_core.messages import AIMessageChunk
from langgraph.types import StreamMode

from ..core import waiting
from ..core.errors import InputError
from ..core.feed import Feed
from ..core.plain import JsonObject, new_id
from ..loop.channel import Channel
from ..loop.turns import Waits
from ..state.records import Event, Result
from ..state.run import Run
from .state import interrupts_of

MODES = ("updates", "values", "messages", "custom", "tasks", "debug")


class Chunks(Channel):
    """The watcher of `GraphAgent.stream`. With a list of modes, each chunk comes as `(mode, chunk)`."""

    def __init__(
        self, work: Callable[[Channel], Coroutine[object, object, Result]], mode: str | Sequence[str]
    ) -> None:
        self.modes = list(mode) if isinstance(mode, list | tuple) else [mode]
        if not self.modes or any(each not in MODES for each in self.modes):
            raise InputError(f"`stream_mode` must be among {', '.join(MODES)}; got {mode!r}.")
        super().__init__(self._begin)
        self.feed: Feed[object] = Feed(self._begin)
        self._names_modes = not isinstance(mode, str)
        self._work = work
        self._job: Future[Result] | None = None

    @property
    def graph_modes(self) -> list[StreamMode]:
        """What to ask LangGraph for. Its own `messages` are the model's raw chunks, reasoning included."""
        return [cast(StreamMode, mode) for mode in self.modes if mode != "messages"] or ["custom"]

    def _begin(self) -> None:
        if self._job is None:
            self._job = waiting.fork(self._work(self))
            self._job.add_done_callback(lambda ended: self.feed.close(ended.exception()))

    def add(self, mode: str, chunk: object) -> None:
        if mode in self.modes:
            self.feed.add((mode, chunk) if self._names_modes else chunk)

    def relay(self, chunks: Iterable[object]) -> None:
        """Pass on what LangGraph streams for `graph_modes`."""
        for mode, chunk in cast(Iterable[tuple[str, object]], chunks):
            self.add(mode, chunk)

    def relay_events(self, run: Run) -> None:
        """Show the run's events as `custom` chunks, and its tokens as `messages`."""
        message_id = new_id()

        def listen(event: Event) -> None:
            nonlocal message_id
            self.add("custom", event)
            if event["type"] == "retract":
                message_id = new_id()
            elif event["type"] == "token":
                where = {"langgraph_node": run.turn.next, "thread_id": run.thread_id}
                self.add("messages", (AIMessageChunk(content=event["text"], id=message_id), where))

        run.listeners = (*run.listeners, listen)

    def show_pause(self, run: Run, values: JsonObject) -> None:
        if waits := interrupts_of(run.local(Waits).approvals, run.turn.questions()):
            self.add("updates", {"__interrupt__": waits})
            self.add("values", {**values, "__interrupt__": waits})
