"""The seam between the kernel and storage.

Threads live in a checkpointer, and leases, approvals and effects in the ledger. The two share no
transaction, so the kernel always stores a turn first and tells the ledger afterwards.

Methods that are not `async` may block. The kernel calls them through `Session.io`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self, TypeVar, TypeVarTuple

from ..core.plain import Json, JsonObject
from ..core.workers import Signal
from ..messages import Attachment, Upload
from .events import Events, Recorder
from .records import ApprovalRecord, EffectRecord, EffectStatus
from .thread import Thread

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Lease(NamedTuple):
    """One run's exclusive right to a thread. It lapses when its holder dies or stalls."""

    thread_id: str
    token: str
    #: Larger for each later holder. Checkpoints are ordered by it, so a stalled run's never count.
    epoch: int


@dataclass(frozen=True, slots=True)
class Vote:
    """One approver's checked decision."""

    status: Literal["approved", "rejected", "withdrawn"]
    approver: str | None = None
    reason: str | None = None
    edited_input: JsonObject | None = None
    roles: Sequence[str] = ()
    #: The version of the request that the approver saw.
    version: int | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    """A write that is about to start."""

    id: str
    user_id: str | None
    scope: str
    tool: str
    arguments: JsonObject
    key: str
    #: An idempotent write may start again under an id that has been claimed before.
    may_restart: bool


@dataclass(slots=True)
class Effect:
    """A write in the ledger: `started`, then `done`, `failed` or `unknown`, which may be settled later."""

    id: str
    thread_id: str
    user_id: str | None
    scope: str
    tool: str
    arguments: JsonObject
    status: EffectStatus
    result: Json
    error: str | None
    created_at: float
    #: The token of the lease under which it was claimed, and whether that lease is still held.
    owner: str
    owner_is_alive: bool
    owner_recovers: bool
    owner_is_here: bool
    #: Another process, stalled or past its timeout, may yet carry it out.
    may_run_elsewhere: bool

    def to_record(self) -> EffectRecord:
        return {
            "id": self.id,
            "thread_id": self.thread_id,
            "user_id": self.user_id,
            "tool": self.tool,
            "tool_input": self.arguments,
            "status": self.status,
            "result": self.result,
            "error": self.error,
            "created_at": self.created_at,
            "idempotency_key": self.id,
        }


class Approvals(Protocol):
    """Requests to staff."""

    def request(
        self, record: ApprovalRecord, expires_in: float | None, escalate_after: float | None
    ) -> ApprovalRecord:
        """Record a request, unless it is recorded already, and return it as it stands now."""

    def vote(self, before: ApprovalRecord, after: ApprovalRecord) -> ApprovalRecord:
        """Replace a request, or raise `ApprovalError` if it is no longer open and as it was."""

    def note_outcome(self, approval_id: str, outcome: str, effect_id: str | None) -> None:
        """Store what came of an approved call that has no effect under its own id."""

    def get(self, approval_id: str) -> ApprovalRecord | None: ...

    def pending(self, thread_id: str | None = None) -> list[ApprovalRecord]: ...

    def decided(self, thread_id: str | None, limit: int) -> list[ApprovalRecord]: ...


class Effects(Protocol):
    """Writes."""

    lease_seconds: float

    def claim(self, lease: Lease, claim: Claim) -> None:
        """Durably mark a write as started, or raise `ThreadBusyError` if the lease has been lost."""

    def record(self, effect_id: str, status: EffectStatus, result: Json, error: str | None) -> None:
        """Store an outcome. A success is never overwritten, and overwrites everything else."""

    def settle(self, effect_id: str, happened: bool, result: Json) -> bool:
        """Close an unknown outcome. False if it is not unknown."""

    def settle_by_hand(self, effect_id: str, happened: bool, result: Json) -> Effect:
        """As `settle`, but return the effect, or raise `InputError` with the reason."""

    def mark_ended(self, effect_id: str) -> None:
        """Note that a call whose outcome is unknown has at least stopped running."""

    def mark_reported(self, effect_ids: Sequence[str]) -> None:
        """Note that the customer has been told of these writes."""

    def get(self, effect_id: str) -> Effect | None: ...

    def unknown(self, thread_id: str | None = None) -> list[Effect]: ...

    def twins(self, key: str, scope: str, thread_id: str) -> list[Effect]: ...

    def done_since(self, key: str, scope: str, since: float) -> list[Effect]: ...


class Attachments(Protocol):
    """The files that threads refer to."""

    def put(self, thread: Thread, upload: Upload, quota: int) -> Attachment: ...

    def share(self, thread: Thread, attachment: Attachment) -> None: ...

    def get(self, thread_id: str, attachment_id: str) -> Upload | None: ...


class Session(Protocol):
    """A thread that has been leased and loaded. Leaving `async with` frees it."""

    thread: Thread
    #: Whether its caller named the thread, rather than leaving the id to us.
    is_named: bool
    #: When the thread was last stored before this session, in epoch seconds.
    idle_since: float

    @property
    def store(self) -> "Store": ...

    @property
    def recorder(self) -> Recorder: ...

    def lease(self) -> Lease: ...

    async def io(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Call the store. An abort does not end this wait, since what the call did must be known."""

    async def save(self) -> None:
        """Make the thread as it stands outlast this process, where the store can."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, kind: type[BaseException] | None, *error: object) -> None: ...


@dataclass(frozen=True, slots=True)
class Opening:
    """A request for a thread. A new thread is made for `user_id`; with no id, it gets a fresh one."""

    thread_id: str | None
    user_id: str | None
    #: How many seconds to wait for another run before `ThreadBusyError`.
    patience: float
    abort: Signal | None = None
    recovers: bool = False


class Store(Protocol):
    """Where an agent keeps its conversations and its ledger."""

    #: Whether a turn can be stored while it waits for a person.
    can_pause: bool

    @property
    def approvals(self) -> Approvals: ...

    @property
    def effects(self) -> Effects: ...

    @property
    def attachments(self) -> Attachments: ...

    @property
    def events(self) -> Events: ...

    async def open(self, opening: Opening) -> Session:
        """Wait for a thread's lease, and load it."""

    def read(self, thread_id: str) -> Thread | None:
        """The thread as it stands, without waiting for its lease."""

    def detached(self, thread_id: str | None, user_id: str | None, *, recorded: bool = False) -> Session:
        """An empty thread that nobody else sees, and that is never stored. Its events may be `recorded`."""

    def close(self) -> None: ...
