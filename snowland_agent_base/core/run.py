"""The run: one turn's live objects, and the only way in which steps wait."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from ..messages import Message
from . import waiting
from .errors import describe
from .plain import plain
from .state import Thread, Turn
from .text import language_of
from .workers import Signal

T = TypeVar("T")
Event = dict[str, Any]
Listener = Callable[[Event], object]

active_run: ContextVar["Run | None"] = ContextVar("snowland_run", default=None)


def current_run() -> "Run | None":
    """The run that called this hook, rule or tool; None outside one."""
    return active_run.get()


def _add_run_id(record: logging.LogRecord) -> bool:
    run = vars(record).pop("_run", None) or active_run.get()  # `_run`: for lines from before or after it.
    record.run_id = run.id if run else "-"
    if run:
        record.msg = f"[run {run.id}] {record.msg}"
    return True


log = logging.getLogger("snowland")
log.addFilter(_add_run_id)


class Run:
    """What hooks, rules, middleware and tools know of the turn they serve.

    Attributes with an underscore are the package's own. A sub-agent has a run of its own, which shares
    the events, usage, citations and artifacts of the run at the top.
    """

    def __init__(self, agent: Any, turn: Turn, thread: Thread, parent: "Run | None" = None) -> None:
        self.agent = agent
        self.parent = parent
        self.user_id = thread.user_id
        self.thread_id = thread.id
        self.context = turn["context"]
        self._turn = turn
        self._thread = thread
        self.id: str = parent.id if parent else turn["id"]
        self._listeners: Sequence[Listener] = parent._listeners if parent else ()
        self._abort: Signal | None = parent._abort if parent else None
        self._session: Any = parent._session if parent else None
        self._tracer: Any = getattr(agent, "_tracer", None) or (parent._tracer if parent else None)
        self._stream: Any = None
        self._scratch: dict[str, Any] = {}  # Worked out once per run; never stored.

    @property
    def _root(self) -> "Run":
        return self.parent._root if self.parent else self

    @property
    def input(self) -> str:
        return self._turn["input"]

    @property
    def perception(self) -> dict[str, Any] | None:
        return self._turn["perception"]

    @property
    def language(self) -> str:
        """`zh` or `en`. A bare order number keeps the language in which the user last wrote words."""
        earlier = (m["content"] for m in reversed(self._thread.messages[-20:]) if m["role"] == "user")
        for text in (self.input, *earlier):
            if language_of(text) == "zh":
                return "zh"
            if any(len(word) > 2 and word.isalpha() for word in text.split()):
                break
        return "en"

    @property
    def messages(self) -> list[Message]:
        """The conversation so far, this turn included. Read it; do not change it."""
        return self._thread.messages + self._turn["messages"]

    @property
    def steps(self) -> list[dict[str, Any]]:
        return self._turn["steps"]

    @property
    def usage(self) -> dict[str, Any]:
        return self._root._turn["usage"]

    @property
    def citations(self) -> list[Any]:
        """The sources so far. Read it; add to it with `cite`."""
        return self._root._turn["citations"]

    @property
    def artifacts(self) -> dict[str, Any]:
        """JSON values that tools and agents share during this turn; they are returned in its result."""
        return self._root._turn["artifacts"]

    @property
    def variables(self) -> dict[str, Any]:
        """JSON values that last as long as the thread."""
        return self._root._thread.variables

    def emit(self, type: str | Event, /, **fields: Any) -> None:
        """Send an event to the run's listeners. One that raises is logged and does not stop the run."""
        if not self._listeners:
            return
        if not isinstance(type, str):
            fields, type = {**type, **fields}, "custom"
        event = {"type": type, "run_id": self.id, "thread_id": self.thread_id, "agent": self.agent.name}
        event["user_id"] = self.user_id
        event |= fields
        if self.parent is not None:
            event["depth"] = len(self._lineage()) - 1
        for listener in self._listeners:
            try:
                outcome = listener(event)
                if outcome is not None and inspect.isawaitable(outcome):
                    waiting.start(_logged(outcome, self))
            except Exception as error:
                log.warning("A listener failed: %s", describe(error), extra={"_run": self})

    def cite(self, source: Any) -> None:
        """Add a source to the result's `citations`, once."""
        source, citations = plain(source), self._root._turn["citations"]
        if source not in citations:
            citations.append(source)

    async def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call a blocking function."""
        return await waiting.call(function, *args, abort=self._abort)

    async def wait(self, awaitable: Awaitable[T]) -> T:
        """Await something that needs a real event loop, also under a synchronous run."""
        return await waiting.wait(awaitable, self._abort)

    async def sleep(self, seconds: float) -> None:
        await waiting.sleep(seconds, self._abort)

    def _traced(self, kind: str, work: Awaitable[T], *subjects: Any) -> Awaitable[T]:
        """`work`, inside an `agent`, `model` or `tool` span if the run is traced: see `otel`."""
        return work if self._tracer is None else getattr(self._tracer, kind)(self, work, *subjects)

    def _lineage(self) -> list["Run"]:
        """This run, then the runs that it serves."""
        return [self, *self.parent._lineage()] if self.parent else [self]

    def _degrade(self, layer: str, error: BaseException | str) -> None:
        """Name a failed layer in the result; the run goes on without it."""
        text = plain(error if isinstance(error, str) else describe(error))
        log.warning("The %s layer failed: %s", layer, text)
        degraded = self._root._turn["degraded"]
        if all(entry["layer"] != layer for entry in degraded):
            degraded.append({"layer": layer, "error": text})
        self.emit("error", layer=layer, error=text)


async def _logged(outcome: Awaitable[object], run: Run) -> None:
    try:
        await outcome
    except Exception as error:
        log.warning("A listener failed: %s", describe(error), extra={"_run": run})
