"""The answers that the OpenAPI document describes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from ....core.plain import JsonObject
from ....state.events import RunStatus
from ....state.records import ApprovalStatus


class Answer(BaseModel):
    """Later releases may add keys, and so do `details` and `debug`."""

    model_config = ConfigDict(extra="allow")


class Health(Answer):
    status: Literal["ok", "draining", "storage"]


class Question(Answer):
    id: str
    question: str


class Write(Answer):
    id: str
    tool: str
    tool_input: JsonObject
    status: str


class Message(Answer):
    role: str
    content: str


class ApprovalSummary(Answer):
    id: str
    tool: str
    status: ApprovalStatus
    thread_id: str
    run_id: str
    created_at: float
    expires_at: float | None


class Approval(ApprovalSummary):
    user_id: str | None
    tool_input: JsonObject
    question: str


class ApprovalCase(Approval):
    messages: list[Message]
    parameters: JsonObject | None
    earlier_writes: list[JsonObject]


class Result(Answer):
    input: str
    answer: str | None
    success: bool
    route: str | None
    thread_id: str
    run_id: str
    interrupted: bool
    confirmation: Question | None
    writes: list[Write]
    approvals: list[ApprovalSummary]
    messages: list[Message]
    steps: list[JsonObject]
    usage: JsonObject
    citations: list[object]
    degraded: list[JsonObject]


class Decided(Result):
    approval: Approval


class RunSummary(Answer):
    run_id: str
    status: RunStatus


class RunState(RunSummary):
    thread_id: str
    result: Result | None


class Conversation(Answer):
    thread_id: str
    status: Literal["running", "waiting", "idle"]
    messages: list[Message]
    approvals: list[ApprovalSummary]
    runs: list[RunSummary]
    handler: Literal["bot", "human"]
    confirmation: Question | None
    writes: list[Write]
    cursor: int


class Identity(Answer):
    user_id: str
    roles: list[str]
    agent: str | None


class PanelSummary(Answer):
    id: str
    title: str


class Panel(PanelSummary):
    columns: list[str]
    rows: list[list[object]]
    total_rows: int


class Effect(Answer):
    id: str
    thread_id: str
    user_id: str | None
    tool: str
    tool_input: JsonObject


class ThreadSummary(Answer):
    thread_id: str
    title: str | None
    status: Literal["running", "waiting", "human", "idle"]
    updated_at: float


class Handoff(Answer):
    thread_id: str
    user_id: str | None
    status: Literal["waiting", "taken", "closed"]
    reason: str | None
    since: float
    taken_by: str | None
