"""A run is one worker's stretch of a turn, with the live objects that are never stored."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar, cast

from ..core import waiting
from ..core.errors import describe
from ..core.plain import Json, JsonObject, plain
from ..core.redacting import masked_fields
from ..core.text import language_of
from ..core.workers import Signal
from ..messages import Message
from .events import Steering
from .records import Event, StepRecord, Usage
from .store import Session
from .thread import Thread
from .turn import Turn

if TYPE_CHECKING:
    from .config import Config

T = TypeVar("T")
Listener = Callable[[Event], object]

#: Why a run works on its turn.
#:
#: - `answer`: a caller waits for the answer.
#: - `resume`: staff have decided. The answer goes into the thread, but the customer may be away.
#: - `recover`: the turn's own run died. It is finished, but the answer may reach nobody.
#: - `close`: the conversation has moved on. Calls that need an outcome get one; no model is asked.
Mode = Literal["answer", "resume", "recover", "close"]


@dataclass(slots=True)
class Facts:
    """What one part of a run declares for the others, so that none has to know how another works."""

    #: The prompt or a result held something that is this user's alone.
    used_personal_data: bool = False
    #: The model is told of the user's other conversations.
    remembers_the_user: bool = False
    may_have_written: bool = False
    was_steered: bool = False
    was_aborted: bool = False


class Watcher(Protocol):
    """Whoever follows a run as it goes, and may speak into it."""

    @property
    def wants_tokens(self) -> bool: ...

    @property
    def has_steering(self) -> bool: ...

    def take_steering(self) -> str | None: ...

    async def before_step(self) -> None: ...

    def after_step(self, run: "Run") -> None: ...


class Run:
    """What hooks, rules, middleware and tools know of the turn that they serve. `current_run()` gives it.

    They may read everything, and change only `artifacts`, `variables` and their own `local` state. A
    sub-agent has a run of its own, which shares the events, usage, citations and artifacts of the top one.
    """

    def __init__(self, config: "Config", session: Session, turn: Turn, mode: Mode = "answer") -> None:
        self.config = config
        self.agent = config.agent
        self.session = session
        self.thread = session.thread
        self.turn = turn
        self.mode = mode
        self.id = turn.id
        self.user_id = self.thread.user_id
        self.thread_id = self.thread.id
        self.context = turn.context
        self.parent: Run | None = None
        self.facts = Facts()
        self.listeners = session.recorder.listeners + config.listeners
        self.tracer = config.tracer
        self.redactors = config.redactors
        self.watcher: Watcher | None = None
        self.abort: Signal | None = None
        self._locals: dict[type, object] = {}

    def child(self, config: "Config", turn: Turn, thread: Thread) -> "Run":
        """The run of a sub-agent, which sees `thread` in place of the real conversation."""
        child = Run(config, self.session, turn, self.mode)
        child.parent = self
        child.id = self.id
        child.thread = thread
        child.facts = self.facts
        child.abort = self.abort
        child.tracer = config.tracer or self.tracer
        child.redactors = self.redactors + config.redactors
        child.listeners = joined(self.listeners, config.listeners)
        return child

    @property
    def root(self) -> "Run":
        """The run at the top, whose thread is the real one."""
        return self.parent.root if self.parent else self

    def lineage(self) -> list["Run"]:
        """This run, then the runs that it serves."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    def local(self, kind: type[T]) -> T:
        """A feature's own state for this run: the one instance of `kind`, made on first use."""
        found = self._locals.get(kind)
        if found is None:
            found = self._locals.setdefault(kind, kind())
        return cast(T, found)

    @property
    def owner(self) -> str | None:
        """Whose memory, caches and panels it uses: its user's, a guest's thread's, or else a script's."""
        return owner_of(self.user_id, self.thread_id if self.session.is_named else None)

    @property
    def input(self) -> str:
        """The user's message."""
        return self.turn.input

    @property
    def perception(self) -> JsonObject | None:
        """The message's language, intent and entities; None without perception."""
        return self.turn.perception

    @property
    def language(self) -> Literal["en", "zh"]:
        """A bare order number keeps the language in which the user last wrote words."""
        earlier = (m["content"] for m in reversed(self.thread.messages[-20:]) if m["role"] == "user")
        for text in (self.input, *earlier):
            if language_of(text) == "zh":
                return "zh"
            if any(len(word) > 2 and word.isalpha() for word in text.split()):
                break
        return "en"

    @property
    def messages(self) -> list[Message]:
        """The conversation so far, this turn included."""
        return self.thread.messages + self.turn.messages

    @property
    def steps(self) -> list[StepRecord]:
        """The turn's calls so far, with their outcomes."""
        return self.turn.steps

    @property
    def usage(self) -> Usage:
        """The model calls and tokens so far, sub-agents' included."""
        return self.root.turn.usage

    @property
    def citations(self) -> list[Json]:
        """The sources so far. Add one with `cite`."""
        return self.root.turn.citations

    @property
    def artifacts(self) -> JsonObject:
        """JSON values that tools and agents share during this turn. They are returned in its result."""
        return self.root.turn.artifacts

    @property
    def variables(self) -> JsonObject:
        """JSON values that last as long as the thread."""
        return self.root.thread.variables

    @property
    def is_aborted(self) -> bool:
        return self.abort is not None and self.abort.done()

    def stored_steering(self) -> list[Steering]:
        """What the user has said to this run through any worker, and the model has yet to read."""
        return [each for each in self.session.recorder.steering() if each.run_id == self.id]

    def emit(self, type: str | Mapping[str, object], /, **fields: object) -> None:
        """Send an event to the run's listeners. A dict alone becomes an event of the type `custom`."""
        if not self.listeners:
            return
        if not isinstance(type, str):
            fields = {**type, **fields}
            type = "custom"
        if self.redactors:
            fields = masked_fields(type, fields, self.redactors)
        event = {
            "type": type,
            "run_id": self.id,
            "thread_id": self.thread_id,
            "agent": self.agent.name,
            "user_id": self.user_id,
            **fields,
        }
        if self.parent is not None:
            event["depth"] = len(self.lineage()) - 1
        broadcast(self.listeners, cast(Event, event))

    def cite(self, source: object) -> None:
        """Add a source to the result's `citations`, once."""
        cited = plain(source)
        if cited not in self.citations:
            self.citations.append(cited)

    def count_tokens(self, input_tokens: int | None, output_tokens: int | None) -> None:
        """Add one reply's tokens to `usage`. After a reply that gave none, the total is unknown."""
        usage = self.usage
        usage["input_tokens"] = _total(usage["input_tokens"], input_tokens)
        usage["output_tokens"] = _total(usage["output_tokens"], output_tokens)

    def use_skills(self, names: list[str]) -> None:
        """Name the skills that are active in this turn."""
        self.turn.use_skills(names)

    def degrade(self, layer: str, error: BaseException | str) -> None:
        """Name a failed layer in the result. The run goes on without it."""
        text = plain(error if isinstance(error, str) else describe(error))
        log.warning("The %s layer failed: %s", layer, text)
        degraded = self.root.turn.degraded
        if all(entry["layer"] != layer for entry in degraded):
            degraded.append({"layer": layer, "error": text})
        self.emit("error", layer=layer, error=text)

    async def call(self, function: Callable[..., T], *args: object) -> T:
        """Call a blocking function, in a way that an abort can end."""
        return await waiting.call(function, *args, abort=self.abort)

    async def wait(self, awaitable: Awaitable[T]) -> T:
        """Await something that needs a real event loop, also under a synchronous run."""
        return await waiting.wait(awaitable, self.abort)

    async def sleep(self, seconds: float) -> None:
        """Wait, unless the run is aborted first."""
        await waiting.sleep(seconds, self.abort)


def owner_of(user_id: str | None, thread_id: str | None) -> str | None:
    return f"snowland-guest:{thread_id}" if user_id is None and thread_id is not None else user_id


def _total(so_far: int | None, more: int | None) -> int | None:
    return None if so_far is None or more is None else so_far + more


active_run: ContextVar[Run | None] = ContextVar("snowland_run", default=None)


def current_run() -> Run | None:
    """The run that called this hook, rule or tool; None outside one."""
    return active_run.get()


def _add_run_id(record: logging.LogRecord) -> bool:
    """A line from before or after a run names it with `extra={"run_id": ...}`."""
    run = active_run.get()
    run_id = getattr(record, "run_id", None) or (run and run.id)
    record.run_id = run_id or "-"
    if run_id:
        record.msg = f"[run {run_id}] {record.msg}"
    return True


log = logging.getLogger("snowland")
log.addFilter(_add_run_id)


def joined(*groups: Iterable[Listener]) -> tuple[Listener, ...]:
    """The listeners of several agents. One that listens to two of them still hears each event once."""
    listeners: list[Listener] = []
    for group in groups:
        listeners += [listener for listener in group if listener not in listeners]
    return tuple(listeners)


def broadcast(listeners: Iterable[Listener], event: Event) -> None:
    """Call each listener. One that raises is logged, and an async one is started but not awaited."""
    for listener in listeners:
        try:
            outcome = listener(event)
            if outcome is not None and inspect.isawaitable(outcome):
                waiting.start(_listen_later(outcome, event))
        except Exception as error:
            _log_listener_failure(error, event)


async def _listen_later(outcome: Awaitable[object], event: Event) -> None:
    try:
        await outcome
    except Exception as error:
        _log_listener_failure(error, event)


def _log_listener_failure(error: Exception, event: Event) -> None:
    log.warning("A listener failed: %s", describe(error), extra={"run_id": event["run_id"]})
