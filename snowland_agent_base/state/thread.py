"""A conversation: its messages, its open turns, and what features note about it."""

from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypedDict, TypeVar, cast

from ..core.plain import JsonObject
from ..messages import Message, Wire, public_message
from .receipts import Receipt
from .records import FlowReport, Route
from .turn import Turn

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Bot:
    """The agent answers the thread."""


@dataclass(frozen=True, slots=True)
class Human:
    """A person has the thread, or has been asked to take it. Messages are stored, and nothing decides."""

    reason: str | None
    since: float


@dataclass(frozen=True, slots=True)
class LastTurn:
    """How the latest turn ended, for a caller who died before it saw the answer."""

    id: str
    route: Route | None
    success: bool
    report: FlowReport | None
    output: JsonObject | None = None


@dataclass(slots=True, eq=False)
class Thread:
    """`messages` only grows, unless a caller's history replaces it."""

    id: str
    user_id: str | None
    messages: list[Message] = field(default_factory=list)
    #: Running, paused, or left by a run that died.
    turns: list[Turn] = field(default_factory=list)
    handler: Bot | Human = Bot()
    last_turn: LastTurn | None = None
    #: Writes whose outcome is unknown. The model is told when that changes.
    unknown_effect_ids: list[str] = field(default_factory=list)
    #: Its latest writes, and all that still wait for approval.
    receipts: list[Receipt] = field(default_factory=list)
    #: The application's own values.
    variables: JsonObject = field(default_factory=dict)
    #: Reached through `Note`.
    notes: JsonObject = field(default_factory=dict)
    #: The store's own: events on their way to the log.
    outbox: JsonObject = field(default_factory=dict)
    #: Its messages in a model's form. Building them again each turn would be slow. Never stored.
    rendered: dict[object, object] = field(default_factory=dict)

    def transcript(self) -> list[Message]:
        """A copy of all that was said, in turns that are still running too."""
        running = [message for turn in list(self.turns) for message in turn.messages]
        return [public_message(message) for message in self.messages + running]

    def receipts_of(self, run_id: str) -> list[Receipt]:
        return [receipt for receipt in self.receipts if receipt.run_id == run_id]

    def replace_history(self, history: list[Message]) -> None:
        known = len(self.messages)
        if history[:known] == self.messages:  # The usual case, which is stored as an append.
            self.messages += history[known:]
            return
        self.messages = history
        for name in Note.derived_from_messages:
            self.notes.pop(name, None)

    def open_turn(self, turn: Turn) -> None:
        self.turns.append(turn)

    def pause_turn(self, turn: Turn) -> None:
        """The conversation may go on beside a paused turn, so its messages join the thread now."""
        kept = [
            KeptWire(
                turn=turn.id, at=at, tool=message["name"], round=message["_round"], wire=message["_wire"]
            )
            for at, message in enumerate(turn.messages, len(self.messages))
            if message.get("_wire")
        ]
        if kept:
            KEPT_WIRES.write(self, [*(KEPT_WIRES.read(self) or ()), *kept])
        self.messages += map(public_message, turn.hand_over_messages())

    def end_turn(self, turn: Turn) -> None:
        self.messages += map(public_message, turn.hand_over_messages())
        self.turns = [other for other in self.turns if other is not turn]
        if kept := KEPT_WIRES.read(self):
            KEPT_WIRES.write(self, [each for each in kept if each["turn"] != turn.id])
        self.last_turn = LastTurn(turn.id, turn.route, turn.success, turn.report, turn.output)


class Note(Generic[T]):
    """A feature's own JSON value, stored with each thread.

    A feature declares one at module level, as in `ACTIVE_SKILLS = Note[list[str]]("skills")`. One that is
    `derived` from the messages is dropped when a caller replaces them.
    """

    derived_from_messages: ClassVar[set[str]] = set()

    def __init__(self, name: str, *, derived: bool = False) -> None:
        self._name = name
        if derived:
            self.derived_from_messages.add(name)

    def read(self, thread: Thread) -> T | None:
        return cast(T | None, thread.notes.get(self._name))

    def write(self, thread: Thread, value: T) -> None:
        thread.notes[self._name] = value


class KeptWire(TypedDict):
    """A provider's part of the message at `at`, which the model needs again when its paused turn goes on."""

    turn: str
    at: int
    tool: str
    round: int
    wire: Wire


KEPT_WIRES = Note[list[KeptWire]]("wires", derived=True)
