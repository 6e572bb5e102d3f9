"""A tool call between its decision and its outcome, and the holds that can stop it.

    Planned -> Held -> Cleared -> Claimed      a write, which the ledger lets start once
                 |        |-----> Delegated    a sub-agent's turn, continued in place
                 +-> Refused

A call that no gate holds goes straight from `Planned` to `Claimed` or `Delegated`, and a read simply runs.
A `Cleared` call meets the gates again, so it may be held more than once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ..core.errors import ConfigurationError
from ..core.plain import Json, JsonObject, new_id, plain
from ..messages import Wire
from ..tools import WritingEffect
from .records import ApprovalRecord, ApprovalStatus, Quorum

if TYPE_CHECKING:
    from .turn import Turn

MAX_APPROVERS = 20
#: Who can release a hold: the customer in chat, staff by a vote, or the LangGraph graph around the agent.
Audience = Literal["customer", "staff", "graph"]


@dataclass(frozen=True, slots=True)
class Approval:
    """What `require_approval` returns where True is not enough: `count` different people who have `role`.

        Approval(role="supervisor", count=2, expires_in=86400, escalate_after=3600, escalate_to="director")

    The request expires after `expires_in` seconds: by default the agent's `approval_ttl`, and never with
    `math.inf`. After `escalate_after` seconds it is announced again, and `escalate_to` may decide it too.
    """

    role: str | None = None
    count: int = 1
    expires_in: float | None = None
    escalate_after: float | None = None
    escalate_to: str | None = None
    #: What else is needed, where the policies of an agent and of its sub-agent name different roles.
    also: Sequence[Quorum] = field(default=(), kw_only=True, repr=False, hash=False)

    def __post_init__(self) -> None:
        if type(self.count) is not int or not 1 <= self.count <= MAX_APPROVERS:
            raise ConfigurationError(f"`count` must be 1 to {MAX_APPROVERS} people; got {self.count!r}.")
        for name, role in {"role": self.role, "escalate_to": self.escalate_to}.items():
            if role is not None and not (isinstance(role, str) and role.strip()):
                raise ConfigurationError(f"`{name}` must be the name of one role; got {role!r}.")
        for name, seconds in {"expires_in": self.expires_in, "escalate_after": self.escalate_after}.items():
            if seconds is not None and not (type(seconds) in (int, float) and seconds > 0):
                raise ConfigurationError(f"`{name}` must be seconds above 0; got {seconds!r}.")
        if self.escalate_to is not None and self.escalate_after is None:
            raise ConfigurationError("`escalate_to` needs `escalate_after`, the seconds until it applies.")
        if self.escalate_after is not None and self.escalate_after >= (self.expires_in or math.inf):
            raise ConfigurationError("`escalate_after` must be less than `expires_in`.")


@dataclass(slots=True)
class Hold:
    """A question that must be answered before a call runs. It is `new` until its audience is asked."""

    id: str
    audience: Audience
    status: Literal["new"] | ApprovalStatus = "new"
    #: What the customer or the graph is asked, and what the graph replied.
    question: Json = None
    reply: Json = None
    #: For the customer: when they were asked, and the earlier write that a yes would repeat.
    asked_at: float | None = None
    repeats: str | None = None
    #: For staff: a copy of the ledger's record, which has the votes and the expiry.
    record: ApprovalRecord | None = None


@dataclass(frozen=True, slots=True)
class Planned:
    """Decided on. Middleware may still change its arguments."""


@dataclass(frozen=True, slots=True)
class Held:
    """Waiting for someone."""

    hold: Hold


@dataclass(frozen=True, slots=True)
class Refused:
    """Its hold was rejected, withdrawn or left to expire. It never runs, but the model must be told."""

    hold: Hold


@dataclass(frozen=True, slots=True)
class Cleared:
    """Its latest hold was released."""


@dataclass(frozen=True, slots=True)
class Claimed:
    """Stored just before the ledger's claim, so that whoever continues the turn looks `effect_id` up."""

    effect_id: str
    effect: WritingEffect


@dataclass(frozen=True, slots=True)
class Delegated:
    """Handed to a sub-agent, whose turn is stored inside this one and pauses and resumes with it."""

    turn: "Turn"


CallState = Planned | Held | Refused | Cleared | Claimed | Delegated


@dataclass(slots=True, eq=False)
class Call:
    """A tool call that has been decided on and has no outcome yet."""

    tool: str
    arguments: JsonObject
    #: The call as it was first spelt: see `AgentAction.signature`.
    signature: str
    #: Ours, never the provider's. Its approval and its effect carry the same id.
    id: str = field(default_factory=new_id)
    state: CallState = Planned()
    thought: str = ""
    #: The answer that a rule gave beside the call.
    answer: str | None = None
    planned_by_rule: bool = False
    wire: Wire | None = None
    #: What the approval policy demands for these arguments.
    required_approval: Approval | None = None
    #: The holds that have been released.
    passed: list[Hold] = field(default_factory=list)
    #: Set on a write when it meets the gates. The same write has a key in common with it.
    write_keys: list[str] = field(default_factory=list)

    @property
    def arguments_are_final(self) -> bool:
        """The arguments that someone saw, or the ledger claimed, must be the ones that run."""
        return not isinstance(self.state, Planned)

    @property
    def has_started(self) -> bool:
        return isinstance(self.state, Claimed | Delegated)

    @property
    def is_ready(self) -> bool:
        """Whether it can go ahead without anyone's answer."""
        if isinstance(self.state, Delegated):
            return self.state.turn.can_go_on
        return not isinstance(self.state, Held)

    @property
    def needs_an_outcome(self) -> bool:
        """Whether it cannot be dropped when its turn stops: someone was asked, or it may have started."""
        if isinstance(self.state, Delegated):
            return any(call.needs_an_outcome for call in self.state.turn.calls)
        if isinstance(self.state, Held):
            return self.state.hold.status != "new"
        if isinstance(self.state, Cleared):  # A customer who has said yes may still say stop.
            return any(hold.audience != "customer" for hold in self.passed)
        return self.arguments_are_final

    @property
    def holds(self) -> list[Hold]:
        """Every hold that it has met, in order."""
        if isinstance(self.state, Held | Refused):
            return [*self.passed, self.state.hold]
        return self.passed

    @property
    def approval(self) -> ApprovalRecord | None:
        """Its request to staff, once that has been made."""
        return next((hold.record for hold in self.holds if hold.record is not None), None)

    @property
    def has_met_a_gate(self) -> bool:
        return any(hold.audience != "graph" for hold in self.holds)

    @property
    def idempotency_key(self) -> str:
        """Its id, until the tool refuses an edit: a service would refuse the correction under that key."""
        request = self.approval if self.passed else None
        return f"{self.id}-{request['version']}" if request and request.get("refusal") else self.id

    def has_passed(self, audience: Audience) -> bool:
        return any(hold.audience == audience for hold in self.passed)

    def restate(self, tool: str, arguments: JsonObject) -> None:
        """Take the validated form of its arguments, or what middleware made of them."""
        if not self.arguments_are_final:
            self.tool = tool
            self.arguments = arguments

    def hold(self, hold: Hold) -> None:
        self.state = Held(hold)

    def update_hold(self, status: ApprovalStatus, reply: Json = None) -> None:
        """Note that its hold has been put to its audience, or has been answered."""
        assert isinstance(self.state, Held)
        hold = self.state.hold
        hold.status = status
        hold.reply = reply
        if status == "approved":
            self.passed.append(hold)
            self.state = Cleared()
        elif status != "pending":
            self.state = Refused(hold)

    def update_approval(self, record: ApprovalRecord) -> None:
        """Bring its hold up to date with the ledger. An approver's edit becomes its arguments."""
        assert isinstance(self.state, Held)
        self.state.hold.record = plain(record)
        edited = record["edited_input"]
        self.arguments = plain(record["tool_input"] if edited is None else edited)
        self.update_hold(record["status"])

    def ask_again(self, arguments: JsonObject) -> None:
        """The tool refused an approver's edit, so the call goes back to staff as it was first asked for."""
        self.arguments = arguments
        self.passed = [hold for hold in self.passed if hold.audience != "staff"]
        self.state = Held(Hold(self.id, "staff"))

    def claim(self, effect_id: str, effect: WritingEffect) -> None:
        self.state = Claimed(effect_id, effect)

    def unclaim(self) -> None:
        """The ledger never took the claim, so the write never started."""
        self.state = Cleared() if self.passed else Planned()

    def delegate(self, turn: "Turn") -> None:
        self.state = Delegated(turn)
