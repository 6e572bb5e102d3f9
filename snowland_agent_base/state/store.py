"""The seam between the kernel and storage.

Threads live in a checkpointer, and leases, approvals and effects in the ledger. The two share no
transaction, so the kernel always stores a turn first and tells the ledger afterwards.

Methods that are not `async` may block. The kernel calls them through `Session.io`.
"""

from collections.abc import Callable, Mapping, Sequence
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
class Write:
    """A write that is about to start. Its effect is its call's own, unless it retries an earlier one."""

    effect_id: str
    call_id: str
    user_id: str | None
    scope: str
    tool: str
    arguments: JsonObject
    keys: Sequence[str]


@dataclass(slots=True)
class Effect:
    """A write in the ledger: `started`, then `done`, `failed` or `unknown`, which may be settled later."""

    id: str
    call_id: str
    thread_id: str
    user_id: str | None
    tool: str
    arguments: JsonObject
    status: EffectStatus
    result: Json
    error: str | None
    created_at: float
    seconds_since_end: float
    #: The token of the lease under which it was claimed.
    owner: str
    was_told: bool
    was_unknown: bool
    #: Another process, stalled or past its timeout, may yet carry it out.
    may_run_elsewhere: bool
    #: Its user was erased, so its arguments are gone and it may have been any call of its tool.
    is_erased: bool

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


class Earlier(NamedTuple):
    """What the ledger knows of a write before it starts."""

    #: The effects that share a key with it.
    same: list[Effect]
    #: Further effects of this user and tool: those that are unknown, and those from before there were keys.
    others: list[Effect]
    #: The ids of the calls with its key that wait for approval, and of those that run now.
    waiting: list[str]
    running: list[str]
    #: What `reserve` needs in order to notice a change.
    version: Mapping[str, int]


class Effects(Protocol):
    """Writes."""

    def earlier(self, lease: Lease, write: Write) -> Earlier: ...

    def reserve(self, lease: Lease, call_id: str, version: Mapping[str, int]) -> bool:
        """Reserve the keys that were looked up. False if another call has reserved one of them since."""

    def release(self, call_id: str) -> None:
        """Free the keys of a call that ends with no effect of its own."""

    def give_back(self, effect_id: str, is_in_doubt: bool) -> None:
        """Undo the claim of a write that stopped before it acted. An earlier doubt about it stays."""

    def claim(self, lease: Lease, write: Write) -> None:
        """Durably mark a write as started, or raise `ThreadBusyError` if the lease has been lost."""

    def record(self, effect_id: str, status: EffectStatus, result: Json, error: str | None) -> None:
        """Store an outcome. A success is never overwritten, and overwrites everything else."""

    def settle(self, effect: Effect, happened: bool, result: Json, how: str, by: str | None) -> bool:
        """Close an unknown outcome. False if it has been closed, or claimed again, meanwhile."""

    def mark_ended(self, effect_id: str) -> None:
        """Note that a call whose outcome is unknown has at least stopped running."""

    def mark_told(self, effect_ids: Sequence[str]) -> None:
        """Note that the customer has been told of these writes."""

    def get(self, effect_id: str) -> Effect | None: ...

    def unknown(self, thread_id: str | None = None) -> list[Effect]: ...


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
