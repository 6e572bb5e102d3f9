"""The plain dicts that users get and give. `json.dumps` accepts each of them."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

from ..core.plain import JsonObject
from ..messages import Message

Route = Literal["rule", "faq", "cache", "scenario", "triage", "learned", "model", "fallback", "human"]
ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "withdrawn"]
EffectStatus = Literal["started", "done", "failed", "unknown"]
#: Why a call has no ordinary result.
CallStatus = Literal[
    "invalid", "pending", "rejected", "expired", "withdrawn", "declined", "blocked", "repeated", "unknown"
]
WriteStatus = Literal[
    "done",
    "failed",
    "unknown",
    "blocked",
    "awaiting_customer",
    "awaiting_approval",
    "declined",
    "rejected",
    "withdrawn",
    "expired",
    "not_repeated",
]


class Observation(TypedDict):
    """The outcome of one tool call."""

    success: bool
    name: str
    result: Any
    error: str | None
    status: NotRequired[CallStatus]


def succeeded(name: str, result: object) -> Observation:
    """The observation of a call that returned `result`."""
    return {"success": True, "name": name, "result": result, "error": None}


def failed(name: str, error: str, status: CallStatus | None = None) -> Observation:
    """The observation of a call that gave no result. The model reads `error`."""
    observation: Observation = {"success": False, "name": name, "result": None, "error": error}
    if status:
        observation["status"] = status
    return observation


def as_observation(name: str, outcome: object) -> Observation:
    """What a user's executor or middleware returned: an observation, or else the call's result."""
    if isinstance(outcome, dict) and "success" in outcome and ("result" in outcome or "error" in outcome):
        return cast(Observation, {"name": name, "result": None, "error": None, **outcome})
    return succeeded(name, outcome)


class Decision(TypedDict):
    """An approver's decision, where True or False is not enough. `tool_input` replaces all the arguments."""

    approved: bool
    tool_input: NotRequired[Mapping[str, Any] | None]
    reason: NotRequired[str | None]


class Quorum(TypedDict):
    """So many different people with this role, or with any role if it is None."""

    role: str | None
    count: int


class VoteRecord(TypedDict):
    """One person's yes or no. `roles` are those of the request's roles for which it counts."""

    approver: str | None
    approved: bool
    roles: list[str]
    reason: str | None
    at: float


class RefusedEdit(TypedDict):
    """Edited arguments that were approved, and the error with which the tool refused them."""

    tool_input: JsonObject
    error: str | None


class ApprovalRecord(TypedDict):
    """A request to run one call, and what came of it. Its id is the call's. Times are epoch seconds.

    `outcome` is the write's current status. `version` rises whenever the arguments change.
    """

    id: str
    thread_id: str
    run_id: str
    user_id: str | None
    agent: str | None
    tool: str
    tool_input: JsonObject
    question: str
    status: ApprovalStatus
    created_at: float
    expires_at: float | None
    decided_at: float | None
    approver: str | None
    reason: str | None
    edited_input: JsonObject | None
    outcome: str | None
    role: str | None
    count: int
    also: list[Quorum]
    votes: list[VoteRecord]
    version: int
    escalate_at: float | None
    escalate_to: str | None
    escalated: bool
    refusal: RefusedEdit | None


class EffectRecord(TypedDict):
    """A write as the ledger knows it."""

    id: str
    thread_id: str
    user_id: str | None
    tool: str
    tool_input: JsonObject
    status: EffectStatus
    result: Any
    error: str | None
    created_at: float
    idempotency_key: str


class WriteRecord(TypedDict):
    """A write as its customer may see it. Its id is also its approval's and its effect's."""

    id: str
    run_id: str
    tool: str
    title: str
    tool_input: JsonObject
    status: WriteStatus


class Confirmation(TypedDict):
    """A question that waits for the customer's yes. Their next message answers it, and so does `confirm`."""

    id: str
    question: str


class ActionRecord(TypedDict):
    """An `AgentAction` as a result shows it."""

    thought: str
    tool: str | None
    tool_input: JsonObject
    final_answer: str | None


class StepRecord(TypedDict):
    """One call with its outcome, or the answer, which has no observation."""

    step: int
    action: ActionRecord
    observation: Observation | None
    approval: NotRequired[ApprovalRecord]


class Usage(TypedDict):
    """What a turn spent. The tokens are None unless every reply of the model gave them."""

    model_calls: int
    input_tokens: int | None
    output_tokens: int | None


class Degraded(TypedDict):
    """A layer that failed, and that the turn went on without."""

    layer: str
    error: str


class FlowReport(TypedDict):
    """What a flow adds to its result: the payload, the nodes that it passed, and the last one's action."""

    payload: JsonObject
    path: list[str]
    action: str | None


class Question(TypedDict):
    """What a tool has asked with LangGraph's `interrupt(value)`."""

    id: str
    value: object


class Result(TypedDict):
    """What came of one message. `answer` is None while the turn waits for approval."""

    input: str
    answer: str | None
    output: JsonObject | None
    success: bool
    route: Route | None
    messages: list[Message]
    steps: list[StepRecord]
    perception: JsonObject | None
    skills: list[str]
    usage: Usage
    citations: list[Any]
    degraded: list[Degraded]
    artifacts: JsonObject
    thread_id: str
    run_id: str
    interrupted: bool
    approvals: list[ApprovalRecord]
    confirmation: Confirmation | None
    writes: list[WriteRecord]
    interrupts: NotRequired[list[Question]]
    payload: NotRequired[JsonObject]
    path: NotRequired[list[str]]
    action: NotRequired[str | None]


class _EventAddress(TypedDict):
    type: str
    run_id: str | None
    thread_id: str
    user_id: str | None
    agent: str | None


class Event(_EventAddress, total=False):
    """Something that happened in a run. Its `type` tells which of the other keys it has."""

    depth: int
    #: In the log: its number within its run, its place among all events, and when it happened.
    sequence: int
    cursor: int
    at: float
    was_paused: bool
    after_tentative_tokens: bool
    status: Literal["running", "waiting", "done", "failed"]
    message_count: int
    resumed: bool
    text: str
    tentative: bool
    withheld: bool
    route: Route | None
    perception: JsonObject | None
    name: str
    reason: str
    count: int
    model: str
    seconds: float
    input_tokens: int | None
    output_tokens: int | None
    finish_reason: str | None
    id: str
    tool: str
    tool_input: JsonObject
    observation: Observation
    approval: ApprovalRecord
    confirmation: Confirmation
    write: WriteRecord
    happened: bool
    by: str | None
    author: str
    settled_by: str | None
    node: str
    action: str
    layer: str | None
    error: str | None
    result: Any
